//! Commands as data: drawing one at random, and running it in wane.

use std::time::SystemTime;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use wane::{
    Db, ErrorKind, ExpireOptions, Expiry, Flush, Outcome, ScanOptions, SetOptions, Ttl, Value,
};

pub type Bytes = Vec<u8>;

/// A reply in Redis's terms.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Nil,
    Number(i64),
    Text(Bytes),
    List(Vec<Reply>),
    Error(ErrorKind),
}

impl Reply {
    pub fn ok() -> Self {
        Self::Text("OK".into())
    }

    pub fn flag(holds: bool) -> Self {
        Self::Number(holds.into())
    }

    fn value(value: Option<Value>) -> Self {
        value.map_or(Self::Nil, |value| Self::Text(value.to_vec()))
    }
}

/// `EX`, `PX`, `EXAT` or `PXAT`, and its number.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub &'static str, pub i64);

#[derive(Clone, Debug)]
pub enum Condition {
    Always,
    Absent,
    Present,
    Equal(Bytes),
}

#[derive(Clone, Debug)]
pub enum Command {
    Set {
        value: Bytes,
        condition: Condition,
        time: Option<Time>,
        keep_ttl: bool,
        get: bool,
    },
    Get,
    GetDel,
    /// With no time, it is `PERSIST`.
    GetEx(Option<Time>),
    Del,
    Unlink,
    DelIfEqual(Bytes),
    Exists,
    Touch,
    Strlen,
    IncrBy(i64),
    Append(Bytes),
    /// With any of `NX`, `XX`, `GT` and `LT`.
    Expire(Time, &'static [&'static str]),
    Persist,
    Pttl,
    PexpireTime,
    /// A whole scan, for the keys that begin as the command's key does.
    Scan,
    FlushDb,
}

pub fn unix_millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap()
        .as_millis() as i64
}

fn pick<T: Copy>(random: &mut SmallRng, choices: &[T]) -> T {
    *choices.choose(random).unwrap()
}

fn value(random: &mut SmallRng) -> Bytes {
    let (most, least) = ("9223372036854775807", "-9223372036854775808");
    let texts = [
        "", "0", "1", "1", "-1", "-0", "01", "+1", " 1", "1.0", "\0\r\n", most, least,
    ];
    match random.random_ratio(1, 4) {
        true => vec![random.random(); pick(random, &[126, 127, 500, 1023, 1024, 3000])],
        false => pick(random, &texts).into(),
    }
}

impl Time {
    fn random(random: &mut SmallRng, now: i64) -> Self {
        const MAX: i64 = i64::MAX;
        let unit = pick(random, &["EX", "PX", "PX", "EXAT", "PXAT"]);
        let edges = [
            0,
            -1,
            1,
            MAX,
            MAX / 1000,
            MAX / 1000 + 1,
            -MAX,
            -MAX / 1000,
            -MAX / 1000 - 1,
        ];
        let near = pick(random, &[-1, 0, 1, 1, 2, 3, 10, 100, 100, 10_000]);
        let number = match unit {
            _ if random.random_ratio(1, 5) => pick(random, &edges),
            "EXAT" => now / 1000 + near,
            "PXAT" => now + near,
            _ => near,
        };
        Self(unit, number)
    }

    /// The deadline, unless it leaves 64 bits.
    pub fn deadline(self, now: i64) -> Option<i64> {
        let millis = self
            .1
            .checked_mul(if self.0.starts_with('P') { 1 } else { 1000 })?;
        millis.checked_add(if self.0.ends_with("AT") { 0 } else { now })
    }

    fn expiry(self) -> Expiry {
        match self.0 {
            "EX" => Expiry::seconds(self.1),
            "PX" => Expiry::millis(self.1),
            "EXAT" => Expiry::unix_seconds(self.1),
            _ => Expiry::unix_millis(self.1),
        }
    }
}

/// A pattern for the keys that begin with the first two bytes of `key`.
pub fn pattern(key: &[u8]) -> Bytes {
    let quoted = key.iter().take(2).flat_map(|&byte| [b'\\', byte]);
    quoted.chain(*b"*").collect()
}

