//! Hit ratios on recorded traces: get, and insert on a miss, from a cold start.
//!
//! The folder holds `NAME.txt.xz`, with one decimal key a line, and `baselines.tsv`, with the
//! columns `trace`, `capacity` (in entries) and the hit ratios of `exact-lru`, `quick_cache`
//! and `moka-batched`. Means are taken over a trace's capacities, then over traces.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use wane::{Db, Policy};

use crate::keys::{TTL, VALUE, key};
use crate::options::Options;
use crate::report::{self, Table, Targets, count};
use crate::throughput::together;

const POLICIES: [(&str, Policy); 3] = [
    ("LRU", Policy::AllKeysLru),
    ("LFU", Policy::AllKeysLfu),
    ("Adaptive", Policy::AllKeysAdaptive),
];
const BASELINES: [&str; 3] = ["exact-lru", "quick_cache", "moka-batched"];

/// About what one more key costs, which steers the search for a limit.
const BYTES_A_KEY: f64 = 112.0;

/// How far the mean number of keys held may be from the capacity.
const TOLERANCE: f64 = 0.004;

struct Case {
    trace: String,
    capacity: u64,
    baselines: Vec<f64>,
}

fn read_cases(path: &Path) -> Result<Vec<Case>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .trim(csv::Trim::All)
        .from_path(path)?;
    let header = reader.headers()?.clone();
    let mut cases = Vec::new();
    for record in reader.records() {
        let record = record?;
        let field = |name: &str| {
            let column = header
                .iter()
                .position(|title| title.eq_ignore_ascii_case(name));
            column
                .and_then(|column| record.get(column))
                .with_context(|| format!("no column {name}"))
        };
        cases.push(Case {
            trace: field("trace")?.into(),
            capacity: field("capacity")?.parse()?,
            baselines: BASELINES
                .iter()
                .map(|name| Ok(field(name)?.parse()?))
                .collect::<Result<_>>()?,
        });
    }
    ensure!(!cases.is_empty(), "it has no rows");
    Ok(cases)
}

fn read_trace(path: &Path) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    for (number, line) in
        (1..).zip(BufReader::new(liblzma::read::XzDecoder::new(File::open(path)?)).lines())
    {
        match line?.trim() {
            "" => {}
            text => ids.push(text.parse().with_context(|| format!("line {number}"))?),
        }
    }
    ensure!(!ids.is_empty(), "it has no keys");
    Ok(ids)
}

struct Replay {
    limit: f64,
    hit_percent: f64,
    /// The mean number of keys held, from the first eviction on; `None` if there was none.
    held: Option<f64>,
}

fn replay(trace: &[u64], policy: Policy, limit: f64, threads: usize) -> Result<Replay> {
    /// Requests between two counts of the keys. A prime, so as not to beat with any batch.
    const STRIDE: usize = 61;
    let db = Db::builder()
        .max_memory(limit as u64)
        .policy(policy)
        .open()?;
    let next = AtomicUsize::new(0);
    let shares = together(threads, |_, _| -> Result<[u64; 3]> {
        let (mut hits, mut held, mut looks) = (0, 0, 0);
        loop {
            // Relaxed: the counter guards no other memory. Taking one request at a time keeps
            // the threads as close to the trace's order as they can be.
            let index = next.fetch_add(1, Relaxed);
            let Some(key) = trace.get(index).map(|&id| key(id)) else {
                return Ok([hits, held, looks]);
            };
            match db.read(key, |_| ()) {
                Some(()) => hits += 1,
                None => db.set_ex(key, VALUE, TTL)?,
            }
            if index.is_multiple_of(STRIDE) && (looks > 0 || db.stat("evicted_keys")? > 0) {
                held += db.len();
                looks += 1;
            }
        }
    });
    let shares = shares.into_iter().collect::<Result<Vec<_>>>()?;
    let [hits, held, looks] =
        [0, 1, 2].map(|index| shares.iter().map(|share| share[index] as f64).sum::<f64>());
    Ok(Replay {
        limit,
        hit_percent: 100.0 * hits / trace.len() as f64,
        held: (looks > 0.0).then_some(held / looks),
    })
}

