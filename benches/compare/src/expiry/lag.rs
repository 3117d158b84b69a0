//! How late expiry events arrive. All stores and a bare timer run in the same seconds.

use std::collections::HashSet;

use anyhow::Result;

use super::store::{Kind, Store, now, schedule, sleep_until};
use crate::options::Options;
use crate::report::{NOTHING, Table, Targets, count, figure};

/// Milliseconds after the last deadline at which a missing event is given up.
const GRACE: f64 = 1000.0;

/// Lags in milliseconds, in ascending order.
struct Lags(Vec<f64>);

impl Lags {
    fn new(lags: impl Iterator<Item = f64>) -> Self {
        let mut lags: Vec<f64> = lags.collect();
        lags.sort_by(f64::total_cmp);
        Self(lags)
    }

    fn quantile(&self, share: f64) -> Option<f64> {
        Some(self.0[(self.0.len().checked_sub(1)? as f64 * share) as usize])
    }

    fn early(&self) -> usize {
        self.0.partition_point(|&lag| lag < 0.0)
    }

    fn cells(&self, arrived: String) -> impl Iterator<Item = String> {
        let lags =
            [0.5, 0.99, 1.0].map(|share| self.quantile(share).map_or(NOTHING.into(), figure));
        [arrived, self.early().to_string()].into_iter().chain(lags)
    }
}

pub fn run(kinds: &[Kind], options: &Options, targets: &mut Targets) -> Result<()> {
    let (keys, span) = (options.keys(), options.or_quick(10_000, 500));
    let due = keys / 20;
    let title = format!(
        "{} keys fall due over {} s among {}",
        count(due),
        span as f64 / 1e3,
        count(keys)
    );
    eprintln!("{title}");
    let offset = |id: u64| (id * span / due) as i64;
    let (mut stores, mut estimate) = (Vec::new(), 0.0);
    for &kind in kinds {
        let mut store = Store::open(kind, &options.programs.redis)?;
        estimate += store.load(keys)? * due as f64;
        stores.push(store);
    }
    let start = schedule(estimate, |start| {
        stores
            .iter_mut()
            .try_for_each(|store| store.write(0..due, |id| start + offset(id)))
    })?;
    let deadline = |id| start + offset(id) as f64;
    let end = start + span as f64 + GRACE;
    let (timer, heard) = std::thread::scope(|scope| {
        let listeners: Vec<_> = stores
            .iter_mut()
            .map(|store| scope.spawn(move || store.listen(end)))
            .collect();
        let timer = Lags::new((0..due).map(|id| {
            sleep_until(deadline(id));
            now() - deadline(id)
        }));
        let heard = listeners
            .into_iter()
            .map(|listener| listener.join().expect("a listener failed"));
        (timer, heard.collect::<Result<Vec<_>>>())
    });

    let mut table = Table::new(
        "Source",
        ["Arrived", "Early", "p50, ms", "p99, ms", "Latest, ms"],
    );
    table.row("A bare timer", timer.cells(count(due)));
    for (&kind, arrivals) in kinds.iter().zip(heard?) {
        let lags = Lags::new(arrivals.iter().map(|&(id, time)| time - deadline(id)));
        table.row(kind, lags.cells(count(arrivals.len() as u64)));
        if kind == Kind::Precise {
            let distinct: HashSet<u64> = arrivals
                .iter()
                .map(|arrival| arrival.0)
                .filter(|&id| id < due)
                .collect();
            let (early, lost) = (lags.early(), due - distinct.len() as u64);
            let above = lags
                .quantile(0.99)
                .zip(timer.quantile(0.99))
                .map_or(f64::NAN, |(own, bare)| own - bare);
            targets.add(
                &title,
                "p99 at most 2 ms above the timer's; none early or lost",
                format!("{above:+.2} ms; {early} early, {lost} lost"),
                above <= 2.0 && early == 0 && lost == 0,
            );
        }
    }
    table.print(&format!(
        "{title}: from the deadline to the event, for events that arrived by a second after the last \
         deadline. A key lives through its deadline's millisecond, which the timer does not wait for."
    ));
    Ok(())
}
