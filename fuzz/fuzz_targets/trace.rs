//! The trace readers of `wane replay`. An input is a line of options and then a trace. Every
//! request keeps within the bounds that the later stages count on.
#![no_main]

// The tool is a binary, so its readers are compiled in here.
#[allow(dead_code, unused_imports)]
#[path = "../../cli/src"]
mod cli {
    pub mod text;
    pub mod trace;
    pub mod units;
}

use std::io::Cursor;

use clap::Parser;
use cli::trace::{self, Life, MAX_VALUE, Op, Request, Size};
use cli::{text, units};

/// A few compressed bytes may stand for any number of records.
const MAX_RECORDS: usize = 10_000;
/// Sums of a thousand such times cannot overflow.
const MAX_MILLIS: u64 = 1 << 53;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: trace::Options,
}

fn check(request: Request<'_>) {
    let (size, ttl) = match request.op {
        Op::Read { size, ttl } => (size, ttl),
        Op::Write { size, life, .. } => (
            match size {
                Size::Exactly(size) | Size::AtLeast(size) | Size::GrownBy(size) => Some(size),
                Size::Unstated => None,
            },
            match life {
                Life::For(ttl) => Some(ttl),
                Life::Forever | Life::Keep => None,
            },
        ),
        Op::Expire { ttl, .. } => (None, Some(ttl)),
        _ => (None, None),
    };
    assert!(size.unwrap_or(0) <= MAX_VALUE, "{size:?}");
    for millis in [request.time, ttl].into_iter().flatten() {
        assert!(millis.unsigned_abs() <= MAX_MILLIS, "{millis}");
    }
}

fn read(flags: &str, trace: &[u8]) -> anyhow::Result<()> {
    let options = match flags {
        "" => trace::Options::default(),
        _ => Flags::try_parse_from(["wane"].into_iter().chain(flags.split(' ')))?.options,
    };
    let mut reader = trace::open(Cursor::new(trace.to_vec()), &options)?;
    for _ in 0..MAX_RECORDS {
        if !reader.read(&mut check)? {
            break;
        }
    }
    assert!(!reader.describe().is_empty());
    reader.remarks();
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(end) = memchr::memchr(b'\n', input) {
        _ = read(&String::from_utf8_lossy(&input[..end]), &input[end + 1..]);
    }
});
