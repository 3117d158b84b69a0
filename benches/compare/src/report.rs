//! Medians, and Markdown tables of figures and of targets.

use std::fmt::Display;

/// What a table shows where nothing was measured.
pub const NOTHING: &str = "–";

/// One figure from each round.
#[derive(Clone, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }

    /// Each round's figure over the same round's in `other`, which cancels slow drift.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }
}

/// The median and, with several rounds, half their range as a share of it.
impl Display for Samples {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let median = self.median();
        out.write_str(&figure(median))?;
        if self.0.len() > 1 && median > 0.0 {
            let lowest = self.0.iter().copied().fold(median, f64::min);
            let highest = self.0.iter().copied().fold(median, f64::max);
            write!(out, " ±{:.0}%", 50.0 * (highest - lowest) / median)?;
        }
        Ok(())
    }
}

/// A number with three significant digits, or more if it is whole.
pub fn figure(number: f64) -> String {
    let decimals = match number.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{number:.decimals$}")
}

/// A count as prose has it: `1M`, `50,000`.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ if number.is_multiple_of(1_000_000) => format!("{}M", number / 1_000_000),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn threads(number: usize) -> String {
    format!("{number} thread{}", if number == 1 { "" } else { "s" })
}

/// A Markdown table whose first column is text and whose others are figures.
pub struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<H: Display>(first: &str, others: impl IntoIterator<Item = H>) -> Self {
        Self {
            header: line(first, others),
            rows: Vec::new(),
        }
    }

    pub fn row<C: Display>(&mut self, first: impl Display, others: impl IntoIterator<Item = C>) {
        self.rows.push(line(first, others));
    }

    /// Prints the caption and the table, unless it has no rows.
    pub fn print(&self, caption: &str) {
        if self.rows.is_empty() {
            return;
        }
        println!("{caption}\n\n| {} |", self.header.join(" | "));
        println!("|---|{}", "--:|".repeat(self.header.len() - 1));
        for row in &self.rows {
            println!("| {} |", row.join(" | "));
        }
        println!();
    }
}

fn line<C: Display>(first: impl Display, others: impl IntoIterator<Item = C>) -> Vec<String> {
    let others = others.into_iter().map(|cell| cell.to_string());
    std::iter::once(first.to_string()).chain(others).collect()
}

/// A suite's targets, each with what was measured.
pub struct Targets(Table);

impl Targets {
    pub fn new() -> Self {
        Self(Table::new("Work", ["Target", "Measured", "Result"]))
    }

    pub fn add(
        &mut self,
        work: impl Display,
        target: impl Display,
        measured: impl Display,
        met: bool,
    ) {
        let result = if met { "met" } else { "missed" };
        self.0
            .row(work, [&target as &dyn Display, &measured, &result]);
    }

    pub fn print(&self) {
        self.0.print("Against the targets:");
    }
}
