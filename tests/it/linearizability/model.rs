//! What one key may do, one command at a time.
//!
//! A command acts in one step, but reads the clock at some earlier moment of its call. So a
//! deadline that passes during the call may count either way, and a TTL counts from any time
//! that the clock showed meanwhile. An eviction may strike at any moment, but only as often
//! as an `evicted` event reported that very value and deadline. The model therefore keeps
//! every state that the replies so far allow, and rejects a reply that leaves none.

use std::collections::BTreeSet;

use todc_utils::specifications::Specification;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    pub value: String,
    /// The last millisecond in which the key lives.
    pub deadline: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Always,
    Absent,
    Present,
}

#[derive(Clone, Copy, Debug)]
pub enum Lifetime {
    Unlimited,
    Kept,
    Millis(u64),
}

#[derive(Clone, Debug)]
pub enum Command {
    Set(String, Condition, Lifetime),
    Get,
    GetDel,
    Del,
    Incr,
    Append(String),
    Expire(u64),
    Persist,
    ExpireTime,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Applied(bool),
    Absent,
    Value(String),
    Number(i64),
    NotANumber,
    Deadline(Option<u64>),
    /// No room. It may happen to any write under a memory limit, and changes nothing.
    Refused,
}

#[derive(Clone, Debug)]
pub enum Operation {
    /// Opens a history with the time, and with all that was evicted in the course of it.
    Begin { now: u64, evicted: Vec<Entry> },
    /// The clock moves by a millisecond.
    Tick,
    /// `since` is what the clock showed just before the call.
    Call {
        command: Command,
        since: u64,
        reply: Reply,
    },
    /// Closes a history: every reported eviction must have had its moment.
    End,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Possibility {
    entry: Option<Entry>,
    evictions_to_come: Vec<Entry>,
}

impl Possibility {
    /// Itself, and what it becomes if its entry is evicted now.
    fn and_evicted(&self) -> impl Iterator<Item = Self> + use<> {
        let mut rest = self.evictions_to_come.clone();
        let reported = rest.iter().position(|e| Some(e) == self.entry.as_ref());
        let evicted = reported.map(|index| {
            rest.remove(index);
            Self {
                entry: None,
                evictions_to_come: rest,
            }
        });
        [self.clone()].into_iter().chain(evicted)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    now: u64,
    possible: BTreeSet<Possibility>,
}

/// Redis's rule for `command` on a key that is live or absent: the reply, and what is left.
fn run(command: &Command, old: Option<Entry>, now: u64) -> (Reply, Option<Entry>) {
    let entry = |value, deadline| Some(Entry { value, deadline });
    let kept = old.as_ref().and_then(|old| old.deadline);
    match (command, old) {
        (Command::Set(_, Condition::Absent, _), old @ Some(_))
        | (Command::Set(_, Condition::Present, _), old @ None) => (Reply::Applied(false), old),
        (Command::Set(value, _, lifetime), _) => {
            let deadline = match lifetime {
                Lifetime::Unlimited => None,
                Lifetime::Kept => kept,
                Lifetime::Millis(ttl) => Some(now + ttl),
            };
            (Reply::Applied(true), entry(value.clone(), deadline))
        }
        (Command::Incr, old) => match old.as_ref().map_or(Ok(0), |old| old.value.parse::<i64>()) {
            Ok(n) => (Reply::Number(n + 1), entry((n + 1).to_string(), kept)),
            Err(_) => (Reply::NotANumber, old),
        },
        (Command::Append(suffix), old) => {
            let value = old.map_or_else(String::new, |old| old.value) + suffix;
            (Reply::Number(value.len() as i64), entry(value, kept))
        }
        (_, None) => (Reply::Absent, None),
        (Command::Get, Some(old)) => (Reply::Value(old.value.clone()), Some(old)),
        (Command::GetDel, Some(old)) => (Reply::Value(old.value), None),
        (Command::Del, Some(_)) => (Reply::Applied(true), None),
        (Command::Expire(ttl), Some(old)) => {
            (Reply::Applied(true), entry(old.value, Some(now + ttl)))
        }
        (Command::Persist, Some(old)) => (Reply::Applied(kept.is_some()), entry(old.value, None)),
        (Command::ExpireTime, old) => (Reply::Deadline(kept), old),
    }
}

impl State {
    fn after(&self, command: &Command, since: u64, reply: &Reply) -> BTreeSet<Possibility> {
        let timed = matches!(
            command,
            Command::Expire(_) | Command::Set(_, _, Lifetime::Millis(_))
        );
        let readings = if timed { since } else { self.now }..=self.now;
        let mut after = BTreeSet::new();
        for before in self.possible.iter().flat_map(Possibility::and_evicted) {
            let deadline = before.entry.as_ref().and_then(|entry| entry.deadline);
            let stale_at = |time| deadline.is_some_and(|deadline| deadline < time);
            let as_live = (!stale_at(since)).then(|| before.entry.clone());
            let as_expired = stale_at(self.now).then_some(None);
            for old in as_live.into_iter().chain(as_expired) {
                for now in readings.clone() {
                    let (expected, entry) = match reply {
                        Reply::Refused => (Reply::Refused, old.clone()),
                        _ => run(command, old.clone(), now),
                    };
                    if expected == *reply {
                        after.insert(Possibility {
                            entry,
                            evictions_to_come: before.evictions_to_come.clone(),
                        });
                    }
                }
            }
        }
        after
    }
}

pub struct OneKey;

impl Specification for OneKey {
    type State = State;
    type Operation = Operation;

    fn init() -> State {
        State::default()
    }

    fn apply(operation: &Operation, state: &State) -> (bool, State) {
        let (now, possible) = match operation {
            Operation::Begin { now, evicted } => {
                let empty = Possibility {
                    entry: None,
                    evictions_to_come: evicted.clone(),
                };
                (*now, BTreeSet::from([empty]))
            }
            Operation::Tick => (state.now + 1, state.possible.clone()),
            // The call began after a tick that has not had its turn yet.
            Operation::Call { since, .. } if *since > state.now => (state.now, BTreeSet::new()),
            Operation::Call {
                command,
                since,
                reply,
            } => (state.now, state.after(command, *since, reply)),
            Operation::End => {
                let all = state.possible.iter().flat_map(Possibility::and_evicted);
                let settled = all.filter(|end| end.evictions_to_come.is_empty());
                (state.now, settled.collect())
            }
        };
        (!possible.is_empty(), State { now, possible })
    }
}
