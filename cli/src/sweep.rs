//! Feeds one stream of batches to many caches, on a few threads.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use anyhow::Result;

use crate::cache::{Cache, Outcome, Spec};
use crate::plan::Batch;

/// Batches that may wait for a thread. The reader is held back beyond it, so that memory does
/// not grow with the trace.
const BACKLOG: usize = 1;

/// The outcomes, in the order of `specs`.
pub fn run(
    specs: &[Spec],
    settings: &[(String, String)],
    threads: usize,
    batches: impl Iterator<Item = Result<Batch>>,
) -> Result<Vec<Outcome>> {
    let threads = threads.min(specs.len());
    thread::scope(|scope| {
        let (senders, workers): (Vec<_>, Vec<_>) = (0..threads)
            .map(|first| {
                let (sender, receiver) = sync_channel(BACKLOG);
                let share = specs.iter().skip(first).step_by(threads);
                (sender, scope.spawn(move || work(share, settings, receiver)))
            })
            .unzip();
        for batch in batches {
            let batch = Arc::new(batch?);
            // A worker hangs up only when it fails, and joining it gives the reason.
            if senders
                .iter()
                .any(|sender| sender.send(Arc::clone(&batch)).is_err())
            {
                break;
            }
        }
        drop(senders);
        let shares = workers
            .into_iter()
            .map(|worker| {
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect::<Result<Vec<_>>>()?;
        Ok((0..specs.len())
            .map(|index| shares[index % threads][index / threads])
            .collect())
    })
}

fn work<'a>(
    specs: impl Iterator<Item = &'a Spec>,
    settings: &[(String, String)],
    batches: Receiver<Arc<Batch>>,
) -> Result<Vec<Outcome>> {
    let mut caches = specs
        .map(|spec| Cache::open(*spec, settings))
        .collect::<Result<Vec<_>>>()?;
    for batch in batches {
        for cache in &mut caches {
            cache.replay(&batch, &batch.steps)?;
        }
    }
    caches.iter().map(Cache::outcome).collect()
}
