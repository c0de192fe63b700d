//! A bounded record of a task's attempts, and of what people have asked of it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ledger::Part;
use crate::{format, limits};

/// The stored form. Attempts are tuples, since hundreds of them share one annotation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    format: u32,
    /// The UID of the task.
    task: String,
    /// The millisecond from which the entries' times count.
    epoch: i64,
    /// How many entries had to make room.
    pub dropped: u64,
    /// A digest of each brake's last value, to tell a change that was made while no operator ran.
    pub brakes: BTreeMap<String, String>,
    pub entries: Vec<Entry>,
    #[serde(skip)]
    bytes: usize,
    #[serde(skip)]
    routine_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredEntry", into = "StoredEntry")]
pub enum Entry {
    Attempt(Attempt),
    Brake(Brake),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredEntry {
    /// The job, the place, the start and the length of a first step that succeeded at its first try.
    Plain(usize, Place, i64, u64),
    Attempt(Attempt),
    Brake(Brake),
}

impl From<Entry> for StoredEntry {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Attempt(Attempt(job, place, 0, 1, start, took, outcome, note))
                if outcome == AttemptOutcome::Succeeded && note.is_empty() =>
            {
                Self::Plain(job, place, start, took)
            }
            Entry::Attempt(attempt) => Self::Attempt(attempt),
            Entry::Brake(brake) => Self::Brake(brake),
        }
    }
}

impl From<StoredEntry> for Entry {
    fn from(entry: StoredEntry) -> Self {
        match entry {
            StoredEntry::Plain(job, place, start, took) => {
                let outcome = AttemptOutcome::Succeeded;
                Self::Attempt(Attempt(job, place, 0, 1, start, took, outcome, String::new()))
            }
            StoredEntry::Attempt(attempt) => Self::Attempt(attempt),
            StoredEntry::Brake(brake) => Self::Brake(brake),
        }
    }
}

/// The job, the place, the step, the attempt's number, its start and its length in milliseconds, its
/// outcome and its message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt(
    pub usize,
    pub Place,
    pub usize,
    pub u32,
    pub i64,
    pub u64,
    #[serde(with = "Letter")] pub AttemptOutcome,
    #[serde(default, skip_serializing_if = "String::is_empty")] pub String,
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    Position(usize),
    Hook(Part),
}

