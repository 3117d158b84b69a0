//! Chooses the memory limits to try, and how much of each cache can be held.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use wane::Policy;

use crate::cache::{Cache, Spec};
use crate::plan::{Action, Batch, Step};
use crate::units::Bytes;

/// How many limits are tried when the user names none. Each is twice the one before.
const RUNGS: u32 = 8;

/// Below this, the engine's own structures leave too little room for a result to mean much.
const SMALLEST: u64 = 64 << 10;

/// The least memory for a miniature: in less, too few keys are left to stand for the rest.
pub const SMALLEST_MINIATURE: u64 = 1 << 20;

/// Room above the measured need, for a policy's own state and a table in mid-resize.
const HEADROOM: f64 = 1.15;

/// 2, 3, 4, 6, 8, 12, ...: sizes that stay round when halved or doubled.
fn round_sizes() -> impl Iterator<Item = Bytes> {
    (0..60).flat_map(|shift| [Bytes(2 << shift), Bytes(3 << shift)])
}

/// Both ends and the round sizes between them.
pub fn between(low: Bytes, high: Bytes) -> Vec<Bytes> {
    let inner = round_sizes().filter(|size| low < *size && *size < high);
    [low].into_iter().chain(inner).chain([high]).collect()
}

/// Limits that halve down from one that holds `need`.
pub fn up_to(need: Bytes) -> Vec<Bytes> {
    let need = need.max(Bytes(SMALLEST));
    let top = round_sizes().find(|size| *size >= need).unwrap_or(need);
    (0..RUNGS)
        .rev()
        .map(|rung| Bytes(top.0 >> rung))
        .filter(|size| size.0 >= SMALLEST)
        .collect()
}

/// The memory in which `batches` would evict nothing, measured on an engine with no limit.
pub fn need(batches: &[Batch], settings: &[(String, String)], ram: Bytes) -> Result<Bytes> {
    /// Steps between two looks at the engine's memory.
    const STRIDE: usize = 1024;
    let sample = (ram.0 as f64 / rough_need(batches) as f64).min(1.0);
    let spec = Spec {
        policy: Policy::AllKeysLru,
        limit: Bytes(0),
        sample,
    };
    let mut cache = Cache::open(spec, settings)?;
    let mut peak = Bytes(0);
    for batch in batches {
        let flush = |step: &Step| matches!(step.action, Action::FlushDb | Action::FlushAll);
        let before_flushes = batch.steps.chunk_by(|_, next| !flush(next));
        for steps in before_flushes.flat_map(|steps| steps.chunks(STRIDE)) {
            cache.replay(batch, steps)?;
            peak = peak.max(cache.used()?);
        }
    }
    Ok(Bytes((peak.0 as f64 * HEADROOM) as u64))
}

/// About what `batches` would take if nothing were ever removed; it needs no engine.
pub fn rough_need(batches: &[Batch]) -> u64 {
    /// More than an entry's header and its share of the table and of a policy's state.
    const OVERHEAD: usize = 64;
    let mut largest = HashMap::<u64, u32>::default();
    for batch in batches {
        for step in &batch.steps {
            if let Action::Read { fill: Some(value) } | Action::Write(value) = step.action {
                let size = largest.entry(step.hash).or_default();
                *size = (*size).max(value.size + (batch.key(step).len() + OVERHEAD) as u32);
            }
        }
    }
    largest.values().map(|size| u64::from(*size)).sum()
}

/// One cache for each limit and policy, which together take at most `ram`. Small caches are
/// held whole, and the rest share what is left. None grows beyond `most`, if that is known.
pub fn fit(
    limits: &[Bytes],
    policies: &[Policy],
    most: Option<u64>,
    ram: Bytes,
) -> Result<Vec<Spec>> {
    let mut left = ram.0 / policies.len() as u64;
    let mut specs = Vec::new();
    for (index, &limit) in limits.iter().enumerate() {
        let wanted = limit.0.min(most.unwrap_or(u64::MAX)).max(1);
        let given = wanted.min(left / (limits.len() - index) as u64);
        ensure!(
            given == wanted || given >= SMALLEST_MINIATURE,
            "--ram {ram} is too little for {} caches; allow each {}, or try fewer",
            limits.len() * policies.len(),
            Bytes(SMALLEST_MINIATURE)
        );
        left -= given;
        let sample = given as f64 / wanted as f64;
        specs.extend(policies.iter().map(|&policy| Spec {
            policy,
            limit,
            sample,
        }));
    }
    Ok(specs)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: u64 = 1 << 20;

    #[test]
    fn a_range_has_its_ends_and_round_sizes_between() {
        let sizes = between(Bytes(5 * MB), Bytes(20 * MB));
        assert_eq!(sizes, [5, 6, 8, 12, 16, 20].map(|size| Bytes(size * MB)));
    }

    #[test]
    fn caches_together_stay_within_the_ram_and_small_ones_are_whole() {
        let limits = [MB, 8 * MB, 1024 * MB, 65_536 * MB].map(Bytes);
        let policies = [Policy::AllKeysLru, Policy::AllKeysLfu];
        let specs = fit(&limits, &policies, None, Bytes(100 * MB)).unwrap();
        let held: f64 = specs
            .iter()
            .map(|spec| spec.limit.0 as f64 * spec.sample)
            .sum();
        assert_eq!(held.round() as u64, 100 * MB);
        let whole: Vec<_> = specs.iter().map(|spec| spec.sample == 1.0).collect();
        assert_eq!(whole, [true, true, true, true, false, false, false, false]);
    }

    #[test]
    fn a_limit_that_the_trace_cannot_fill_is_not_sampled() {
        let specs = fit(
            &[Bytes(65_536 * MB)],
            &[Policy::AllKeysLru],
            Some(MB),
            Bytes(2 * MB),
        );
        assert_eq!(specs.unwrap()[0].sample, 1.0);
    }
}
