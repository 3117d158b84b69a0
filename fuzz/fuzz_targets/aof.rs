//! A log: its manifest, base and increment. One that is refused stays as it was. One that opens
//! takes a write, and opens again with the same keys.
#![no_main]

use std::fs;

use wane::ScanOptions;
use wane_fuzz::{builder, contents, files, makes_a_huge_value, without};

const NAMES: [&str; 3] = [
    "appendonly.aof.manifest",
    "appendonly.aof.1.base.rdb",
    "appendonly.aof.2.incr.aof",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if makes_a_huge_value(input) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("appendonlydir");
    fs::create_dir(&log).unwrap();
    let [manifest, base, increment] = files(input);
    // With no slash, the manifest can name nothing outside the folder.
    let written = [&without(b"/", manifest), base, increment];
    for (name, bytes) in NAMES.into_iter().zip(written) {
        fs::write(log.join(name), bytes).unwrap();
    }

    let dir = folder.path().to_str().unwrap();
    let open = || {
        builder()
            .setting("dir", dir)
            .config("appendonly yes")
            .open()
    };
    let Ok(db) = open() else {
        for (name, bytes) in NAMES.into_iter().zip(written) {
            assert_eq!(fs::read(log.join(name)).unwrap(), bytes, "{name} changed");
        }
        return;
    };
    db.config_set("maxmemory", "0").unwrap();
    db.set("written after", "opening").unwrap();
    // The clock moves between two openings, so keys with deadlines may differ.
    let lasting = |db| contents(db, ScanOptions::new().only_persistent());
    let before = lasting(&db);
    db.shutdown().unwrap();
    assert_eq!(lasting(&open().unwrap()), before);
});
