//! Histories from real threads, checked key by key against a sequential model with the
//! algorithm of Wing, Gong and Lowe.
//!
//! The threads share three keys at a time and move on to fresh ones together, which keeps each
//! history short. Between commands they move the clock, do the background's work, and write
//! filler keys that make the table grow, shrink and evict.
//! `WANE_LINEARIZABILITY_SEEDS` runs more seeds than the default.

mod model;

use std::collections::BTreeMap;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use wane::{Db, ErrorKind, Events, ExpireOptions, Filter, Outcome, SetOptions, Ttl};

use crate::support::stat;
use model::{Command, Condition, Entry, Lifetime, OneKey, Operation, Reply};

const THREADS: usize = 4;
/// Steps of all threads together: in a run, on one set of keys, and in one phase of filling
/// or emptying.
const STEPS: u64 = 12_000;
const STEPS_PER_KEYS: u64 = 200;
const STEPS_PER_PHASE: u64 = 3_000;
/// Room for all the events of a run. A memory limit of twice this leaves as much for the keys,
/// which is less than the fillers need.
const QUEUE_BYTES: usize = 128 << 10;

/// An operation, with the places of its call and its return in the order of all threads.
#[derive(Clone, Debug)]
struct Record {
    thread: usize,
    span: (u64, u64),
    operation: Operation,
}

/// The clock starts at 0.
fn is_linearizable(calls: &[Record], ticks: &[Record], evicted: &[Entry]) -> bool {
    let first = calls.iter().map(|call| call.span.0).min().unwrap();
    let last = calls.iter().map(|call| call.span.1).max().unwrap();
    let (before, later): (Vec<_>, Vec<_>) = ticks.iter().partition(|tick| tick.span.1 < first);
    let during = later.into_iter().filter(|tick| tick.span.0 < last);
    let mut steps = BTreeMap::new();
    for record in calls.iter().chain(during) {
        let [call, response] = actions(record.thread, &record.operation);
        steps.extend([(record.span.0, call), (record.span.1, response)]);
    }
    let begin = Operation::Begin {
        now: before.len() as u64,
        evicted: evicted.to_vec(),
    };
    let history = (actions(0, &begin).into_iter())
        .chain(steps.into_values())
        .chain(actions(0, &Operation::End));
    WGLChecker::<OneKey>::is_linearizable(History::from_actions(history.collect()))
}

fn actions(thread: usize, operation: &Operation) -> [(usize, Action<Operation>); 2] {
    [Action::Call, Action::Response].map(|action| (thread, action(operation.clone())))
}

fn millis(time: SystemTime) -> u64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
    since.as_millis() as u64
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

/// No two steps write the same value, so a read shows which write it saw.
fn choose(random: &mut SmallRng, step: u64) -> Command {
    let ttl = random.random_range(1..4);
    match random.random_range(0..16) {
        0..5 => Command::Set(
            ((step + 1) * 1000).to_string(),
            [Condition::Always, Condition::Absent, Condition::Present][random.random_range(0..3)],
            [Lifetime::Unlimited, Lifetime::Kept, Lifetime::Millis(ttl)][random.random_range(0..3)],
        ),
        5..8 => Command::Get,
        8 => Command::GetDel,
        9 => Command::Del,
        10 | 11 => Command::Incr,
        12 => Command::Append(format!("+{step};")),
        13 => Command::Expire(ttl),
        14 => Command::Persist,
        _ => Command::ExpireTime,
    }
}

fn send(db: &Db, key: &str, command: &Command) -> wane::Result<Reply> {
    let found =
        |value: Option<wane::Value>| value.map_or(Reply::Absent, |v| Reply::Value(text(&v)));
    let outcome = |outcome: Outcome| match outcome {
        Outcome::NotFound => Reply::Absent,
        _ => Reply::Applied(outcome.is_applied()),
    };
    Ok(match command {
        Command::Set(value, condition, lifetime) => {
            let options = match condition {
                Condition::Always => SetOptions::new(),
                Condition::Absent => SetOptions::new().if_absent(),
                Condition::Present => SetOptions::new().if_present(),
            };
            let options = match lifetime {
                Lifetime::Unlimited => options,
                Lifetime::Kept => options.keep_ttl(),
                Lifetime::Millis(ttl) => options.ttl(Duration::from_millis(*ttl)),
            };
            Reply::Applied(db.set_with(key, value, options)?)
        }
        Command::Get => found(db.get(key)),
        Command::GetDel => found(db.get_del(key)?),
        Command::Del if db.del(key)? => Reply::Applied(true),
        Command::Del => Reply::Absent,
        Command::Incr => Reply::Number(db.incr_by(key, 1)?),
        Command::Append(suffix) => Reply::Number(db.append(key, suffix)? as i64),
        Command::Expire(ttl) => {
            outcome(db.expire_with(key, Duration::from_millis(*ttl), ExpireOptions::new())?)
        }
        Command::Persist => outcome(db.persist(key)?),
        Command::ExpireTime => match db.expire_time(key) {
            Ttl::NotFound => Reply::Absent,
            Ttl::Persistent => Reply::Deadline(None),
            Ttl::Expires(time) => Reply::Deadline(Some(millis(time))),
        },
    })
}

