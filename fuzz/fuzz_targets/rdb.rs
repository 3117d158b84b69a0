//! A dump. One that is refused changes nothing, and one that loads survives a save and a load.
#![no_main]

use wane::{RdbOptions, ScanOptions};
use wane_fuzz::{contents, engine};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("dump.rdb");
    // A checksum of zero is not checked, which lets changed dumps get as far as being stored.
    let body = &input[..input.len().saturating_sub(8)];
    std::fs::write(&path, [body, &[0; 8]].concat()).unwrap();

    let db = engine();
    let loaded = db.load_rdb_with(&path, RdbOptions::new().skip_other_types());
    let found = contents(&db, ScanOptions::new());
    if loaded.is_err() {
        return assert!(found.is_empty(), "a refused dump left keys");
    }
    assert_eq!(db.save_rdb(&path).unwrap().keys, found.len() as u64);
    let copy = engine();
    copy.load_rdb(&path).unwrap();
    assert_eq!(contents(&copy, ScanOptions::new()), found);
});
