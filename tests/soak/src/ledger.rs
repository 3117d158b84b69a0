//! Values that vouch for themselves, and the books of what was created and what has left.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// A value starts with its serial number and its checksum.
const HEADER: usize = 16;

/// Covers the key too, so that a whole value under the wrong key fails.
fn checksum(key: &[u8], serial: u64, body: &[u8]) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one((key, serial, body))
}

/// A value for `key` that no other `serial` gives, with `size` bytes after its header.
pub fn value(key: &[u8], serial: u64, size: usize) -> Vec<u8> {
    let mut value = vec![serial as u8; HEADER + size];
    let sum = checksum(key, serial, &value[HEADER..]);
    value[..8].copy_from_slice(&serial.to_le_bytes());
    value[8..HEADER].copy_from_slice(&sum.to_le_bytes());
    value
}

/// Panics unless `value` is whole and belongs to `key`. Gives its serial number.
#[track_caller]
pub fn verify(key: &[u8], value: &[u8]) -> u64 {
    let (header, body) = value.split_at(HEADER);
    let (words, _) = header.as_chunks();
    let [serial, sum] = [words[0], words[1]].map(u64::from_le_bytes);
    let whole = sum == checksum(key, serial, body);
    assert!(whole, "the value of {} is damaged", key.escape_ascii());
    serial
}

/// A set of serial numbers, as its size and a sum of hashes: one that is lost and one that is
/// counted twice do not cancel out. `Relaxed` pairs with nothing; totals are read after a join.
#[derive(Default)]
pub struct Tally {
    count: AtomicU64,
    sum: AtomicU64,
}

impl Tally {
    pub fn add(&self, serial: u64) {
        self.count.fetch_add(1, Relaxed);
        let hash = SmallRng::seed_from_u64(serial).next_u64();
        self.sum.fetch_add(hash, Relaxed);
    }

    pub fn total(&self) -> (u64, u64) {
        (self.count.load(Relaxed), self.sum.load(Relaxed))
    }
}

#[derive(Default)]
pub struct Books {
    pub created: Tally,
    pub departed: Tally,
}

/// A host object that enters its own creation and destruction in the books.
pub struct Object {
    pub value: Vec<u8>,
    serial: u64,
    books: Arc<Books>,
}

impl Object {
    pub fn new(value: Vec<u8>, serial: u64, books: Arc<Books>) -> Self {
        books.created.add(serial);
        Self {
            value,
            serial,
            books,
        }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.books.departed.add(self.serial);
    }
}
