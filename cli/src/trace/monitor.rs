//! The output of `redis-cli MONITOR`: `1700000000.123456 [0 127.0.0.1:6000] "get" "key"`.

use anyhow::{Context, Result, bail};

use super::commands;
use super::lines::Lines;
use super::request::{MAX_MILLIS, Reader, Remarks, Request, check_key};
use crate::text::{counted, quoted};

pub struct Monitor {
    lines: Lines,
    started: bool,
    title_lines: u64,
    remarks: Remarks,
}

pub fn recognises(line: &[u8]) -> bool {
    split(line).is_some()
}

/// The time in milliseconds, the database, and the quoted words.
fn split(line: &[u8]) -> Option<(i64, u16, &[u8])> {
    // The plus sign is there when the capture was made with netcat.
    let line = line.trim_ascii();
    let line = line.strip_prefix(b"+").unwrap_or(line);
    let (prefix, words) = line.split_at(memchr::memmem::find(line, b"] \"")? + 2);
    let (time, client) = str::from_utf8(prefix).ok()?.split_once(" [")?;
    let (seconds, micros) = time.split_once('.')?;
    let millis = seconds.parse::<i64>().ok()?.checked_mul(1000)?;
    let millis = millis.checked_add(micros.get(..3)?.parse().ok()?)?;
    let db = client.split_once(' ')?.0.parse().ok()?;
    (0..=MAX_MILLIS)
        .contains(&millis)
        .then_some((millis, db, words))
}

/// Undoes the quoting of Redis's `sdscatrepr`.
fn unquote(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut bytes = text.iter().copied();
    let mut words = Vec::new();
    while let Some(opening) = bytes.find(|byte| *byte != b' ') {
        if opening != b'"' {
            return None;
        }
        let mut word = Vec::new();
        loop {
            word.push(match bytes.next()? {
                b'"' => break,
                b'\\' => match bytes.next()? {
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    b'a' => 0x07,
                    b'b' => 0x08,
                    b'x' => {
                        let mut digit = || char::from(bytes.next()?).to_digit(16);
                        (digit()? * 16 + digit()?) as u8
                    }
                    other => other,
                },
                other => other,
            });
        }
        words.push(word);
    }
    Some(words)
}

/// What redis-cli says itself, around the commands.
fn is_chatter(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), b"" | b"OK" | b"+OK" | b"^C")
        || line.starts_with(b"Error: ")
        || line.starts_with(b"# ")
}

impl Monitor {
    pub fn new(lines: Lines) -> Self {
        Self {
            lines,
            started: false,
            title_lines: 0,
            remarks: Remarks::default(),
        }
    }

    /// A title above the first command and a last line cut off by the end of the capture are
    /// ordinary. Anything else means that the file is not what it seemed.
    fn not_a_command(&mut self) -> Result<()> {
        if is_chatter(self.lines.line()) {
            return Ok(());
        }
        if !self.started && !recognises(self.lines.line()) {
            self.title_lines += 1;
            return Ok(());
        }
        let (number, line) = (self.lines.number(), quoted(self.lines.line()));
        while self.lines.advance()? {
            if !is_chatter(self.lines.line()) {
                bail!("line {number}: {line} is not a line of MONITOR output");
            }
        }
        let note = format!("Left out the last line, {number}, which is not a whole command.");
        self.remarks.notes.push(note);
        Ok(())
    }
}

impl Reader for Monitor {
    fn read(&mut self, sink: &mut dyn FnMut(Request<'_>)) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        let parsed = split(self.lines.line())
            .and_then(|(time, db, words)| Some((time, db, unquote(words)?)));
        let Some((time, db, words)) = parsed else {
            return self.not_a_command().map(|()| true);
        };
        self.started = true;
        let name = String::from_utf8_lossy(&words[0]).to_ascii_lowercase();
        match commands::translate(&name, &words[1..], time) {
            None => self.remarks.pass_over(&name),
            Some(ops) => {
                for (key, op) in ops {
                    check_key(key).with_context(|| format!("line {}", self.lines.number()))?;
                    sink(Request {
                        time: Some(time),
                        db,
                        key,
                        op,
                    });
                }
            }
        }
        Ok(true)
    }

    fn describe(&self) -> String {
        "MONITOR output".into()
    }

    fn remarks(&self) -> Remarks {
        let mut remarks = self.remarks.clone();
        if self.title_lines > 0 {
            let lines = counted(self.title_lines, "line");
            remarks
                .notes
                .push(format!("Left out {lines} before any MONITOR output."));
        }
        remarks
    }

    fn shows_all_writes(&self) -> bool {
        true
    }
}
