//! Saving and loading dumps.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use wane::RdbOptions;

use super::*;
use crate::support::{eventually, stat};

const SERVERS: [&str; 3] = ["redis-7.0.15", "redis-8.8.0", "valkey-9.1.0"];

fn engine(config: &str) -> Db {
    open(".", config)
}

#[test]
fn dumps_of_real_servers_and_of_the_first_release_load() {
    let files = SERVERS.map(|server| format!("rdb/{server}-strings.rdb"));
    for file in files.iter().map(String::as_str).chain(["0.1/dump.rdb"]) {
        let db = engine("");
        assert_eq!(db.load_rdb(fixture(file)).unwrap().keys, 23);
        assert_same(&contents(&db), &sample());
    }
}

#[test]
fn other_types_are_an_error_unless_skipping_is_asked_for() {
    for file in SERVERS.map(|server| fixture(&format!("rdb/{server}-mixed.rdb"))) {
        let db = engine("");
        refused(
            db.load_rdb(&file),
            ErrorKind::Corrupt,
            &["mixed.rdb: key \"", "has type "],
        );
        assert!(contents(&db).is_empty());
        let loaded = db
            .load_rdb_with(&file, RdbOptions::new().skip_other_types())
            .unwrap();
        assert_eq!((loaded.keys, loaded.skipped), (23, 10));
        assert_same(&contents(&db), &sample());
    }
}

#[test]
fn idle_times_and_counters_survive_loading_and_saving() {
    let dir = folder();
    let again = |policy: &str| {
        let (config, path) = (
            format!("maxmemory-policy allkeys-{policy}"),
            dir.path().join(policy),
        );
        let (first, second) = (engine(&config), engine(&config));
        first
            .load_rdb(fixture(&format!("rdb/redis-8.8.0-strings-{policy}.rdb")))
            .unwrap();
        first.save_rdb(&path).unwrap();
        second.load_rdb(&path).unwrap();
        second
    };
    assert_eq!(
        again("lru").idle_time("int8"),
        Some(Duration::from_secs(5000))
    );
    assert_eq!(again("lfu").frequency("int8"), Ok(Some(55)));
}

#[test]
fn a_save_leaves_out_expired_keys_and_host_objects() {
    let (db, dir) = (engine(""), folder());
    let path = dir.path().join("dump.rdb");
    let mut expected = sample();
    expected.insert(
        (0, b"large".into()),
        (vec![7; 1 << 20], Some(i64::MAX as u64)),
    );
    fill(&db, &expected);
    db.set_ex("lapsed", "v", MINUTE).unwrap();
    db.set_object("object", Arc::new(1), 8, SetOptions::new())
        .unwrap();
    db.advance_clock(2 * MINUTE).unwrap();

    let saved = db.save_rdb(&path).unwrap();
    assert_eq!((saved.keys, saved.skipped_objects), (24, 1));
    let bytes = fs::read(&path).unwrap();
    assert!(bytes.starts_with(b"REDIS0009") && bytes.len() as u64 == saved.bytes);
    let copy = engine("");
    copy.load_rdb(&path).unwrap();
    assert_same(&contents(&copy), &expected);
}

#[test]
fn a_load_merges_and_only_a_replica_keeps_expired_keys() {
    let load = |db: &Db| {
        db.set_clock(at(YEAR_2100 + 124)).unwrap();
        let loaded = db.load_rdb(fixture("0.1/dump.rdb")).unwrap();
        (loaded.keys, loaded.expired, db.len())
    };
    let primary = engine("");
    primary.set("own", "stays").unwrap();
    primary
        .set_ex("plain", "goes", 1_000_000_000 * MINUTE)
        .unwrap();
    assert_eq!(load(&primary), (22, 1, 17));
    assert_eq!(primary.get("own").unwrap(), "stays");
    assert_eq!(
        contents(&primary)[&(0, b"plain".into())],
        (b"hello world".into(), None)
    );
    assert_eq!(
        (
            stat(&primary, "rdb_last_load_keys_expired"),
            stat(&primary, "expired_keys")
        ),
        (1, 0)
    );

    let replica = engine("start-as-replica yes");
    assert_eq!(load(&replica), (23, 0, 17));
    assert!(!replica.exists("plain:ttl"));
}

