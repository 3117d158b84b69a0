//! The three clocks, and time that jumps.

use std::time::{Duration, SystemTime};

use wane::{Db, ErrorKind, Events, Filter, Ttl};

use crate::support::*;

#[test]
fn every_clock_starts_at_the_date_and_only_the_manual_one_can_be_moved() {
    for clock in ["wall", "steady", "manual"] {
        let before = SystemTime::now();
        let db = Db::open(&format!("clock {clock}")).unwrap();
        let now = db.now();
        assert!(
            before - ms(1000) <= now && now <= SystemTime::now() + ms(1000),
            "{clock}"
        );
        assert_eq!(db.advance_clock(HOUR).is_ok(), clock == "manual");
        assert_eq!(db.set_clock(now).is_ok(), clock == "manual");
        assert_eq!(refusal(db.config_set("clock", "wall")), ErrorKind::Invalid);
    }
}

#[test]
fn the_manual_clock_refuses_to_leave_its_range() {
    let db = still("");
    assert_eq!(refusal(db.advance_clock(Duration::MAX)), ErrorKind::Invalid);
    assert_eq!(refusal(db.set_clock(unix_ms(i64::MAX))), ErrorKind::Invalid);
    assert_eq!(
        refusal(db.set_clock(unix_ms(0) - ms(1))),
        ErrorKind::Invalid
    );
    assert_eq!(db.now(), unix_ms(START));
    db.set_clock(unix_ms(0)).unwrap();
    db.set_ex("k", "v", ms(1)).unwrap();
    settle(&db);
    assert_eq!(db.ttl("k"), Ttl::Expires(ms(1)));
}

#[test]
fn a_jump_forward_expires_what_it_passes_and_a_jump_back_lengthens_the_rest() {
    for strategy in ["precise", "sampled"] {
        let db = manual(&format!("active-expire {strategy}"));
        fill(&db, "short", 300, 1, Some(HOUR));
        db.set_ex("long", "v", 48 * HOUR).unwrap();
        db.set_clock(unix_ms(START) + 24 * HOUR).unwrap();
        eventually("the jump is noticed", || db.len() == 1);
        db.set_clock(unix_ms(START) - HOUR).unwrap();
        assert_eq!(
            (present(&db, "short", 300), db.ttl("long")),
            (0, Ttl::Expires(49 * HOUR))
        );
        db.set_ex("new", "v", ms(10)).unwrap();
        advance(&db, ms(11));
        eventually("expiry goes on in the earlier time", || db.len() == 1);
    }
}

#[test]
fn a_jump_back_does_not_make_recent_keys_look_old() {
    let db = still("maxmemory-policy allkeys-lfu\nlfu-log-factor 0");
    db.set("hot", "v").unwrap();
    (0..95).for_each(|_| _ = db.get("hot"));
    for jump in [ms(5000), 24 * HOUR] {
        db.set_clock(unix_ms(START) - jump).unwrap();
        assert_eq!(
            (db.idle_time("hot"), db.frequency("hot")),
            (Some(ms(0)), Ok(Some(100)))
        );
    }
}

#[test]
fn a_held_key_is_reported_once_whatever_the_clock_does() {
    let db = still("");
    let events = db
        .subscribe(Filter::new(Events::EXPIRED).lossless().capacity(1))
        .unwrap();
    db.set_ex("a", "v", ms(1))
        .and(db.set_ex("b", "v", ms(1)))
        .unwrap();
    advance(&db, ms(2));
    assert_eq!((db.get("a"), db.get("b"), db.len()), (None, None, 1));
    db.set_clock(unix_ms(START)).unwrap();
    assert_eq!(told(&events), "expired a=v");
    advance(&db, ms(2));
    settle(&db);
    assert_eq!((told(&events).as_str(), db.len()), ("expired b=v", 0));
}
