//! The three strategies, with threads and without.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wane::{Db, ErrorKind, Events, ScanOptions, Ttl};

use crate::support::*;

/// Runs one SLOW cycle of `sampled` at `hz 1`, and gives the number of keys that it removed.
fn cycle(db: &Db) -> i64 {
    let before = stat(db, "expired_keys");
    advance(db, ms(1000));
    db.tick(HOUR).unwrap();
    stat(db, "expired_keys") - before
}

#[test]
fn a_key_that_nobody_touches_gives_one_event_and_never_early() {
    for config in ["", "clock steady", "active-expire sampled"] {
        let db = Db::open(config).unwrap();
        let events = db.subscribe(Events::EXPIRED).unwrap();
        // The sweeper is then asleep until much later, and has to be woken.
        db.set_ex("later", "v", HOUR).unwrap();
        let start = Instant::now();
        db.set_ex("k", "v", ms(50)).unwrap();
        let event = events.recv_timeout(PATIENCE).unwrap().unwrap();
        assert!(start.elapsed() >= ms(50) && db.now() > event.deadline().unwrap());
        assert_eq!((describe(&event).as_str(), db.len()), ("expired k=v", 1));
        assert_eq!((db.get("k"), told(&events).as_str()), (None, ""));
    }
}

#[test]
fn precise_removes_each_key_in_the_millisecond_after_its_deadline() {
    let db = still("");
    let databases = [0, 7, 15].map(|index| db.select(index).unwrap());
    for number in 0..3000 {
        let ttl = ms(1 + (number * 37 % 100) as u64);
        databases[number % 3]
            .set_ex(key("k", number), "v", ttl)
            .unwrap();
    }
    for elapsed in 0..=101 {
        db.tick(HOUR).unwrap();
        assert_eq!(stat(&db, "expired_keys_active"), 30 * (elapsed - 1).max(0));
        advance(&db, ms(1));
    }
    assert_eq!(stat(&db, "expire_lag_max_us"), 0);
}

#[test]
fn precise_follows_a_deadline_that_moves() {
    let db = still("");
    let events = db.subscribe(Events::EXPIRED).unwrap();
    for key in ["earlier", "later", "never", "rewritten"] {
        db.set_ex(key, "v", ms(100)).unwrap();
    }
    db.expire("earlier", ms(10))
        .and(db.expire("later", ms(200)))
        .unwrap();
    db.persist("never").and(db.set("rewritten", "v")).unwrap();
    for (step, expected) in [
        (11, "expired earlier=v"),
        (189, ""),
        (1, "expired later=v"),
        (9999, ""),
    ] {
        advance(&db, ms(step));
        settle(&db);
        assert_eq!(told(&events), expected);
    }
}

#[test]
fn a_few_due_keys_among_many_all_go_while_a_scan_loops() {
    let (db, done) = (manual(""), AtomicBool::new(false));
    fill(&db, "long", 40_000, 1, Some(HOUR));
    fill(&db, "short", 1000, 1, Some(ms(50)));
    let events = db.subscribe(Events::EXPIRED).unwrap();
    together(2, |thread| {
        if thread == 0 {
            advance(&db, ms(51));
            let all = (0..1000).all(|_| events.recv_timeout(PATIENCE).unwrap().is_some());
            done.store(true, Relaxed);
            assert!(all);
        }
        while !done.load(Relaxed) {
            assert_eq!(
                db.scan(ScanOptions::new().matching("long*")).count(),
                40_000
            );
        }
    });
    assert_eq!((db.len(), stat(&db, "expired_keys")), (40_000, 1000));
}

#[test]
fn the_work_of_precise_follows_the_due_keys_and_comes_in_bounded_slices() {
    let db = still("");
    fill(&db, "long", 40_000, 1, Some(HOUR));
    fill(&db, "short", 100, 1, Some(ms(50)));
    settle(&db);
    // With no budget, a tick does one slice.
    let slices_until = |left| {
        let slice = |_: &u32| db.tick(Duration::ZERO).is_ok() && db.len() <= left;
        (1..10_000).find(slice).unwrap()
    };
    advance(&db, ms(51));
    let few = slices_until(40_000);
    advance(&db, HOUR);
    let all = slices_until(0);
    assert!(
        few <= 3 && all >= 15,
        "{few} slices for 100 keys, {all} for 40,000"
    );
}

