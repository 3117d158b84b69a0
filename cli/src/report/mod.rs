//! The results of a sweep, and the forms that they are written in.

mod advice;
mod data;
mod notes;
mod plot;
mod table;

use wane::Policy;

pub use data::{csv, json};
pub use plot::svg;
pub use table::table;

use crate::cache::Outcome;
use crate::plan::Totals;
use crate::trace::Remarks;

/// The limits were chosen before the whole trace had been seen.
pub struct Guess {
    pub after_requests: u64,
}

pub struct Report {
    /// The user's text: each output must escape it.
    pub name: String,
    pub format: String,
    pub totals: Totals,
    pub remarks: Remarks,
    pub usual_size: u32,
    pub guess: Option<Guess>,
    pub target: Option<f64>,
    pub policies: Vec<Policy>,
    /// For each limit, from the smallest, one for each policy.
    pub outcomes: Vec<Outcome>,
}

impl Report {
    /// The outcomes at each limit.
    fn rows(&self) -> impl DoubleEndedIterator<Item = &[Outcome]> {
        self.outcomes.chunks(self.policies.len())
    }

    /// A sample's misses are scaled up and taken from the true number of reads. Its own hit
    /// ratio would swing with whether it happened to hold the few hottest keys.
    fn hits(&self, outcome: &Outcome) -> u64 {
        self.totals.reads.saturating_sub(outcome.misses)
    }

    /// In percent.
    fn hit_ratio(&self, outcome: &Outcome) -> f64 {
        100.0 * self.hits(outcome) as f64 / self.totals.reads as f64
    }

    /// Of the policy at this index, over all limits.
    fn mean_hit_ratio(&self, policy: usize) -> f64 {
        let sum: f64 = self.rows().map(|row| self.hit_ratio(&row[policy])).sum();
        sum / self.rows().count() as f64
    }
}