impl Command {
    pub fn random(random: &mut SmallRng, now: i64) -> Self {
        let time = Time::random(random, now);
        let conditions: [&[_]; 10] = [
            &[],
            &[],
            &["NX"],
            &["XX"],
            &["GT"],
            &["LT"],
            &["XX", "GT"],
            &["XX", "LT"],
            &["NX", "LT"],
            &["GT", "LT"],
        ];
        match random.random_range(0..32) {
            0..12 => {
                let time = random.random_ratio(2, 3).then_some(time);
                let condition = match random.random_range(0..8) {
                    0 => Condition::Absent,
                    1 => Condition::Present,
                    2 => Condition::Equal(value(random)),
                    _ => Condition::Always,
                };
                let (keep_ttl, get) =
                    (time.is_none() && random.random(), random.random_ratio(1, 4));
                Self::Set {
                    value: value(random),
                    condition,
                    time,
                    keep_ttl,
                    get,
                }
            }
            12..16 => Self::Expire(time, pick(random, &conditions)),
            16..18 => Self::GetEx(random.random_ratio(3, 4).then_some(time)),
            18..20 => Self::IncrBy(pick(random, &[0, 1, -1, i64::MAX, i64::MIN])),
            20..22 => Self::Append(value(random)),
            22 => Self::DelIfEqual(value(random)),
            23 if random.random_ratio(1, 40) => Self::FlushDb,
            23 if random.random_ratio(1, 8) => Self::Scan,
            _ => {
                use Command::*;
                let plain = [
                    Get,
                    GetDel,
                    Del,
                    Unlink,
                    Exists,
                    Touch,
                    Strlen,
                    Persist,
                    Pttl,
                    PexpireTime,
                ];
                plain.choose(random).unwrap().clone()
            }
        }
    }

    pub fn run(&self, db: &Db, key: &[u8]) -> Reply {
        self.try_run(db, key)
            .unwrap_or_else(|error| Reply::Error(error.kind()))
    }

    fn try_run(&self, db: &Db, key: &[u8]) -> wane::Result<Reply> {
        fn time<T>(ttl: Ttl<T>, millis: impl Fn(T) -> i64) -> Reply {
            Reply::Number(match ttl {
                Ttl::NotFound => -2,
                Ttl::Persistent => -1,
                Ttl::Expires(time) => millis(time),
            })
        }
        let applied = |outcome: Outcome| Reply::flag(outcome.is_applied());
        Ok(match self {
            Self::Set {
                value,
                condition,
                time,
                keep_ttl,
                get,
            } => {
                let options = match (time, keep_ttl) {
                    (Some(time), _) => SetOptions::new().expiry(time.expiry()),
                    (None, true) => SetOptions::new().keep_ttl(),
                    (None, false) => SetOptions::new(),
                };
                let options = match condition {
                    Condition::Always => options,
                    Condition::Absent => options.if_absent(),
                    Condition::Present => options.if_present(),
                    Condition::Equal(expected) => options.if_equals(expected),
                };
                match get {
                    true => Reply::value(db.set_get(key, value, options)?.1),
                    false if db.set_with(key, value, options)? => Reply::ok(),
                    false => Reply::Nil,
                }
            }
            Self::Get => Reply::value(db.get(key)),
            Self::GetDel => Reply::value(db.get_del(key)?),
            Self::GetEx(Some(time)) => Reply::value(db.get_ex(key, time.expiry())?),
            Self::GetEx(None) => Reply::value(db.get_persist(key)?),
            Self::Del => Reply::flag(db.del(key)?),
            Self::Unlink => Reply::flag(db.unlink(key)?),
            Self::DelIfEqual(value) => applied(db.del_if_equals(key, value)?),
            Self::Exists => Reply::flag(db.exists(key)),
            Self::Touch => Reply::flag(db.touch(key)),
            Self::Strlen => Reply::Number(db.strlen(key).unwrap_or(0) as i64),
            Self::IncrBy(delta) => Reply::Number(db.incr_by(key, *delta)?),
            Self::Append(suffix) => Reply::Number(db.append(key, suffix)? as i64),
            Self::Expire(time, conditions) => {
                let options = conditions
                    .iter()
                    .fold(ExpireOptions::new(), |options, &word| match word {
                        "NX" => options.if_persistent(),
                        "XX" => options.if_expiring(),
                        "GT" => options.if_later(),
                        _ => options.if_earlier(),
                    });
                applied(db.expire_with(key, time.expiry(), options)?)
            }
            Self::Persist => applied(db.persist(key)?),
            Self::Pttl => time(db.ttl(key), |left| left.as_millis() as i64),
            Self::PexpireTime => time(db.expire_time(key), unix_millis),
            Self::Scan => sorted(
                db.scan(ScanOptions::new().matching(pattern(key)))
                    .map(|key| key.to_vec()),
            ),
            Self::FlushDb => db.flush_db(Flush::Configured).map(|()| Reply::ok())?,
        })
    }
}

pub fn sorted(keys: impl Iterator<Item = Bytes>) -> Reply {
    let mut keys = Vec::from_iter(keys);
    keys.sort();
    Reply::List(keys.into_iter().map(Reply::Text).collect())
}
