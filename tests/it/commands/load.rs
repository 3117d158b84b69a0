//! `get_or_load`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use wane::{Db, ErrorKind, Events, Filter, Flush, LoadError, LoadOptions, ScanOptions, Ttl, Value};

use crate::support::*;

type Loaded = Result<Value, LoadError<&'static str>>;

/// Has 32 threads miss one key. `load` gets the number of the load, which starts only when all
/// of them have missed. Gives their results, `None` for a panic, and the number of loads.
fn stampede(
    db: &Db,
    load: impl Fn(usize) -> Result<Vec<u8>, &'static str> + Sync,
) -> (Vec<Option<Loaded>>, usize) {
    let (loads, misses) = (AtomicUsize::new(0), stat(db, "keyspace_misses"));
    let results = together(32, |_| {
        let loader = || {
            eventually("all have missed", || {
                stat(db, "keyspace_misses") >= misses + 32
            });
            load(loads.fetch_add(1, Relaxed))
        };
        let call = || db.get_or_load("k", LoadOptions::new(), loader);
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).ok()
    });
    (results, loads.into_inner())
}

fn count(results: &[Option<Loaded>], value: impl AsRef<[u8]>) -> usize {
    let values = results.iter().flatten().flatten();
    values.filter(|got| **got == value).count()
}

fn engine_refusal(result: Loaded) -> ErrorKind {
    match result {
        Err(LoadError::Engine(error)) => error.kind(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn many_threads_that_miss_one_key_cause_one_load() {
    let db = manual("");
    let (results, loads) = stampede(&db, |_| Ok("loaded".into()));
    assert_eq!((count(&results, "loaded"), loads), (32, 1));
    assert_eq!(db.get("k").unwrap(), "loaded");
}

#[test]
fn a_waiter_takes_over_from_a_loader_that_panics_or_fails() {
    let db = manual("");
    let (results, loads) = stampede(&db, |number| match number {
        0 => panic!("in a loader"),
        1 => Err("down"),
        _ => Ok("loaded".into()),
    });
    assert_eq!((count(&results, "loaded"), loads), (30, 3));
    assert!(results.contains(&None) && results.contains(&Some(Err(LoadError::Loader("down")))));
}

#[test]
fn a_load_that_a_delete_overtook_is_not_stored_or_shared() {
    let db = manual("");
    let (results, loads) = stampede(&db, |number| match number {
        0 => db.del("k").map(|_| "stale".into()).or(Err("refused")),
        _ => Ok("fresh".into()),
    });
    assert_eq!(
        (count(&results, "stale"), count(&results, "fresh"), loads),
        (1, 31, 2)
    );
    assert_eq!(db.get("k").unwrap(), "fresh");
}

#[test]
fn an_overtaken_load_is_not_shared_even_if_storing_it_fails() {
    let db = manual("");
    let (results, _) = stampede(&db, |number| {
        if number > 0 {
            return Ok("fresh".into());
        }
        // A thread that has missed may not be waiting yet.
        std::thread::sleep(ms(20));
        db.del("k").and_then(|_| db.replicate()).unwrap();
        Ok("stale".into())
    });
    assert_eq!(
        (count(&results, "stale"), count(&results, "fresh")),
        (1, 31)
    );
}

#[test]
fn a_load_never_undoes_a_write_or_a_flush() {
    let db = still("");
    let load = |meanwhile: &dyn Fn() -> wane::Result<()>| {
        db.del("k").unwrap();
        let loaded = db.get_or_load("k", LoadOptions::new(), || meanwhile().map(|()| "stale"));
        assert_eq!(loaded.unwrap(), "stale");
        db.get("k")
    };
    assert_eq!(load(&|| db.set("k", "newer")).unwrap(), "newer");
    assert_eq!(load(&|| db.flush_db(Flush::Async)), None);
    assert_eq!(
        load(&|| db.set("k", "newer").and(db.del("k").map(drop))),
        None
    );
    assert_eq!(load(&|| db.set("another", "v")).unwrap(), "stale");
}

#[test]
fn a_key_is_absent_while_it_loads_and_its_ttl_starts_afterwards() {
    let db = still("");
    let events = db
        .subscribe(Events::NEW | Events::STRING | Events::GENERIC)
        .unwrap();
    let loaded: Loaded = db.get_or_load("k", LoadOptions::new().expiry(ms(100)), || {
        assert_eq!(
            (db.len(), db.exists("k"), db.random_key()),
            (0, false, None)
        );
        assert_eq!(
            (db.scan(ScanOptions::new()).count(), told(&events).as_str()),
            (0, "")
        );
        advance(&db, HOUR);
        Ok("v")
    });
    assert_eq!(
        (loaded.unwrap() == "v", db.ttl("k")),
        (true, Ttl::Expires(ms(100)))
    );
    assert_eq!(told(&events), "new k, set k, expire k");
}

#[test]
fn a_waiter_can_time_out_and_a_loader_cannot_wait_for_itself() {
    let db = manual("");
    let wait = || db.get_or_load("k", LoadOptions::new().timeout(ms(5)), || Ok("second"));
    let loaded: Loaded = db.get_or_load("k", LoadOptions::new(), || {
        assert_eq!(
            together(1, |_| engine_refusal(wait())),
            [ErrorKind::TimedOut]
        );
        assert_eq!(engine_refusal(wait()), ErrorKind::Invalid);
        let elsewhere = db.select(1).unwrap();
        elsewhere
            .get_or_load("k", LoadOptions::new(), || Ok::<_, ()>("first"))
            .or(Err("refused"))
    });
    assert!(loaded.unwrap() == "first" && db.get("k").unwrap() == "first");
}

#[test]
fn a_value_with_no_room_is_still_loaded_only_once_for_its_waiters() {
    let db = manual("maxmemory 1mb");
    let (results, loads) = stampede(&db, |_| {
        // A thread that has missed may not be waiting yet, and would rightly load again.
        std::thread::sleep(ms(20));
        Ok(vec![7; 2 << 20])
    });
    assert_eq!((count(&results, vec![7; 2 << 20]), db.len()), (32, 0));
    assert!(loads < 32, "every thread loaded");
}

#[test]
fn a_key_that_is_held_for_a_subscriber_is_still_loaded_only_once_for_its_waiters() {
    let db = manual("active-expire lazy");
    let _full = db
        .subscribe(Filter::new(Events::EXPIRED).lossless().capacity(1))
        .unwrap();
    db.set_ex("first", "v", ms(1))
        .and(db.set_ex("k", "old", ms(1)))
        .unwrap();
    advance(&db, ms(2));
    assert_eq!(db.get("first"), None);
    let (results, loads) = stampede(&db, |_| {
        std::thread::sleep(ms(20));
        Ok("loaded".into())
    });
    assert_eq!(count(&results, "loaded"), 32);
    assert!(loads < 32, "every thread loaded");
}
