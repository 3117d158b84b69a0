//! What the limit counts, what it refuses, and how much one call evicts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use wane::{Db, ErrorKind, Events, Flush, SetOptions};

use super::{close_limit, limited, policies};
use crate::support::*;

const MIB: usize = 1 << 20;

fn used(db: &Db) -> usize {
    stat(db, "used_memory") as usize
}

#[test]
fn noeviction_refuses_only_what_grows_and_keeps_the_old_value() {
    let db = limited(256 << 10, "noeviction");
    db.set("k", "1").unwrap();
    let stored = (0..)
        .find(|&number| db.set(key("f", number), "").is_err())
        .unwrap();
    assert!(used(&db) > 250 << 10 && used(&db) <= 256 << 10);
    let refusals = [
        refusal(db.set("k", [0; 500])),
        refusal(db.append("k", [0; 500])),
        refusal(db.incr_by(key("f", stored), 1)),
    ];
    assert_eq!(
        (refusals, stat(&db, "oom_refused_writes")),
        ([ErrorKind::OutOfMemory; 3], 4)
    );
    assert_eq!(
        (db.get("k").unwrap() == "1", db.len() as usize),
        (true, stored + 1)
    );
    assert_eq!(
        db.set_with("k", [0; 500], SetOptions::new().if_absent()),
        Ok(false)
    );
    assert_eq!((db.set("k", "2"), db.incr_by("k", 1)), (Ok(()), Ok(3)));
    assert!(db.expire("k", HOUR).unwrap() && db.persist("k").unwrap().is_applied());
    (0..100).for_each(|number| assert_eq!(db.del(key("f", number)), Ok(true)));
    db.set("k", [0; 500]).unwrap();
    assert_eq!(stat(&db, "evicted_keys"), 0);
}

#[test]
fn a_large_value_is_stored_and_one_above_the_limit_is_refused_with_nothing_evicted() {
    for policy in policies("") {
        let db = limited(64 * MIB / 8, policy);
        fill(&db, "k", 1000, 10_000, Some(HOUR));
        db.set_ex("large", vec![1; 10 * MIB / 8], HOUR).unwrap();
        let before = (db.len(), stat(&db, "evicted_keys"));
        // The second is under the limit, but not together with the engine's own bytes.
        for size in [65 * MIB / 8, 8 * MIB - 70_000] {
            assert_eq!(
                refusal(db.set("large", vec![2; size])),
                ErrorKind::OutOfMemory,
                "{policy}"
            );
        }
        assert_eq!(
            refusal(db.append("large", vec![2; 7 * MIB])),
            ErrorKind::OutOfMemory
        );
        assert_eq!((db.len(), stat(&db, "evicted_keys")), before, "{policy}");
        assert_eq!(db.get("large").unwrap(), vec![1; 10 * MIB / 8]);
    }
}

#[test]
fn a_write_never_evicts_the_key_that_it_changes() {
    for policy in policies("") {
        let db = limited(256 << 10, policy);
        db.set_ex("log", "", HOUR).unwrap();
        fill(&db, "k", 500, 200, Some(2 * HOUR));
        assert_eq!(db.append("log", vec![0; 180_000]), Ok(180_000), "{policy}");
        assert_eq!(db.ttl("log"), wane::Ttl::Expires(HOUR), "{policy}");
    }
}

#[test]
fn a_table_that_must_grow_at_the_limit_causes_no_mass_eviction() {
    let db = limited(MIB, "allkeys-lru");
    fill(&db, "large", 1100, 1000, None);
    let tables = stat(&db, "mem_tables");
    for number in 0..15_000 {
        let before = stat(&db, "evicted_keys");
        db.set(key("s", number), "").unwrap();
        db.tick(ms(0)).unwrap();
        assert!(stat(&db, "evicted_keys") - before <= 20 && used(&db) <= MIB + MIB / 100);
    }
    assert!(stat(&db, "mem_tables") > 4 * tables);
}

