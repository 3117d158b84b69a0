//! What Redis's string and TTL commands do to their keys.

use super::request::{Condition, Life, MAX_MILLIS, MAX_VALUE, Op, Size};

/// The size taken for a counter, whose digits the capture does not show.
const COUNTER: Size = Size::AtLeast(8);

/// The operations of the command `name`, in lower case, sent at Unix millisecond `now`. None if
/// it is of another kind, or has arguments that Redis refuses.
pub fn translate<'a>(name: &str, args: &'a [Vec<u8>], now: i64) -> Option<Vec<(&'a [u8], Op)>> {
    let each = |op| Some(args.iter().map(|key| (&key[..], op)).collect());
    let always = Condition::default();
    let if_absent = Condition {
        absent: true,
        ..always
    };
    match name {
        "flushdb" => return Some(vec![(b"", Op::FlushDb)]),
        "flushall" => return Some(vec![(b"", Op::FlushAll)]),
        "mget" | "touch" => return each(Op::READ),
        "del" | "unlink" => return each(Op::Delete),
        "mset" | "msetnx" if args.len().is_multiple_of(2) => {
            let when = if name == "mset" { always } else { if_absent };
            let pairs = args.chunks(2);
            return Some(
                pairs
                    .map(|p| (&p[0][..], set(&p[1], Life::Forever, when)))
                    .collect(),
            );
        }
        _ => {}
    }
    let (key, rest) = args.split_first()?;
    let edit = |size| {
        vec![Op::Write {
            size,
            life: Life::Keep,
            when: always,
        }]
    };
    let ops = match (name, rest) {
        ("get" | "strlen" | "getex", []) | ("getrange" | "substr", [_, _]) => vec![Op::READ],
        ("getdel", []) => vec![Op::READ, Op::Delete],
        ("getex", [flag]) if flag.eq_ignore_ascii_case(b"persist") => vec![Op::READ, Op::Persist],
        ("getex", [unit, time]) => {
            vec![
                Op::READ,
                Op::Expire {
                    ttl: positive_ttl(unit, time, now)?,
                    when: always,
                },
            ]
        }
        ("getset", [value]) => vec![Op::READ, set(value, Life::Forever, always)],
        ("set", [value, options @ ..]) => set_with(value, options, now)?,
        ("setnx", [value]) => vec![set(value, Life::Forever, if_absent)],
        ("setex", [time, value]) => {
            vec![set(
                value,
                Life::For(positive_ttl(b"ex", time, now)?),
                always,
            )]
        }
        ("psetex", [time, value]) => {
            vec![set(
                value,
                Life::For(positive_ttl(b"px", time, now)?),
                always,
            )]
        }
        ("append", [value]) => edit(Size::GrownBy(value.len() as u32)),
        ("setrange", [offset, value]) => {
            let end = u32::try_from(integer(offset)?)
                .ok()?
                .checked_add(value.len() as u32)?;
            (end <= MAX_VALUE).then(|| edit(Size::AtLeast(end)))?
        }
        ("incr" | "decr", []) | ("incrby" | "decrby" | "incrbyfloat", [_]) => edit(COUNTER),
        ("expire", [time, flags @ ..]) => expire(ttl(b"ex", time, now)?, flags)?,
        ("pexpire", [time, flags @ ..]) => expire(ttl(b"px", time, now)?, flags)?,
        ("expireat", [time, flags @ ..]) => expire(ttl(b"exat", time, now)?, flags)?,
        ("pexpireat", [time, flags @ ..]) => expire(ttl(b"pxat", time, now)?, flags)?,
        ("persist", []) => vec![Op::Persist],
        _ => return None,
    };
    Some(ops.into_iter().map(|op| (&key[..], op)).collect())
}

fn set(value: &[u8], life: Life, when: Condition) -> Op {
    Op::Write {
        size: Size::Exactly(value.len() as u32),
        life,
        when,
    }
}

fn set_with(value: &[u8], options: &[Vec<u8>], now: i64) -> Option<Vec<Op>> {
    let (mut life, mut when, mut ops) = (Life::Forever, Condition::default(), Vec::new());
    let mut options = options.iter();
    while let Some(option) = options.next() {
        match &option.to_ascii_lowercase()[..] {
            b"nx" => when.absent = true,
            b"xx" => when.present = true,
            b"get" => ops = vec![Op::READ],
            b"keepttl" => life = Life::Keep,
            unit => life = Life::For(positive_ttl(unit, options.next()?, now)?),
        }
    }
    ops.push(set(value, life, when));
    (!(when.absent && when.present)).then_some(ops)
}

fn expire(ttl: i64, flags: &[Vec<u8>]) -> Option<Vec<Op>> {
    let mut when = Condition::default();
    for flag in flags {
        match &flag.to_ascii_lowercase()[..] {
            b"nx" => when.absent = true,
            b"xx" => when.present = true,
            b"gt" => when.later = true,
            b"lt" => when.earlier = true,
            _ => return None,
        }
    }
    Some(vec![Op::Expire { ttl, when }])
}

/// As `ttl`, for the commands that refuse a time of zero or less.
fn positive_ttl(unit: &[u8], time: &[u8], now: i64) -> Option<i64> {
    ttl(unit, time, now).filter(|_| integer(time) > Some(0))
}

/// Milliseconds from `now` to a time given as EX, PX, EXAT or PXAT.
fn ttl(unit: &[u8], time: &[u8], now: i64) -> Option<i64> {
    let (scale, origin) = match &unit.to_ascii_lowercase()[..] {
        b"ex" => (1000, 0),
        b"px" => (1, 0),
        b"exat" => (1000, now),
        b"pxat" => (1, now),
        _ => return None,
    };
    Some(
        integer(time)?
            .checked_mul(scale)?
            .saturating_sub(origin)
            .clamp(0, MAX_MILLIS),
    )
}

fn integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}
