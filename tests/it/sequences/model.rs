//! The engine against an ordered map, under every policy and strategy.
//!
//! The model does not predict when a stale key goes or which key is evicted. It follows the
//! engine's events for those, and checks that each one was allowed.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use wane::{
    Db, ErrorKind, Event, EventKind, Events, Expiry, Filter, Policy, SetOptions, Subscription,
};

use super::command::{Bytes, Command, Condition, Reply, Time, sorted, unix_millis};
use crate::support::*;

const LIMIT: i64 = 96 << 10;
const KEYS: usize = 300;
const STEPS: usize = 2500;

#[derive(Clone, Debug, PartialEq)]
struct Stored {
    value: Bytes,
    deadline: Option<i64>,
}

/// What a command does to its key, and the events that it raises.
enum Effect {
    Nothing,
    Delete,
    Store(Stored, Vec<EventKind>),
}

/// The rules of the commands on one key, whose live state is `old`.
fn expected(
    command: &Command,
    old: Option<&Stored>,
    now: i64,
) -> Result<(Reply, Effect), ErrorKind> {
    use {Effect::*, EventKind as Kind};
    let (bytes, kept) = (
        old.map(|old| old.value.clone()),
        old.and_then(|old| old.deadline),
    );
    let (value, found) = (
        bytes.clone().map_or(Reply::Nil, Reply::Text),
        Reply::flag(old.is_some()),
    );
    let positive = |time: Time| {
        time.deadline(now)
            .filter(|_| time.1 > 0)
            .ok_or(ErrorKind::Invalid)
    };
    let retime = |deadline: Option<i64>| match (bytes.clone(), deadline) {
        (None, _) => Nothing,
        (_, None) if kept.is_none() => Nothing,
        (_, Some(deadline)) if deadline <= now => Delete,
        (Some(value), Some(_)) => Store(Stored { value, deadline }, vec![Kind::Expire]),
        (Some(value), None) => Store(Stored { value, deadline }, vec![Kind::Persist]),
    };
    let time =
        |base: i64| Reply::Number(old.map_or(-2, |_| kept.map_or(-1, |deadline| deadline - base)));
    Ok(match command {
        Command::Set {
            value: new,
            condition,
            time,
            keep_ttl,
            get,
        } => {
            let given = time.map(positive).transpose()?;
            let holds = match condition {
                Condition::Always => true,
                Condition::Absent => old.is_none(),
                Condition::Present => old.is_some(),
                Condition::Equal(expected) => bytes.as_ref() == Some(expected),
            };
            let events = [
                old.map(|_| Kind::Overwritten),
                Some(Kind::Set),
                given.map(|_| Kind::Expire),
            ];
            let stored = Stored {
                value: new.clone(),
                deadline: given.or(kept.filter(|_| *keep_ttl)),
            };
            let (reply, effect) = match given {
                _ if !holds => (Reply::Nil, Nothing),
                Some(deadline) if deadline <= now => (Reply::ok(), Delete),
                _ => (
                    Reply::ok(),
                    Store(stored, events.into_iter().flatten().collect()),
                ),
            };
            (if *get { value } else { reply }, effect)
        }
        Command::Get => (value, Nothing),
        Command::GetDel => (value, Delete),
        Command::GetEx(time) => (value, retime(time.map(positive).transpose()?)),
        Command::Del | Command::Unlink => (found, Delete),
        Command::DelIfEqual(expected) if bytes.as_ref() == Some(expected) => (found, Delete),
        Command::DelIfEqual(_) => (Reply::flag(false), Nothing),
        Command::Exists | Command::Touch => (found, Nothing),
        Command::Strlen => (
            Reply::Number(bytes.map_or(0, |bytes| bytes.len() as i64)),
            Nothing,
        ),
        Command::IncrBy(delta) => {
            let text = String::from_utf8(bytes.unwrap_or("0".into())).unwrap_or_default();
            let number = text
                .parse::<i64>()
                .ok()
                .filter(|number| number.to_string() == text);
            let sum = number
                .and_then(|number| number.checked_add(*delta))
                .ok_or(ErrorKind::NotAnInteger)?;
            let stored = Stored {
                value: sum.to_string().into(),
                deadline: kept,
            };
            (Reply::Number(sum), Store(stored, vec![Kind::IncrBy]))
        }
        Command::Append(suffix) => {
            let value = [bytes.unwrap_or_default(), suffix.clone()].concat();
            (
                Reply::Number(value.len() as i64),
                Store(
                    Stored {
                        value,
                        deadline: kept,
                    },
                    vec![Kind::Append],
                ),
            )
        }
        Command::Expire(_, ["NX", _] | ["GT", "LT"]) => return Err(ErrorKind::Invalid),
        Command::Expire(time, conditions) => {
            let new = time.deadline(now).ok_or(ErrorKind::Invalid)?;
            let holds = conditions.iter().all(|&word| match word {
                "NX" => kept.is_none(),
                "XX" => kept.is_some(),
                "GT" => kept.is_some_and(|kept| new > kept),
                _ => kept.is_none_or(|kept| new < kept),
            });
            if holds {
                (found, retime(Some(new)))
            } else {
                (Reply::flag(false), Nothing)
            }
        }
        Command::Persist => (Reply::flag(kept.is_some()), retime(None)),
        Command::Pttl => (time(now), Nothing),
        Command::PexpireTime => (time(0), Nothing),
        Command::Scan | Command::FlushDb => unreachable!("not on one key"),
    })
}

