//! The background's work, for tests that run it on threads of their own.

use super::{Core, Freeing, SLICE, freeing};
use crate::sync::slice_end;

impl Core {
    pub(crate) fn be_the_expiry_thread(&self) {
        self.run_chores();
    }

    pub(crate) fn be_the_free_thread(&self) {
        freeing::run_thread(self);
    }

    /// One round of the free thread.
    pub(crate) fn free_round(&self) {
        Freeing::default().run(self, slice_end(SLICE));
    }
}
