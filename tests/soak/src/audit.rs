//! The checks at the end, once the workers have stopped.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use wane::{Db, ScanOptions};

use crate::ledger::verify;
use crate::operator::Follower;
use crate::rig::{self, Rig};

/// Verifies every value in both databases, and gives each key's serial number.
pub fn contents(engine: &Db) -> BTreeMap<(u32, Vec<u8>), u64> {
    let mut contents = BTreeMap::new();
    for db in [0, 1].map(|index| engine.select(index).unwrap()) {
        for key in db.scan(ScanOptions::new()) {
            if let Some(value) = db.get(&key).filter(|value| !value.is_object()) {
                let earlier = contents.insert((db.index(), key.to_vec()), verify(&key, &value));
                assert_eq!(earlier, None, "a scan gave a key twice");
            }
        }
    }
    contents
}

fn eventually(rig: &Rig, what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed().as_secs() < 120, "never true: {what}");
        rig.collect();
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn each_key(rig: &Rig, command: impl Fn(&Db, &[u8])) {
    for db in [&rig.audited, &rig.flushed] {
        for key in db.scan(ScanOptions::new()) {
            command(db, &key);
            rig.collect();
        }
    }
}

/// The replica, and a restart from the log, have exactly the primary's values.
pub fn copies(rig: &Rig, mut follower: Follower, folder: &Path) {
    let db = &rig.audited;
    let still = [
        ("active-expire", "precise"),
        ("maxmemory", "0"),
        ("auto-aof-rewrite-percentage", "0"),
    ];
    db.config_set_many(&still).unwrap();
    each_key(rig, |db, key| _ = db.persist(key).unwrap());
    let expected = contents(db);

    while follower.step(db, Duration::ZERO) {}
    assert!(contents(&follower.copy) == expected, "the replica differs");

    eventually(rig, "the log is at rest", || {
        let stale = db
            .info()
            .unwrap()
            .lines()
            .any(|l| l.starts_with("db") && !l.contains("expires=0"));
        !stale && rig.stat("aof_rewrite_in_progress") == 0
    });
    db.sync_aof().unwrap();
    let restart = folder.join("restart");
    fs::create_dir_all(restart.join("appendonlydir")).unwrap();
    for file in fs::read_dir(folder.join("appendonlydir")).unwrap() {
        let name = Path::new("appendonlydir").join(file.unwrap().file_name());
        fs::copy(folder.join(&name), restart.join(&name)).unwrap();
    }
    assert!(
        contents(&rig::open(&restart, 0)) == expected,
        "the log differs"
    );
    println!(
        "The replica (on stream {}) and the log both have the primary's {} values",
        follower.streams,
        expected.len()
    );
}

/// With the last keys deleted, all that was created has left exactly once, and no byte is counted.
pub fn books(rig: &Rig) {
    each_key(rig, |db, key| assert!(db.del(key).unwrap()));
    assert_eq!(rig.audited.len() + rig.flushed.len(), 0);
    assert_eq!(rig.stat("used_memory_dataset"), 0);
    eventually(rig, "all is freed", || {
        rig.stat("lazyfree_pending_bytes") == 0
    });
    for name in [
        "background_panics",
        "aof_last_write_status",
        "aof_last_bgrewrite_status",
        "rdb_last_bgsave_status",
    ] {
        assert_eq!(rig.stat(name), 0, "{name}");
    }
    for name in [
        "expired_keys",
        "evicted_keys",
        "oom_refused_writes",
        "rdb_saves",
        "aof_rewrites",
    ] {
        println!("{name}: {}", rig.stat(name));
    }
    rig.collect();
    // The shutdown joins the thread that runs the last destructors.
    rig.audited.shutdown().unwrap();
    for (what, books) in [("values", &rig.values), ("host objects", &rig.objects)] {
        let (created, departed) = (books.created.total(), books.departed.total());
        assert_eq!(created, departed, "{what} created and departed");
        assert_ne!(created.0, 0, "no {what} were created");
        println!("{} {what} were created, and each left once", created.0);
    }
}

/// Resident memory, sampled evenly, is at most a tenth higher in the last quarter than in the second.
pub fn levels_off(samples: &[u64]) {
    let medians = [0, 1, 2, 3].map(|quarter| {
        let len = samples.len() / 4;
        let mut part = samples[quarter * len..][..len].to_vec();
        part.sort_unstable();
        part[len / 2]
    });
    println!("Median resident MiB in each quarter: {medians:?}");
    assert!(medians[3] * 10 <= medians[1] * 11, "resident memory grows");
}
