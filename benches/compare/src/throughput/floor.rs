//! The machine's floor: a read that does nothing but miss the cache twice, in a table of
//! pointers and then in the entry, with as much memory as the keys take.

use std::hint::black_box;
use std::time::Instant;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::keys::{KEY_LEN, VALUE};
use crate::report::Samples;

/// An entry in words: a header of 16 bytes, the key and the value.
const ENTRY: usize = (16 + KEY_LEN + VALUE.len()) / 8;

/// A slot in words. Tables are about half full.
const SLOT: usize = 2;

const READS: usize = 500_000;

/// Nanoseconds for one read.
pub struct Floor {
    /// Each read waits for the one before: the latency of two misses.
    pub serial: Samples,
    /// The CPU overlaps as many reads as it can: the limit of a batch.
    pub overlapped: Samples,
}

pub fn measure(keys: usize, rounds: usize) -> Floor {
    let mut rng = SmallRng::seed_from_u64(1);
    let mut places: Vec<usize> = (0..keys).collect();
    places.shuffle(&mut rng);
    let slots: Vec<usize> = places
        .iter()
        .flat_map(|place| [place * ENTRY; SLOT])
        .collect();
    // Written, so that the pages exist.
    let mut entries = vec![1_usize; keys * ENTRY];
    black_box(&mut entries);
    let mut time = |serial: bool| {
        let ids: Vec<usize> = (0..READS).map(|_| rng.random_range(0..keys)).collect();
        let read = |id: usize| entries[slots[id * SLOT]];
        let start = Instant::now();
        black_box(match serial {
            true => ids.iter().fold(1, |last, id| read(id + last - 1)),
            false => ids.iter().map(|&id| read(id)).sum(),
        });
        start.elapsed().as_nanos() as f64 / READS as f64
    };
    Floor {
        serial: Samples((0..rounds).map(|_| time(true)).collect()),
        overlapped: Samples((0..rounds).map(|_| time(false)).collect()),
    }
}
