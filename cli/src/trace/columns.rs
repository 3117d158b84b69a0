//! Finds a table's separator, its header and what each column holds.

use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};

use super::cells::Mark;
use super::row::Row;
use crate::units::{bytes_in, millis_in};

/// In order of preference, where several split a line equally well.
const SEPARATORS: [u8; 5] = *b",;\t| ";

/// Further down, a lone `key` or `id` is more likely a key than the header of one column.
const MAX_TITLE_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Key,
    Size,
    Ttl,
    Time,
    Op,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Key, Self::Size, Self::Ttl, Self::Time, Self::Op];

    /// The headers that mean this role, best first, as `simplified` leaves them.
    fn names(self) -> impl Iterator<Item = &'static str> {
        let names = match self {
            Self::Key => {
                "key cachekey keyname keyid keys objectid objid object itemid item url uri id"
            }
            Self::Size => {
                "size valuesize objectsize objsize itemsize valuelength valuelen bytes length len"
            }
            Self::Ttl => "ttl pttl timetolive expiresin expire expiry maxage",
            Self::Time => "time timestamp ts datetime requesttime unixtime epoch date",
            Self::Op => "op operation command cmd action method verb",
        };
        names.split(' ')
    }

    pub fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    /// The bytes or milliseconds in a unit that ends this role's header, as in `ttl_ms`.
    fn unit(self, suffix: &str) -> Option<f64> {
        let suffix = suffix.strip_prefix("in").unwrap_or(suffix);
        match self {
            Self::Size => bytes_in(suffix),
            // A lone `m` or `d` after a name is too easily something else.
            Self::Ttl | Self::Time => millis_in(suffix).filter(|_| !matches!(suffix, "m" | "d")),
            Self::Key | Self::Op => None,
        }
    }

    /// How well `header` names this role (less is better), and the unit that it states.
    fn fit(self, header: &str) -> Option<(usize, Option<f64>)> {
        self.names()
            .enumerate()
            .find_map(|(rank, name)| match header.strip_prefix(name)? {
                "" if name == "pttl" => Some((rank, Some(1.0))),
                "" | "utc" => Some((rank, None)),
                suffix => Some((rank, Some(self.unit(suffix)?))),
            })
    }
}

/// The user's word on where a column is.
#[derive(Clone)]
pub struct Choice {
    role: Role,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Number(NonZeroUsize),
    Name(String),
    Nowhere,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "expected key, size, ttl, time or op, then `=` and a header or number";
        let (role, place) = text.split_once('=').ok_or(USAGE)?;
        let role = simplified(role);
        let role = Role::ALL
            .into_iter()
            .find(|r| r.fit(&role).is_some())
            .ok_or(USAGE)?;
        let place = match place.trim().parse::<usize>() {
            Ok(number) => Place::Number(number.try_into().or(Err("columns count from 1"))?),
            Err(_) if place.is_empty() => Place::Nowhere,
            Err(_) => Place::Name(place.to_owned()),
        };
        Ok(Self { role, place })
    }
}

#[derive(Clone)]
pub struct Column {
    pub index: usize,
    pub header: String,
    /// Bytes or milliseconds in one of the column's units, if its header says.
    pub unit: Option<f64>,
}

pub struct Layout {
    pub separator: u8,
    /// The header's line number, or 0 if there is none.
    pub header_line: usize,
    pub headers: Vec<String>,
    columns: [Option<Column>; Role::ALL.len()],
}

impl Layout {
    pub fn column(&self, role: Role) -> Option<&Column> {
        self.columns[role as usize].as_ref()
    }

    /// Spreadsheets separate with commas only where the decimal mark is a point.
    pub fn decimal_mark(&self) -> Option<Mark> {
        (self.separator == b',').then_some(Mark::Point)
    }

    fn known(&self) -> usize {
        self.columns.iter().flatten().count()
    }

    /// Reads line `header_line` as a header, if it has a key and every column chosen.
    fn new(line: &[u8], header_line: usize, separator: u8, choices: &[Choice]) -> Option<Self> {
        let headers = split(line, separator);
        let simple: Vec<_> = headers.iter().map(|header| simplified(header)).collect();
        let mut columns = [const { None }; Role::ALL.len()];
        let mut free = vec![true; headers.len()];
        for Choice { role, place } in choices {
            let index = match place {
                Place::Nowhere => continue,
                Place::Number(number) => Some(number.get() - 1).filter(|i| *i < headers.len())?,
                Place::Name(name) => simple.iter().position(|s| *s == simplified(name))?,
            };
            free[index] = false;
            columns[*role as usize] = Some(if header_line == 0 {
                Column {
                    index,
                    header: format!("column {}", index + 1),
                    unit: None,
                }
            } else {
                let header = headers[index].clone();
                let mut words = header.rsplit(|c: char| !c.is_alphabetic());
                let unit = words
                    .find(|word| !word.is_empty())
                    .and_then(|word| role.unit(word));
                Column {
                    index,
                    header,
                    unit,
                }
            });
        }
        let open = |role: &Role| header_line > 0 && choices.iter().all(|c| c.role != *role);
        for role in Role::ALL.into_iter().filter(open) {
            let fits = (0..headers.len())
                .filter(|index| free[*index])
                .filter_map(|index| Some((role.fit(&simple[index])?, index)));
            columns[role as usize] =
                fits.min_by_key(|((rank, _), _)| *rank)
                    .map(|((_, unit), index)| Column {
                        index,
                        header: headers[index].clone(),
                        unit,
                    });
        }
        let layout = Self {
            separator,
            header_line,
            headers,
            columns,
        };
        layout.column(Role::Key).is_some().then_some(layout)
    }
}