#[test]
fn lazy_removes_a_key_only_when_it_is_asked_for() {
    let db = still("active-expire lazy");
    fill(&db, "k", 200, 1, Some(ms(1)));
    advance(&db, HOUR);
    fill(&db, "other", 200, 1, Some(HOUR));
    settle(&db);
    assert_eq!((db.len(), present(&db, "k", 50), db.len()), (400, 0, 350));
    assert_eq!(
        ["expired_keys", "expired_keys_active"].map(|name| stat(&db, name)),
        [50, 0]
    );
}

#[test]
fn the_strategy_changes_at_run_time() {
    let db = manual("active-expire lazy");
    for strategy in ["precise", "sampled", "precise"] {
        db.config_set("active-expire", "lazy").unwrap();
        fill(&db, "k", 500, 1, Some(ms(10)));
        advance(&db, ms(11));
        db.config_set("active-expire", strategy).unwrap();
        eventually(strategy, || db.is_empty());
    }
    assert_eq!(stat(&db, "expired_keys_active"), 1500);
}

#[test]
fn sampled_stops_at_a_batch_with_few_stale_keys_and_goes_on_from_there() {
    let db = still("active-expire sampled\nhz 1\nactive-expire-stale-percent 100");
    fill(&db, "k", 2000, 1, Some(ms(1)));
    fill(&db, "lasting", 2000, 1, None);
    settle(&db);
    // No share is above 100%, so each cycle is one batch. It takes whole buckets.
    for (effort, batch) in [("1", 20), ("10", 65)] {
        db.config_set("active-expire-effort", effort).unwrap();
        let removed = cycle(&db);
        // More effort also lowers the tolerance, so that one goes on to the end.
        assert!(
            removed >= batch && (removed < 40) == (effort == "1"),
            "{removed}"
        );
    }
    let db = still("active-expire sampled\nhz 1\nactive-expire-stale-percent 100");
    fill(&db, "long", 1960, 1, Some(HOUR));
    fill(&db, "short", 40, 1, Some(ms(1)));
    settle(&db);
    let removed = Vec::from_iter((0..102).map(|_| cycle(&db)));
    assert!(removed.iter().all(|&keys| keys < 10), "{removed:?}");
    assert_eq!(
        removed.iter().sum::<i64>(),
        40,
        "one round of the cursor finds them all"
    );
}

#[test]
fn sampled_goes_on_while_the_stale_share_is_above_its_threshold() {
    let removed_in_30_cycles = |threshold| {
        let db = still(&format!("active-expire sampled\nhz 1\n{threshold}"));
        fill(&db, "long", 8000, 1, Some(HOUR));
        fill(&db, "short", 2000, 1, Some(ms(1)));
        settle(&db);
        (0..30).map(|_| cycle(&db)).sum::<i64>()
    };
    let [default, old] = ["", "active-expire-stale-percent 25"].map(removed_in_30_cycles);
    assert!(
        default > old && (60..500).contains(&old),
        "{default} at 10%, {old} at 25%"
    );
}

#[test]
fn sampled_serves_sixteen_databases_a_cycle_in_turn_and_estimates_the_stale_share() {
    let db = still("active-expire sampled\nhz 1\ndatabases 40");
    (0..40).for_each(|index| db.select(index).unwrap().set_ex("k", "v", ms(1)).unwrap());
    assert_eq!(cycle(&db), 16);
    assert!(db.info().unwrap().contains("expired_stale_perc:5.00\r\n"));
    assert_eq!([cycle(&db), cycle(&db)], [16, 8]);
    // Each cycle keeps 95% of the estimate.
    assert!(db.info().unwrap().contains("expired_stale_perc:14.26\r\n"));
}

