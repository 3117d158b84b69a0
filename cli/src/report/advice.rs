//! Picks a policy and a limit.

use super::Report;
use crate::cache::Outcome;

/// Without a target, a limit is enough once it comes within this many points of the best.
const CLOSE_ENOUGH: f64 = 1.0;

/// Runs differ by about this many points, because eviction samples at random.
const NOISE: f64 = 0.1;

pub struct Advice<'a> {
    pub choice: Option<&'a Outcome>,
    pub reason: String,
}

/// The smallest limit at which a policy is good enough, and the best policy there. Of policies
/// that tie there, the one that does best over all limits holds up best when the data grows.
pub fn advise(report: &Report) -> Advice<'_> {
    let ratio = |outcome: &Outcome| report.hit_ratio(outcome);
    let usable = |outcome: &&Outcome| outcome.refused == 0;
    let best_of = |all: &[Outcome]| all.iter().filter(usable).map(ratio).reduce(f64::max);
    let nothing = |reason: String| Advice {
        choice: None,
        reason,
    };
    let Some(best) = best_of(&report.outcomes) else {
        return nothing(
            "Every cache refused writes. Try larger --sizes or other --policies.".into(),
        );
    };
    if best == 0.0 {
        return nothing(
            "No read hit at any size. Check that keys repeat, or try larger --sizes.".into(),
        );
    }
    let goal = report.target.unwrap_or(best - CLOSE_ENOUGH);
    let choice = report.rows().find_map(|row| {
        let bar = goal.max(best_of(row)? - NOISE);
        let tied = (0..row.len())
            .rev()
            .filter(|i| usable(&&row[*i]) && ratio(&row[*i]) >= bar);
        let mean = |index: &usize| report.mean_hit_ratio(*index);
        tied.max_by(|a, b| mean(a).total_cmp(&mean(b)))
            .map(|index| &row[index])
    });
    let largest = report.rows().next_back().unwrap_or_default();
    let has_room = largest
        .iter()
        .any(|outcome| outcome.evicted == 0 && outcome.refused == 0);
    let more = if has_room {
        ""
    } else {
        " Every size tried was full, so larger --sizes may hit more."
    };
    let reason = match (choice.map(ratio), report.target) {
        (None, _) if has_room => {
            format!(
                "Nothing reaches {goal}%: the best is {best:.1}%, and more memory will not help."
            )
        }
        (None, _) => format!("Nothing reaches {goal}%: the best is {best:.1}%.{more}"),
        (Some(ratio), Some(_)) => {
            format!("It hits {ratio:.1}%, at the smallest size tried that reaches {goal}%.")
        }
        (Some(ratio), None) => format!(
            "It hits {ratio:.1}%, at the smallest size within {CLOSE_ENOUGH} point of the best \
             ({best:.1}%).{more}"
        ),
    };
    Advice { choice, reason }
}

#[cfg(test)]
mod tests {
    use wane::Policy::{AllKeysLfu, AllKeysLru};

    use super::*;
    use crate::cache::Spec;
    use crate::plan::Totals;
    use crate::units::Bytes;

    /// LRU and LFU at limits of 1, 2 and 3, with these hits in 10,000 reads.
    fn report(hits: [[u64; 2]; 3], target: Option<f64>) -> Report {
        let policies = vec![AllKeysLru, AllKeysLfu];
        let outcomes = (0..6).map(|i| Outcome {
            spec: Spec {
                policy: policies[i % 2],
                limit: Bytes(i as u64 / 2 + 1),
                sample: 1.0,
            },
            misses: 10_000 - hits[i / 2][i % 2],
            evicted: 1,
            expired: 0,
            refused: 0,
        });
        Report {
            name: String::new(),
            format: String::new(),
            totals: Totals {
                reads: 10_000,
                ..Totals::default()
            },
            remarks: Default::default(),
            usual_size: 0,
            guess: None,
            target,
            outcomes: outcomes.collect(),
            policies,
        }
    }

    fn choice(report: &Report) -> Option<(wane::Policy, u64)> {
        advise(report)
            .choice
            .map(|outcome| (outcome.spec.policy, outcome.spec.limit.0))
    }

    const HITS: [[u64; 2]; 3] = [[4000, 6000], [8950, 8900], [9000, 9000]];

    #[test]
    fn memory_that_buys_less_than_a_point_is_not_recommended() {
        assert_eq!(choice(&report(HITS, None)), Some((AllKeysLru, 2)));
    }

    #[test]
    fn a_target_picks_the_smallest_limit_that_reaches_it_or_none() {
        assert_eq!(choice(&report(HITS, Some(60.0))), Some((AllKeysLfu, 1)));
        assert_eq!(choice(&report(HITS, Some(91.0))), None);
    }

    #[test]
    fn a_tie_goes_to_the_policy_that_is_better_with_less_memory() {
        let hits = [[4000, 6000], [7000, 7500], [9005, 9000]];
        assert_eq!(choice(&report(hits, None)), Some((AllKeysLfu, 3)));
    }

    #[test]
    fn a_cache_that_refused_writes_is_never_recommended() {
        let mut report = report(HITS, None);
        report.outcomes[2].refused = 1;
        assert_eq!(choice(&report), Some((AllKeysLfu, 2)));
    }
}
