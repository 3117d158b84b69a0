//! What the engine keeps for each thread.

use std::cell::{Cell, RefCell};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::budget::Lease;
use crate::config::Policy;
use crate::rank::{Notes, Pool};
use crate::reclaim::{self, Retirer, Roster};
use crate::stats::Counters;
use crate::table::Position;

/// The part of a seat that other threads read.
#[derive(Default)]
pub(crate) struct Worker {
    pub(crate) counters: Counters,
    pub(crate) number: usize,
    pub(crate) retirer: Retirer,
    pub(crate) lease: Lease,
}

/// Where a pass over all databases has got to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub(crate) database: usize,
    pub(crate) position: Position,
}

/// The part of a seat that only its thread uses.
pub(crate) struct Scratch {
    random: RefCell<SmallRng>,
    pub(super) tick_progress: Cell<u64>,
    /// Deadlines that this thread has set since it last checked on the sweeper.
    pub(crate) deadlines_set: Cell<u32>,
    pub(crate) sweep: Cell<Cursor>,
    /// The last write that stored a value had to evict.
    pub(crate) evicting: Cell<bool>,
    /// This thread's evictions have scattered the keys, so its writes help to gather them.
    pub(crate) scattering: Cell<bool>,
    /// The pool, and the policy that ranked it.
    pub(crate) pool: RefCell<(Policy, Pool)>,
    pub(crate) notes: RefCell<Option<Box<Notes>>>,
}

impl Scratch {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            random: RefCell::new(SmallRng::seed_from_u64(seed)),
            tick_progress: Cell::default(),
            deadlines_set: Cell::default(),
            sweep: Cell::default(),
            evicting: Cell::default(),
            scattering: Cell::default(),
            pool: RefCell::new((Policy::NoEviction, Pool::default())),
            notes: RefCell::default(),
        }
    }

    #[inline]
    pub(super) fn random(&self) -> u64 {
        self.random.borrow_mut().next_u64()
    }
}

pub(crate) type Seat<'a> = reclaim::Seat<'a, Worker, Scratch>;
pub(super) type Seats = Roster<Worker, Scratch>;
