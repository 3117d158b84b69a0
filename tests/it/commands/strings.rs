//! Storing, reading and deleting whole values.

use wane::{Db, ErrorKind, Events, Expiry, MAX_KEY_LEN, MAX_VALUE_LEN, Outcome, SetOptions, Ttl};

use crate::support::*;

/// Lengths on both sides of each change in how a value is held.
const LENGTHS: [usize; 12] = [0, 1, 15, 126, 127, 255, 256, 1022, 1023, 1024, 1025, 70_000];

fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index * 7 + len) as u8).collect()
}

#[test]
fn keys_and_values_are_any_bytes_of_any_length() {
    let db = still("");
    for (key, value) in LENGTHS
        .iter()
        .flat_map(|&k| LENGTHS.map(|v| (bytes(k), bytes(v))))
    {
        db.set(&key, &value).unwrap();
        assert_eq!(db.get(&key).unwrap(), value);
        assert!(db.expire(&key, HOUR).unwrap());
        assert_eq!(db.strlen(&key), Some(value.len()));
        assert_eq!(db.read(&key, |read| *read == *value), Some(true));
    }
    assert_eq!(db.len(), LENGTHS.len() as u64);
    for len in LENGTHS {
        assert!(db.del(bytes(len)).unwrap());
    }
    assert_eq!(stat(&db, "used_memory_dataset"), 0);
}

#[test]
fn a_key_or_value_past_the_largest_size_is_refused() {
    let db = still("");
    // Never touched, so it takes no memory.
    let long = vec![0; MAX_KEY_LEN.max(MAX_VALUE_LEN) + 1];
    db.set("k", "old").unwrap();
    assert_eq!(refusal(db.set(&long, "v")), ErrorKind::Invalid);
    assert_eq!(refusal(db.set("k", &long)), ErrorKind::Invalid);
    assert_eq!(
        refusal(db.append("k", &long[..MAX_VALUE_LEN - 2])),
        ErrorKind::Invalid
    );
    assert_eq!(db.get("k").unwrap(), "old");
}

#[test]
fn set_without_ttl_clears_the_deadline_and_keep_ttl_keeps_it() {
    let (db, keep) = (still(""), SetOptions::new().keep_ttl());
    db.set_ex("k", "1", ms(100)).unwrap();
    advance(&db, ms(40));
    db.set_with("k", "2", keep).unwrap();
    assert_eq!(db.ttl("k"), Ttl::Expires(ms(60)));
    db.set("k", "3").unwrap();
    advance(&db, HOUR);
    settle(&db);
    assert_eq!(db.ttl("k"), Ttl::Persistent);
    db.set_with("new", "1", keep).unwrap();
    assert_eq!(db.ttl("new"), Ttl::Persistent);
}

#[test]
fn keep_ttl_does_not_inherit_from_a_stale_key() {
    let db = still("");
    db.set_ex("k", "1", ms(1)).unwrap();
    advance(&db, ms(2));
    db.set_with("k", "2", SetOptions::new().keep_ttl()).unwrap();
    assert_eq!(db.ttl("k"), Ttl::Persistent);
}

#[test]
fn a_blocked_set_changes_nothing_and_tells_nobody() {
    let (db, timed) = (still(""), SetOptions::new().ttl(ms(5)));
    db.set_ex("k", "old", HOUR).unwrap();
    let events = db.subscribe(Events::ALL).unwrap();
    assert!(!db.set_with("k", "new", timed.if_absent()).unwrap());
    assert!(!db.set_with("k", "new", timed.if_equals("ol")).unwrap());
    assert!(
        !db.set_with("k", "new", timed.deadline(unix_ms(1)).if_absent())
            .unwrap()
    );
    assert!(!db.set_with("absent", "new", timed.if_present()).unwrap());
    assert!(!db.set_with("absent", "new", timed.if_equals("")).unwrap());
    assert_eq!((told(&events).as_str(), db.len()), ("", 1));
    assert_eq!(db.ttl("k"), Ttl::Expires(HOUR));
    assert!(db.set_with("k", "a", timed.if_equals("old")).unwrap());
    assert!(db.set_with("k", "b", timed.if_present()).unwrap());
    assert_eq!(db.get("k").unwrap(), "b");
}

#[test]
fn set_get_gives_the_old_value_whether_or_not_it_wrote() {
    let (db, nx) = (still(""), SetOptions::new().if_absent());
    assert_eq!(db.set_get("k", "1", nx).unwrap(), (true, None));
    let (stored, old) = db.set_get("k", "2", nx).unwrap();
    assert!(!stored && old.unwrap() == "1");
    let (stored, old) = db
        .set_get("k", "3", SetOptions::new().deadline(unix_ms(1)))
        .unwrap();
    assert!(stored && old.unwrap() == "1" && db.is_empty());
}

