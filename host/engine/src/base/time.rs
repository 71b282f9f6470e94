//! Instants and lengths of time, to the millisecond.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::wording::clipped;

/// An instant, to the millisecond. It is written in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    unix_ms: i64,
}

impl Timestamp {
    /// Out-of-range instants are clamped to the years that RFC 3339 can write.
    pub fn from_unix_ms(unix_ms: i64) -> Self {
        const YEAR_0_MS: i64 = -62_167_219_200_000;
        Self { unix_ms: unix_ms.clamp(YEAR_0_MS, jiff::Timestamp::MAX.as_second() * 1000) }
    }

    pub fn unix_ms(self) -> i64 {
        self.unix_ms
    }

    /// 0 if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Span {
        Span { ms: (self.unix_ms - earlier.unix_ms).max(0) }
    }

    /// Time reaches scores in steps, so that equal requests get equal inputs for a while.
    pub(crate) fn minute(self) -> i64 {
        self.unix_ms.div_euclid(60_000)
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let instant = text.parse::<jiff::Timestamp>().map_err(|_| {
            format!(
                "{:?} is not a time with a zone; write it like 2026-01-05T10:00:00Z",
                clipped(text, 40)
            )
        })?;
        Ok(Self::from_unix_ms(instant.as_millisecond()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.unix_ms).map_err(|_| fmt::Error)?.fmt(f)
    }
}

/// A length of time, to the millisecond, and never negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    ms: i64,
}

impl Span {
    const MAX_DAYS: u64 = 36_500;

    pub const fn from_seconds(seconds: u32) -> Self {
        Self { ms: seconds as i64 * 1000 }
    }

    pub fn from_ms(ms: i64) -> Self {
        Self { ms: ms.clamp(0, Self::MAX_DAYS as i64 * 86_400_000) }
    }

    pub fn ms(self) -> i64 {
        self.ms
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.ms as u64)
    }

    pub fn seconds(self) -> f64 {
        self.ms as f64 / 1000.0
    }
}

impl FromStr for Span {
    type Err = String;

    /// A bare number is seconds.
    fn from_str(text: &str) -> Result<Self, String> {
        let shown = clipped(text, 40);
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let duration = duration.ok_or_else(|| {
            format!("{shown:?} is not a duration; write it like 90s, 5m or 1h30m")
        })?;
        if duration > Duration::from_secs(Self::MAX_DAYS * 86_400) {
            return Err(format!("{shown} is over the limit of {} days", Self::MAX_DAYS));
        }
        Ok(Self { ms: (duration.as_secs_f64() * 1000.0).round() as i64 })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.ms == 0 {
            return f.write_str("0s");
        }
        let mut rest = self.ms;
        for (unit, ms) in
            [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)]
        {
            if rest >= ms {
                write!(f, "{}{unit}", rest / ms)?;
                rest %= ms;
            }
        }
        Ok(())
    }
}

/// How long to wait before acting, if ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    After(Span),
    Never,
}

impl Patience {
    /// When a wait that began at `since` is over.
    pub fn ends(self, since: Timestamp) -> Option<Timestamp> {
        match self {
            Self::After(span) => Some(since + span),
            Self::Never => None,
        }
    }
}

impl FromStr for Patience {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "never" => Ok(Self::Never),
            _ => text.parse().map(Self::After).map_err(|cause| format!("{cause}, or never")),
        }
    }
}

impl fmt::Display for Patience {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::After(span) => span.fmt(f),
            Self::Never => f.write_str("never"),
        }
    }
}

impl std::ops::Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self::from_unix_ms(self.unix_ms + span.ms)
    }
}

macro_rules! written_as_text {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                crate::base::scalar::parsed(deserializer)
            }
        }
    )*};
}

written_as_text!(Timestamp, Span, Patience);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_the_same_in_any_zone_and_needs_one() {
        let time: Timestamp = "2026-01-05T12:00:00+02:00".parse().unwrap();
        assert_eq!(time.to_string(), "2026-01-05T10:00:00Z");
        assert!("2026-01-05T10:00:00".parse::<Timestamp>().unwrap_err().contains("with a zone"));
    }

    #[test]
    fn durations_are_written_back_as_they_parse() {
        for (text, written) in
            [("90s", "1m30s"), ("3600", "1h"), ("1.5", "1s500ms"), ("40d", "40d")]
        {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.to_string(), written);
            assert_eq!(written.parse(), Ok(span));
        }
        for bad in ["-5", "soon", "NaN", "999y"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }
}
