//! Gathering the survivors after most keys have gone.
//!
//! The allocator can return a page only when all of it is free, and the few keys that outlive
//! a mass expiry or a change in the sizes of values lie scattered over all pages. Copying each
//! of them once fills some pages and empties the rest. It happens only when a database has
//! halved, so it costs one copy for each removal at most.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{Cx, Store};
use crate::entry::{OwnedEntry, Status};
use crate::heap::Block;
use crate::reclaim::Route;
use crate::table::{Among, Found, Position};

/// Buckets that are copied under one pin.
const STEP: usize = 64;

/// Fewer keys than this leave too little behind to be worth a pass.
const LEAST_GONE: usize = 32 << 10;

/// When a store is due a pass, and how far that has got. Relaxed: it only schedules.
#[derive(Default)]
pub(super) struct Compaction {
    /// The most keys that there were since the last pass began.
    peak: AtomicUsize,
    /// Zero between passes.
    position: AtomicU64,
}

impl Compaction {
    /// Notes that there are about `keys`, and says whether that calls for a pass.
    pub(super) fn is_due(&self, keys: usize) -> bool {
        let gone = self.peak.fetch_max(keys, Relaxed).saturating_sub(keys);
        gone > keys.max(LEAST_GONE)
    }

    fn resume(&self, keys: usize) -> Option<Position> {
        let position = Position(self.position.load(Relaxed));
        if position == Position::START {
            if !self.is_due(keys) {
                return None;
            }
            self.peak.store(keys, Relaxed);
        }
        Some(position)
    }

    fn pause(&self, at: Position) {
        self.position.store(at.0, Relaxed);
    }
}

impl Cx<'_> {
    /// Does a bounded piece of compaction, and says whether there was any to do. One thread at
    /// a time calls it.
    pub(crate) fn compact_some(&self, store: &Store) -> bool {
        let Some(mut at) = store.compaction.resume(store.estimate(Among::AllKeys)) else {
            return false;
        };
        for _ in 0..STEP {
            let (_, next) = store.table.visit(&self.pin, at, Among::AllKeys, |found| {
                self.relocate(store, found)
            });
            at = next.unwrap_or(Position::START);
            if next.is_none() {
                break;
            }
        }
        store.compaction.pause(at);
        true
    }

    /// Nothing that a caller can see changes, so there is no event and no record of a change.
    fn relocate(&self, store: &Store, found: Found<'_>) {
        let draft = found.entry.contents();
        // A stale key may be hidden, which a copy would undo. It is about to go anyway.
        if !self.is_gone(found)
            && let Ok(block) = Block::new(draft.block_size())
        {
            let copy = OwnedEntry::new(block, draft, Status::Live, found.entry.access());
            if let Ok(old) = store.table.replace(found, copy) {
                self.pin.retire(old, draft.block_size(), Route::Caller);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    /// A reader with a later reading of the clock can hide a key in the middle of a step.
    #[test]
    fn a_hidden_key_is_not_revived_by_its_copy() {
        let db = crate::Db::open("background-threads no").unwrap();
        db.set("key", "value").unwrap();
        let (core, keyspace) = db.parts();
        core.world.enter(|cx| {
            let store = keyspace.load(&cx.pin);
            let find = || store.table.find(&cx.pin, store.table.hash(b"key"), b"key");
            store.table.hide(find().unwrap()).unwrap();
            cx.relocate(store, find().unwrap());
            assert!(find().unwrap().word.is_hidden());
        });
    }
}