struct Run {
    policy: Policy,
    databases: [Db; 2],
    events: Subscription,
    /// With the stale keys that the engine has not removed yet.
    model: [BTreeMap<Bytes, Stored>; 2],
    expired: i64,
    evicted: i64,
}

impl Stored {
    fn is_stale(&self, now: i64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }

    fn left_in(event: &Event) -> Self {
        Self {
            value: event.value().unwrap().to_vec(),
            deadline: event.deadline().map(unix_millis),
        }
    }
}

impl Run {
    fn now(&self) -> i64 {
        unix_millis(self.databases[0].now())
    }

    fn may_evict(&self, stored: &Stored) -> bool {
        let name = self.policy.to_string();
        name.starts_with("allkeys") || (name.starts_with("volatile") && stored.deadline.is_some())
    }

    /// Follows the engine's own removals, and gives the other events.
    fn follow(&mut self) -> Vec<Event> {
        let is_own =
            |event: &Event| matches!(event.kind(), EventKind::Expired | EventKind::Evicted);
        let (own, others): (Vec<_>, _) = waiting(&self.events).into_iter().partition(is_own);
        for event in own {
            let gone = self.model[event.database() as usize]
                .remove(event.key())
                .unwrap();
            assert_eq!(gone, Stored::left_in(&event));
            assert_eq!(
                gone.is_stale(self.now()),
                event.kind() == EventKind::Expired,
                "{event:?}"
            );
            if event.kind() == EventKind::Expired {
                self.expired += 1;
            } else {
                assert!(self.may_evict(&gone), "{event:?}");
                self.evicted += 1;
            }
        }
        others
    }

    fn step(&mut self, database: usize, key: Bytes, command: &Command) {
        let now = self.now();
        let old = self.model[database]
            .get(&key)
            .filter(|old| !old.is_stale(now))
            .cloned();
        let reply = command.run(&self.databases[database], &key);
        let events = self.follow();
        let map = &mut self.model[database];
        let (wanted, effect) = match command {
            Command::FlushDb => (Reply::ok(), (map.clear(), Effect::Nothing).1),
            Command::Scan => (
                sorted(map.keys().filter(|k| k[..2] == key[..2]).cloned()),
                Effect::Nothing,
            ),
            _ => expected(command, old.as_ref(), now)
                .unwrap_or_else(|kind| (Reply::Error(kind), Effect::Nothing)),
        };
        if reply == Reply::Error(ErrorKind::OutOfMemory) {
            let Effect::Store(new, _) = effect else {
                panic!("refused, with nothing to store")
            };
            let others = self
                .model
                .iter()
                .flatten()
                .filter(|(other, _)| **other != key);
            let evictable = others.filter(|(_, stored)| self.may_evict(stored));
            let evictable: usize = evictable.map(|(_, stored)| stored.value.len()).sum();
            assert!(events.is_empty() && evictable < 2 * new.value.len() + 100);
            return;
        }
        assert_eq!(reply, wanted);
        let kinds = match effect {
            Effect::Nothing => vec![],
            Effect::Delete => {
                self.expired += i64::from(old.is_some() && matches!(command, Command::Set { .. }));
                Vec::from_iter(map.remove(&key).map(|_| EventKind::Del))
            }
            Effect::Store(stored, kinds) => {
                assert_eq!(
                    map.insert(key.clone(), stored),
                    old,
                    "a write evicted its own key"
                );
                old.is_none()
                    .then_some(EventKind::New)
                    .into_iter()
                    .chain(kinds)
                    .collect()
            }
        };
        assert_eq!(Vec::from_iter(events.iter().map(Event::kind)), kinds);
        for event in &events {
            assert_eq!((event.database() as usize, event.key()), (database, &*key));
            assert!(event.cause().is_none() || Some(Stored::left_in(event)) == old);
        }
    }

