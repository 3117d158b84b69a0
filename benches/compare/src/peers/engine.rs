//! wane through its Rust API, with a TTL on every key, a limit, and statistics.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use wane::{Db, Policy, SetOptions};

use super::{BATCH, Cache, Room};
use crate::keys::{self, Key, TTL, touch};

/// The buffer of a copying read, in Rust and in C.
pub const BUFFER: usize = keys::VALUE.len();

/// Waits a short while for the free thread to catch up.
pub fn await_freeing(pending_bytes: impl Fn() -> i64) {
    let started = Instant::now();
    while pending_bytes() > 0 && started.elapsed() < Duration::from_millis(20) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub struct Wane(Db);

impl Wane {
    pub fn open(room: Room, policy: Policy) -> Result<Self> {
        Ok(Self(
            Db::builder()
                .max_memory(room.bytes())
                .policy(policy)
                .open()?,
        ))
    }
}

impl Cache for Wane {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.0.read(key, |value| touch(&value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.0
            .set_ex(key, value, TTL)
            .expect("wane refused a write");
    }

    fn settle(&self) {
        await_freeing(|| {
            self.0
                .stat("lazyfree_pending_bytes")
                .expect("a known statistic")
        });
    }

    fn limit_to_contents(&self) -> Result<()> {
        let used = self.0.stat("used_memory")?;
        Ok(self.0.config_set("maxmemory", &used.to_string())?)
    }

    fn read_batches(&self, keys: &[Key]) -> usize {
        let (mut batch, mut misses) = (Vec::with_capacity(BATCH), 0);
        for keys in keys.chunks(BATCH) {
            batch.clear();
            batch.extend(keys::slices(keys));
            self.0.read_many(&batch, |_, value| match value {
                Some(value) => touch(&value),
                None => misses += 1,
            });
        }
        misses
    }

    fn write_batches(&self, keys: &[Key]) {
        let (mut batch, value) = (Vec::with_capacity(BATCH), black_box(&keys::VALUE[..]));
        for keys in keys.chunks(BATCH) {
            batch.clear();
            batch.extend(keys::slices(keys).map(|key| (key, value)));
            let stored = self.0.set_many(&batch, SetOptions::new().ttl(TTL));
            stored.expect("wane refused a write");
        }
    }
}

/// Reads as `wane_get` does: copies the value into the caller's buffer.
pub struct Copying(pub Wane);

impl Cache for Copying {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        let mut buffer = [0; BUFFER];
        let len = self.0.0.read(key, |value| {
            buffer[..value.len()].copy_from_slice(&value);
            value.len()
        });
        len.map(|len| touch(&black_box(&buffer)[..len])).is_some()
    }

    fn write(&self, key: &[u8], value: &[u8]) {
        self.0.write(key, value);
    }

    fn settle(&self) {
        self.0.settle();
    }
}
