//! The progress bar, which is drawn on standard error if that is a terminal.

use std::io::Read;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::text::counted;

/// Reading runs ahead of replaying, so the bar does not simply follow the file: it shows the
/// steps replayed, out of as many as the part read so far suggests that the file holds.
pub struct Progress {
    bar: ProgressBar,
    /// Never drawn: it counts the bytes taken from the input.
    input: ProgressBar,
    steps_read: u64,
}

impl Progress {
    /// `bytes` is the length of the input, if known.
    pub fn new(bytes: Option<u64>) -> Self {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        bar.set_message("reading");
        bar.enable_steady_tick(Duration::from_millis(200));
        let input = ProgressBar::hidden();
        if let Some(bytes) = bytes {
            input.set_length(bytes);
        }
        Self {
            bar,
            input,
            steps_read: 0,
        }
    }

    pub fn watch<R: Read + 'static>(&self, input: R) -> impl Read + 'static + use<R> {
        self.input.wrap_read(input)
    }

    pub fn read(&mut self, steps: usize, ended: bool) {
        self.steps_read += steps as u64;
        let whole = self
            .input
            .length()
            .map(|bytes| bytes as f64 / self.input.position() as f64);
        if let Some(whole) = ended.then_some(1.0).or(whole) {
            self.bar
                .set_length((self.steps_read as f64 * whole.max(1.0)) as u64);
        }
    }

    pub fn start(&self, caches: usize) {
        let template = match self.bar.length() {
            Some(_) => "{msg} {wide_bar} {percent}%, {eta} left",
            None => "{spinner} {msg}: {human_pos} requests",
        };
        self.bar
            .set_style(ProgressStyle::with_template(template).expect("a valid template"));
        self.bar.set_message(format!(
            "replaying through {}",
            counted(caches as u64, "cache")
        ));
        self.bar.reset_eta();
    }

    pub fn replayed(&self, steps: usize) {
        self.bar.inc(steps as u64);
    }
}