impl Place {
    pub fn of(part: Part, position: usize) -> Self {
        if part == Part::Work { Self::Position(position) } else { Self::Hook(part) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptEnd {
    pub command: String,
    pub job: usize,
    pub place: Place,
    pub step: usize,
    pub number: u32,
    pub began: Timestamp,
    pub took: Duration,
    pub outcome: AttemptOutcome,
    pub message: String,
}

/// How one attempt has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum AttemptOutcome {
    /// It worked.
    Succeeded,
    /// It did not work.
    Failed,
    /// The work did not apply to the pod.
    Skipped,
    /// It was turned away before it had any effect.
    Refused,
    /// It was not seen to end.
    Unknown,
}

impl AttemptOutcome {
    pub(crate) fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Unknown)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brake {
    pub at: i64,
    pub annotation: String,
    /// `None` if it was removed.
    pub value: Option<String>,
    pub manager: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// How a history stores an outcome.
#[derive(Serialize, Deserialize)]
#[serde(remote = "AttemptOutcome")]
enum Letter {
    #[serde(rename = "s")]
    Succeeded,
    #[serde(rename = "f")]
    Failed,
    #[serde(rename = "k")]
    Skipped,
    #[serde(rename = "r")]
    Refused,
    #[serde(rename = "u")]
    Unknown,
}

impl Entry {
    fn bytes(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len() + 1)
    }

    fn routine_bytes(&self) -> usize {
        if self.worth() <= 1 { self.bytes() } else { 0 }
    }

    /// The lowest goes first when room runs out.
    fn worth(&self) -> u8 {
        match self {
            Self::Attempt(Attempt(.., AttemptOutcome::Refused, _)) => 0,
            Self::Attempt(Attempt(.., outcome, _)) if !outcome.is_bad() => 1,
            Self::Attempt(Attempt(_, _, _, 2.., ..)) => 2,
            Self::Attempt(_) | Self::Brake(_) => 3,
        }
    }
}

impl History {
    /// `None` for text that is damaged or of a later format.
    pub fn decode(text: &str) -> Option<Self> {
        let fits = text.len() <= 2 * limits::HISTORY_BYTES;
        let history: Self = fits.then(|| serde_json::from_str(text).ok())??;
        let bytes = history.entries.iter().map(Entry::bytes).sum();
        let routine_bytes = history.entries.iter().map(Entry::routine_bytes).sum();
        (history.format == 1).then_some(Self { bytes, routine_bytes, ..history })
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn is_of(&self, task: &str) -> bool {
        self.task == task
    }

    /// Rises with each entry.
    pub fn recorded(&self) -> u64 {
        self.dropped.saturating_add(self.entries.len() as u64)
    }

    pub fn time(&self, offset: i64) -> Timestamp {
        Timestamp::from_millisecond(self.epoch.saturating_add(offset)).unwrap_or_default()
    }

    /// The history of another task, as a copy brings it along, is replaced.
    fn offset(&mut self, task: &str, at: Timestamp) -> i64 {
        if !self.is_of(task) {
            let (task, epoch) = (task.to_owned(), at.as_millisecond());
            *self = Self { format: 1, task, epoch, ..Self::default() };
        }
        at.as_millisecond().saturating_sub(self.epoch)
    }

    pub fn add_attempts(&mut self, task: &str, ends: &[AttemptEnd]) {
        for end in ends {
            let (start, took) = (self.offset(task, end.began), crate::time::millis(end.took));
            let AttemptEnd { job, place, step, number, outcome, .. } = *end;
            let attempt =
                Attempt(job, place, step, number, start, took, outcome, end.message.clone());
            self.push(Entry::Attempt(attempt));
        }
    }

    /// `value` comes with its digest.
    pub fn add_brake(
        &mut self,
        task: &str,
        at: Timestamp,
        annotation: &str,
        value: Option<(&str, String)>,
        [manager, user]: [Option<&str>; 2],
    ) {
        let (at, annotation) = (self.offset(task, at), annotation.to_owned());
        let fit = |text| format::fit(text, limits::NOTE_BYTES);
        let (value, digest) = value.unzip();
        match digest {
            Some(digest) => self.brakes.insert(annotation.clone(), digest),
            None => self.brakes.remove(&annotation),
        };
        self.push(Entry::Brake(Brake {
            at,
            annotation,
            value: value.map(fit),
            manager: manager.map(fit),
            user: user.map(fit),
        }));
    }

    fn push(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        self.routine_bytes += entry.routine_bytes();
        self.entries.push(entry);
        while (self.bytes > limits::HISTORY_BYTES
            || self.routine_bytes > limits::ROUTINE_HISTORY_BYTES)
            && let Some((least, _)) = self.entries.iter().enumerate().min_by_key(|it| it.1.worth())
        {
            let least = self.entries.remove(least);
            self.bytes -= least.bytes();
            self.routine_bytes -= least.routine_bytes();
            self.dropped = self.dropped.saturating_add(1);
        }
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.entries
            .iter()
            .filter_map(|it| if let Entry::Attempt(attempt) = it { Some(attempt) } else { None })
    }

    /// The first error that is kept of one step on one pod.
    pub(crate) fn first_error(&self, place: (usize, Place, usize)) -> Option<&str> {
        let found = self.attempts().find(|it| (it.0, it.1, it.2) == place && it.6.is_bad())?;
        Some(&found.7)
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn end(position: usize, number: u32, outcome: AttemptOutcome) -> AttemptEnd {
        AttemptEnd {
            command: String::new(),
            job: 0,
            place: Place::Position(position),
            step: 0,
            number,
            began: Timestamp::UNIX_EPOCH,
            took: Duration::from_secs(1),
            outcome,
            message: if outcome.is_bad() { "e".repeat(limits::NOTE_BYTES) } else { String::new() },
        }
    }

    #[test]
    fn a_full_history_keeps_brakes_and_first_failures_and_counts_what_it_drops() {
        let mut history = History::default();
        history.add_brake(
            "t",
            Timestamp::UNIX_EPOCH,
            "paused",
            Some(("true", String::new())),
            [None; 2],
        );
        history.add_attempts("t", &[end(7, 1, AttemptOutcome::Failed)]);
        for position in 0..2000 {
            history.add_attempts("t", &[end(position, 1, AttemptOutcome::Succeeded)]);
        }
        assert_eq!(history.attempts().last().map(|it| it.1), Some(Place::Position(1999)));
        assert!(history.encode().len() < limits::ROUTINE_HISTORY_BYTES + 600);
        for number in 2..200 {
            history.add_attempts("t", &[end(8, number, AttemptOutcome::Failed)]);
        }
        assert!(matches!(
            history.entries[..2],
            [Entry::Brake(_), Entry::Attempt(Attempt(_, Place::Position(7), ..))]
        ));
        assert!(history.attempts().all(|it| it.6.is_bad()) && history.recorded() == 2200);
        assert!(history.encode().len() < limits::HISTORY_BYTES + 200);
        assert_eq!(History::decode(&history.encode()), Some(history));
    }

    #[test]
    fn the_stored_form_still_opens() {
        let text = include_str!("ledger/golden/history-1.json").trim_end();
        let short = text.replace(r#"[0,"Before",0,1,0,12,"s"]"#, r#"[0,"Before",0,12]"#);
        assert_eq!(History::decode(text).unwrap().encode(), short);
        assert_eq!(History::decode(&short), History::decode(text));
        assert_eq!(History::decode(&text.replace(r#""format":1"#, r#""format":2"#)), None);
    }
}