/// What the threads of one run share.
struct Stage {
    db: Db,
    limited: bool,
    steps: AtomicU64,
    order: AtomicU64,
}

#[derive(Default)]
struct Recording {
    calls: BTreeMap<String, Vec<Record>>,
    ticks: Vec<Record>,
    evicted: BTreeMap<String, Vec<Entry>>,
    /// `mem_tables`, by step.
    table_sizes: BTreeMap<u64, i64>,
}

impl Stage {
    fn record(&self, thread: usize, act: impl FnOnce() -> Operation) -> Record {
        let call = self.order.fetch_add(1, SeqCst);
        let operation = act();
        Record {
            thread,
            span: (call, self.order.fetch_add(1, SeqCst)),
            operation,
        }
    }

    fn call(&self, key: &str, command: Command) -> Operation {
        let since = millis(self.db.now());
        let reply = send(&self.db, key, &command).unwrap_or_else(|error| self.reply_for(&error));
        Operation::Call {
            command,
            since,
            reply,
        }
    }

    fn reply_for(&self, error: &wane::Error) -> Reply {
        match error.kind() {
            ErrorKind::NotAnInteger => Reply::NotANumber,
            ErrorKind::OutOfMemory | ErrorKind::Busy if self.limited => Reply::Refused,
            _ => panic!("{error}"),
        }
    }

    fn fill_or_empty(&self, step: u64) {
        let key = format!("filler:{}", step % STEPS_PER_PHASE);
        let outcome = match (step / STEPS_PER_PHASE) % 2 {
            0 => self.db.set(key, "filler"),
            _ => self.db.del(key).map(drop),
        };
        outcome.unwrap_or_else(|error| assert_eq!(self.reply_for(&error), Reply::Refused));
    }

    fn play(&self, thread: usize, seed: u64) -> Recording {
        let mut random = SmallRng::seed_from_u64(seed * THREADS as u64 + thread as u64);
        let mut mine = Recording::default();
        while let step @ ..STEPS = self.steps.fetch_add(1, SeqCst) {
            let key = format!(
                "key:{}:{}",
                step / STEPS_PER_KEYS,
                random.random_range(0..3)
            );
            let command = choose(&mut random, step);
            let record = self.record(thread, || self.call(&key, command));
            mine.calls.entry(key).or_default().push(record);
            self.fill_or_empty(step);
            if step % 8 == 0 {
                mine.ticks.push(self.record(thread, || {
                    self.db.advance_clock(Duration::from_millis(1)).unwrap();
                    Operation::Tick
                }));
            }
            if step % 50 == 0 {
                self.db.tick(Duration::ZERO).unwrap();
                mine.table_sizes.insert(step, stat(&self.db, "mem_tables"));
            }
        }
        mine
    }
}

/// The engine has no threads of its own, so once ours have ended every event is in.
fn record(seed: u64, evicting: Option<&str>) -> (Db, Recording) {
    let db = Db::open("clock manual\nbackground-threads no").unwrap();
    db.set_clock(SystemTime::UNIX_EPOCH).unwrap();
    let filter = Filter::new(Events::EVICTED).prefix("key:");
    let evictions = db.subscribe(filter.capacity(QUEUE_BYTES)).unwrap();
    if let Some(policy) = evicting {
        let limit = (2 * QUEUE_BYTES).to_string();
        db.config_set_many(&[("maxmemory", &limit), ("maxmemory-policy", policy)])
            .unwrap();
    }
    let stage = Stage {
        db,
        limited: evicting.is_some(),
        steps: AtomicU64::new(0),
        order: AtomicU64::new(0),
    };
    let (start, mut all) = (Barrier::new(THREADS), Recording::default());
    std::thread::scope(|scope| {
        let (stage, start) = (&stage, &start);
        let threads: [_; THREADS] = std::array::from_fn(|thread| {
            scope.spawn(move || {
                start.wait();
                stage.play(thread, seed)
            })
        });
        for part in threads.map(|thread| thread.join().unwrap()) {
            all.ticks.extend(part.ticks);
            all.table_sizes.extend(part.table_sizes);
            for (key, calls) in part.calls {
                all.calls.entry(key).or_default().extend(calls);
            }
        }
    });
    while let Some(event) = evictions.try_recv().unwrap() {
        let entry = Entry {
            value: text(&event.value().unwrap()),
            deadline: event.deadline().map(millis),
        };
        all.evicted
            .entry(text(event.key()))
            .or_default()
            .push(entry);
    }
    assert_eq!(evictions.dropped(), 0);
    (stage.db, all)
}

impl Recording {
    fn first_fault(&self) -> Option<String> {
        self.calls.iter().find_map(|(key, calls)| {
            let evicted = self.evicted.get(key).map_or(&[][..], Vec::as_slice);
            (!is_linearizable(calls, &self.ticks, evicted)).then(|| {
                let mut calls = calls.clone();
                calls.sort_by_key(|call| call.span);
                let lines: Vec<_> = calls.iter().map(|call| format!("{call:?}")).collect();
                format!("{key}, evicted {evicted:?}:\n{}", lines.join("\n"))
            })
        })
    }

