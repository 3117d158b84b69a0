//! The calls that every cache of a sweep receives.

use std::num::NonZeroU64;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub size: u32,
    /// Milliseconds.
    pub ttl: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Look the key up and, if it is missing, store `fill`.
    Read {
        fill: Option<Value>,
    },
    Write(Value),
    Expire(NonZeroU64),
    Persist,
    Delete,
    FlushDb,
    FlushAll,
}

pub struct Step {
    /// Of the database and the key. It decides which samples the key is in.
    pub hash: u64,
    /// Milliseconds since the trace began.
    pub at: u64,
    pub db: u16,
    pub action: Action,
    key: Range<u32>,
}

/// A stretch of the trace. A cache replays a whole one before the next cache has its turn,
/// which keeps its memory in the processor's caches.
#[derive(Default)]
pub struct Batch {
    pub steps: Vec<Step>,
    keys: Vec<u8>,
}

impl Batch {
    pub fn push(&mut self, hash: u64, at: u64, db: u16, key: &[u8], action: Action) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(key);
        self.steps.push(Step {
            hash,
            at,
            db,
            action,
            key: start..self.keys.len() as u32,
        });
    }

    pub fn key(&self, step: &Step) -> &[u8] {
        &self.keys[step.key.start as usize..step.key.end as usize]
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.steps[..]) + self.keys.len()
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= 2 << 20
    }
}
