//! What several tests need.

use std::fmt::Debug;
use std::sync::Barrier;
use std::time::{Duration, Instant, SystemTime};

use wane::{Db, Error, ErrorKind, Event, Subscription};

/// Where the manual clocks start, in Unix milliseconds. A minute begins there.
pub const START: i64 = 1_800_000_000_000;
pub const HOUR: Duration = Duration::from_secs(3600);
/// A wait that only a test that would otherwise hang reaches.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn unix_ms(millis: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + ms(millis as u64)
}

/// An engine with its threads, on a manual clock at [`START`].
pub fn manual(config: &str) -> Db {
    let db = Db::open(&format!("clock manual\n{config}")).unwrap();
    db.set_clock(unix_ms(START)).unwrap();
    db
}

/// An engine in which nothing happens unless the test does it: a manual clock and no threads.
pub fn still(config: &str) -> Db {
    manual(&format!("background-threads no\n{config}"))
}

pub fn advance(db: &Db, step: Duration) {
    db.advance_clock(step).unwrap();
}

/// Does all the background work that a threadless engine has at this moment.
pub fn settle(db: &Db) {
    eventually("the background has nothing left to do", || {
        !db.tick(HOUR).unwrap().is_zero() && stat(db, "lazyfree_pending_bytes") == 0
    });
}

pub fn stat(db: &Db, name: &str) -> i64 {
    db.stat(name).unwrap()
}

/// A key that is as long as every other of its `group`.
pub fn key(group: &str, number: usize) -> String {
    format!("{group}:{number:07}")
}

/// Stores `count` keys of `group`, with values of `size` bytes.
pub fn fill(db: &Db, group: &str, count: usize, size: usize, ttl: Option<Duration>) {
    let value = vec![b'v'; size];
    for key in (0..count).map(|number| key(group, number)) {
        match ttl {
            Some(ttl) => db.set_ex(key, &value, ttl).unwrap(),
            None => db.set(key, &value).unwrap(),
        }
    }
}

/// How many of the first `count` keys of `group` are there. It is not a use of them.
pub fn present(db: &Db, group: &str, count: usize) -> usize {
    (0..count).filter(|&n| db.exists(key(group, n))).count()
}

#[track_caller]
pub fn refusal<T: Debug>(result: Result<T, Error>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// The events that are waiting.
pub fn waiting(events: &Subscription) -> Vec<Event> {
    events.recv_many(usize::MAX, Duration::ZERO).unwrap()
}

/// An event as `name key`, and `=value` after a removal.
pub fn describe(event: &Event) -> String {
    let value = event.value().map(|v| format!("={}", v.escape_ascii()));
    let (name, key) = (event.kind().name(), event.key().escape_ascii());
    format!("{name} {key}{}", value.unwrap_or_default())
}

/// The events that are waiting, described and joined by commas.
pub fn told(events: &Subscription) -> String {
    Vec::from_iter(waiting(events).iter().map(describe)).join(", ")
}

/// Runs `work` on `count` threads that start together, and gives their results.
pub fn together<R: Send>(count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let (start, work) = (&Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let spawn = |thread| {
            scope.spawn(move || {
                start.wait();
                work(thread)
            })
        };
        let threads = Vec::from_iter((0..count).map(spawn));
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

/// Waits for background work.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never true: {what}");
        std::thread::sleep(ms(1));
    }
}
