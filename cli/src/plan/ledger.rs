//! What the trace last wrote to each key, whether or not a given cache still holds it.

use foldhash::HashMap;

/// Keys in one generation: as many as a map of 2^20 slots takes without growing.
const GENERATION: usize = 900_000;

#[derive(Clone, Copy, Default)]
pub struct Record {
    pub db: u16,
    pub size: Option<u32>,
    /// The TTL that the key was last given, or 0.
    pub ttl: u64,
    /// From this time on the key is gone, whether it expired or was deleted.
    pub until: Option<u64>,
}

/// It stays bounded by forgetting the older of two generations when the newer is full.
#[derive(Default)]
pub struct Ledger {
    newer: HashMap<u64, Record>,
    older: HashMap<u64, Record>,
}

impl Ledger {
    pub fn get(&mut self, hash: u64) -> Option<Record> {
        self.newer.get(&hash).copied().or_else(|| {
            let record = self.older.remove(&hash)?;
            self.put(hash, record);
            Some(record)
        })
    }

    pub fn put(&mut self, hash: u64, record: Record) {
        if self.newer.len() >= GENERATION {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(hash, record);
    }

    /// Forgets one database, or all.
    pub fn flush(&mut self, db: Option<u16>) {
        for generation in [&mut self.newer, &mut self.older] {
            generation.retain(|_, record| db.is_some_and(|db| db != record.db));
            generation.shrink_to_fit();
        }
    }
}

impl Record {
    pub fn set_ttl(&mut self, ttl: Option<i64>, now: u64) {
        self.ttl = ttl.map_or(0, |ttl| ttl.max(0) as u64);
        self.until = ttl.map(|_| now + self.ttl);
    }
}
