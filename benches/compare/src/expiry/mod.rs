//! Keys that fall due with no traffic, under each strategy and in Redis.

mod lag;
mod store;

use std::time::Duration;

use anyhow::Result;

use crate::keys::VALUE;
use crate::options::Options;
use crate::peers::Peer;
use crate::process::cpu_time;
use crate::report::{NOTHING, Samples, Table, Targets, count, figure};
use store::{Kind, Store, now, schedule, sleep_until};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Row {
    /// 1,000 keys due among 500,000
    Sparse,
    /// The lag of events as 50,000 keys fall due over 10 s among 1M
    Lag,
    /// 1M keys due at one instant
    Mass,
    /// CPU time with 1M keys and none due
    Idle,
    /// The caller's time to remove a 100 MB value
    Large,
}

pub fn run(rows: &[Row], options: &Options) -> Result<()> {
    println!("## Expiry\n");
    let mut kinds = Vec::new();
    for peer in options.peers(|peer| matches!(peer, Peer::Wane | Peer::Redis)) {
        match peer {
            Peer::Redis => kinds.push(Kind::Redis),
            _ => kinds.extend([Kind::Precise, Kind::Sampled, Kind::Lazy]),
        }
    }
    let mut targets = Targets::new();
    for row in rows {
        let run = match row {
            Row::Sparse => sparse,
            Row::Lag => lag::run,
            Row::Mass => mass,
            Row::Idle => idle,
            Row::Large => large,
        };
        run(&kinds, options, &mut targets)?;
    }
    targets.print();
    Ok(())
}

/// What became of keys that all fell due at one instant.
struct Drain {
    /// Keys that were gone at a look before their deadline.
    early: u64,
    removed: u64,
    /// Milliseconds until all were gone, if that happened in time.
    took: Option<f64>,
}

/// Watches `due` of `keys` go, for at most `patience` milliseconds.
fn drain(kind: Kind, keys: u64, due: u64, patience: f64, options: &Options) -> Result<Drain> {
    // Every command gives Redis a turn at expiring, so it is asked seldom.
    let pause = Duration::from_micros(if kind == Kind::Redis { 50_000 } else { 500 });
    let mut store = Store::open(kind, &options.programs.redis)?;
    let estimate = store.load(keys)? * due as f64;
    let deadline = schedule(estimate, |deadline| store.write(0..due, |_| deadline))?;
    sleep_until(deadline - 100.0);
    let mut early = 0;
    loop {
        let removed = keys - store.len()?;
        let elapsed = now() - deadline;
        if elapsed < 0.0 {
            early = removed;
        }
        if removed >= due || elapsed > patience {
            return Ok(Drain {
                early,
                removed,
                took: (removed >= due).then_some(elapsed),
            });
        }
        std::thread::sleep(pause);
    }
}

/// Prints a table of drains, and returns them.
fn drains(
    title: &str,
    kinds: &[Kind],
    (keys, due): (u64, u64),
    patience: impl Fn(Kind) -> f64,
    options: &Options,
) -> Result<Vec<(Kind, Drain)>> {
    eprintln!("{title}");
    let mut table = Table::new(
        "Store",
        [
            "Early",
            "Removed",
            "All gone after, ms",
            "Given up after, ms",
        ],
    );
    let mut results = Vec::new();
    for &kind in kinds {
        let drain = drain(kind, keys, due, patience(kind), options)?;
        let times = match drain.took {
            Some(took) => [figure(took), NOTHING.into()],
            None => [NOTHING.into(), figure(patience(kind))],
        };
        table.row(
            kind,
            [count(drain.early), count(drain.removed)]
                .into_iter()
                .chain(times),
        );
        results.push((kind, drain));
    }
    table.print(&format!("{title}, with no traffic (one run):"));
    Ok(results)
}

