//! Amounts of memory and spans of time, as people write them.

use std::fmt;
use std::str::FromStr;

/// An amount of memory. It prints in a form that `maxmemory` accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

/// No machine has more, and sums of such sizes cannot overflow.
const MAX_BYTES: f64 = (1u64 << 50) as f64;

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text.trim());
        match (number.parse::<f64>(), bytes_in(unit)) {
            (Ok(number), Some(unit)) if (0.0..=MAX_BYTES).contains(&(number * unit)) => {
                Ok(Self((number * unit).round() as u64))
            }
            _ => Err("expected a size such as 4096, 512kb, 64mb or 2gb, up to 1024tb".into()),
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = ["gb", "mb", "g", "m", "kb", "k"]
            .into_iter()
            .find_map(|name| {
                let unit = bytes_in(name)? as u64;
                (self.0 >= unit && self.0.is_multiple_of(unit)).then(|| (self.0 / unit, name))
            });
        let (number, unit) = exact.unwrap_or((self.0, ""));
        f.pad(&format!("{number}{unit}"))
    }
}

/// Splits `12.5 kb` into `12.5` and `kb`.
pub fn split_unit(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(char::is_alphabetic);
    (number.trim_end(), &text[number.len()..])
}

/// The bytes in a unit. As in redis.conf, `k` is 1000 and `kb` is 1024.
pub fn bytes_in(unit: &str) -> Option<f64> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "" | "b" | "byte" | "bytes" => 1.0,
        "k" => 1e3,
        "m" => 1e6,
        "g" => 1e9,
        "kb" | "kib" => (1u64 << 10) as f64,
        "mb" | "mib" => (1u64 << 20) as f64,
        "gb" | "gib" => (1u64 << 30) as f64,
        "tb" | "tib" => (1u64 << 40) as f64,
        _ => return None,
    })
}

/// The milliseconds in a unit.
pub fn millis_in(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "ns" | "nanos" | "nanoseconds" => 1e-6,
        "us" | "µs" | "micros" | "microseconds" => 1e-3,
        "ms" | "msec" | "millis" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e3,
        "m" | "min" | "mins" | "minute" | "minutes" => 60e3,
        "h" | "hour" | "hours" => 3_600e3,
        "d" | "day" | "days" => 86_400e3,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_use_the_units_of_redis_conf() {
        for (text, bytes, printed) in [
            ("1k", 1000, "1k"),
            ("1KB", 1024, "1kb"),
            ("1.5 GiB", 3 << 29, "1536mb"),
            ("100m", 100_000_000, "100m"),
            ("1001", 1001, "1001"),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)));
            assert_eq!(Bytes(bytes).to_string(), printed);
        }
        for text in ["", "mb", "-1mb", "1zb", "inf", "1e30"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }
}
