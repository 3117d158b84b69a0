//! Gathering the survivors after most keys have gone.
//!
//! The allocator can return a page only when all of it is free, and the few keys that outlive
//! a mass expiry or a change in the sizes of values lie scattered over all pages. Copying each
//! of them fills some pages and empties the rest. A pass takes the address space part by part,
//! so that the pages of one part are free for the copies of the next.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::{Cx, Store};
use crate::entry::{OwnedEntry, Status};
use crate::heap::Block;
use crate::os::HUGE_PAGE;
use crate::reclaim::Route;
use crate::table::{Among, Found, Position, Word};

/// Buckets that are visited under one pin.
const STEP: usize = 256;
/// A pass goes round the table once for each part, and touches only that part's entries.
const PARTS: usize = 8;

/// A pass is due when a database has halved. Near the limit, values of other sizes are taking the
/// place of the keys that went, so it is due when one key has gone for every this many left.
const LEFT_WHEN_FULL: usize = 6;
/// Fewer keys than this leave too little behind to be worth a pass.
const LEAST_GONE: usize = 32 << 10;

/// When a store is due a pass, and how far that has got. Relaxed: it only schedules.
#[derive(Default)]
pub(super) struct Compaction {
    /// The most keys that there were since the last pass began.
    peak: AtomicUsize,
    /// Zero between passes.
    parts_left: AtomicUsize,
    position: AtomicU64,
}

impl Cx<'_> {
    /// Notes about how many keys there are, and says whether that calls for a pass.
    pub(super) fn is_due_compaction(&self, store: &Store) -> bool {
        let (keys, budget) = (store.estimate(Among::AllKeys), &self.world.budget);
        let peak = store.compaction.peak.fetch_max(keys, Relaxed);
        let is_full = budget.room() < budget.ceiling() / 8;
        let weight = if is_full { LEFT_WHEN_FULL } else { 1 };
        peak.saturating_sub(keys) * weight > keys.max(LEAST_GONE)
    }

    /// Does a bounded piece of compaction, and says whether there was any to do. One thread at
    /// a time calls it.
    pub(crate) fn compact_some(&self, store: &Store) -> bool {
        let state = &store.compaction;
        if state.parts_left.load(Relaxed) == 0 {
            if !self.is_due_compaction(store) {
                return false;
            }
            state.peak.store(store.estimate(Among::AllKeys), Relaxed);
            state.parts_left.store(PARTS, Relaxed);
        }
        let part = state.parts_left.load(Relaxed) - 1;
        let in_part = |word: Word| word.address() / HUGE_PAGE % PARTS == part;
        let relocate = |found: Found<'_>| self.relocate(store, found);
        let step = |at, _| store.table.visit_if(&self.pin, at, in_part, relocate).1;
        let next = (0..STEP).try_fold(Position(state.position.load(Relaxed)), step);
        if next.is_none() {
            state.parts_left.store(part, Relaxed);
        }
        state
            .position
            .store(next.unwrap_or(Position::START).0, Relaxed);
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