    fn check_counts(&self) {
        let db = &self.databases[0];
        assert_eq!(
            self.databases.each_ref().map(Db::len),
            self.model.each_ref().map(|map| map.len() as u64)
        );
        assert_eq!(
            [stat(db, "expired_keys"), stat(db, "evicted_keys")],
            [self.expired, self.evicted]
        );
        assert!(stat(db, "used_memory") <= LIMIT + LIMIT / 100);
    }

    /// Compares every key, and the bytes with those of an engine that has no history.
    fn check_contents(&mut self) {
        let (fresh, now) = (still(""), self.now());
        for (database, map) in self.model.clone().into_iter().enumerate() {
            for (key, stored) in map {
                self.step(database, key.clone(), &Command::Get);
                self.step(database, key.clone(), &Command::PexpireTime);
                if !stored.is_stale(now) {
                    let options = SetOptions::new().expiry(Expiry::millis(1));
                    fresh
                        .select(database as u32)
                        .unwrap()
                        .set_with(key, stored.value, options)
                        .unwrap();
                }
            }
        }
        let db = &self.databases[0];
        let [least, bytes] = [&fresh, db].map(|db| stat(db, "used_memory_dataset"));
        // Only APPEND leaves spare room.
        assert!(
            (least..=least + least / 4).contains(&bytes),
            "{bytes} bytes for {least}"
        );
        let parts = ["mem_tables", "mem_policy", "mem_engine"].map(|name| stat(db, name));
        assert_eq!(stat(db, "used_memory"), bytes + parts.iter().sum::<i64>());
    }
}

fn run(seed: u64, policy: Policy, strategy: &str) {
    println!("seed {seed}, {policy}, {strategy}");
    let db = still(&format!(
        "maxmemory-policy {policy}\nactive-expire {strategy}\nmaxmemory {LIMIT}"
    ));
    let filter = Filter::new("Ano".parse::<Events>().unwrap()).all_databases();
    let mut run = Run {
        policy,
        events: db.subscribe(filter.capacity(LIMIT as usize / 2)).unwrap(),
        databases: [db.clone(), db.select(1).unwrap()],
        model: Default::default(),
        expired: 0,
        evicted: 0,
    };
    let random = &mut SmallRng::seed_from_u64(seed);
    for step in 1..=STEPS {
        // Half of the commands are for a few keys, so that they meet each other's results.
        let range = if random.random() { 4 } else { KEYS };
        let key = format!("{:02}", random.random_range(0..range));
        let command = Command::random(random, run.now());
        run.step(random.random_range(0..2), key.into(), &command);
        if random.random_ratio(1, 8) {
            advance(&db, ms([1, 1, 2, 100][random.random_range(0..4)]));
        }
        if random.random_ratio(1, 32) {
            db.tick(HOUR).unwrap();
            assert!(run.follow().is_empty());
            let any_stale = run
                .model
                .iter()
                .flatten()
                .any(|(_, stored)| stored.is_stale(run.now()));
            assert!(strategy != "precise" || !any_stale);
        }
        run.check_counts();
        if step % 500 == 0 {
            run.check_contents();
        }
    }
    assert!(
        run.expired > 0 && run.evicted + stat(&db, "oom_refused_writes") > 0,
        "the run was too easy"
    );
    for (database, map) in run.model.clone().into_iter().enumerate() {
        map.into_keys()
            .for_each(|key| run.step(database, key, &Command::Del));
    }
    settle(&db);
    assert_eq!(
        (stat(&db, "used_memory_dataset"), run.events.dropped()),
        (0, 0)
    );
}

fn run_every_policy(first_seed: u64, strategy: &str) {
    (first_seed..)
        .zip(Policy::ALL)
        .for_each(|(seed, &policy)| run(seed, policy, strategy));
}

#[test]
fn contents_bytes_and_events_add_up_under_lazy_expiry() {
    run_every_policy(100, "lazy");
}

#[test]
fn contents_bytes_and_events_add_up_under_sampled_expiry() {
    run_every_policy(200, "sampled");
}

#[test]
fn contents_bytes_and_events_add_up_under_precise_expiry() {
    run_every_policy(300, "precise");
}
