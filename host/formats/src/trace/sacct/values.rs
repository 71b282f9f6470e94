//! Times, lengths and amounts as `sacct` writes them. Each is `None` where it stands for no value.

use billet_engine::wording::clipped;
use billet_engine::{Span, Timestamp};

const NO_TIME: [&str; 2] = ["Unknown", "None"];
const NO_LENGTH: [&str; 3] = ["UNLIMITED", "Partition_Limit", "INVALID"];
/// No count or size is larger, so sums and products of a few cannot overflow.
const LARGEST: f64 = 1e18;

fn is_any(words: &[&str], text: &str) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// `2026-01-05T10:00:00`, which has no zone and is taken as UTC; or Unix seconds.
pub fn time(text: &str) -> Result<Option<Timestamp>, String> {
    if is_any(&NO_TIME, text) {
        return Ok(None);
    }
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Some(Timestamp::from_unix_ms(i64::from(seconds) * 1000)));
    }
    let time = text.parse().or_else(|_| format!("{text}Z").parse()).map_err(|_: String| {
        let shown = clipped(text, 40);
        format!("{shown:?} is not a time like 2026-01-05T10:00:00; unset SLURM_TIME_FORMAT")
    })?;
    Ok(Some(time))
}

/// `[D-]HH:MM:SS`, or `MM:SS`.
pub fn length(text: &str) -> Result<Option<Span>, String> {
    if is_any(&NO_LENGTH, text) {
        return Ok(None);
    }
    let malformed = || format!("{:?} is not a length like 1-02:30:00", clipped(text, 40));
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let mut parts = vec![days];
    if !text.contains('-') && clock.matches(':').count() == 1 {
        parts.push("0");
    }
    parts.extend(clock.split(':'));
    let numbers: Result<Vec<u32>, _> = parts.into_iter().map(str::parse).collect();
    let Ok(&[days, hours, minutes, seconds]) = numbers.as_deref() else { return Err(malformed()) };
    let hours = u64::from(days) * 24 + u64::from(hours);
    let seconds = (hours * 60 + u64::from(minutes)) * 60 + u64::from(seconds);
    seconds.to_string().parse().map(Some)
}

/// A whole number of units that are `unit_s` seconds long.
pub fn raw_length(text: &str, unit_s: u64) -> Result<Option<Span>, String> {
    if is_any(&NO_LENGTH, text) {
        return Ok(None);
    }
    let units: u32 =
        text.parse().map_err(|_| format!("{:?} is not a whole number", clipped(text, 40)))?;
    (u64::from(units) * unit_s).to_string().parse().map(Some)
}

/// A number that may end in K, M, G, T or P, each 1,024 of the one before. A bare one counts in
/// `bare_unit`s. Zero is no value.
pub fn amount(text: &str, bare_unit: u64) -> Result<Option<u64>, String> {
    let mut digits = text;
    let mut unit = bare_unit;
    for (letter, power) in ['K', 'M', 'G', 'T', 'P'].into_iter().zip(1..) {
        if let Some(rest) = text.strip_suffix([letter, letter.to_ascii_lowercase()]) {
            digits = rest;
            unit = 1024_u64.pow(power);
        }
    }
    let amount = digits.parse::<f64>().ok().map(|number| (number * unit as f64).ceil());
    match amount.filter(|amount| (0.0..=LARGEST).contains(amount)) {
        Some(0.0) => Ok(None),
        Some(amount) => Ok(Some(amount as u64)),
        None => Err(format!("{:?} is not an amount like 16 or 62.50G", clipped(text, 40))),
    }
}