#[test]
fn every_truncation_is_refused_and_changes_nothing() {
    let (db, dir) = (engine(""), folder());
    let (whole, path) = (
        fs::read(fixture("rdb/redis-8.8.0-strings.rdb")).unwrap(),
        dir.path().join("cut.rdb"),
    );
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        refused(
            db.load_rdb(&path),
            ErrorKind::Corrupt,
            &["cut.rdb: offset "],
        );
    }
    assert_eq!(stat(&db, "rdb_changes_since_last_save"), 0);
    assert!(contents(&db).is_empty());
}

#[test]
fn a_database_out_of_range_or_a_missing_file_changes_nothing() {
    let db = engine("databases 2");
    refused(
        db.load_rdb(fixture("0.1/dump.rdb")),
        ErrorKind::Corrupt,
        &["database 3", "'databases' is 2"],
    );
    refused(
        db.load_rdb(fixture("absent.rdb")),
        ErrorKind::Io,
        &["absent.rdb"],
    );
    refused(
        db.load_rdb(fixture("rdb")),
        ErrorKind::Io,
        &["not a regular file"],
    );
    assert!(db.is_empty());
}

#[test]
fn a_load_never_drops_keys_silently() {
    let dir = folder();
    let with_keys = |config: &str, prefix: &str| {
        let db = engine(config);
        (0..1000).for_each(|n| db.set(format!("{prefix}{n}"), [0; 900]).unwrap());
        db
    };
    let path = dir.path().join("dump.rdb");
    with_keys("", "file").save_rdb(&path).unwrap();

    let small = engine("maxmemory 500kb\nmaxmemory-policy allkeys-lru");
    refused(
        small.load_rdb(&path),
        ErrorKind::OutOfMemory,
        &["'maxmemory' is 512000"],
    );
    assert!(small.is_empty());

    let evicting = with_keys("maxmemory 1500kb\nmaxmemory-policy allkeys-lru", "own");
    let loaded = evicting.load_rdb(&path).unwrap();
    assert!(
        loaded.evicted > 0 && evicting.len() + loaded.evicted == 2000,
        "{loaded:?}"
    );

    let keeping = with_keys("maxmemory 1500kb", "own");
    keeping.load_rdb(&path).unwrap();
    let opened = open(&dir, "dbfilename dump.rdb\nmaxmemory 500kb");
    for (db, keys) in [(keeping, 2000), (opened, 1000)] {
        assert_eq!(db.len(), keys);
        refused(db.set("more", "v"), ErrorKind::OutOfMemory, &[]);
    }
}

#[test]
fn a_key_live_throughout_a_save_is_in_it_exactly_once() {
    let (db, dir) = (Db::open("").unwrap(), folder());
    let path = dir.path().join("dump.rdb");
    (0..2000).for_each(|n| db.set(format!("kept{n}"), "v").unwrap());
    std::thread::scope(|scope| {
        // The table grows and shrinks under the saves.
        let writer = scope.spawn(|| {
            for _ in 0..3 {
                for n in 0..20_000 {
                    db.set(format!("passing{n}"), "v").unwrap();
                    db.set(format!("kept{}", n % 2000), "w").unwrap();
                }
                (0..20_000).for_each(|n| assert!(db.del(format!("passing{n}")).unwrap()));
            }
        });
        loop {
            let (saved, copy) = (db.save_rdb(&path).unwrap(), engine(""));
            copy.load_rdb(&path).unwrap();
            assert_eq!(copy.len(), saved.keys, "a key was saved twice");
            assert_eq!(
                copy.scan(ScanOptions::new().matching("kept*")).count(),
                2000
            );
            if writer.is_finished() {
                break;
            }
        }
    });
}

