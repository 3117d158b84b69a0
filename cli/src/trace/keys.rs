//! One key a line, each a read.

use anyhow::{Context, Result};

use super::lines::Lines;
use super::request::{Op, Reader, Request, check_key};

pub struct Keys {
    lines: Lines,
}

impl Keys {
    pub fn new(lines: Lines) -> Self {
        Self { lines }
    }
}

impl Reader for Keys {
    fn read(&mut self, sink: &mut dyn FnMut(Request<'_>)) -> Result<bool> {
        if !self.lines.advance()? {
            return Ok(false);
        }
        let key = self.lines.line().trim_ascii();
        if !key.is_empty() && !key.starts_with(b"# ") {
            check_key(key).with_context(|| format!("line {}", self.lines.number()))?;
            sink(Request {
                time: None,
                db: 0,
                key,
                op: Op::READ,
            });
        }
        Ok(true)
    }

    fn describe(&self) -> String {
        "one key a line".into()
    }
}
