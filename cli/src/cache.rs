//! One real engine, driven by steps on a manual clock.
//!
//! A cache too large to hold replays a miniature instead (Waldspurger et al., "Cache Modeling
//! and Optimization using Miniature Simulations", ATC 2017): every request for a fraction of the
//! keys, in that fraction of the memory. Its counts are scaled back up.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use wane::{ClockKind, Db, ErrorKind, Flush, Policy, SetOptions};

use crate::plan::{Action, Batch, Step, Value};
use crate::trace::MAX_VALUE;
use crate::units::Bytes;

/// Every value is a slice of this. Pages that are never written take no memory.
static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; MAX_VALUE as usize]);

/// Trace time between two rounds of the engine's upkeep, as with Redis's default `hz 10`.
const TICK_MILLIS: u64 = 100;

/// Long enough for upkeep to finish, so that results do not depend on the machine's speed.
const TICK_BUDGET: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Spec {
    pub policy: Policy,
    pub limit: Bytes,
    /// The fraction of the keys that is replayed.
    pub sample: f64,
}

/// Counts for the whole trace; estimates where `spec.sample` is below 1.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub spec: Spec,
    pub misses: u64,
    pub evicted: u64,
    pub expired: u64,
    pub refused: u64,
}

pub struct Cache {
    spec: Spec,
    /// Keys whose hash is above this are not in the sample.
    threshold: u64,
    engine: Db,
    databases: BTreeMap<u16, Db>,
    now: u64,
    next_tick: u64,
    misses: u64,
    refused: u64,
}

impl Cache {
    /// A limit of 0 is no limit.
    pub fn open(spec: Spec, settings: &[(String, String)]) -> Result<Self> {
        let mut builder = Db::builder()
            .max_memory((spec.limit.0 as f64 * spec.sample).ceil() as u64)
            .policy(spec.policy)
            .clock(ClockKind::Manual)
            .background_threads(false)
            // A time limit on eviction would make results depend on the machine's speed.
            .setting("maxmemory-eviction-tenacity", "100");
        for (name, value) in settings {
            builder = builder.setting(name, value);
        }
        let engine = builder.open()?;
        Ok(Self {
            spec,
            threshold: (spec.sample * u64::MAX as f64) as u64,
            engine,
            databases: BTreeMap::new(),
            now: 0,
            next_tick: 0,
            misses: 0,
            refused: 0,
        })
    }

    pub fn replay(&mut self, batch: &Batch, steps: &[Step]) -> Result<()> {
        for step in steps {
            if step.hash <= self.threshold
                || matches!(step.action, Action::FlushDb | Action::FlushAll)
            {
                self.move_clock(step.at)?;
                self.apply(step, batch.key(step))?;
            }
        }
        self.engine.tick(TICK_BUDGET)?;
        Ok(())
    }

    fn move_clock(&mut self, to: u64) -> Result<()> {
        if to > self.now {
            self.engine
                .advance_clock(Duration::from_millis(to - self.now))?;
            self.now = to;
            if to >= self.next_tick {
                self.engine.tick(TICK_BUDGET)?;
                self.next_tick = to + TICK_MILLIS;
            }
        }
        Ok(())
    }

    fn apply(&mut self, step: &Step, key: &[u8]) -> Result<()> {
        let db = match self.databases.entry(step.db) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let db = self.engine.select(step.db.into());
                new.insert(db.context("pass a larger --set databases=N")?)
            }
        };
        match step.action {
            Action::Read { fill } => {
                if db.read(key, |_| ()).is_none() {
                    self.misses += 1;
                    if let Some(value) = fill {
                        self.refused += u64::from(!store(db, key, value)?);
                    }
                }
            }
            Action::Write(value) => self.refused += u64::from(!store(db, key, value)?),
            Action::Expire(ttl) => _ = db.expire(key, Duration::from_millis(ttl.get()))?,
            Action::Persist => _ = db.persist(key)?,
            Action::Delete => _ = db.del(key)?,
            Action::FlushDb => db.flush_db(Flush::Sync)?,
            Action::FlushAll => db.flush_all(Flush::Sync)?,
        }
        Ok(())
    }

    /// The memory that the whole cache would use now.
    pub fn used(&self) -> Result<Bytes> {
        Ok(Bytes(self.scaled_stat("used_memory")?))
    }

    pub fn outcome(&self) -> Result<Outcome> {
        Ok(Outcome {
            spec: self.spec,
            misses: self.scaled(self.misses),
            evicted: self.scaled_stat("evicted_keys")?,
            expired: self.scaled_stat("expired_keys")?,
            refused: self.scaled(self.refused),
        })
    }

    fn scaled_stat(&self, name: &str) -> Result<u64> {
        Ok(self.scaled(self.engine.stat(name)?.try_into()?))
    }

    fn scaled(&self, count: u64) -> u64 {
        (count as f64 / self.spec.sample).round() as u64
    }
}

/// False if the engine had no room.
fn store(db: &Db, key: &[u8], value: Value) -> Result<bool> {
    let mut options = SetOptions::new();
    if let Some(ttl) = value.ttl {
        options = options.ttl(Duration::from_millis(ttl.get()));
    }
    match db.set_with(key, &ZEROS[..value.size as usize], options) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(false),
        Err(error) => Err(error.into()),
    }
}
