//! A subscription's pipe, as loom can see it. The lock stands for the kernel's.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use loom::sync::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Bell {
    ringing: Mutex<bool>,
    rung: Condvar,
}

impl Bell {
    pub(crate) fn new() -> std::io::Result<Self> {
        Ok(Self::default())
    }

    pub(crate) fn ring(&self) {
        *self.ringing.lock().unwrap() = true;
        self.rung.notify_all();
    }

    pub(crate) fn silence(&self) {
        *self.ringing.lock().unwrap() = false;
    }

    /// Never times out, so that a lost ring is a deadlock.
    pub(crate) fn wait(&self, _: Option<Duration>) {
        let mut ringing = self.ringing.lock().unwrap();
        while !*ringing {
            ringing = self.rung.wait(ringing).unwrap();
        }
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        unreachable!("a model has no descriptors");
    }
}
