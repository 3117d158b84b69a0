//! The switch between std's and loom's primitives, so that the models run the shipped code.
//!
//! Only words that take part in a protocol come from here. Counters and hints use std's
//! atomics directly, which keeps them out of the models' state space.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

#[cfg(loom)]
pub(crate) use loom::{
    sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU64, AtomicUsize, fence},
    thread,
};
#[cfg(not(loom))]
pub(crate) use std::{
    sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU64, AtomicUsize, fence},
    thread,
};

/// A `SeqCst` fence, for use straight after a read-modify-write. On x86 that instruction
/// is a full barrier already, so only the compiler needs restraining.
#[inline(always)]
pub(crate) fn fence_after_rmw() {
    if cfg!(all(target_arch = "x86_64", not(loom))) {
        std::sync::atomic::compiler_fence(SeqCst);
    } else {
        fence(SeqCst);
    }
}

/// Lets loom see accesses to memory that is allocated by hand. It is empty in other builds.
#[derive(Default)]
pub(crate) struct Canary {
    #[cfg(loom)]
    dead: loom::cell::Cell<bool>,
}

impl Canary {
    /// Marks a read of the surrounding allocation.
    #[inline(always)]
    pub(crate) fn check(&self) {
        #[cfg(loom)]
        assert!(!self.dead.get(), "use after free");
    }

    /// Marks the surrounding allocation as freed.
    #[inline(always)]
    pub(crate) fn kill(&self) {
        #[cfg(loom)]
        assert!(!self.dead.replace(true), "double free");
    }
}

/// Wakes one background thread. Notifying never waits, and makes a system call only when
/// the signal was not raised already.
#[derive(Default)]
pub(crate) struct Signal {
    raised: AtomicBool,
    waiter: OnceLock<thread::Thread>,
}

impl Signal {
    /// Names the thread that waits.
    pub(crate) fn attach(&self, waiter: thread::Thread) {
        self.waiter.get_or_init(|| waiter);
    }

    pub(crate) fn notify(&self) {
        // AcqRel: pairs with `take`, so the waiter sees what was written before this call.
        if !self.raised.swap(true, AcqRel)
            && let Some(waiter) = self.waiter.get()
        {
            waiter.unpark();
        }
    }

    /// Lowers the signal and says whether it was raised.
    pub(crate) fn take(&self) -> bool {
        // AcqRel: pairs with `notify`.
        self.raised.swap(false, AcqRel)
    }

    /// Sleeps until the signal is raised, which it stays, or until `timeout` has passed.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        // The models have no timers: a wake-up that depends on one shows as a deadlock.
        let end = timeout.filter(|_| !cfg!(loom)).map(|t| Instant::now() + t);
        // Acquire: pairs with `notify`.
        while !self.raised.load(Acquire) {
            match end.map(|end| end.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(left)) => std::thread::park_timeout(left),
                Some(None) => return,
            }
        }
    }
}
