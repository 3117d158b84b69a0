//! Making a new value from the old one.

use wane::{ErrorKind, Expiry, Ttl, Update};

use crate::support::*;

#[test]
fn only_canonical_decimals_are_integers() {
    let db = still("");
    let bad = [
        "", " 1", "1 ", "+1", "01", "-0", "-", "1.0", "1e3", "0x1", "1\0", "١",
    ];
    for text in bad
        .into_iter()
        .chain(["9223372036854775808", "-9223372036854775809"])
    {
        db.set("k", text).unwrap();
        assert_eq!(
            refusal(db.incr_by("k", 1)),
            ErrorKind::NotAnInteger,
            "{text:?}"
        );
        assert_eq!(db.get("k").unwrap(), text);
    }
    for number in [0, -1, 10, i64::MAX, i64::MIN] {
        db.set("k", number.to_string()).unwrap();
        assert_eq!(db.incr_by("k", 0), Ok(number));
        assert_eq!(db.get("k").unwrap(), number.to_string());
    }
}

#[test]
fn a_sum_that_overflows_leaves_the_value() {
    let db = still("");
    for (start, delta) in [(i64::MAX, 1), (i64::MIN, -1), (-1, i64::MIN)] {
        db.del("k").unwrap();
        assert_eq!(db.incr_by("k", start), Ok(start));
        assert_eq!(refusal(db.incr_by("k", delta)), ErrorKind::NotAnInteger);
        assert_eq!(db.get("k").unwrap(), start.to_string());
    }
}

#[test]
fn incr_and_append_keep_the_deadline_or_the_lack_of_one() {
    let db = still("");
    db.set_ex("timed", "1", ms(100)).unwrap();
    db.set("lasting", "1").unwrap();
    for (key, ttl) in [
        ("timed", Ttl::Expires(ms(100))),
        ("lasting", Ttl::Persistent),
    ] {
        assert_eq!(db.incr_by(key, 1), Ok(2));
        assert_eq!(db.append(key, "0"), Ok(2));
        assert_eq!(db.incr_by_ex(key, 1, HOUR), Ok(21));
        assert_eq!(db.ttl(key), ttl);
    }
    advance(&db, ms(101));
    assert_eq!(db.incr_by("timed", 1), Ok(1));
    assert_eq!(db.ttl("timed"), Ttl::Persistent);
}

#[test]
fn threads_that_count_in_a_window_lose_nothing_and_never_extend_it() {
    let db = manual("");
    let sums = together(8, |thread| {
        let count = |round: usize| {
            let sum = db.incr_by_ex(key("calls", round % 50), 1, HOUR).unwrap();
            assert!(matches!(db.ttl(key("calls", round % 50)), Ttl::Expires(_)));
            // Every counter exists by now, so a later deadline would be an extension.
            if thread == 0 && round >= 50 {
                advance(&db, ms(1));
            }
            sum
        };
        (0..1000).map(count).sum::<i64>()
    });
    assert_eq!(sums.iter().sum::<i64>(), 50 * (1..=160).sum::<i64>());
    for key in (0..50).map(|number| key("calls", number)) {
        assert_eq!(db.get(&key).unwrap(), "160");
        assert_eq!(db.expire_time(&key), Ttl::Expires(unix_ms(START) + HOUR));
    }
}

#[test]
fn append_creates_a_key_even_from_nothing_and_grows_it_to_any_length() {
    let db = still("");
    assert_eq!(db.append("k", ""), Ok(0));
    assert_eq!(db.strlen("k"), Some(0));
    let mut expected = Vec::new();
    for round in 0..400 {
        expected.extend(vec![round as u8; round % 97]);
        assert_eq!(
            db.append("k", vec![round as u8; round % 97]),
            Ok(expected.len())
        );
        assert_eq!(db.get("k").unwrap(), expected);
    }
    db.del("k").unwrap();
    settle(&db);
    assert_eq!(stat(&db, "used_memory_dataset"), 0);
}

