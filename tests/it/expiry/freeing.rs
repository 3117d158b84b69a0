//! Lazy freeing.

use std::sync::Barrier;

use wane::{Db, ErrorKind, Flush, ScanOptions};

use crate::support::*;

const OPTIONS: [&str; 5] = ["expire", "user-del", "server-del", "user-flush", "eviction"];

#[test]
fn each_lazyfree_option_covers_its_own_cause_and_no_other() {
    let causes: [fn(&Db); 5] = [
        |db| {
            advance(db, 2 * HOUR);
            assert_eq!(present(db, "k", 10), 0);
        },
        |db| (0..10).for_each(|number| _ = db.del(key("k", number))),
        |db| fill(db, "k", 10, 1, None),
        |db| db.flush_db(Flush::Configured).unwrap(),
        |db| db.config_set("maxmemory", "1").unwrap(),
    ];
    for size in [10, 100_000] {
        for (cause, remove) in OPTIONS.into_iter().zip(causes) {
            for off in OPTIONS {
                let db = still(&format!(
                    "lazyfree-lazy-{off} no\nmaxmemory-policy allkeys-lru"
                ));
                fill(&db, "k", 10, size, Some(HOUR));
                remove(&db);
                let lazy = if off == cause { 0 } else { 10 };
                if cause != "eviction" {
                    assert_eq!(
                        stat(&db, "lazyfree_pending_objects"),
                        lazy,
                        "{cause}, {off} off"
                    );
                }
                settle(&db);
                assert_eq!(stat(&db, "lazyfreed_objects"), lazy, "{cause}, {off} off");
                assert_eq!(stat(&db, "lazyfree_pending_objects"), 0);
            }
        }
    }
}

#[test]
fn unlink_and_an_explicit_flush_mode_override_the_options() {
    let db = still("lazyfree-lazy-user-del no\nlazyfree-lazy-user-flush no");
    fill(&db, "k", 10, 10, None);
    db.unlink(key("k", 0))
        .and(db.flush_db(Flush::Async))
        .unwrap();
    assert_eq!(stat(&db, "lazyfree_pending_objects"), 10);
    let db = still("");
    fill(&db, "k", 10, 10, None);
    db.flush_all(Flush::Sync).unwrap();
    assert_eq!(
        stat(&db, "lazyfree_pending_bytes"),
        0,
        "the caller has freed it"
    );
}

#[test]
fn a_reader_unlinks_a_stale_value_but_never_frees_it() {
    for lazy in ["yes", "no"] {
        let db = still(&format!("lazyfree-lazy-expire {lazy}"));
        fill(&db, "k", 1000, 5000, Some(ms(1)));
        let stored = stat(&db, "used_memory_dataset");
        advance(&db, ms(2));
        (0..5).for_each(|_| assert_eq!(present(&db, "k", 1000), 0));
        assert_eq!(stat(&db, "used_memory_dataset"), 0);
        assert!(stat(&db, "lazyfree_pending_bytes") >= stored);
        settle(&db);
    }
}

#[test]
fn with_lazy_freeing_off_a_writer_frees_its_own_removals_as_it_goes() {
    let db = still("lazyfree-lazy-server-del no");
    for round in 0..20_000 {
        db.set("k", &[0; 1000][..500 + round % 500]).unwrap();
    }
    assert!(stat(&db, "lazyfree_pending_bytes") < 1 << 20);
    assert_eq!(stat(&db, "lazyfreed_objects"), 0);
}

#[test]
fn what_idle_threads_deleted_is_freed_with_no_further_call() {
    for lazy in ["yes", "no"] {
        let db = manual(&format!("lazyfree-lazy-user-del {lazy}"));
        let [deleted, freed] = [17, 17].map(Barrier::new);
        together(17, |thread| {
            for size in [[1 << 20; 10], [10; 10]]
                .concat()
                .into_iter()
                .filter(|_| thread > 0)
            {
                db.set(key("k", thread), vec![0; size]).unwrap();
                db.del(key("k", thread)).unwrap();
            }
            deleted.wait();
            let all_freed = || stat(&db, "lazyfree_pending_bytes") == 0;
            let waited = std::panic::catch_unwind(|| {
                eventually("all is freed", || thread > 0 || all_freed())
            });
            freed.wait();
            waited.unwrap();
        });
        assert_eq!(
            stat(&db, "lazyfreed_objects"),
            if lazy == "yes" { 320 } else { 0 }
        );
    }
}

#[test]
fn a_value_handle_and_a_scan_hold_back_nothing_else() {
    let db = manual("");
    fill(&db, "k", 100, 50_000, None);
    let (held, mut scan) = (db.get(key("k", 0)).unwrap(), db.scan(ScanOptions::new()));
    assert!(scan.next().is_some());
    fill(&db, "k", 100, 1, None);
    eventually("the old values are freed", || {
        stat(&db, "lazyfreed_objects") == 100
    });
    assert_eq!((scan.count(), held.len()), (99, 50_000));
    assert!(held.iter().all(|&byte| byte == b'v'));
}

#[test]
fn a_stalled_reader_holds_freeing_up_and_the_cap_then_refuses_writes() {
    for (cap, refuses) in [("0", false), ("1mb", true)] {
        let db = manual(&format!("lazyfree-max-pending {cap}"));
        db.set("read", "v").unwrap();
        let write = |round| db.set("k", vec![round as u8; 100_000]);
        db.read("read", |_| {
            let refused = together(1, |_| (0..100).find_map(|round| write(round).err())).remove(0);
            assert_eq!(
                refused.map(|error| error.kind()),
                refuses.then_some(ErrorKind::Busy)
            );
            let pending = stat(&db, "lazyfree_pending_bytes");
            assert!(
                if refuses {
                    pending < 1_500_000
                } else {
                    pending > 9_000_000
                },
                "{pending}"
            );
            let retimed = db.expire("k", HOUR).map_err(|error| error.kind());
            assert_eq!(retimed.err(), refuses.then_some(ErrorKind::Busy));
            let appended = db.append("k", "+").map_err(|error| error.kind());
            assert_eq!(appended.err(), refuses.then_some(ErrorKind::Busy));
            assert!(db.del("k").unwrap());
        });
        eventually("writes work again", || write(0).is_ok());
    }
}

#[test]
fn the_cap_counts_flushed_databases_too() {
    let db = still("lazyfree-max-pending 1mb");
    db.set("read", "v").unwrap();
    db.read("read", |_| {
        let round = || db.set("k", vec![0; 100_000]).and(db.flush_db(Flush::Async));
        assert_eq!(
            (0..100).find_map(|_| round().err()).map(|e| e.kind()),
            Some(ErrorKind::Busy)
        );
    });
    settle(&db);
    db.set("k", "v").unwrap();
}

#[test]
fn writers_free_what_they_replace_when_the_background_does_not() {
    let (db, value) = (still("maxmemory 32mb"), vec![0; 64 << 10]);
    (0..1024).for_each(|_| db.set("k", &value).unwrap());
    assert!(stat(&db, "lazyfree_pending_bytes") < 4 << 20);
}
