//! Timed turns: every peer is loaded at once, and they take turns round after round.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Row;
use crate::keys::{CHUNK, Key, Stream, key};
use crate::options::Options;
use crate::peers::{Cache, Peer, Room};
use crate::report::Samples;

/// Runs `work` on each of `threads` threads, with its index and their common starting time.
pub fn together<T: Send>(threads: usize, work: impl Fn(usize, Instant) -> T + Sync) -> Vec<T> {
    let (barrier, start) = (Barrier::new(threads), OnceLock::new());
    let run = |index| {
        barrier.wait();
        work(index, *start.get_or_init(Instant::now))
    };
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads)
            .map(|index| scope.spawn(move || run(index)))
            .collect();
        handles
            .into_iter()
            .map(|handle| handle.join().expect("a worker failed"))
            .collect()
    })
}

/// Repeats `chunk`, which returns its misses, and counts the requests and misses of `duration`.
/// A quarter as long goes first, to win the CPU's caches back from the last peer.
fn timed(start: Instant, duration: Duration, mut chunk: impl FnMut() -> usize) -> (usize, usize) {
    let (from, mut requests, mut misses) = (start + duration / 4, 0, 0);
    loop {
        let missed = chunk();
        let now = Instant::now();
        if now >= from + duration {
            return (requests, misses);
        }
        if now >= from {
            requests += CHUNK;
            misses += missed;
        }
    }
}

/// One thread's share of a turn.
fn work(
    row: Row,
    stream: Option<&Stream>,
    cache: &dyn Cache,
    seed: u64,
    start: Instant,
    duration: Duration,
) -> (usize, usize) {
    /// Each thread of each turn writes 2^32 ids of its own, above those that were loaded.
    static FRESH: AtomicU64 = AtomicU64::new(1);
    let Some(stream) = stream else {
        // Relaxed: the counter guards no other memory.
        let mut ids = FRESH.fetch_add(1, Relaxed) << 32..;
        return timed(start, duration, || {
            let keys: [Key; CHUNK] = std::array::from_fn(|_| key(ids.next().expect("endless")));
            cache.write_all(&keys);
            0
        });
    };
    let mut chunks = stream.chunks(seed);
    timed(start, duration, || {
        let (keys, writes) = chunks.next().expect("endless");
        match row {
            Row::Batch => cache.read_batches(keys),
            Row::Writes5 | Row::Writes50 | Row::UniformWrites50 | Row::Writes => {
                cache.mix(keys, writes)
            }
            Row::BatchWrites => {
                cache.write_batches(keys);
                0
            }
            _ => cache.read_all(keys),
        }
    })
}

/// What was measured.
#[derive(Default)]
pub struct Results {
    /// Millions of requests a second, by row, thread count and peer.
    pub rates: BTreeMap<(Row, usize, Peer), Samples>,
    /// The highest share of requests that missed in any one turn.
    pub missed: BTreeMap<Peer, f64>,
}

impl Results {
    pub fn rate(&self, row: Row, threads: usize, peer: Peer) -> Option<&Samples> {
        self.rates.get(&(row, threads, peer))
    }

    pub fn ratio(&self, row: Row, threads: usize, peer: Peer, to: Peer) -> Option<Samples> {
        Some(
            self.rate(row, threads, peer)?
                .over(self.rate(row, threads, to)?),
        )
    }

    /// The peers that ran anything, in the order of the tables.
    pub fn peers(&self) -> Vec<Peer> {
        self.missed.keys().copied().collect()
    }
}

/// Runs `rows` for each of `peers` that takes part in them.
pub fn measure(
    rows: &[Row],
    peers: &[Peer],
    keys: u64,
    thread_counts: &[usize],
    options: &Options,
) -> Result<Results> {
    let (mut results, duration) = (Results::default(), options.duration());
    let mut loaded: BTreeMap<Peer, Box<dyn Cache>> = BTreeMap::new();
    let mut loaded_with: Option<Room> = None;
    for &row in rows {
        eprintln!("{}", row.title());
        let room = row.room(keys);
        if loaded_with.replace(room) != Some(room) {
            loaded.clear();
        }
        let mut order: Vec<Peer> = peers
            .iter()
            .copied()
            .filter(|&peer| row.is_run_by(peer))
            .collect();
        if order.is_empty() {
            continue;
        }
        for &peer in &order {
            if let std::collections::btree_map::Entry::Vacant(place) = loaded.entry(peer) {
                place.insert(peer.filled(room, &options.programs)?);
            }
        }
        let stream = row.stream(room.keys());
        for round in 0..options.rounds() {
            for &threads in thread_counts {
                for &peer in &order {
                    let cache = &*loaded[&peer];
                    let turn = || {
                        together(threads, |index, start| {
                            let seed = (round << 32 | threads << 16 | index) as u64;
                            work(row, stream.as_ref(), cache, seed, start, duration)
                        })
                    };
                    // On a busy machine a short turn may get no CPU at all, which is not a rate of 0.
                    let counts = std::iter::repeat_with(turn)
                        .take(100)
                        .find(|counts| counts.iter().any(|count| count.0 > 0))
                        .with_context(|| {
                            format!("{peer} finishes nothing in a turn: raise --duration")
                        })?;
                    cache.settle();
                    let requests: usize = counts.iter().map(|count| count.0).sum();
                    let misses: usize = counts.iter().map(|count| count.1).sum();
                    let rate = requests as f64 / duration.as_secs_f64() / 1e6;
                    results
                        .rates
                        .entry((row, threads, peer))
                        .or_default()
                        .0
                        .push(rate);
                    let missed = results.missed.entry(peer).or_default();
                    *missed = missed.max(misses as f64 / requests as f64);
                }
            }
            // Nobody always goes first.
            order.rotate_left(1);
        }
    }
    Ok(results)
}
