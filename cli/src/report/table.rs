//! The report for a terminal.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanDuration;

use super::Report;
use super::advice::advise;
use super::notes::notes;
use crate::text::{counted, printable};

/// Fits `memory`, `1536kb` and most sizes that users name.
const LABEL_WIDTH: usize = 8;

pub fn table(report: &Report) -> Result<String> {
    let totals = &report.totals;
    let mut out = printable(&format!("{} ({})", report.name, report.format));
    write!(
        out,
        ": {}, {}",
        counted(totals.reads, "read"),
        counted(totals.writes, "write")
    )?;
    if totals.span >= 1000 {
        write!(
            out,
            " in {}",
            HumanDuration(Duration::from_millis(totals.span))
        )?;
    }
    out.push_str("\n\nHit ratio, %\n");

    let names: Vec<_> = report
        .policies
        .iter()
        .map(|policy| format!("{policy} "))
        .collect();
    let mut line = |label: &str, cells: Vec<String>| {
        let cells = cells
            .iter()
            .zip(&names)
            .map(|(cell, name)| format!(" {cell:>0$}", name.len()));
        let line = format!("{label:>LABEL_WIDTH$} {}", cells.collect::<String>());
        writeln!(out, "{}", line.trim_end())
    };
    line("memory", names.clone())?;
    for row in report.rows() {
        let cells = row.iter().map(|outcome| {
            let estimate = if outcome.spec.sample < 1.0 { "~" } else { "" };
            let refused = if outcome.refused > 0 { '!' } else { ' ' };
            format!("{estimate}{:.1}{refused}", report.hit_ratio(outcome))
        });
        line(&row[0].spec.limit.to_string(), cells.collect())?;
    }
    if report.rows().count() > 1 {
        let means = (0..names.len()).map(|policy| format!("{:.1} ", report.mean_hit_ratio(policy)));
        line("mean", means.collect())?;
    }

    let advice = advise(report);
    match advice.choice.map(|choice| choice.spec) {
        Some(spec) => writeln!(
            out,
            "\nRecommended:\n    maxmemory {}\n    maxmemory-policy {}",
            spec.limit, spec.policy
        )?,
        None => out.push_str("\nNo recommendation.\n"),
    }
    writeln!(out, "{}", advice.reason)?;
    for (index, note) in notes(report).iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        writeln!(out, "{gap}Note: {}", printable(note))?;
    }
    Ok(out)
}
