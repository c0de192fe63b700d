//! The phrases that messages are built from.

use std::fmt::Display;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::text;

pub(crate) const LISTED: usize = 12;

/// `a, b, c`, or the first dozen and a count of the rest.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 pod` or `3 pods`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `1m 30s`.
pub fn duration(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}

/// RFC 3339 in whole seconds.
pub fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

/// The length of `text` inside a JSON string.
pub(crate) fn json_len(text: &str) -> usize {
    let escaped_len = |c: char| match c {
        '"' | '\\' | '\n' => 2,
        c if c < ' ' => 6,
        c => c.len_utf8(),
    };
    text.chars().map(escaped_len).sum()
}

/// `text` without terminal escapes, cut so that it takes at most `max_bytes` as JSON.
pub fn fit(text: &str, max_bytes: usize) -> String {
    let head = text::cut(text.trim(), max_bytes);
    let clean: String =
        head.chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect();
    let mut budget = max_bytes;
    loop {
        let kept = text::cut(&clean, budget);
        match json_len(&kept).saturating_sub(max_bytes) {
            0 => return kept,
            excess => budget = budget.saturating_sub(excess.div_ceil(2)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fitted_text_is_bounded_after_escaping() {
        for unit in ["a", "\"", "\\", "\u{1b}", "é\n", "\"💥"] {
            let kept = fit(&format!("x{}x", unit.repeat(1000)), 100);
            let encoded = serde_json::to_string(&kept).unwrap().len() - 2;
            assert!((50..=100).contains(&encoded), "{unit:?} gave {encoded} bytes");
            assert!(!kept.contains('\u{1b}'));
        }
    }

    #[test]
    fn long_lists_end_with_a_count() {
        assert_eq!(list(["a", "b"]), "a, b");
        assert_eq!(list(0..15), "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 3 more");
    }
}
