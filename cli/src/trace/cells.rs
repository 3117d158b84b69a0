//! Sizes, TTLs and times in the forms that programs and spreadsheets write.

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use clap::ValueEnum;

use super::request::{MAX_MILLIS, MAX_VALUE};
use crate::units::{Bytes, bytes_in, millis_in, split_unit};

/// The years 2000 to 2049, as a spreadsheet counts days.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 36_526.0..54_789.0;

/// A decimal mark.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mark {
    Point,
    Comma,
}

/// Reads the cells of one file. Each method takes the unit that the header states, and gives
/// bytes or milliseconds, or None for a cell that says there is no value.
pub struct Cells {
    /// Stated, or learned from a number that can be read only one way.
    decimal: Option<Mark>,
    time_format: Option<String>,
    time_unit: Option<f64>,
    had_time: bool,
}

impl Cells {
    /// `time_format` is a unit or a layout for `strftime`.
    pub fn new(decimal: Option<Mark>, time_format: Option<String>) -> Self {
        let time_unit = time_format.as_deref().and_then(millis_in);
        Self {
            decimal,
            time_format: time_format.filter(|_| time_unit.is_none()),
            time_unit,
            had_time: false,
        }
    }

    pub fn size(&mut self, text: &str, unit: Option<f64>) -> Result<Option<i64>> {
        if is_null(text) {
            return Ok(None);
        }
        let (number, unit) = self.quantity(text, bytes_in, unit.unwrap_or(1.0))?;
        ensure!(
            unit > 1.0 || number.fract() == 0.0,
            "not a whole number of bytes; pass --decimal comma if the point groups thousands"
        );
        let size = (number * unit).round();
        let max = Bytes(MAX_VALUE.into());
        ensure!(
            (0.0..=max.0 as f64).contains(&size),
            "a size is from 0 to {max}"
        );
        Ok(Some(size as i64))
    }

    /// Zero means no TTL to memcached, and so does a negative number to Redis.
    pub fn ttl(&mut self, text: &str, unit: Option<f64>) -> Result<Option<i64>> {
        if is_null(text) || text.eq_ignore_ascii_case("never") {
            return Ok(None);
        }
        let millis = match time_of_day(text) {
            Some(millis) => millis as f64,
            None => {
                let (number, unit) = self.quantity(text, millis_in, unit.unwrap_or(1e3))?;
                number * unit
            }
        };
        Ok((millis > 0.0).then(|| (millis.round() as i64).clamp(1, MAX_MILLIS)))
    }

    pub fn time(&mut self, text: &str, unit: Option<f64>) -> Result<Option<i64>> {
        if is_null(text) {
            return Ok(None);
        }
        let is_first = !std::mem::replace(&mut self.had_time, true);
        let unit = self.time_unit.or(unit);
        let is_date = text.contains([':', '/'])
            || (unit.is_none()
                && text.len() == "20240301120000".len()
                && text.starts_with("20")
                && !text.contains(['.', ',']))
            || text.matches('-').count() > 1
            || text.contains(|c: char| c.is_alphabetic() && !matches!(c, 'e' | 'E'));
        let millis = if let Some(format) = &self.time_format {
            date(text, format).context("does not match --time-format")?
        } else if is_date {
            standard_date(text).context(
                "not a Unix time or a date like 2024-03-01 12:00:00; give its layout with \
                 --time-format, or leave times out with --columns time=",
            )?
        } else {
            let number = self
                .number(text)
                .context("expected a time (see --time-format)")?;
            ensure!(
                !(is_first && unit.is_none() && SPREADSHEET_DAYS.contains(&number)),
                "could be a spreadsheet's date; pass --time-format days or --time-format seconds"
            );
            (number * unit.unwrap_or_else(|| epoch_unit(number))).round() as i64
        };
        ensure!(
            (-MAX_MILLIS..=MAX_MILLIS).contains(&millis),
            "the time is out of range"
        );
        Ok(Some(millis))
    }