#[test]
fn set_with_a_deadline_of_now_or_before_deletes() {
    let db = still("");
    let events = db.subscribe(Events::GENERIC | Events::EXPIRED).unwrap();
    for (round, deadline) in (1..).zip([START, START - 1, 1]) {
        let past = SetOptions::new().expiry(Expiry::unix_millis(deadline));
        db.set("k", "old").unwrap();
        assert!(db.set_with("k", "new", past).unwrap());
        assert!(db.set_with("absent", "new", past).unwrap());
        assert_eq!((told(&events).as_str(), db.len()), ("del k=old", 0));
        assert_eq!(stat(&db, "expired_keys"), round);
    }
}

#[test]
fn a_lease_is_renewed_and_given_up_only_by_its_holder() {
    let db = still("");
    let renew = |key, holder| {
        let options = wane::ExpireOptions::new().if_equals(holder);
        db.expire_with(key, HOUR, options).unwrap()
    };
    db.set_ex("lock", "a", ms(10)).unwrap();
    assert_eq!(renew("lock", "b"), Outcome::NotApplied);
    assert_eq!(db.del_if_equals("lock", "b"), Ok(Outcome::NotApplied));
    assert_eq!(db.ttl("lock"), Ttl::Expires(ms(10)));
    assert_eq!(renew("lock", "a"), Outcome::Applied);
    assert_eq!(db.ttl("lock"), Ttl::Expires(HOUR));
    assert_eq!(db.del_if_equals("lock", "a"), Ok(Outcome::Applied));
    assert_eq!(db.del_if_equals("lock", "a"), Ok(Outcome::NotFound));
    assert_eq!(renew("lock", "a"), Outcome::NotFound);
}

#[test]
fn get_many_answers_in_order_across_batches() {
    let db = still("");
    let keys = Vec::from_iter((0..50).map(|number| key("k", number)));
    for (index, key) in keys.iter().enumerate() {
        match index % 3 {
            0 => db.set(key, key).unwrap(),
            1 => db.set_ex(key, "stale", ms(1)).unwrap(),
            _ => {}
        }
    }
    advance(&db, ms(2));
    let values = db.get_many(&keys);
    assert_eq!(values.len(), 50);
    for (index, value) in values.iter().enumerate() {
        assert_eq!(
            value.as_deref(),
            (index % 3 == 0).then(|| keys[index].as_bytes())
        );
    }
    let counts = ["keyspace_hits", "keyspace_misses", "expired_keys"].map(|name| stat(&db, name));
    assert_eq!(counts, [17, 33, 17]);
    assert!(db.get_many::<&str>(&[]).is_empty());
}

#[test]
fn set_many_writes_in_order_with_the_same_options() {
    let db = still("");
    let pairs = Vec::from_iter((0..50).map(|number| (key("k", number % 10), key("v", number))));
    let unless_there = SetOptions::new().if_absent();
    assert_eq!(db.set_many(&pairs, unless_there), Ok(10));
    assert!((0..10).all(|number| db.get(key("k", number)).unwrap() == *key("v", number)));
    assert_eq!(db.set_many(&pairs, SetOptions::new().ttl(ms(1))), Ok(50));
    assert_eq!(db.get(key("k", 9)).unwrap(), *key("v", 49));
    advance(&db, ms(2));
    assert!(pairs.iter().all(|(key, _)| !db.exists(key)));
}

#[test]
fn set_many_stops_at_the_first_error_and_names_its_pair() {
    let db = still("maxmemory 1mb");
    let value = |number| vec![0; if number == 17 { 2 << 20 } else { 1 }];
    let pairs = Vec::from_iter((0..20).map(|number| (key("k", number), value(number))));
    let error = db.set_many(&pairs, SetOptions::new()).unwrap_err();
    assert_eq!(error.kind(), wane::ErrorKind::OutOfMemory);
    assert!(error.to_string().starts_with("pair 17: OOM"), "{error}");
    let stored = pairs.iter().map(|(key, _)| db.exists(key));
    assert!(stored.eq((0..20).map(|number| number < 17)));
}

type Command = fn(&Db);

