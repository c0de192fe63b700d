//! Durations as people write them, and arithmetic on times that never overflows.

use std::time::Duration;

use jiff::Timestamp;

use crate::grammar::DURATION;

/// `start + wait`, or the end of time.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// As it is stored.
pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// `end - start`, or zero if that is negative.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    Duration::try_from(end.duration_since(start)).unwrap_or_default()
}

/// Reads `90s`, `1h 30min`, `1.5d`, `0`, `1:30:00` or `PT90M`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = DURATION.check(text)?.trim_start_matches('+').to_lowercase();
    let terms = match text.strip_prefix('p') {
        Some(iso) => iso.replace('t', ""),
        None if text.contains(':') => text.replacen(':', "h", 1).replace(':', "m") + "s",
        None => text,
    };
    let (mut rest, mut nanos) = (terms.as_str(), 0_u128);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(char::is_numeric).unwrap_or(tail.len()));
        nanos = nanos.saturating_add(term(number.trim(), unit));
        rest = tail;
    }
    Ok(Duration::from_nanos_u128(nanos.min(LONGEST.as_nanos())))
}

/// Longer than any that `Timestamp` can hold.
const LONGEST: Duration = Duration::from_hours(20_000 * 366 * 24);

/// In nanoseconds.
fn term(number: &str, unit: &str) -> u128 {
    const SECOND: u128 = 1_000_000_000;
    const UNITS: [(&[&str], u128); 7] = [
        (&["ms", "milli"], 1_000_000),
        (&["u", "µ", "micro"], 1_000),
        (&["s"], SECOND),
        (&["m"], 60 * SECOND),
        (&["h"], 3_600 * SECOND),
        (&["d"], 86_400 * SECOND),
        (&["w"], 604_800 * SECOND),
    ];
    let found = UNITS.iter().find(|(starts, _)| starts.iter().any(|it| unit.starts_with(it)));
    let unit = found.map_or(1, |(_, nanos)| *nanos);
    let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((number, ""));
    let billionths: u128 = format!("{fraction:0<9.9}").parse().unwrap_or(0);
    let whole = whole.parse().unwrap_or(u128::MAX).saturating_mul(unit);
    whole.saturating_add(billionths * unit / SECOND)
}

#[cfg(test)]
mod tests {
    use jiff::{Span, SpanRelativeTo};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn durations_need_a_unit_of_fixed_length() {
        for (millis, texts) in [
            (0, &["0", "0s"][..]),
            (250, &["250ms", "0.25s", "250000 µs"]),
            (5_400_000, &["1h30m", " 1h 30m\n", "90min", "1,5h", "30m1h", "1:30:00", "PT1H30M"]),
            (129_600_000, &["1.5d", "1 day, 12 hours", "0.5d24h", "P1DT12H"]),
        ] {
            for text in texts {
                assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text:?}");
            }
        }
        for text in ["", "10", "-5s", "1 month", "1M", "P1M", "P", "1h,", "soon"] {
            assert!(parse_duration(text).is_err(), "{text:?} was accepted");
        }
        assert_eq!(parse_duration(&format!("{}w", "9".repeat(60))), Ok(LONGEST));
    }

    proptest! {
        /// Release 0.1.0 read durations with jiff.
        #[test]
        fn what_jiff_reads_keeps_its_value(
            text in "[+]?([0-9]{1,2} ?(w|wks|d|day),? ?)?([0-9]{1,3} ?(h|hrs|m|min|minutes),? ?)?\
                     ([0-9]{1,2}([.,][0-9]{1,3})? ?(m|s|secs|ms|millis|us|nanos)|[0-9]{2}:[0-9]{2}:[0-9]{2})\
                     |[Pp]([0-9]W)?([0-9]d)?(T([0-9]H)?([0-9]{1,2}([.][0-9])?[MS])?)?"
        ) {
            if let Ok(span) = text.parse::<Span>() {
                let then = span.to_duration(SpanRelativeTo::days_are_24_hours()).unwrap();
                prop_assert_eq!(parse_duration(&text), Ok(then.unsigned_abs()));
            }
        }
    }
}
