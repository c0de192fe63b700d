//! The forms of the values that people type.
//!
//! Each is one regular expression. The parsers check it first, and a CRD gives the same text to the
//! API server, so the two cannot disagree.

use std::sync::OnceLock;

use regex::Regex;

macro_rules! number {
    () => {
        "[0-9]+([.,][0-9]+)?"
    };
}

/// Terms such as `1h 30min`, which may end in `H:MM:SS`, or ISO 8601.
macro_rules! duration {
    () => {
        concat!(
            "[+]?(0+|(",
            duration!(term),
            ",?[[:space:]]*)*(",
            duration!(term),
            "|[0-9]+:[0-9]{2}:[0-9]{2}([.,][0-9]+)?)",
            "|(?i:p(",
            number!(),
            "[wd])+|p(",
            number!(),
            "[wd])*t(",
            number!(),
            "[hms])+))",
        )
    };
    (term) => {
        concat!(
            number!(),
            "[[:space:]]*(w(ks?|eeks?)?|d(ays?)?|h(rs?|ours?)?|m(ins?|inutes?)?|s(ecs?|econds?)?",
            "|[muµn]s(ecs?)?|(milli|micro|nano)(s|seconds?)?)",
        )
    };
}

macro_rules! clock {
    () => {
        "([01]?[0-9]|2[0-3]):[0-5]?[0-9]"
    };
}

macro_rules! day {
    () => {
        "(?i:(mon|fri|sun)(day)?|tue(sday)?|wed(nesday)?|thu(rsday)?|sat(urday)?)"
    };
}

pub static DURATION: Form = Form::new(duration!(), "a duration such as 90s, 1h30m or 7d");
pub static TTL: Form =
    Form::new(concat!("(?i:never)|", duration!()), "a duration such as 7d, or never");
/// The API server limits the cost of a pattern on an int-or-string, so this one has to stay short.
pub static AMOUNT: Form = Form::new(
    "[+]?0*([1-9][0-9]*|([1-9][0-9]?|100) ?%)",
    "a number from 1, or a percentage from 1% to 100%",
);
pub static OPENING: Form = Form::new(clock!(), "a time such as 22:00");
pub static CLOSING: Form = Form::new(concat!(clock!(), "|24:00"), "a time such as 22:00");
pub static DAYS: Form =
    Form::new(concat!(day!(), "( *[-,] *", day!(), ")*"), "a day such as Sat, or Mon-Fri");

/// The characters of any such value.
pub const LONGEST: usize = 100;

pub struct Form {
    pattern: &'static str,
    /// Completes "it must be".
    pub expected: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl Form {
    const fn new(pattern: &'static str, expected: &'static str) -> Self {
        Self { pattern, expected, compiled: OnceLock::new() }
    }

    /// In the syntax that Rust and Go share.
    pub fn pattern(&self) -> String {
        format!("^[[:space:]]*({})[[:space:]]*$", self.pattern)
    }

    /// Returns `text` without the space around it.
    pub fn check<'a>(&self, text: &'a str) -> Result<&'a str, String> {
        let regex = self.compiled.get_or_init(|| Regex::new(&self.pattern()).ok());
        let fits = text.chars().count() <= LONGEST && regex.iter().any(|it| it.is_match(text));
        fits.then(|| text.trim()).ok_or_else(|| format!("{text:?} is not {}", self.expected))
    }
}
