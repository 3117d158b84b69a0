//! Keys, values, and streams of requests that are made before the clock starts.

use std::hint::black_box;
use std::ops::Range;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Zipf};

pub const KEY_LEN: usize = 16;
pub type Key = [u8; KEY_LEN];

pub static VALUE: [u8; 64] = [b'v'; 64];

/// Longer than any run, so that deadlines are stored and checked but never reached.
pub const TTL: Duration = Duration::from_secs(3600);

/// Requests between two looks at the clock.
pub const CHUNK: usize = 256;

/// The skew that YCSB uses.
const ZIPF_EXPONENT: f64 = 0.99;

/// A prime above any number of keys: multiplying by it permutes them.
const SCATTER: u64 = 2_654_435_761;

pub fn key(id: u64) -> Key {
    let scrambled = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (u128::from(id) << 64 | u128::from(scrambled)).to_le_bytes()
}

/// The inverse of [`key`].
pub fn id(key: &[u8]) -> u64 {
    u64::from_le_bytes(*key.last_chunk().expect("a key of ours"))
}

/// Calls `each` with the keys of `ids`, a chunk at a time.
pub fn chunks(ids: Range<u64>, mut each: impl FnMut(&[Key])) {
    let mut keys = Vec::with_capacity(CHUNK);
    for first in ids.clone().step_by(CHUNK) {
        keys.clear();
        keys.extend((first..ids.end.min(first + CHUNK as u64)).map(key));
        each(&keys);
    }
}

/// Keys as slices whose length the compiler cannot see, as it cannot in a real program.
#[inline(always)]
pub fn slices(keys: &[Key]) -> impl Iterator<Item = &[u8]> {
    let len = black_box(KEY_LEN);
    keys.iter().map(move |key| &key[..len])
}

/// Reads every byte of a value.
#[inline(always)]
pub fn touch(value: &[u8]) {
    let (words, rest) = value.as_chunks::<8>();
    let words = words.iter().map(|word| u64::from_ne_bytes(*word));
    let rest = rest.iter().map(|&byte| u64::from(byte));
    black_box(words.fold(0, u64::wrapping_add) ^ rest.fold(0, u64::wrapping_add));
}

/// Which keys are asked for.
#[derive(Clone, Copy)]
pub enum Popularity {
    Uniform,
    Zipf,
    OneKey,
}

/// Requests to run round and round. The length is a multiple of [`CHUNK`].
pub struct Stream {
    pub keys: Vec<Key>,
    /// Whether the request at the same index is a write.
    pub writes: Vec<bool>,
}

impl Stream {
    pub fn new(count: u64, popularity: Popularity, write_percent: u32) -> Self {
        let mut rng = SmallRng::seed_from_u64(1);
        let zipf = Zipf::new(count as f64, ZIPF_EXPONENT).expect("there is at least one key");
        // Long enough to reach nearly every key, and no longer: it shares the CPU's caches.
        let len = match popularity {
            Popularity::OneKey => CHUNK,
            _ => (4 * count as usize).min(1 << 24).next_multiple_of(CHUNK),
        };
        let mut id = || match popularity {
            Popularity::Uniform => rng.random_range(0..count),
            // Scattered, or the popular keys would be neighbours in memory.
            Popularity::Zipf => zipf.sample(&mut rng) as u64 * SCATTER % count,
            Popularity::OneKey => count / 2,
        };
        Self {
            keys: (0..len).map(|_| key(id())).collect(),
            writes: (0..len)
                .map(|_| rng.random_ratio(write_percent, 100))
                .collect(),
        }
    }

    /// Endless chunks of keys and write flags, from a random place.
    pub fn chunks(&self, seed: u64) -> impl Iterator<Item = (&[Key], &[bool])> {
        let count = self.keys.len() / CHUNK;
        let first = SmallRng::seed_from_u64(seed).random_range(0..count);
        (first..count).chain((0..count).cycle()).map(|index| {
            let range = index * CHUNK..(index + 1) * CHUNK;
            (&self.keys[range.clone()], &self.writes[range])
        })
    }
}
