//! A change stream. Where its bytes are cut makes no difference to the replica.
#![no_main]

use wane::ScanOptions;
use wane_fuzz::{Contents, contents, engine, makes_a_huge_value};

fn apply(input: &[u8], piece: usize) -> (bool, bool, Contents) {
    let db = engine();
    let mut replica = db.replicate().unwrap();
    let applied = input.chunks(piece).try_for_each(|part| replica.apply(part));
    let synced = replica.is_synced();
    db.promote().unwrap();
    (applied.is_ok(), synced, contents(&db, ScanOptions::new()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if makes_a_huge_value(input) {
        return;
    }
    assert_eq!(apply(input, usize::MAX), apply(input, 1 + input.len() % 61));
});
