//! `wane-soak SECONDS LIMIT_MIB`: runs every part of wane at once, and then audits it.
//! `docs/testing.md` says what is checked.

mod audit;
mod ledger;
mod operator;
mod rig;
mod worker;

use std::process::{self, Command};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use operator::Follower;
use rig::Rig;

const WORKERS: u64 = 8;
/// The administrator's programme then takes a minute.
const LONGEST_STEP: Duration = Duration::from_millis(500);
/// Each quarter of a run must hold that whole programme, or its memory says nothing.
const SHORTEST_TO_JUDGE: Duration = Duration::from_secs(300);
const FEWEST_EVICTIONS: i64 = 1000;

fn resident_mib() -> u64 {
    let pid = process::id().to_string();
    let ps = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output();
    let kib = String::from_utf8(ps.expect("ps runs").stdout).unwrap();
    kib.trim().parse::<u64>().unwrap() >> 10
}

/// Waits for `length`, and gives the resident memory at each second of a run that is long enough.
fn watch(rig: &Rig, length: Duration) -> Option<Vec<u64>> {
    if length < SHORTEST_TO_JUDGE {
        thread::sleep(length);
        // On a slow machine the engine is not even full by now.
        while rig.stat("evicted_keys") < FEWEST_EVICTIONS {
            thread::sleep(LONGEST_STEP);
        }
        return None;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while start.elapsed() < length {
        thread::sleep(Duration::from_secs(1));
        samples.push(resident_mib());
        if samples.len() % 60 == 0 {
            println!(
                "{:5} s: {} calls, {} keys, {} MiB counted, {} MiB resident",
                start.elapsed().as_secs(),
                rig.calls.load(Relaxed),
                rig.audited.len(),
                rig.stat("used_memory") >> 20,
                samples[samples.len() - 1],
            );
        }
    }
    Some(samples)
}

fn main() {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|arg| arg.parse()).collect();
    let Ok(&[seconds @ 1..=u64::MAX, limit @ 8..=65_536]) = numbers.as_deref() else {
        eprintln!("usage: wane-soak SECONDS LIMIT_MIB, with a limit of 8 to 65536");
        process::exit(2);
    };
    let length = Duration::from_secs(seconds);
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();

    // The first failure on any thread ends the run, and leaves the files as evidence.
    let (report, kept) = (std::panic::take_hook(), folder.to_owned());
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        eprintln!("The engine's files are in {}", kept.display());
        process::exit(1);
    }));

    let rig = &Rig::new(folder, (limit as usize) << 20);
    let mut follower = Follower::new();
    let samples = thread::scope(|scope| {
        for number in 0..WORKERS {
            scope.spawn(move || worker::run(rig, number));
        }
        scope.spawn(|| operator::administer(rig, folder, LONGEST_STEP.min(length / 120)));
        scope.spawn(|| operator::visit(rig));
        scope.spawn(|| {
            while rig.running() {
                follower.step(&rig.audited, Duration::from_millis(100));
            }
        });
        let samples = watch(rig, length);
        rig.stop.store(true, Relaxed);
        samples
    });

    println!("{} calls", rig.calls.load(Relaxed));
    audit::copies(rig, follower, folder);
    audit::books(rig);
    match samples {
        Some(samples) => audit::levels_off(&samples),
        None => println!("Resident memory is not judged in under {SHORTEST_TO_JUDGE:?}"),
    }
}
