//! wane beside its peers: one subcommand for each suite. Tables go to standard output as
//! Markdown, and progress to standard error.

// Layers, lowest first. A module uses only those that are listed before it.
mod keys;
mod report;
mod server;

mod peers;

mod options;

mod throughput;

use anyhow::Result;
use clap::{Parser, Subcommand};

use options::Options;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures wane beside its peers, and prints Markdown tables.
#[derive(Parser)]
#[command(
    after_help = "Example: wane-bench throughput --rows zipf --peers wane,dashmap --threads 2"
)]
struct Arguments {
    #[command(subcommand)]
    suite: Suite,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Suite {
    /// Reads and writes a second
    Throughput(Rows<throughput::Row>),
}

#[derive(clap::Args)]
struct Rows<R: clap::ValueEnum + Send + Sync + 'static> {
    /// Only these rows, separated by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',')]
    rows: Vec<R>,
}

impl<R: clap::ValueEnum + PartialEq + Send + Sync> Rows<R> {
    /// The chosen rows, in the suite's own order.
    fn chosen(&self) -> Vec<R> {
        let wanted = |row: &&R| self.rows.is_empty() || self.rows.contains(row);
        R::value_variants().iter().filter(wanted).cloned().collect()
    }
}

fn main() -> Result<()> {
    let Arguments { suite, options } = Arguments::parse();
    if cfg!(debug_assertions) {
        eprintln!("This build is not optimised, so its figures mean nothing: use --release.");
    }
    match suite {
        Suite::Throughput(rows) => throughput::run(&rows.chosen(), &options),
    }
}