fn sparse(kinds: &[Kind], options: &Options, targets: &mut Targets) -> Result<()> {
    let (keys, due) = (options.keys() / 2, options.keys() / 1000);
    let title = format!("{} keys due among {}", count(due), count(keys));
    let results = drains(
        &title,
        kinds,
        (keys, due),
        |_| options.or_quick(1000.0, 200.0),
        options,
    )?;
    if let Some((_, own)) = results.iter().find(|result| result.0 == Kind::Precise) {
        let took = own.took.unwrap_or(f64::INFINITY);
        let measured = format!("{} ms; {} early", figure(took), own.early);
        targets.add(
            title,
            "all gone within 25 ms; none early",
            measured,
            took <= 25.0 && own.early == 0,
        );
    }
    Ok(())
}

fn mass(kinds: &[Kind], options: &Options, targets: &mut Targets) -> Result<()> {
    let keys = options.keys();
    let title = format!("{} keys due at one instant", count(keys));
    let patience = |kind| {
        if kind == Kind::Lazy {
            options.or_quick(1000.0, 200.0)
        } else {
            30_000.0
        }
    };
    let results = drains(&title, kinds, (keys, keys), patience, options)?;
    let took = |kind| {
        results
            .iter()
            .find(|result| result.0 == kind)
            .map(|result| result.1.took)
    };
    if let (Some(own), Some(redis)) = (took(Kind::Precise), took(Kind::Redis)) {
        let ratio = redis.unwrap_or(patience(Kind::Redis)) / own.unwrap_or(f64::INFINITY);
        targets.add(title, "10 × as fast as Redis", figure(ratio), ratio >= 10.0);
    }
    Ok(())
}

fn idle(kinds: &[Kind], options: &Options, targets: &mut Targets) -> Result<()> {
    let title = format!("Idle with {} keys, none due", count(options.keys()));
    eprintln!("{title}");
    let window = Duration::from_millis(options.or_quick(2000, 200));
    let mut table = Table::new("Store", ["Percent of a core"]);
    for &kind in kinds {
        let mut store = Store::open(kind, &options.programs.redis)?;
        store.load(options.keys())?;
        // Lets the last resize end.
        std::thread::sleep(window * 3 / 4);
        let before = cpu_time(store.process())?;
        std::thread::sleep(window);
        let percent = 100.0
            * cpu_time(store.process())?
                .saturating_sub(before)
                .div_duration_f64(window);
        table.row(kind, [figure(percent)]);
        if kind == Kind::Precise {
            targets.add(
                &title,
                "under 0.1% of a core",
                format!("{}%", figure(percent)),
                percent < 0.1,
            );
        }
    }
    table.print(&format!(
        "{title}: the whole process's CPU time over {window:?}."
    ));
    Ok(())
}

fn large(kinds: &[Kind], options: &Options, targets: &mut Targets) -> Result<()> {
    let megabytes = options.or_quick(100, 10);
    let title = format!("Removing a {megabytes} MB value");
    eprintln!("{title}");
    let value = vec![b'v'; megabytes * 1_000_000];
    let mut table = Table::new(
        "Store",
        ["64 bytes, µs".into(), format!("{megabytes} MB, µs")],
    );
    for &kind in kinds {
        let mut store = Store::open(kind, &options.programs.redis)?;
        let mut times = [Samples::default(), Samples::default()];
        for _ in 0..options.rounds() {
            for (samples, (timed, other)) in times
                .iter_mut()
                .zip([("small", "large"), ("large", "small")])
            {
                // Both are written each time, so that either removal finds the CPU's caches as
                // cold and the free thread as fast asleep.
                store.set("small", &VALUE)?;
                store.set("large", &value)?;
                samples
                    .0
                    .push(store.time_unlink(timed)?.as_secs_f64() * 1e6);
                store.time_unlink(other)?;
            }
        }
        table.row(kind, &times);
        if kind == Kind::Precise {
            let ratio = times[1].median() / times[0].median();
            targets.add(
                &title,
                "at most 10 × a small one",
                figure(ratio),
                ratio <= 10.0,
            );
        }
    }
    table.print(&format!("{title}: the caller's time in UNLINK."));
    Ok(())
}