#[test]
fn appends_from_many_threads_each_land_whole_and_once() {
    let db = manual("");
    together(4, |thread| {
        (0..1000).for_each(|_| _ = db.append("log", [thread as u8; 8]).unwrap())
    });
    let (log, mut records) = (db.get("log").unwrap(), [0; 4]);
    for record in log.chunks(8) {
        assert_eq!(record, [record[0]; 8]);
        records[usize::from(record[0])] += 1;
    }
    assert_eq!(records, [1000; 4]);
}

#[test]
fn update_keeps_sets_or_deletes_as_its_closure_says() {
    let db = still("");
    let update = |update: Update| db.update("k", |_| update.clone());
    assert_eq!(
        (update(Update::Keep), update(Update::Delete)),
        (Ok(false), Ok(false))
    );
    assert_eq!(
        update(Update::SetExpiring("1".into(), HOUR.into())),
        Ok(true)
    );
    assert_eq!(update(Update::Set("2".into())), Ok(true));
    let bad = Update::SetExpiring("3".into(), Expiry::millis(0));
    assert_eq!(refusal(update(bad)), ErrorKind::Invalid);
    assert!(db.get("k").unwrap() == "2" && db.ttl("k") == Ttl::Expires(HOUR));
    assert_eq!((update(Update::Delete), db.len()), (Ok(true), 0));
}

#[test]
fn update_decides_again_when_the_value_changed_or_lapsed_meanwhile() {
    let (db, mut seen) = (still(""), Vec::new());
    db.set("k", "1").unwrap();
    let updated = db.update("k", |value| {
        seen.push(value.map(|value| value.to_vec()));
        match seen.len() {
            1 => db.set_ex("k", "2", ms(1)).unwrap(),
            2 => advance(&db, ms(2)),
            _ => {}
        }
        Update::Set(seen.len().to_string().into())
    });
    assert_eq!(seen, [Some("1".into()), Some("2".into()), None]);
    assert!(updated.unwrap() && db.get("k").unwrap() == "3");
}

#[test]
fn update_tells_a_long_value_from_another_of_its_length_and_from_its_own_extension() {
    let (db, mut seen) = (still(""), Vec::new());
    db.set("k", [1; 5000]).unwrap();
    let updated = db.update("k", |value| {
        seen.push(value.map(|value| (value[0], value.len())).unwrap());
        match seen.len() {
            1 => db.set("k", [2; 5000]).unwrap(),
            // The first makes room, so the second is in place.
            2 | 3 => _ = db.append("k", "+").unwrap(),
            _ => {}
        }
        Update::Delete
    });
    assert_eq!(seen, [(1, 5000), (2, 5000), (2, 5001), (2, 5002)]);
    assert!(updated.unwrap() && db.is_empty());
}

#[test]
fn update_decides_once_on_a_host_object_that_stays() {
    let (db, mut decisions) = (still(""), 0);
    db.set_object("k", std::sync::Arc::new(7), 4, wane::SetOptions::new())
        .unwrap();
    let updated = db.update("k", |_| {
        decisions += 1;
        assert_eq!(decisions, 1);
        Update::Delete
    });
    assert!(updated.unwrap() && db.is_empty());
}

#[test]
fn updates_from_many_threads_lose_nothing() {
    let db = manual("");
    together(4, |thread| {
        for _ in 0..400 {
            let longer = |old: &[u8]| Update::Set([old, &[thread as u8]].concat());
            assert_eq!(
                db.update("k", |old| longer(old.as_deref().unwrap_or_default())),
                Ok(true)
            );
        }
    });
    let value = db.get("k").unwrap();
    assert_eq!(
        [0, 1, 2, 3].map(|t| value.iter().filter(|&&byte| byte == t).count()),
        [400; 4]
    );
}

#[test]
fn a_panic_in_a_closure_leaves_the_engine_whole() {
    let db = still("");
    db.set("k", "v").unwrap();
    assert!(std::panic::catch_unwind(|| db.update("k", |_| panic!("in update"))).is_err());
    assert!(std::panic::catch_unwind(|| db.read("k", |_| panic!("in read"))).is_err());
    assert_eq!(db.get_del("k").unwrap().unwrap(), "v");
    // A pin that was left behind would keep this from ending.
    settle(&db);
}
