use std::fmt::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::limits;

/// How the work on one pod ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Succeeded,
    Failed,
    Skipped,
    Unknown,
}

impl Ending {
    /// Whether it counts against the failure budget.
    pub fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }
}

const LETTERS: [(char, Option<Ending>); 5] = [
    ('p', None),
    ('s', Some(Ending::Succeeded)),
    ('f', Some(Ending::Failed)),
    ('k', Some(Ending::Skipped)),
    ('u', Some(Ending::Unknown)),
];

/// The ending, if any, of each pod of a job. Stored as runs: `120sf179p`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct States(Vec<Option<Ending>>);

/// How many pods ended in each way.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub succeeded: u32,
    pub failed: u32,
    pub skipped: u32,
    pub unknown: u32,
}

impl Tally {
    /// The pods that ended at all.
    pub fn ended(self) -> usize {
        [self.succeeded, self.skipped].map(|n| n as usize).iter().sum::<usize>() + self.bad()
    }

    /// The pods that count against the failure budget.
    pub fn bad(self) -> usize {
        self.failed as usize + self.unknown as usize
    }
}

impl States {
    /// `count` pods, none of which has ended.
    pub fn pending(count: usize) -> Self {
        Self(vec![None; count])
    }

    pub fn as_slice(&self) -> &[Option<Ending>] {
        &self.0
    }

    pub(crate) fn positions_of(&self, ending: Ending) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |&at| self.0[at] == Some(ending))
    }

    pub fn set(&mut self, pods: Range<usize>, ending: Ending) {
        self.0.get_mut(pods).unwrap_or_default().fill(Some(ending));
    }

    pub fn tally(&self) -> Tally {
        self.tally_of(0..self.0.len())
    }

    pub fn tally_of(&self, pods: Range<usize>) -> Tally {
        let mut tally = Tally::default();
        for ending in self.0.get(pods).unwrap_or_default().iter().flatten() {
            match ending {
                Ending::Succeeded => tally.succeeded += 1,
                Ending::Failed => tally.failed += 1,
                Ending::Skipped => tally.skipped += 1,
                Ending::Unknown => tally.unknown += 1,
            }
        }
        tally
    }
}

impl From<States> for String {
    fn from(states: States) -> Self {
        let mut text = String::new();
        for run in states.0.chunk_by(|a, b| a == b) {
            if run.len() > 1 {
                // Writing to a String cannot fail.
                let _ = write!(text, "{}", run.len());
            }
            text.extend(LETTERS.iter().find(|(_, state)| *state == run[0]).map(|entry| entry.0));
        }
        text
    }
}

impl TryFrom<String> for States {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const MALFORMED: &str = "the pods' states are malformed";
        let mut states = Vec::new();
        for run in text.split_inclusive(|c: char| !c.is_ascii_digit()) {
            let (digits, state) = (LETTERS.iter())
                .find_map(|&(letter, state)| Some((run.strip_suffix(letter)?, state)))
                .ok_or(MALFORMED)?;
            let count = if digits.is_empty() { 1 } else { digits.parse().or(Err(MALFORMED))? };
            if count > limits::PODS - states.len() {
                return Err("it holds the states of too many pods");
            }
            states.resize(states.len() + count, state);
        }
        Ok(Self(states))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_are_stored_as_runs() {
        let mut states = States::pending(300);
        states.set(0..120, Ending::Succeeded);
        states.set(120..121, Ending::Failed);
        assert_eq!(String::from(states.clone()), "120sf179p");
        assert_eq!(States::try_from("120sf179p".to_owned()), Ok(states));
        for bad in ["12", "3x", "999999999s", "99999999999999999999999s", "é"] {
            assert!(States::try_from(bad.to_owned()).is_err(), "{bad} was accepted");
        }
    }
}
