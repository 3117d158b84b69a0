//! What every format is read into.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::text::{counted, grouped, shortened};

/// The largest value, as in Redis.
pub const MAX_VALUE: u32 = 512 << 20;

/// The longest key. Anything longer is a file that lost its line breaks.
const MAX_KEY: usize = 64 << 10;

/// The furthest that a time may be from 1970, and the longest TTL: some 3,000 years, in
/// milliseconds. Sums of a few cannot overflow.
pub const MAX_MILLIS: i64 = 100_000_000_000_000;

/// One operation on one key.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Milliseconds since any fixed moment.
    pub time: Option<i64>,
    pub db: u16,
    pub key: &'a [u8],
    pub op: Op,
}

/// Spans of time are milliseconds from the request; one that is not positive is already over.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A lookup, with what the trace says of the value that a miss would fetch.
    Read {
        size: Option<u32>,
        ttl: Option<i64>,
    },
    Write {
        size: Size,
        life: Life,
        when: Condition,
    },
    Expire {
        ttl: i64,
        when: Condition,
    },
    Persist,
    Delete,
    FlushDb,
    FlushAll,
}

impl Op {
    /// A lookup that says nothing of the value.
    pub const READ: Self = Self::Read {
        size: None,
        ttl: None,
    };
}

/// The size of a value after a write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Unstated,
    Exactly(u32),
    AtLeast(u32),
    GrownBy(u32),
}

/// What a write does to the key's deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Life {
    Forever,
    Keep,
    For(i64),
}

/// NX, XX, GT and LT: about the key for a write, and about its deadline for an expiry.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Condition {
    pub absent: bool,
    pub present: bool,
    pub later: bool,
    pub earlier: bool,
}

/// A trace in one format.
pub trait Reader {
    /// Hands the requests of the next record, if it has any, to `sink`. False at the end.
    fn read(&mut self, sink: &mut dyn FnMut(Request<'_>)) -> Result<bool>;

    /// How the trace is being read, in a few words.
    fn describe(&self) -> String;

    /// What was left out so far.
    fn remarks(&self) -> Remarks {
        Remarks::default()
    }

    /// Whether the trace holds every write that the application made.
    fn shows_all_writes(&self) -> bool {
        false
    }
}

/// The parts of a trace that were not replayed.
#[derive(Clone, Default)]
pub struct Remarks {
    pub passed_over: BTreeMap<String, u64>,
    pub notes: Vec<String>,
}

impl Remarks {
    /// Counts a command that is not replayed.
    pub fn pass_over(&mut self, command: &str) {
        /// More than Redis has commands; it keeps a column of garbage from filling memory.
        const MAX_NAMES: usize = 500;
        let mut name = shortened(command, 40).to_uppercase();
        if self.passed_over.len() >= MAX_NAMES && !self.passed_over.contains_key(&name) {
            name = "others".into();
        }
        *self.passed_over.entry(name).or_default() += 1;
    }

    /// The commands passed over, most frequent first, as a sentence.
    pub fn passed_over_in_words(&self) -> Option<String> {
        const SHOWN: usize = 8;
        let mut all: Vec<_> = self.passed_over.iter().collect();
        all.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let mut names: Vec<_> = (all.iter().take(SHOWN))
            .map(|(name, count)| format!("{name} {}", grouped(**count)))
            .collect();
        if all.len() > SHOWN {
            names.push(counted((all.len() - SHOWN) as u64, "more kind"));
        }
        let total = self.passed_over.values().sum();
        (total > 0).then(|| {
            format!(
                "Passed over {}: {}.",
                counted(total, "command"),
                names.join(", ")
            )
        })
    }
}

pub fn check_key(key: &[u8]) -> Result<()> {
    ensure!(
        key.len() <= MAX_KEY,
        "a key is longer than {} KiB",
        MAX_KEY >> 10
    );
    Ok(())
}