/// Lower case, and only letters and digits: `Value Size (KB)` is `valuesizekb`.
fn simplified(header: &str) -> String {
    header
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn split(line: &[u8], separator: u8) -> Vec<String> {
    let mut row = Row::new(separator);
    if line.len() > Row::MAX_BYTES || !row.feed(line) {
        return Vec::new();
    }
    row.cells()
        .map(|cell| String::from_utf8_lossy(cell).into_owned())
        .collect()
}

/// The layout of the table that begins with the lines `head`, if they have one.
pub fn find(head: &[Vec<u8>], choices: &[Choice]) -> Result<Option<Layout>> {
    let any = |test: fn(&Place) -> bool| choices.iter().any(|choice| test(&choice.place));
    if any(|place| matches!(place, Place::Number(_))) {
        ensure!(
            !any(|place| matches!(place, Place::Name(_))),
            "--columns takes headers, or numbers for a file with no header, but not both"
        );
        let separator = usual_separator(head, &SEPARATORS).unwrap_or(b',');
        match head
            .iter()
            .find_map(|line| Layout::new(line, 0, separator, choices))
        {
            None => bail!("--columns needs a key, and no number beyond the last column"),
            layout => return Ok(layout),
        }
    }
    let mut best: Option<Layout> = None;
    for (index, line) in head.iter().enumerate() {
        for separator in SEPARATORS {
            let Some(layout) = Layout::new(line, index + 1, separator, choices) else {
                continue;
            };
            let merit = |layout: &Layout| (layout.known(), layout.headers.len() > 1);
            if (!choices.is_empty() && layout.separator != b' ' || is_convincing(&layout, head))
                && best
                    .as_ref()
                    .is_none_or(|best| merit(&layout) > merit(best))
            {
                best = Some(layout);
            }
        }
    }
    Ok(best)
}

/// Tells a header from a key such as `item`, or a title, that happens to hold a column's name.
fn is_convincing(layout: &Layout, head: &[Vec<u8>]) -> bool {
    let (above, below) = (&head[..layout.header_line - 1], &head[layout.header_line..]);
    let is_title =
        |line: &Vec<u8>| line.is_empty() || line.contains(&b' ') || line.starts_with(b"sep=");
    let is_number = |cell: &String| cell.parse::<i64>().is_ok();
    let lines_up = || usual_separator(below, &[layout.separator]).is_some();
    match (layout.separator, layout.headers.len()) {
        (b' ', width) => layout.known() > 1 && layout.known() * 2 > width && lines_up(),
        (_, 1) => {
            above.is_empty() || (above.len() <= MAX_TITLE_LINES && above.iter().any(is_title))
        }
        (b'|', _) => layout.known() > 1,
        _ => layout.known() > 1 || (lines_up() && !layout.headers.iter().any(is_number)),
    }
}

/// The first of `separators` that splits most of the filled lines.
fn usual_separator(lines: &[Vec<u8>], separators: &[u8]) -> Option<u8> {
    let filled = || lines.iter().filter(|line| !line.trim_ascii().is_empty());
    // Decimal commas split every line too, so the comma comes after the other marks.
    let mut separators = separators.to_vec();
    separators.sort_by_key(|separator| (*separator == b' ', *separator == b','));
    separators.into_iter().find(|separator| {
        let split = filled().filter(|line| split(line, *separator).len() > 1);
        split.count() * 2 > filled().count()
    })
}

/// Whether the lines have columns. Spaces and bars are too common within keys to count.
pub fn looks_like_a_table(head: &[Vec<u8>]) -> bool {
    usual_separator(head, b",;\t").is_some()
}

/// What a header must name, for a message.
pub fn wanted(choices: &[Choice]) -> String {
    let names = choices.iter().filter_map(|choice| match &choice.place {
        Place::Name(name) => Some(format!("`{name}`")),
        Place::Number(_) | Place::Nowhere => None,
    });
    let key = choices.iter().all(|choice| choice.role != Role::Key);
    names
        .chain(key.then(|| "a key column".into()))
        .collect::<Vec<_>>()
        .join(" and ")
}
