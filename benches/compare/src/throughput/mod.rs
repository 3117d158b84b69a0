//! Requests a second, for every peer, kind of work and thread count.

mod charts;
mod floor;
mod measure;
mod rows;

use anyhow::{Context, Result};

pub use measure::{Results, measure, together};
pub use rows::Row;

use crate::options::{Options, cores};
use crate::peers::Peer;
use crate::report::{self, NOTHING, Samples, Table, Targets, figure};

pub fn run(rows: &[Row], options: &Options) -> Result<()> {
    println!("## Throughput\n");
    if let Some(folder) = &options.charts {
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let peers = options.peers(|peer| rows.iter().any(|row| row.is_run_by(peer)));
    let thread_counts = options.threads_or(&[1, 2, cores(), 4 * cores()]);
    let results = measure(rows, &peers, options.keys(), &thread_counts, options)?;
    println!(
        "{} keys of 16 bytes with 64-byte values, on {} cores. Each figure is the median of {} \
         interleaved turns of {} ms, ± half their range.\n",
        report::count(options.keys()),
        cores(),
        options.rounds(),
        options.duration().as_millis(),
    );
    for &threads in &thread_counts {
        print_rates(&results, rows, threads);
    }
    for (peer, missed) in results.missed.iter().filter(|(_, missed)| **missed > 0.0) {
        println!(
            "{peer} dropped keys although it had room: up to {:.2}% of its requests missed.\n",
            100.0 * missed
        );
    }
    targets(&results, rows).print();
    print_floor(&results, options);
    if let Some(folder) = &options.charts {
        charts::draw(&results, rows, &thread_counts, folder)?;
    }
    Ok(())
}

fn print_rates(results: &Results, rows: &[Row], threads: usize) {
    let peers = results.peers();
    let mut table = Table::new("Work", &peers);
    for &row in rows {
        let rates = peers.iter().map(|&peer| results.rate(row, threads, peer));
        table.row(
            row.title(),
            rates.map(|rate| rate.map_or(NOTHING.into(), Samples::to_string)),
        );
    }
    table.print(&format!(
        "Millions of requests a second on {}:",
        report::threads(threads)
    ));
}

fn targets(results: &Results, rows: &[Row]) -> Targets {
    let mut targets = Targets::new();
    let mut at_least = |row: Row, peer: Peer, least: f64, to: Peer| {
        let threads = row.target_threads();
        if let Some(ratio) = results.ratio(row, threads, peer, to) {
            let who = if peer == Peer::Wane {
                String::new()
            } else {
                format!(" ({peer})")
            };
            let work = format!("{}, {}{who}", row.title(), report::threads(threads));
            targets.add(
                work,
                format!("{least:.1} × {to}"),
                &ratio,
                ratio.median() >= least,
            );
        }
    };
    for &row in rows {
        if let Some(least) = row.target() {
            at_least(row, Peer::Wane, least, row.baseline());
        }
    }
    for &row in rows
        .iter()
        .filter(|&&row| row != Row::Small && row.target().is_some())
    {
        at_least(row, Peer::Wane, 5.0, Peer::Moka);
    }
    at_least(Row::Zipf, Peer::WaneAdaptive, 0.9, Peer::Wane);
    for threads in [1, 2] {
        if let Some(cost) = results.ratio(Row::Uniform, threads, Peer::WaneCopy, Peer::WaneC) {
            let work = format!("Time of `wane_get`, {}", report::threads(threads));
            targets.add(
                work,
                "at most 1.15 × a copying read in Rust",
                &cost,
                cost.median() <= 1.15,
            );
        }
    }
    targets
}

fn print_floor(results: &Results, options: &Options) {
    let Some(single) = results.rate(Row::Uniform, 1, Peer::Wane) else {
        return;
    };
    let floor = floor::measure(options.keys() as usize, options.rounds());
    let mut table = Table::new("Reads", ["Floor, ns", "wane, ns", "wane / floor"]);
    let mut add = |title, floor: &Samples, rate: &Samples| {
        let nanos = 1000.0 / rate.median();
        table.row(
            title,
            [
                floor.to_string(),
                figure(nanos),
                figure(nanos / floor.median()),
            ],
        );
    };
    add("One at a time", &floor.serial, single);
    if let Some(batched) = results.rate(Row::Batch, 1, Peer::Wane) {
        add("Overlapped", &floor.overlapped, batched);
    }
    table.print(
        "A uniform read on one thread, beside a loop that only takes two dependent cache misses. \
         The CPU can start a read before the last has ended, so the first ratio may be under 1.",
    );
}
