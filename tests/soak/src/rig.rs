//! The engine under test, with its subscribers and its books.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use wane::{Db, Events, Filter, Subscription};

use crate::ledger::{Books, verify};

/// Its atomics are `Relaxed` and pair with nothing: none of them publishes other memory.
pub struct Rig {
    /// Database 0, where an event reports every value that leaves.
    pub audited: Db,
    /// Database 1, which is flushed, and so is accounted for by host objects' destructors.
    pub flushed: Db,
    /// The highest `maxmemory`.
    pub limit: usize,
    pub values: Books,
    pub objects: Arc<Books>,
    pub removals: [Subscription; 2],
    /// Selects the key range and the mix of sizes.
    pub phase: AtomicU64,
    pub calls: AtomicU64,
    pub stop: AtomicBool,
}

/// An engine with a log and a dump in `folder`.
pub fn open(folder: &Path, limit: usize) -> Db {
    Db::builder()
        .setting("dir", folder.to_str().unwrap())
        .config("appendonly yes\ndbfilename dump.rdb\nmaxmemory-policy allkeys-lru")
        .max_memory(limit as u64)
        .open()
        .unwrap()
}

impl Rig {
    pub fn new(folder: &Path, limit: usize) -> Self {
        let db = open(folder, limit);
        // Only expiry can be lossless. The other queue is large, and emptied after every call.
        let expiries = Filter::new(Events::EXPIRED).lossless().capacity(limit / 64);
        let others = Filter::new(Events::EVICTED | Events::GENERIC | Events::OVERWRITTEN);
        Self {
            removals: [expiries, others.capacity(limit / 5)].map(|f| db.subscribe(f).unwrap()),
            flushed: db.select(1).unwrap(),
            audited: db,
            limit,
            values: Books::default(),
            objects: Arc::default(),
            phase: 0.into(),
            calls: 0.into(),
            stop: false.into(),
        }
    }

    pub fn running(&self) -> bool {
        !self.stop.load(Relaxed)
    }

    pub fn stat(&self, name: &str) -> i64 {
        self.audited.stat(name).unwrap()
    }

    /// Enters the waiting removals in the books.
    pub fn collect(&self) {
        for subscription in &self.removals {
            while let Some(event) = subscription.try_recv().unwrap() {
                if let Some(value) = event.value() {
                    self.values.departed.add(verify(event.key(), &value));
                }
            }
            assert_eq!(subscription.dropped(), 0, "the books have lost events");
        }
    }
}
