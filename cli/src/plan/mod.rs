//! Turns requests into steps, which hold no conditions and no unknown sizes.
//!
//! A trace shows what an application did with the cache that it had. A smaller cache would have
//! missed reads that hit, and the application would have stored those values again, so each read
//! carries a value to store after a miss. Its size and deadline come from the ledger.

mod ledger;
mod step;

use std::hash::BuildHasher;
use std::num::NonZeroU64;

use anyhow::Result;
use foldhash::quality::FixedState;

pub use step::{Action, Batch, Step, Value};

use crate::trace::{Condition, Life, MAX_VALUE, Op, Reader, Request, Size};
use ledger::{Ledger, Record};

/// The size of values when nothing hints at one.
const DEFAULT_SIZE: u32 = 100;

/// A write at most this many steps after a read of its key is the application's own fill.
const FILL_WINDOW: usize = 1000;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub value_size: Option<u32>,
    /// Requests a second, for a trace without times.
    pub rate: Option<f64>,
    pub fill: bool,
}

/// Facts about the requests so far.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub requests: u64,
    pub reads: u64,
    pub writes: u64,
    pub with_ttl: u64,
    pub with_time: u64,
    pub with_size: u64,
    pub out_of_order: u64,
    /// Milliseconds from the first request to the latest.
    pub span: u64,
}

pub struct Planner {
    options: Options,
    all_writes_shown: bool,
    ledger: Ledger,
    batch: Batch,
    first_time: Option<i64>,
    stated_bytes: u64,
    ended: bool,
    pub totals: Totals,
}