#[test]
fn a_cut_limit_is_met_in_bounded_steps_and_the_table_shrinks() {
    for policy in ["allkeys-lru", "allkeys-adaptive", "volatile-ttl"] {
        let db = limited(0, policy);
        fill(&db, "k", 15_000, 100, Some(HOUR));
        let (limit, tables) = (used(&db) / 10, stat(&db, "mem_tables"));
        let settings = [
            ("maxmemory", &*limit.to_string()),
            ("maxmemory-eviction-tenacity", "0"),
        ];
        db.config_set_many(&settings).unwrap();
        assert!(
            db.get(key("k", 0)).is_some() && db.len() == 15_000,
            "reads never evict"
        );
        for number in 0..20 {
            let before = db.len();
            db.set_ex(key("n", number), [0; 100], HOUR).unwrap();
            assert!((5..40).contains(&(before - db.len())), "{policy}");
        }
        settle(&db);
        assert!(
            used(&db) <= limit && stat(&db, "mem_tables") < tables / 4,
            "{policy}"
        );
        assert!(
            used(&db) > limit * 3 / 4,
            "{policy} evicted too much: {} of {limit}",
            used(&db)
        );
    }
}

#[test]
fn full_tenacity_has_one_write_pay_the_whole_debt() {
    let db = still("maxmemory-policy allkeys-random\nmaxmemory-eviction-tenacity 100");
    fill(&db, "k", 5000, 500, None);
    db.config_set("maxmemory", "512kb")
        .and(db.set("k", "v"))
        .unwrap();
    assert!(used(&db) <= 512 << 10);
}

#[test]
fn the_background_meets_a_cut_limit_and_warns_when_it_cannot() {
    let (db, (sender, log)) = (manual(""), std::sync::mpsc::channel());
    db.set_log(move |level, _| _ = sender.send(level)).unwrap();
    fill(&db, "k", 2000, 1000, None);
    db.config_set("maxmemory", "1mb").unwrap();
    assert_eq!(log.recv_timeout(PATIENCE), Ok(wane::LogLevel::Warning));
    eventually("the time over the limit runs", || {
        stat(&db, "current_eviction_exceeded_time") > 0
    });
    db.config_set("maxmemory-policy", "allkeys-lru").unwrap();
    eventually("the limit is met", || {
        stat(&db, "current_eviction_exceeded_time") == 0
    });
    assert!(used(&db) <= MIB && stat(&db, "total_eviction_exceeded_time") > 0);
}

#[test]
fn a_write_evicts_about_its_own_size_while_freeing_is_behind() {
    let db = limited(2 * MIB, "allkeys-lru");
    db.set("read", "v").unwrap();
    // Nothing can be freed during a zero-copy read.
    db.read("read", |_| {
        fill(&db, "k", 6000, 1000, None);
        assert!(stat(&db, "lazyfree_pending_bytes") > 2 * MIB as i64);
        let before = stat(&db, "evicted_keys");
        fill(&db, "n", 100, 1000, None);
        assert!((98..=103).contains(&(stat(&db, "evicted_keys") - before)));
    });
}

#[test]
fn giving_every_key_a_deadline_does_not_break_the_limit() {
    for size in [0, 4, 8, 12] {
        let db = limited(128 << 10, "allkeys-lru");
        fill(&db, "k", 4000, size, None);
        (0..4000).for_each(|number| _ = db.expire(key("k", number), unix_ms(i64::MAX)).unwrap());
        assert!(
            used(&db) <= (128 << 10) * 101 / 100,
            "{} with {size} bytes",
            used(&db)
        );
    }
}

#[test]
fn eight_writers_stay_within_the_limit_and_none_is_refused_as_values_grow() {
    let db = manual("maxmemory 4mb\nmaxmemory-policy allkeys-lru");
    let _unread = db.subscribe(Events::EVICTED).unwrap();
    for (size, count) in [(64, 8000), (4096, 1000)] {
        together(8, |thread| {
            for number in 0..count {
                db.set(key(&format!("{thread}:{size}"), number), vec![0; size])
                    .unwrap();
                if number % 16 == 0 {
                    assert!(used(&db) <= 4 * MIB * 101 / 100);
                }
            }
        });
        assert!(stat(&db, "used_memory_dataset") as usize > 5 * MIB / 2);
    }
}