/// Each command on the key `k`; whether it counts a hit or a miss; whether it is a use of the
/// key; and whether it modifies it.
const COMMANDS: &[(&str, Command, [bool; 3])] = &[
    ("GET", |db| _ = db.get("k"), [true, true, false]),
    ("MGET", |db| _ = db.get_many(&["k"]), [true, true, false]),
    ("TOUCH", |db| _ = db.touch("k"), [true, true, false]),
    ("STRLEN", |db| _ = db.strlen("k"), [true, true, false]),
    ("GETEX", |db| _ = db.get_ex("k", HOUR), [true, true, true]),
    (
        "GETEX PERSIST",
        |db| _ = db.get_persist("k"),
        [true, true, true],
    ),
    (
        "SET GET",
        |db| _ = db.set_get("k", "1", SetOptions::new()),
        [true, true, true],
    ),
    ("SET", |db| _ = db.set("k", "1"), [false, true, true]),
    (
        "SET NX",
        |db| _ = db.set_with("k", "1", SetOptions::new().if_absent()),
        [false, true, false],
    ),
    ("INCRBY", |db| _ = db.incr_by("k", 0), [false, true, true]),
    (
        "failed INCRBY",
        |db| _ = db.incr_by("k", i64::MAX),
        [false, true, false],
    ),
    ("APPEND", |db| _ = db.append("k", ""), [false, true, true]),
    ("EXPIRE", |db| _ = db.expire("k", HOUR), [false, true, true]),
    (
        "EXPIRE NX",
        |db| _ = db.expire_with("k", HOUR, wane::ExpireOptions::new().if_persistent()),
        [false, true, false],
    ),
    ("PERSIST", |db| _ = db.persist("k"), [false, true, true]),
    ("EXISTS", |db| _ = db.exists("k"), [true, false, false]),
    ("TTL", |db| _ = db.ttl("k"), [true, false, false]),
    (
        "EXPIRETIME",
        |db| _ = db.expire_time("k"),
        [true, false, false],
    ),
    ("IDLETIME", |db| _ = db.idle_time("k"), [true, false, false]),
    (
        "SCAN",
        |db| _ = db.scan(Default::default()).count(),
        [false, false, false],
    ),
    ("RANDOMKEY", |db| _ = db.random_key(), [false, false, false]),
];

#[test]
fn only_reads_count_as_hits_and_misses() {
    let removals: [(_, Command, _); 3] = [
        ("GETDEL", |db| _ = db.get_del("k"), [true; 3]),
        ("DEL", |db| _ = db.del("k"), [false; 3]),
        ("UNLINK", |db| _ = db.unlink("k"), [false; 3]),
    ];
    for &(name, command, [counts, ..]) in COMMANDS.iter().chain(&removals) {
        let db = still("");
        command(&db);
        db.set_ex("k", "1", ms(1)).unwrap();
        advance(&db, ms(2));
        command(&db);
        db.set("k", "1").unwrap();
        command(&db);
        let seen = ["keyspace_hits", "keyspace_misses", "expired_keys"].map(|name| stat(&db, name));
        assert_eq!(seen, [counts.into(), 2 * i64::from(counts), 1], "{name}");
    }
}

#[test]
fn uses_reset_the_idle_time_and_under_lrm_only_modifications_do() {
    for &(name, command, [_, uses, modifies]) in COMMANDS {
        for (policy, resets) in [
            ("allkeys-lru", uses),
            ("allkeys-adaptive", uses),
            ("allkeys-lrm", modifies),
        ] {
            let db = still(&format!("maxmemory-policy {policy}"));
            db.set_ex("k", "1", HOUR).unwrap();
            advance(&db, ms(7999));
            command(&db);
            let idle = if resets { ms(0) } else { ms(7000) };
            assert_eq!(db.idle_time("k"), Some(idle), "{name} under {policy}");
        }
    }
}

#[test]
fn each_use_is_one_lfu_trial_and_set_get_is_two() {
    for &(name, command, [_, uses, _]) in COMMANDS {
        let db = still("maxmemory-policy allkeys-lfu\nlfu-log-factor 0");
        db.set_ex("k", "1", HOUR).unwrap();
        command(&db);
        let trials = u8::from(uses) + u8::from(name == "SET GET");
        assert_eq!(db.frequency("k"), Ok(Some(5 + trials)), "{name}");
    }
}

#[test]
fn writing_while_holding_a_value_neither_blocks_nor_changes_it() {
    let db = manual("");
    for value in LENGTHS.map(bytes) {
        db.set("k", "").unwrap();
        // Appending leaves spare room, which a later append fills in place.
        value
            .chunks(500)
            .for_each(|part| _ = db.append("k", part).unwrap());
        let owned = db.get("k").unwrap();
        let lent = db.read("k", |lent| {
            db.append("k", "more").unwrap();
            for round in 0..600 {
                db.set("k", vec![round as u8; value.len().min(2000)])
                    .unwrap();
            }
            db.del("k").unwrap();
            db.flush_all(wane::Flush::Sync).unwrap();
            *lent == *value
        });
        assert!(
            lent == Some(true) && owned == value,
            "{} bytes",
            value.len()
        );
    }
}

#[test]
fn a_value_outlives_its_engine() {
    let db = manual("");
    let values = LENGTHS.map(|len| {
        db.set("k", bytes(len)).unwrap();
        db.get("k").unwrap()
    });
    drop(db);
    assert_eq!(values, LENGTHS.map(bytes));
}
