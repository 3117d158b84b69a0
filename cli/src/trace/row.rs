//! One CSV record. It is fed line by line, so that messages have true line numbers and a quote
//! that never closes cannot swallow the file.

use csv_core::{ReadRecordResult, ReaderBuilder};

pub struct Row {
    parser: csv_core::Reader,
    /// Columns lined up with spaces have any number of them in between.
    skip_empty: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    complete: bool,
}

impl Row {
    pub const MAX_BYTES: usize = 1 << 20;

    pub fn new(separator: u8) -> Self {
        Self {
            parser: ReaderBuilder::new().delimiter(separator).build(),
            skip_empty: separator == b' ',
            bytes: Vec::new(),
            ends: Vec::new(),
            complete: true,
        }
    }

    /// Adds a line. False if a quoted cell goes on in the next one.
    pub fn feed(&mut self, line: &[u8]) -> bool {
        if self.complete {
            self.bytes.clear();
            self.ends.clear();
            if line.is_empty() {
                return true;
            }
        }
        // The parser takes empty input for the end of the file.
        for input in [line, b"\n"].into_iter().filter(|input| !input.is_empty()) {
            // A byte of input yields at most one byte or one cell, so neither buffer can fill.
            let (bytes, ends) = (self.bytes.len(), self.ends.len());
            self.bytes.resize(bytes + input.len() + 1, 0);
            self.ends.resize(ends + input.len() + 1, 0);
            let (result, _, new_bytes, new_ends) =
                self.parser
                    .read_record(input, &mut self.bytes[bytes..], &mut self.ends[ends..]);
            self.bytes.truncate(bytes + new_bytes);
            self.ends.truncate(ends + new_ends);
            self.complete = result == ReadRecordResult::Record;
        }
        self.complete
    }

    /// The cells, without the spaces around them.
    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts
            .zip(&self.ends)
            .map(|(start, end)| trim(&self.bytes[*start..*end]))
            .filter(|cell| !(self.skip_empty && cell.is_empty()))
    }
}

fn trim(cell: &[u8]) -> &[u8] {
    let cell = str::from_utf8(cell).map_or(cell.trim_ascii(), |text| text.trim().as_bytes());
    match cell {
        // To the parser, quotes that follow a space are part of the cell.
        [b'"', inner @ .., b'"'] => inner,
        _ => cell,
    }
}
