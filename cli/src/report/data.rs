//! The report for programs.

use std::fmt::Write;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Report;
use super::advice::advise;
use super::notes::notes;
use crate::cache::Outcome;

/// One result, under the same names in CSV and JSON.
fn fields(report: &Report, outcome: &Outcome) -> [(&'static str, Value); 9] {
    let hits = report.hits(outcome);
    [
        ("policy", outcome.spec.policy.to_string().into()),
        ("maxmemory", outcome.spec.limit.0.into()),
        (
            "hit_percent",
            ((report.hit_ratio(outcome) * 1e4).round() / 1e4).into(),
        ),
        ("hits", hits.into()),
        ("misses", (report.totals.reads - hits).into()),
        ("evicted_keys", outcome.evicted.into()),
        ("expired_keys", outcome.expired.into()),
        ("refused_writes", outcome.refused.into()),
        ("sample", outcome.spec.sample.into()),
    ]
}

/// Its cells are numbers and policy names, so none needs quotes or can be taken for a formula.
pub fn csv(report: &Report) -> Result<String> {
    let mut out = String::new();
    for outcome in &report.outcomes {
        let fields = fields(report, outcome);
        if out.is_empty() {
            writeln!(
                out,
                "{}",
                fields.each_ref().map(|(name, _)| *name).join(",")
            )?;
        }
        let cells = fields.map(|(_, value)| match value {
            Value::String(text) => text,
            number => number.to_string(),
        });
        writeln!(out, "{}", cells.join(","))?;
    }
    Ok(out)
}

pub fn json(report: &Report) -> Result<String> {
    let result = |outcome| -> Map<_, _> {
        fields(report, outcome)
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .collect()
    };
    let advice = advise(report);
    let all = json!({
        "trace": {
            "name": report.name,
            "format": report.format,
            "requests": report.totals.requests,
            "reads": report.totals.reads,
            "writes": report.totals.writes,
            "seconds": report.totals.span as f64 / 1e3,
            "passed_over": report.remarks.passed_over,
        },
        "results": report.outcomes.iter().map(result).collect::<Vec<_>>(),
        "recommendation": advice.choice.map(result),
        "reason": advice.reason,
        "notes": notes(report),
    });
    Ok(format!("{all:#}\n"))
}
