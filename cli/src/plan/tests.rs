use std::io::Cursor;

use super::*;
use crate::trace;

fn actions(text: String) -> Vec<Action> {
    let mut reader = trace::open(Cursor::new(text), &trace::Options::default()).unwrap();
    let mut planner = Planner::new(Options {
        fill: true,
        ..Options::default()
    });
    let batch = planner.next_batch(&mut *reader).unwrap().unwrap();
    batch.steps.iter().map(|step| step.action).collect()
}

/// The actions of a capture with one command a second.
fn captured(commands: &[&str]) -> Vec<Action> {
    let lines = commands.iter().enumerate().map(|(second, command)| {
        format!(
            "{second}.000000 [0 lua] \"{}\"\n",
            command.replace(' ', "\" \"")
        )
    });
    actions(lines.collect())
}

fn value(size: u32, seconds: u64) -> Value {
    Value {
        size,
        ttl: NonZeroU64::new(seconds * 1000),
    }
}

fn fill(size: u32, seconds: u64) -> Action {
    Action::Read {
        fill: Some(value(size, seconds)),
    }
}

const NO_FILL: Action = Action::Read { fill: None };

#[test]
fn a_miss_stores_the_last_value_with_the_time_it_had_left() {
    let actions = captured(&["setex a 10 vvv", "set b v", "get a", "get unseen"]);
    assert_eq!(actions[2..], [fill(3, 8), fill(2, 0)]);
}

#[test]
fn a_key_that_the_capture_shows_gone_is_not_brought_back() {
    let actions = captured(&["setex a 1 v", "get a", "set b v", "del b", "get b"]);
    assert_eq!([actions[1], actions[4]], [NO_FILL; 2]);
}

#[test]
fn a_table_may_lack_the_writes_so_its_reads_always_fill() {
    let text = "time,op,key,size,ttl\n0,set,a,7,5\n1,del,a\n2,get,a";
    assert_eq!(actions(text.into())[2], fill(7, 5));
}

#[test]
fn a_read_that_the_application_fills_is_not_filled_twice() {
    let actions = captured(&["get a", "get b", "set a vv"]);
    assert_eq!(
        actions,
        [NO_FILL, fill(DEFAULT_SIZE, 0), Action::Write(value(2, 0))]
    );
}

#[test]
fn edits_keep_the_deadline_and_a_plain_set_clears_it() {
    let actions = captured(&[
        "setex a 10 vv",
        "append a vvv",
        "set a v keepttl",
        "set a v",
    ]);
    let expected = [value(2, 10), value(5, 9), value(1, 8), value(1, 0)];
    assert_eq!(actions, expected.map(Action::Write));
}

#[test]
fn commands_whose_condition_fails_do_nothing() {
    let actions = captured(&[
        "set a v",
        "setnx a vv",
        "expire a 50 GT",
        "expire a 50 XX",
        "expire a 50 LT",
        "expire a 60 NX",
        "expire a 60 LT",
        "expire a 5 GT",
        "expire a 0",
        "set a vvv XX",
        "persist a",
    ]);
    let expire = Action::Expire(NonZeroU64::new(50_000).unwrap());
    assert_eq!(
        actions,
        [Action::Write(value(1, 0)), expire, Action::Delete]
    );
}