    #[track_caller]
    fn assert_linearizable(&self, seed: u64) {
        if let Some(fault) = self.first_fault() {
            panic!("seed {seed}: no order explains {fault}");
        }
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("WANE_LINEARIZABILITY_SEEDS").map_or(3, |count| count.parse().unwrap())
}

#[test]
fn commands_are_linearizable_while_keys_expire_and_the_table_resizes() {
    for seed in seeds() {
        let (db, recording) = record(seed, None);
        recording.assert_linearizable(seed);
        let sizes: Vec<_> = recording.table_sizes.values().collect();
        assert!(sizes.windows(2).any(|pair| pair[0] < pair[1]), "no growth");
        assert!(
            sizes.windows(2).any(|pair| pair[0] > pair[1]),
            "no shrinking"
        );
        assert!(stat(&db, "expired_keys") > 0);
    }
}

#[test]
fn commands_are_linearizable_while_keys_are_evicted() {
    let policies = ["allkeys-random", "volatile-ttl", "allkeys-adaptive"];
    let mut evictions = 0;
    for (seed, policy) in seeds().zip(policies.into_iter().cycle()) {
        let (_, recording) = record(seed, Some(policy));
        recording.assert_linearizable(seed);
        evictions += recording.evicted.len();
    }
    assert!(evictions > 0);
}

#[test]
fn a_real_history_is_rejected_once_its_evictions_are_hidden() {
    // In one run, no call may happen to look for an evicted key.
    assert!((0..20).any(|seed| {
        let (_, mut recording) = record(seed, Some("allkeys-random"));
        recording.evicted.clear();
        recording.first_fault().is_some()
    }));
}

/// A call on a thread of its own, begun at time `since`.
fn call(span: (u64, u64), since: u64, command: Command, reply: Reply) -> Record {
    Record {
        thread: span.0 as usize,
        span,
        operation: Operation::Call {
            command,
            since,
            reply,
        },
    }
}

fn set(span: (u64, u64), value: &str, lifetime: Lifetime) -> Record {
    let command = Command::Set(value.into(), Condition::Always, lifetime);
    call(span, 0, command, Reply::Applied(true))
}

#[test]
fn a_lost_increment_is_rejected() {
    let incr = |span, sum| call(span, 0, Command::Incr, Reply::Number(sum));
    assert!(is_linearizable(
        &[incr((0, 2), 2), incr((1, 3), 1)],
        &[],
        &[]
    ));
    assert!(!is_linearizable(
        &[incr((0, 2), 1), incr((1, 3), 1)],
        &[],
        &[]
    ));
}

#[test]
fn a_read_of_an_overwritten_value_is_rejected() {
    let history = |span_of_read| {
        [
            set((0, 1), "old", Lifetime::Unlimited),
            set((2, 4), "new", Lifetime::Unlimited),
            call(span_of_read, 0, Command::Get, Reply::Value("old".into())),
        ]
    };
    assert!(is_linearizable(&history((3, 5)), &[], &[]));
    assert!(!is_linearizable(&history((5, 6)), &[], &[]));
}

#[test]
fn an_early_late_or_undone_expiry_is_rejected() {
    let ticks = [(10, 11), (20, 21)].map(|span| Record {
        thread: 99,
        span,
        operation: Operation::Tick,
    });
    let allows = |calls: &[Record]| {
        let history = [&[set((0, 1), "v", Lifetime::Millis(1))], calls].concat();
        is_linearizable(&history, &ticks, &[])
    };
    let hit = |span, since| call(span, since, Command::Get, Reply::Value("v".into()));
    let miss = |span, since| call(span, since, Command::Get, Reply::Absent);
    let persist = call((19, 30), 1, Command::Persist, Reply::Applied(true));
    assert!(allows(&[hit((12, 13), 1), miss((22, 23), 2)]));
    assert!(!allows(&[miss((12, 13), 1)]));
    assert!(!allows(&[hit((22, 23), 2)]));
    assert!(allows(&[persist.clone(), hit((31, 32), 2)]));
    assert!(!allows(&[persist, miss((22, 23), 2), hit((31, 32), 2)]));
}

#[test]
fn an_eviction_counts_only_with_its_event_and_an_event_only_with_its_eviction() {
    let stored = set((0, 1), "v", Lifetime::Unlimited);
    let lost = [stored.clone(), call((2, 3), 0, Command::Get, Reply::Absent)];
    let deleted = [stored, call((2, 3), 0, Command::Del, Reply::Applied(true))];
    let event = [Entry {
        value: "v".into(),
        deadline: None,
    }];
    assert!(is_linearizable(&lost, &[], &event));
    assert!(!is_linearizable(&lost, &[], &[]));
    assert!(!is_linearizable(&deleted, &[], &event));
}
