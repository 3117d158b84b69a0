//! Gathering the survivors of a mass removal.

use std::time::Duration;

use wane::{Db, Events, Ttl};

#[test]
fn survivors_move_unnoticed_after_most_keys_have_gone() {
    let db = Db::open("background-threads no\nclock manual").unwrap();
    let ttl = Duration::from_secs(60);
    let keys = || (0..50_000_u32).map(u32::to_le_bytes);
    let survivors = || keys().step_by(10);
    keys().for_each(|key| db.set_ex(key, key, ttl).unwrap());
    let addresses = || -> Vec<_> {
        survivors()
            .map(|key| db.read(key, |v| v.as_ptr()))
            .collect()
    };
    let before = addresses();
    for (_, key) in keys().enumerate().filter(|(index, _)| index % 10 != 0) {
        db.del(key).unwrap();
    }
    let events = db.subscribe(Events::ALL).unwrap();
    while db.tick(Duration::from_millis(10)).unwrap().is_zero() {}

    assert!(before.iter().zip(addresses()).all(|(old, new)| *old != new));
    assert!(survivors().all(|key| db.get(key).unwrap() == key && db.ttl(key) == Ttl::Expires(ttl)));
    assert!(events.try_recv().unwrap().is_none());
    db.advance_clock(ttl * 2).unwrap();
    while db.tick(Duration::from_millis(10)).unwrap().is_zero() {}
    assert_eq!(db.len(), 0);
}