    /// A number, and its own unit or else `default`.
    fn quantity(
        &mut self,
        text: &str,
        units: fn(&str) -> Option<f64>,
        default: f64,
    ) -> Result<(f64, f64)> {
        let (number, unit) = split_unit(text);
        let number = self.number(number)?;
        let unit = if unit.is_empty() {
            Some(default)
        } else {
            units(unit)
        };
        Ok((number, unit.context("unknown unit")?))
    }

    fn number(&mut self, text: &str) -> Result<f64> {
        if let Ok(whole) = text.parse::<i64>() {
            return Ok(whole as f64);
        }
        let text = text.replace(
            |c: char| c.is_whitespace() || matches!(c, '\'' | '’' | '_'),
            "",
        );
        let text = text.replace('−', "-");
        let (with_point, with_comma) = (read(&text, '.', ','), read(&text, ',', '.'));
        Ok(match (with_point, with_comma, self.decimal) {
            (None, None, _) => bail!("not a number"),
            (Some(point), Some(comma), _) if point == comma => point,
            (Some(number), Some(_), Some(Mark::Point)) => number,
            (Some(_), Some(number), Some(Mark::Comma)) => number,
            (Some(point), Some(comma), None) => {
                bail!("could be {point} or {comma}; pass --decimal point or --decimal comma")
            }
            (Some(number), None, _) => {
                self.decimal.get_or_insert(Mark::Point);
                number
            }
            (None, Some(number), _) => {
                self.decimal.get_or_insert(Mark::Comma);
                number
            }
        })
    }
}

/// The value of `text` with these marks, if its thousands are grouped properly.
fn read(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
    if let Some((first, groups)) = whole.trim_start_matches(['-', '+']).split_once(thousands) {
        let proper = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.split(thousands).all(|group| group.len() == 3);
        if !proper {
            return None;
        }
    }
    let mut plain = whole.replace(thousands, "");
    if !fraction.is_empty() {
        plain = format!("{plain}.{fraction}");
    }
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

fn is_null(text: &str) -> bool {
    [
        "-", "null", "nil", "none", "na", "n/a", "#n/a", "nan", "\\n",
    ]
    .iter()
    .any(|null| text.eq_ignore_ascii_case(null))
}

/// The milliseconds in the unit that puts a Unix time between 1973 and the year 5138.
fn epoch_unit(time: f64) -> f64 {
    match time.abs() {
        ..1e11 => 1e3,
        ..1e14 => 1.0,
        ..1e17 => 1e-3,
        _ => 1e-6,
    }
}

/// The layouts that can be read only one way.
fn standard_date(text: &str) -> Option<i64> {
    const LAYOUTS: [&str; 11] = [
        "%+",
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y-%m-%dT%H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S%.f%#z",
        "%Y/%m/%d %H:%M:%S%.f",
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M",
        "%Y-%m-%d",
        "%Y%m%d%H%M%S",
        "%d %b %Y %H:%M:%S%.f",
        "%d/%b/%Y:%H:%M:%S %z",
    ];
    let text = text
        .trim_matches(['[', ']'])
        .trim_end_matches(" UTC")
        .replace(',', ".");
    time_of_day(&text).or_else(|| LAYOUTS.iter().find_map(|layout| date(&text, layout)))
}

fn date(text: &str, layout: &str) -> Option<i64> {
    let moment = DateTime::parse_from_str(text, layout)
        .map(|moment| moment.naive_utc())
        .or_else(|_| NaiveDateTime::parse_from_str(text, layout))
        .or_else(|_| {
            NaiveTime::parse_from_str(text, layout).map(|t| NaiveDate::default().and_time(t))
        })
        .or_else(|_| NaiveDate::parse_from_str(text, layout).map(NaiveDateTime::from));
    Some(moment.ok()?.and_utc().timestamp_millis())
}

fn time_of_day(text: &str) -> Option<i64> {
    let time = NaiveTime::parse_from_str(text, "%H:%M:%S%.f").ok()?;
    Some(i64::from(
        time.num_seconds_from_midnight() * 1000 + time.nanosecond() / 1_000_000,
    ))
}
