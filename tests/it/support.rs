//! What several tests need.

use std::time::{Duration, Instant};

use wane::Db;

pub fn stat(db: &Db, name: &str) -> i64 {
    db.stat(name).unwrap()
}

/// Waits for background work. The limit only ends a test that would otherwise hang.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "never true: {what}"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}