impl Planner {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            all_writes_shown: false,
            ledger: Ledger::default(),
            batch: Batch::default(),
            first_time: None,
            stated_bytes: 0,
            ended: false,
            totals: Totals::default(),
        }
    }

    pub fn next_batch(&mut self, reader: &mut dyn Reader) -> Result<Option<Batch>> {
        self.all_writes_shown = reader.shows_all_writes();
        while !self.ended && !self.batch.is_full() {
            self.ended = !reader.read(&mut |request| self.add(request))?;
        }
        Ok(Some(std::mem::take(&mut self.batch)).filter(|batch| !batch.steps.is_empty()))
    }

    pub fn ended(&self) -> bool {
        self.ended
    }

    /// The size given to a value of which the trace says nothing.
    pub fn usual_size(&self) -> u32 {
        let mean = self.stated_bytes.checked_div(self.totals.with_size);
        self.options
            .value_size
            .unwrap_or(mean.map_or(DEFAULT_SIZE, |mean| mean as u32))
    }

    fn add(&mut self, request: Request<'_>) {
        self.count(&request);
        let hash = FixedState::default().hash_one((request.db, request.key));
        if let Some(action) = self.decide(hash, request.db, request.op) {
            self.batch
                .push(hash, self.totals.span, request.db, request.key, action);
        }
    }

    fn count(&mut self, request: &Request<'_>) {
        let totals = &mut self.totals;
        if let Some(time) = request.time {
            let elapsed = time - *self.first_time.get_or_insert(time);
            totals.with_time += 1;
            totals.out_of_order += u64::from(elapsed < totals.span as i64);
            totals.span = totals.span.max(elapsed.max(0) as u64);
        } else if let (Some(rate), None) = (self.options.rate, self.first_time) {
            totals.span = (totals.requests as f64 * 1e3 / rate) as u64;
        }
        totals.requests += 1;
        totals.reads += u64::from(matches!(request.op, Op::Read { .. }));
        totals.writes += u64::from(matches!(request.op, Op::Write { .. }));
        totals.with_ttl += u64::from(matches!(
            request.op,
            Op::Read { ttl: Some(_), .. }
                | Op::Write {
                    life: Life::For(_),
                    ..
                }
                | Op::Expire { .. }
        ));
        if let Op::Read {
            size: Some(size), ..
        }
        | Op::Write {
            size: Size::Exactly(size),
            ..
        } = request.op
        {
            totals.with_size += 1;
            self.stated_bytes = self.stated_bytes.saturating_add(size.into());
        }
    }

    /// What a request asks of a cache, or None if it would have changed nothing.
    fn decide(&mut self, hash: u64, db: u16, op: Op) -> Option<Action> {
        let now = self.totals.span;
        let known = self.ledger.get(hash);
        let mut record = known.unwrap_or(Record {
            db,
            ..Record::default()
        });
        let gone = record.until.is_some_and(|until| until <= now);
        let action = match op {
            Op::Read { size, ttl } => {
                // The real cache missed a key that was gone too, so any fill is in the trace.
                let fills = self.options.fill && !(gone && self.all_writes_shown);
                let left = record.until.filter(|_| !gone).map(|until| until - now);
                let ttl = ttl.map(|ttl| ttl as u64).or(left).unwrap_or(record.ttl);
                let size = size.or(record.size).unwrap_or_else(|| self.usual_size());
                let fill = fills.then_some(Value {
                    size,
                    ttl: NonZeroU64::new(ttl),
                });
                return Some(Action::Read { fill });
            }
            Op::Write { when, .. } if when.present && gone => return None,
            Op::Write { when, .. } if when.absent && known.is_some() && !gone => return None,
            Op::Write { size, life, .. } => {
                let old = record.size.filter(|_| !gone).unwrap_or(0);
                let size = match size {
                    Size::Unstated => record.size.unwrap_or_else(|| self.usual_size()),
                    Size::Exactly(size) => size,
                    Size::AtLeast(size) => size.max(old),
                    Size::GrownBy(more) => (old + more).min(MAX_VALUE),
                };
                record.size = Some(size);
                match life {
                    Life::Keep if !gone => {}
                    Life::Keep | Life::Forever => record.set_ttl(None, now),
                    Life::For(ttl) => record.set_ttl(Some(ttl), now),
                }
                self.leave_the_fill_to_this_write(hash);
                match record.until.map(|until| NonZeroU64::new(until - now)) {
                    Some(None) => Action::Delete,
                    ttl => Action::Write(Value {
                        size,
                        ttl: ttl.flatten(),
                    }),
                }
            }
            // Where writes are missing from the trace, a fill may have brought the key back.
            Op::Expire { .. } | Op::Persist if gone && self.all_writes_shown => return None,
            Op::Expire { ttl, when } => {
                if !allows(when, record.until, now + ttl.max(0) as u64) {
                    return None;
                }
                record.set_ttl(Some(ttl), now);
                NonZeroU64::new(record.ttl).map_or(Action::Delete, Action::Expire)
            }
            Op::Persist => {
                record.set_ttl(None, now);
                Action::Persist
            }
            Op::Delete => {
                record.until = Some(now);
                Action::Delete
            }
            Op::FlushDb => {
                self.ledger.flush(Some(db));
                return Some(Action::FlushDb);
            }
            Op::FlushAll => {
                self.ledger.flush(None);
                return Some(Action::FlushAll);
            }
        };
        self.ledger.put(hash, record);
        Some(action)
    }

    /// Storing twice would make a key that was asked for once look reused to a policy.
    fn leave_the_fill_to_this_write(&mut self, hash: u64) {
        let mut recent = self.batch.steps.iter_mut().rev().take(FILL_WINDOW);
        if let Some(Step {
            action: Action::Read { fill },
            ..
        }) = recent.find(|s| s.hash == hash)
        {
            *fill = None;
        }
    }
}

/// Whether EXPIRE's flags let `new` replace the deadline `old`.
fn allows(when: Condition, old: Option<u64>, new: u64) -> bool {
    match old {
        None => !when.present && !when.later,
        Some(old) => !when.absent && (!when.later || new > old) && (!when.earlier || new < old),
    }
}

#[cfg(test)]
mod tests;
