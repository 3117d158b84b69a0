//! What a reader must know before trusting the figures.

use super::Report;
use crate::text::{counted, grouped};

pub fn notes(report: &Report) -> Vec<String> {
    let totals = &report.totals;
    let mut notes = Vec::from_iter(report.remarks.passed_over_in_words());
    notes.extend_from_slice(&report.remarks.notes);
    if totals.with_size == 0 {
        let size = counted(report.usual_size.into(), "byte");
        notes.push(format!(
            "The trace gives no sizes, so each value is {size} (--value-size)."
        ));
    }
    if totals.with_ttl > 0 && totals.span == 0 {
        notes.push("The trace has TTLs but no time passes, so nothing expires (--rate).".into());
    }
    if totals.out_of_order > 0 {
        notes.push(format!(
            "Time runs backwards at {}; the clock stood still there.",
            counted(totals.out_of_order, "request")
        ));
    }
    if let Some(guess) = &report.guess {
        notes.push(format!(
            "The sizes were chosen from the first {} requests (--sizes).",
            grouped(guess.after_requests)
        ));
    }
    let samples = report.outcomes.iter().map(|outcome| outcome.spec.sample);
    if let Some(least) = samples.filter(|sample| *sample < 1.0).reduce(f64::min) {
        notes.push(format!(
            "~ marks estimates from a sample of the keys, as few as 1 in {:.1} (--ram).",
            1.0 / least
        ));
    }
    if report.outcomes.iter().any(|outcome| outcome.refused > 0) {
        notes.push("! marks caches that refused writes, having nothing left to evict.".into());
    }
    notes
}