#[test]
fn every_setting_changes_under_load() {
    let names = Vec::from_iter(policies("").map(|policy| policy.to_string()));
    let policies = Vec::from_iter(names.iter().map(String::as_str));
    let choices: [(&str, &[&str]); 14] = [
        ("maxmemory", &["300kb", "1mb", "0"]),
        ("maxmemory-policy", &policies),
        ("maxmemory-samples", &["1", "64"]),
        ("maxmemory-eviction-tenacity", &["0", "50", "100"]),
        ("lfu-log-factor", &["0", "2147483647"]),
        ("lfu-decay-time", &["0", "2147483647"]),
        ("active-expire", &["lazy", "sampled", "precise"]),
        ("hz", &["1", "500"]),
        ("active-expire-effort", &["1", "10"]),
        ("active-expire-stale-percent", &["1", "100"]),
        ("ttl-jitter", &["0", "100"]),
        ("lazyfree-lazy-eviction", &["yes", "no"]),
        ("lazyfree-lazy-expire", &["yes", "no"]),
        ("notify-keyspace-events", &["", "AKEmno"]),
    ];
    let (db, done) = (
        manual("maxmemory-policy allkeys-lru"),
        AtomicBool::new(false),
    );
    let events = db
        .subscribe(wane::Filter::configured().capacity(10_000))
        .unwrap();
    together(3, |thread| {
        let mut random = SmallRng::seed_from_u64(thread as u64);
        while thread == 0 && !done.load(Relaxed) {
            let settings =
                choices.map(|(name, values)| (name, *values.choose(&mut random).unwrap()));
            db.config_set_many(&settings).unwrap();
            advance(&db, ms(10));
            waiting(&events);
            std::thread::sleep(ms(1));
        }
        let outcome = (0..12_000).filter(|_| thread > 0).try_for_each(|_| {
            let key = random.random_range(0..5000_u32).to_le_bytes();
            assert!(
                db.get(key)
                    .is_none_or(|value| value.iter().all(|&byte| byte == key[0]))
            );
            db.set_ex(
                key,
                vec![key[0]; random.random_range(0..1500)],
                ms(random.random_range(1..2000)),
            )
        });
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    db.config_set_many(&[("maxmemory", "300kb"), ("maxmemory-policy", "allkeys-lru")])
        .unwrap();
    eventually("the last limit is met", || used(&db) <= 300 << 10);
    db.flush_all(Flush::Sync).unwrap();
    let rest = ["mem_tables", "mem_policy", "mem_queues", "mem_engine"];
    eventually("the bytes add up", || {
        used(&db) as i64 == rest.map(|name| stat(&db, name)).iter().sum()
    });
}

#[test]
fn several_settings_change_together_or_not_at_all() {
    let db = still("");
    fill(&db, "k", 1000, 1000, None);
    close_limit(&db);
    let limit = db.config_get("maxmemory").unwrap();
    for bad in [
        ("maxmemory-policy", "lru"),
        ("MaxMemory", "1"),
        ("databases", "2"),
        ("what", "1"),
    ] {
        assert_eq!(
            refusal(db.config_set_many(&[("maxmemory", "1kb"), bad])),
            ErrorKind::Invalid
        );
    }
    assert_eq!(
        (db.config_get("maxmemory"), db.set("k", "")),
        (Ok(limit), Ok(()))
    );
}

#[test]
fn an_imported_file_takes_effect_on_a_running_engine_or_not_at_all() {
    let (db, folder) = (still(""), tempfile::tempdir().unwrap());
    let import = |text: &str| {
        std::fs::write(folder.path().join("redis.conf"), text).unwrap();
        db.import_config(folder.path().join("redis.conf"))
    };
    fill(&db, "k", 2000, 1000, None);
    for bad in [
        "maxmemory 1mb\nmaxmemory 1.5gb",
        "maxmemory 1mb\ndatabases 17",
    ] {
        assert_eq!(refusal(import(bad)), ErrorKind::Invalid);
        assert_eq!(stat(&db, "maxmemory"), 0);
    }
    let text = "port 6379\r\nappendonly yes\r\ndatabases 16\r\nMAXMEMORY\t1MB\r\nmaxmemory-policy \"allkeys-lfu\"\r\n";
    let report = import(text).unwrap();
    assert!(
        report
            .passed_over()
            .iter()
            .map(|line| line.name())
            .eq(["port", "appendonly"])
    );
    settle(&db);
    assert!(used(&db) <= MIB && !db.is_empty());
}

#[test]
fn paying_off_a_debt_never_evicts_the_key_being_written() {
    let db = still("maxmemory-policy allkeys-lru\nmaxmemory-eviction-tenacity 100");
    db.set("counter", "41").unwrap();
    advance(&db, HOUR);
    fill(&db, "newer", 1000, 1000, None);
    db.config_set("maxmemory", "200kb").unwrap();
    assert_eq!(db.incr_by("counter", 1), Ok(42));
    assert!(stat(&db, "evicted_keys") > 500);
}