/// Replays with `limit`, then with better ones, until the engine holds `capacity` keys or the
/// tries run out. Returns the closest replay; hit ratios play no part in the choice.
fn fit(
    trace: &[u64],
    policy: Policy,
    capacity: f64,
    mut limit: f64,
    threads: usize,
    tries: usize,
) -> Result<Replay> {
    let error = |replay: &Replay| replay.held.map_or(0.0, |held| capacity - held);
    let mut replays = Vec::new();
    for _ in 0..tries {
        let replay = replay(trace, policy, limit, threads)?;
        let error = error(&replay);
        replays.push(replay);
        if error.abs() <= TOLERANCE * capacity {
            break;
        }
        limit += error * BYTES_A_KEY;
    }
    replays
        .into_iter()
        .min_by(|a, b| error(a).abs().total_cmp(&error(b).abs()))
        .context("no tries")
}

/// Finds the limit on a short run of new keys, and corrects it on the trace itself.
fn at_capacity(trace: &[u64], policy: Policy, capacity: u64, threads: usize) -> Result<Replay> {
    let fresh: Vec<u64> = (0..3 * capacity + 5000).collect();
    let guess = (256 << 10) as f64 + BYTES_A_KEY * capacity as f64;
    let limit = fit(&fresh, policy, capacity as f64, guess, threads, 10)?.limit;
    fit(trace, policy, capacity as f64, limit, threads, 3)
}

/// The mean of one column over each trace's rows, then over the traces.
fn mean(rows: &BTreeMap<&str, Vec<Vec<f64>>>, column: usize) -> f64 {
    let of_trace =
        |rows: &Vec<Vec<f64>>| rows.iter().map(|row| row[column]).sum::<f64>() / rows.len() as f64;
    rows.values().map(of_trace).sum::<f64>() / rows.len() as f64
}

pub fn run(folder: &Path, options: &Options, targets: &mut Targets) -> Result<()> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let path = folder.join("baselines.tsv");
    let mut cases = read_cases(&path).with_context(|| cannot_read(&path))?;
    cases.truncate(options.or_quick(usize::MAX, 3));
    let mut traces = BTreeMap::new();
    for same in cases.chunk_by(|a, b| a.trace == b.trace) {
        let path = folder.join(format!("{}.txt.xz", same[0].trace));
        traces.insert(
            &same[0].trace,
            read_trace(&path).with_context(|| cannot_read(&path))?,
        );
    }
    let mut on_one_thread: Option<[f64; 3]> = None;
    for threads in options.threads_or(&[1, 2]) {
        let on = report::threads(threads);
        eprintln!("Hit ratios on {on}");
        let policies = POLICIES.map(|(name, _)| format!("{name} (keys held)"));
        let mut table = Table::new(
            "Trace, capacity",
            policies.into_iter().chain(BASELINES.map(String::from)),
        );
        let mut rows: BTreeMap<&str, Vec<Vec<f64>>> = BTreeMap::new();
        for case in &cases {
            let (mut ratios, mut cells) = (Vec::new(), Vec::new());
            for (_, policy) in POLICIES {
                let replay = at_capacity(&traces[&case.trace], policy, case.capacity, threads)?;
                let held = replay
                    .held
                    .map_or("all".into(), |held| count(held.round() as u64));
                cells.push(format!("{:.2} ({held})", replay.hit_percent));
                ratios.push(replay.hit_percent);
            }
            cells.extend(case.baselines.iter().map(|ratio| format!("{ratio:.2}")));
            ratios.extend(&case.baselines);
            table.row(
                format!("{}, {}", case.trace.escape_debug(), count(case.capacity)),
                cells,
            );
            rows.entry(&case.trace).or_default().push(ratios);
        }
        let means @ [lru, lfu, adaptive, exact, _, _] =
            [0, 1, 2, 3, 4, 5].map(|column| mean(&rows, column));
        table.row("Mean", means.map(|mean| format!("{mean:.2}")));
        table.print(&format!(
            "Hit ratios in percent on {on}. The last three columns are from `baselines.tsv`."
        ));
        let own = [lru, lfu, adaptive];
        let least = match on_one_thread {
            Some(single) => single.map(|ratio| ratio - 1.0),
            None => [exact - 0.5, 43.5, 50.0],
        };
        for (((name, _), own), least) in POLICIES.into_iter().zip(own).zip(least) {
            targets.add(
                format!("Mean hit ratio, {name}, {on}"),
                format!("at least {least:.2}"),
                format!("{own:.2}"),
                own >= least,
            );
        }
        on_one_thread = on_one_thread.or((threads == 1).then_some(own));
    }
    Ok(())
}