#[test]
fn a_save_keeps_the_old_files_permissions_and_follows_a_link() {
    let (db, dir) = (engine(""), folder());
    let (real, link) = (dir.path().join("real"), dir.path().join("link"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    db.save_rdb(&link).unwrap();
    assert!(link.is_symlink() && fs::read(&real).unwrap().starts_with(b"REDIS"));
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o600
    );
    refused(db.save_rdb(&dir), ErrorKind::Io, &["not a regular file"]);
    refused(
        db.save_rdb(dir.path().join("absent/dump.rdb")),
        ErrorKind::Io,
        &["absent/dump.rdb"],
    );
    assert_eq!(names(&dir), ["link", "real"]);
}

#[test]
fn a_rule_saves_once_both_its_time_and_its_changes_have_passed() {
    let dir = folder();
    let db = open(&dir, "save 3600 1\nsave 60 2");
    let saves_after = |keys: &[&str], wait| {
        keys.iter().for_each(|key| db.set(key, "v").unwrap());
        db.advance_clock(wait).unwrap();
        settle(&db);
        stat(&db, "rdb_saves")
    };
    assert_eq!(saves_after(&["a"], 2 * MINUTE), 0);
    assert_eq!(saves_after(&["b"], Duration::ZERO), 1);
    assert_eq!(saves_after(&["c", "d"], MINUTE / 2), 1);
    assert_eq!(saves_after(&[], MINUTE / 2), 2);
    assert_eq!(saves_after(&[], 100 * MINUTE), 2);
    assert_eq!(
        engine("")
            .load_rdb(dir.path().join("dump.rdb"))
            .unwrap()
            .keys,
        4
    );

    db.set("saved at shutdown", "v").unwrap();
    drop(db);
    assert_eq!(open(&dir, "save 60 2").len(), 5);
}

#[test]
fn a_background_save_runs_on_request_and_shows_its_outcome() {
    let dir = folder();
    let db = try_open(&dir, "dbfilename own.rdb").unwrap();
    let save = || {
        db.save_in_background().unwrap();
        eventually("the save ends", || stat(&db, "rdb_bgsave_in_progress") == 0);
        db.info().unwrap()
    };
    fill(&db, &sample());
    fs::create_dir(dir.path().join("own.rdb")).unwrap();
    assert!(save().contains("rdb_last_bgsave_status:err\r\n"));
    fs::remove_dir(dir.path().join("own.rdb")).unwrap();
    assert!(save().contains("rdb_last_bgsave_status:ok\r\n"));
    assert_eq!(stat(&db, "rdb_changes_since_last_save"), 0);

    db.set("not saved without a rule", "v").unwrap();
    db.shutdown().unwrap();
    assert_same(&contents(&open(&dir, "dbfilename own.rdb")), &sample());
}

#[test]
fn a_damaged_dump_stops_start_up_and_is_left_alone() {
    let dir = folder();
    let (path, mut bytes) = (
        dir.path().join("dump.rdb"),
        fs::read(fixture("0.1/dump.rdb")).unwrap(),
    );
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&path, &bytes).unwrap();
    refused(
        try_open(&dir, "save 1 1"),
        ErrorKind::Corrupt,
        &["dump.rdb", "checksum"],
    );
    assert_eq!(fs::read(&path).unwrap(), bytes);
}

#[test]
fn by_default_no_file_is_read_or_written() {
    let dir = folder();
    fs::write(dir.path().join("dump.rdb"), "not looked at").unwrap();
    let db = open(&dir, "");
    db.set("key", "value").unwrap();
    refused(db.save_in_background(), ErrorKind::Invalid, &["dbfilename"]);
    refused(db.rewrite_aof(), ErrorKind::Invalid, &["appendonly"]);
    db.shutdown().unwrap();
    assert_eq!(names(&dir), ["dump.rdb"]);
    assert_eq!(
        fs::read(dir.path().join("dump.rdb")).unwrap(),
        b"not looked at"
    );
}
