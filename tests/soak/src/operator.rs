//! What goes on around the workers: changes of settings, flushes, saves, a subscriber that comes
//! and goes, and a replica.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use wane::{ChangeStream, Db, ErrorKind, Events, Filter, Flush, Policy, Replica};

use crate::audit::contents;
use crate::ledger::verify;
use crate::rig::Rig;

const SETTINGS: &[(&str, &[&str])] = &[
    ("active-expire", &["precise", "sampled", "lazy"]),
    ("active-expire-effort", &["1", "10"]),
    ("appendfsync", &["everysec", "no"]),
    ("hz", &["10", "100"]),
    ("lazyfree-lazy-eviction", &["yes", "no"]),
    ("lazyfree-lazy-expire", &["yes", "no"]),
    ("lazyfree-lazy-server-del", &["yes", "no"]),
    ("lazyfree-lazy-user-del", &["yes", "no"]),
    ("maxmemory-eviction-tenacity", &["0", "10", "100"]),
    ("maxmemory-samples", &["1", "5", "16"]),
    ("ttl-jitter", &["0", "50"]),
];

/// Changes something every `step`. The whole programme repeats after 120 steps.
pub fn administer(rig: &Rig, folder: &Path, step: Duration) {
    let (db, mut random) = (&rig.audited, SmallRng::seed_from_u64(0));
    for turn in (0..120_usize).cycle().take_while(|_| rig.running()) {
        sleep(step);
        // The limit falls by a quarter and climbs back, in steps whose evictions fit their queue.
        let limit = rig.limit - rig.limit / 120 * (turn % 60).min(60 - turn % 60);
        rig.collect();
        db.config_set("maxmemory", &limit.to_string()).unwrap();
        let (name, values) = SETTINGS[random.random_range(0..SETTINGS.len())];
        let value = values[random.random_range(0..values.len())];
        db.config_set(name, value).unwrap();
        rig.phase.store(turn as u64 / 40, Relaxed);
        if turn % 3 == 0 {
            let policy = Policy::ALL[random.random_range(0..Policy::ALL.len())];
            db.config_set("maxmemory-policy", &policy.to_string())
                .unwrap();
        }
        match turn % 60 {
            5 | 35 => rig.flushed.flush_db(Flush::Async).unwrap(),
            20 | 50 => rig.flushed.flush_db(Flush::Sync).unwrap(),
            10 => unless_busy(db.save_in_background()),
            25 => unless_busy(db.rewrite_aof()),
            40 => save_and_load(db, &folder.join("copy.rdb")),
            _ => assert!(db.info().unwrap().contains("used_memory")),
        }
    }
}

fn unless_busy(outcome: wane::Result<()>) {
    if let Err(error) = outcome {
        assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
    }
}

fn save_and_load(db: &Db, path: &Path) {
    let saved = db.save_rdb(path).unwrap();
    let copy = Db::open("").unwrap();
    copy.load_rdb(path).unwrap();
    assert!(contents(&copy).len() as u64 <= saved.keys);
}

/// Subscribes to everything with a queue that overflows, and leaves with events in it.
pub fn visit(rig: &Rig) {
    while rig.running() {
        let classes = Events::STRING | Events::NEW | Events::EVICTED | Events::OVERWRITTEN;
        let filter = Filter::new(classes).capacity(rig.limit / 256);
        let subscription = rig.audited.subscribe(filter).unwrap();
        for event in subscription
            .recv_many(100, Duration::from_millis(100))
            .unwrap()
        {
            event.value().map(|value| verify(event.key(), &value));
        }
        sleep(Duration::from_millis(50));
    }
}

/// A replica, which starts again whenever it has fallen behind.
pub struct Follower {
    pub copy: Db,
    pub streams: u64,
    link: Option<(ChangeStream, Replica)>,
}

impl Follower {
    pub fn new() -> Self {
        Self {
            copy: Db::open("").unwrap(),
            streams: 0,
            link: None,
        }
    }

    /// Carries some bytes over. False if there were none within `timeout`.
    pub fn step(&mut self, primary: &Db, timeout: Duration) -> bool {
        let (stream, replica) = self.link.get_or_insert_with(|| {
            self.streams += 1;
            (
                primary.change_stream().unwrap(),
                self.copy.replicate().unwrap(),
            )
        });
        let mut buffer = vec![0; 64 << 10];
        match stream.read(&mut buffer, timeout) {
            Ok(0) => return false,
            Ok(len) => replica.apply(&buffer[..len]).unwrap(),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::FellBehind, "{error}");
                self.link = None;
            }
        }
        true
    }
}
