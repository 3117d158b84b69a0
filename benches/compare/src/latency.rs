//! The slowest requests: with more threads than cores, and while a table grows.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::keys::{self, Popularity, Stream, VALUE};
use crate::options::{Options, cores};
use crate::peers::{Cache, Peer, Programs, Room};
use crate::process::Probe;
use crate::report::{self, Samples, Table, Targets, figure};
use crate::throughput::together;

const QUANTILES: [(&str, f64); 5] = [
    ("p50", 0.5),
    ("p99", 0.99),
    ("p99.9", 0.999),
    ("p99.99", 0.9999),
    ("Slowest", 1.0),
];
const TARGET_QUANTILE: usize = 2;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Row {
    /// Zipf with 5% writes, on 4 x the cores
    Writes5,
    /// Zipf with 50% writes, on 4 x the cores
    Writes50,
    /// The slowest insert while growing to 4 x the keys
    Growth,
}

pub fn run(rows: &[Row], options: &Options) -> Result<()> {
    println!("## Latency\n");
    let (peers, mut targets) = (options.peers(Peer::is_crate), Targets::new());
    let mixes = [(Row::Writes5, 5), (Row::Writes50, 50)];
    let mut caches = Vec::new();
    for (_, write_percent) in mixes.into_iter().filter(|(row, _)| rows.contains(row)) {
        for &peer in &peers[caches.len()..] {
            caches.push((
                peer,
                peer.filled(Room::Ample(options.keys()), &options.programs)?,
            ));
        }
        for threads in options.threads_or(&[4 * cores()]) {
            crowded(&caches, write_percent, threads, options, &mut targets);
        }
    }
    drop(caches);
    if rows.contains(&Row::Growth) {
        growth(&peers, options, &mut targets)?;
    }
    targets.print();
    Ok(())
}

/// The time of each request that one thread makes, in nanoseconds.
fn time_each(cache: &dyn Cache, stream: &Stream, seed: u64, end: Instant) -> Vec<u32> {
    let mut times = Vec::with_capacity(1 << 20);
    for (keys, writes) in stream.chunks(seed) {
        times.reserve(keys.len());
        let mut before = Instant::now();
        if before >= end && !times.is_empty() {
            break;
        }
        for (key, &write) in keys::slices(keys).zip(writes) {
            if write {
                cache.write(key, &VALUE);
            } else {
                cache.read(key);
            }
            let after = Instant::now();
            times.push((after - before).as_nanos().try_into().unwrap_or(u32::MAX));
            before = after;
        }
    }
    times
}

fn crowded(
    caches: &[(Peer, Box<dyn Cache>)],
    write_percent: u32,
    threads: usize,
    options: &Options,
    targets: &mut Targets,
) {
    let title = format!(
        "Zipf, {write_percent}% writes, {}",
        report::threads(threads)
    );
    eprintln!("{title}");
    let stream = Stream::new(options.keys(), Popularity::Zipf, write_percent);
    let mut results: BTreeMap<Peer, [Samples; QUANTILES.len()]> = BTreeMap::new();
    for round in 0..options.rounds() {
        for (peer, cache) in caches {
            let mut times = together(threads, |index, start| {
                let seed = (round << 16 | index) as u64;
                time_each(&**cache, &stream, seed, start + 2 * options.duration())
            })
            .concat();
            cache.settle();
            times.sort_unstable();
            for (samples, (_, share)) in results.entry(*peer).or_default().iter_mut().zip(QUANTILES)
            {
                let time = times[((times.len() - 1) as f64 * share) as usize];
                samples.0.push(f64::from(time) / 1e3);
            }
        }
    }
    let mut table = Table::new("Cache", QUANTILES.map(|quantile| quantile.0));
    results
        .iter()
        .for_each(|(peer, samples)| table.row(peer, samples));
    table.print(&format!(
        "{title} on {} cores: microseconds for a request and one reading of the clock.",
        cores()
    ));
    let locking = results.iter().filter(|(peer, _)| **peer != Peer::Papaya);
    let tails = locking.map(|(&peer, samples)| (peer, samples[TARGET_QUANTILE].median()));
    below_all(
        &format!("p99.9: {title}"),
        "every peer that locks",
        "µs",
        tails.collect(),
        targets,
    );
}

/// Adds the target that wane's figure is the lowest.
fn below_all(
    work: &str,
    whom: &str,
    unit: &str,
    mut figures: BTreeMap<Peer, f64>,
    targets: &mut Targets,
) {
    let own = figures.remove(&Peer::Wane);
    let best = figures.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
    if let (Some(own), Some((peer, best))) = (own, best) {
        let target = format!("below {whom} ({peer}: {} {unit})", figure(best));
        targets.add(work, target, format!("{} {unit}", figure(own)), own < best);
    }
}

fn growth(peers: &[Peer], options: &Options, targets: &mut Targets) -> Result<()> {
    let keys = 4 * options.keys();
    let title = format!(
        "Slowest insert while growing to {} keys",
        report::count(keys)
    );
    eprintln!("{title}");
    let mut results: BTreeMap<Peer, Samples> = BTreeMap::new();
    for _ in 0..options.rounds_or(3) {
        for &peer in peers {
            let [slowest] = Probe::Growth.in_child(peer, keys, &options.programs)?;
            results.entry(peer).or_default().0.push(slowest);
        }
    }
    let mut table = Table::new("Cache", ["Milliseconds"]);
    results
        .iter()
        .for_each(|(peer, samples)| table.row(peer, [samples]));
    table.print(&format!("{title}, on one thread of a fresh process:"));
    let medians = results
        .iter()
        .map(|(&peer, samples)| (peer, samples.median()));
    below_all(&title, "every peer", "ms", medians.collect(), targets);
    if let Some(own) = results.get(&Peer::Wane) {
        targets.add(&title, "aim: 1 ms", own, own.median() <= 1.0);
    }
    Ok(())
}

/// The child's side of [`Probe::Growth`].
pub fn probe(peer: Peer, count: u64, programs: &Programs) -> Result<Vec<f64>> {
    // Leaked, because the process ends next and freeing would take seconds.
    let cache = Box::leak(peer.open(Room::Ample(count), programs)?);
    let (mut slowest, mut before) = (Duration::ZERO, Instant::now());
    for id in 0..count {
        cache.write(&keys::key(id), &VALUE);
        let after = Instant::now();
        slowest = slowest.max(after - before);
        before = after;
    }
    Ok(vec![slowest.as_secs_f64() * 1e3])
}
