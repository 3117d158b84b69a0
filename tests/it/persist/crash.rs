//! Killing a process that writes under `appendfsync always`.
//!
//! The writer prints `key state` before each write and `key done` after it. So each key must
//! come back in its last acknowledged state, or in the one that was under way.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::faults::this_test;
use super::*;

const CONFIG: &str = "appendonly yes\nappendfsync always";
const KILLS: u64 = 200;
const THREADS: u64 = 3;
const KEYS_PER_THREAD: u64 = 12;
/// Keys that are only there to make a rewrite last.
const BALLAST: u64 = 1000;
const ABSENT: &str = "absent";
/// The value of keys that expire within milliseconds, and so count as absent.
const BRIEF: &str = "brief";

fn describe(value: &str, deadline: Option<SystemTime>) -> String {
    let deadline = deadline.map(|at| at.duration_since(UNIX_EPOCH).unwrap().as_millis());
    format!("{value}@{deadline:?}")
}

fn value_of(db: &Db, key: &str) -> Option<String> {
    db.get(key)
        .map(|value| String::from_utf8(value.to_vec()).unwrap())
}

fn write_until_killed(db: &Db, thread: u64, seed: u64) {
    let mut random = SmallRng::seed_from_u64(seed * THREADS + thread);
    // One write to the pipe, so that a kill cannot cut a line.
    let say = |key: &str, what: &str| {
        std::io::stderr()
            .write_all(format!("{key} {what}\n").as_bytes())
            .unwrap()
    };
    for n in 0.. {
        let key = &format!(
            "key:{}",
            thread * KEYS_PER_THREAD + random.random_range(0..KEYS_PER_THREAD)
        );
        let (fresh, later) = (
            &format!("{seed}:{n}"),
            at(YEAR_2100 + random.random_range(0..1 << 30)),
        );
        let run = |state: String, write: &dyn Fn() -> Result<()>| {
            say(key, &state);
            write().unwrap();
            say(key, "done");
        };
        match (
            random.random_range(0..7),
            value_of(db, key).filter(|value| value != BRIEF),
        ) {
            (0, _) => run(ABSENT.into(), &|| db.del(key).map(drop)),
            (1, _) => run(ABSENT.into(), &|| {
                db.set_ex(key, BRIEF, Duration::from_millis(2))
            }),
            (2, Some(old)) => run(describe(&old, Some(later)), &|| {
                db.expire(key, later).map(drop)
            }),
            (3, Some(old)) => run(describe(&old, None), &|| db.persist(key).map(drop)),
            (4, _) => run(describe(fresh, None), &|| db.set(key, fresh)),
            _ => run(describe(fresh, Some(later)), &|| {
                db.set_with(key, fresh, SetOptions::new().deadline(later))
                    .map(drop)
            }),
        }
        if random.random_ratio(1, 40) {
            db.rewrite_aof().unwrap();
        }
    }
}

#[test]
fn no_acknowledged_write_is_lost_to_a_kill() {
    if let (Ok(dir), Ok(seed)) = (
        std::env::var("WANE_TEST_DIR"),
        std::env::var("WANE_TEST_SEED"),
    ) {
        let (db, seed) = (&try_open(dir, CONFIG).unwrap(), seed.parse().unwrap());
        return std::thread::scope(|scope| {
            (0..THREADS)
                .for_each(|thread| drop(scope.spawn(move || write_until_killed(db, thread, seed))));
        });
    }
    let dir = folder();
    let db = open(&dir, "appendonly yes");
    (0..BALLAST).for_each(|n| db.select(3).unwrap().set(n.to_string(), "ballast").unwrap());
    drop(db);
    // For each key, the states that it may be found in.
    let keys =
        (0..THREADS * KEYS_PER_THREAD).map(|n| (format!("key:{n}"), vec![ABSENT.to_owned()]));
    let mut allowed: HashMap<_, _> = keys.collect();
    let (mut random, mut during_rewrites) = (SmallRng::seed_from_u64(1), 0);
    for seed in 0..KILLS {
        let mut writer = this_test();
        writer
            .env("WANE_TEST_DIR", dir.path())
            .env("WANE_TEST_SEED", seed.to_string());
        let mut writer = writer
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(writer.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let mut said: Vec<_> = lines.by_ref().take(random.random_range(0..120)).collect();
        std::thread::sleep(Duration::from_micros(random.random_range(0..3000)));
        writer.kill().unwrap();
        said.extend(lines);
        assert_eq!(writer.wait().unwrap().code(), None, "{said:?}");
        for line in &said {
            let parts = line
                .split_once(' ')
                .and_then(|(key, what)| Some((allowed.get_mut(key)?, what)));
            match parts.unwrap_or_else(|| panic!("{said:?}")) {
                (states, "done") => drop(states.remove(0)),
                (states, state) => states.push(state.into()),
            }
        }

        let names = names(dir.path().join("appendonlydir"));
        during_rewrites += u64::from(names.iter().any(|name| name.starts_with("temp-")));
        let db = open(&dir, CONFIG);
        db.advance_clock(MINUTE).unwrap();
        assert_eq!(db.select(3).unwrap().len(), BALLAST);
        for (key, states) in &mut allowed {
            let found =
                value_of(&db, key).map_or(ABSENT.into(), |value| match db.expire_time(key) {
                    Ttl::Expires(deadline) => describe(&value, Some(deadline)),
                    _ => describe(&value, None),
                });
            assert!(
                states.contains(&found),
                "kill {seed}: {key} is {found}, not one of {states:?}"
            );
            *states = vec![found];
        }
    }
    println!("{during_rewrites} of {KILLS} kills came during a rewrite");
    assert!(during_rewrites > 0);
}
