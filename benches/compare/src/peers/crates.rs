//! The Rust peers. Values are `Box<[u8]>` where a read can borrow, and `Arc<[u8]>` where it
//! clones. A write is the peer's own insert, of a new key and value.

use std::sync::Arc;

use foldhash::fast::RandomState;
use quick_cache::UnitWeighter;
use quick_cache::sync::DefaultLifecycle;

use super::{BATCH, Cache, Room};
use crate::keys::{self, Key, TTL, touch};

type Bytes = Box<[u8]>;

pub type Dashmap = dashmap::DashMap<Bytes, Bytes, RandomState>;

impl Cache for Dashmap {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.get(key).map(|value| touch(&value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.insert(key.into(), value.into());
    }
}

pub type Papaya = papaya::HashMap<Bytes, Bytes, RandomState>;

impl Cache for Papaya {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.pin().get(key).map(|value| touch(value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.pin().insert(key.into(), value.into());
    }

    /// One pin for a batch, as its docs advise.
    fn read_batches(&self, keys: &[Key]) -> usize {
        let mut misses = 0;
        for keys in keys.chunks(BATCH) {
            let map = self.pin();
            for key in keys::slices(keys) {
                misses += usize::from(map.get(key).map(|value| touch(value)).is_none());
            }
        }
        misses
    }

    fn write_batches(&self, keys: &[Key]) {
        let value = std::hint::black_box(&keys::VALUE[..]);
        for keys in keys.chunks(BATCH) {
            let map = self.pin();
            for key in keys::slices(keys) {
                map.insert(key.into(), value.into());
            }
        }
    }
}

pub type Scc = scc::HashCache<Bytes, Bytes, RandomState>;

pub fn scc(room: Room) -> Scc {
    Scc::with_capacity_and_hasher(0, room.entries() as usize, RandomState::default())
}

impl Cache for Scc {
    /// Its fastest read, which takes a shared lock and does not record the use.
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.read_sync(key, |_, value| touch(value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.entry_sync(key.into()).put_entry(value.into());
    }
}

pub type QuickCache = quick_cache::sync::Cache<Bytes, Arc<[u8]>, UnitWeighter, RandomState>;

pub fn quick_cache(room: Room) -> QuickCache {
    let (entries, hasher) = (room.entries(), RandomState::default());
    QuickCache::with(
        entries as usize,
        entries,
        UnitWeighter,
        hasher,
        DefaultLifecycle::default(),
    )
}

impl Cache for QuickCache {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.get(key).map(|value| touch(&value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.insert(key.into(), value.into());
    }
}

pub type Moka = moka::sync::Cache<Bytes, Arc<[u8]>, RandomState>;

pub fn moka(room: Room) -> Moka {
    moka::sync::Cache::builder()
        .max_capacity(room.entries())
        .time_to_live(TTL)
        .build_with_hasher(RandomState::default())
}

impl Cache for Moka {
    #[inline]
    fn read(&self, key: &[u8]) -> bool {
        self.get(key).map(|value| touch(&value)).is_some()
    }

    #[inline]
    fn write(&self, key: &[u8], value: &[u8]) {
        self.insert(key.into(), value.into());
    }

    fn settle(&self) {
        self.run_pending_tasks();
    }
}