#[test]
fn sampled_keeps_to_its_time_budget_and_counts_that() {
    let db = still("active-expire sampled\nhz 500");
    fill(&db, "k", 30_000, 1, Some(ms(1)));
    advance(&db, ms(2));
    db.tick(HOUR).unwrap();
    assert!(!db.is_empty(), "half a millisecond is not enough");
    assert_eq!(stat(&db, "expired_time_cap_reached_count"), 1);
    eventually("later cycles finish", || {
        db.tick(HOUR).is_ok() && db.is_empty()
    });
    // Every cycle but the last used up its budget, of half a millisecond or more.
    let capped = stat(&db, "expired_time_cap_reached_count");
    assert!(stat(&db, "expire_cycle_cpu_milliseconds") >= capped / 2);
}

#[test]
fn writers_of_short_lived_keys_cannot_outrun_expiry() {
    // Under `precise` the background gets no turn at all; under `sampled`, far too few.
    for (config, turns) in [("", false), ("active-expire sampled\nhz 500", true)] {
        let (db, mut most) = (still(config), 0);
        for number in 0..60_000 {
            db.set_ex(key("k", number), "v", ms(1)).unwrap();
            if number % 100 == 0 {
                advance(&db, ms(1));
                most = most.max(db.len());
            }
            if turns && number % 10_000 == 9_999 {
                db.tick(HOUR).unwrap();
            }
        }
        assert!(most <= 20_000, "{most} keys with {config:?}");
    }
}

#[test]
fn get_del_or_the_expired_event_gets_a_value_but_never_both() {
    let db = manual("");
    let events = db.subscribe(Events::EXPIRED).unwrap();
    for number in 0..6000 {
        db.set_ex(
            key("k", number),
            key("k", number),
            ms(1 + number as u64 / 10),
        )
        .unwrap();
    }
    let taken = together(3, |thread| {
        let take = |number| {
            if thread == 0 && number % 10 == 5 {
                db.set_clock(unix_ms(START + 2 + number as i64 / 10))
                    .unwrap();
            }
            db.get_del(key("k", number))
                .unwrap()
                .map(|value| value.to_vec())
        };
        Vec::from_iter((0..6000).filter_map(take))
    });
    let mut values = taken.concat();
    while values.len() < 6000 {
        let event = events
            .recv_timeout(PATIENCE)
            .unwrap()
            .expect("a value went to nobody");
        values.push(event.value().unwrap().to_vec());
    }
    values.sort();
    assert!(
        values
            .into_iter()
            .eq((0..6000).map(|number| key("k", number).into_bytes()))
    );
    assert_eq!(told(&events), "");
}

#[test]
fn a_lapsed_value_is_reported_once_and_its_successor_stays() {
    let db = manual("");
    let events = db.subscribe(Events::EXPIRED | Events::OVERWRITTEN).unwrap();
    for _ in 0..300 {
        db.set_ex("k", "v1", ms(1)).unwrap();
        advance(&db, ms(2));
        db.set("k", "v2").unwrap();
        assert_eq!(
            describe(&events.recv_timeout(PATIENCE).unwrap().unwrap()),
            "expired k=v1"
        );
        assert_eq!(db.ttl("k"), Ttl::Persistent);
        assert_eq!(db.get_del("k").unwrap().unwrap(), "v2");
    }
    assert_eq!(
        (told(&events).as_str(), stat(&db, "expired_keys")),
        ("", 300)
    );
}

#[test]
fn tick_says_when_to_come_again() {
    let db = Db::open("background-threads no\nhz 1\nclock steady").unwrap();
    assert_eq!(db.tick(HOUR), Ok(ms(1000)));
    db.set_ex("k", "v", ms(30)).unwrap();
    let wait = db.tick(HOUR).unwrap();
    assert!(wait <= ms(31) || db.is_empty(), "{wait:?}");
    std::thread::sleep(wait);
    db.tick(HOUR).unwrap();
    assert!(db.is_empty(), "it asked to be called too early");
    assert_eq!(refusal(manual("").tick(HOUR)), ErrorKind::Invalid);
}
