use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Invalid;
use crate::annotations::{APPROVE, CANCEL, PAUSED, RERUN_FAILED, RERUN_UNFINISHED, RESOLVE, SKIP};
use crate::well_known::{FOLLOWS, SUPERSEDED};

/// What a task's annotations ask for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brakes {
    pub paused: bool,
    pub cancel: Option<Cancel>,
    pub superseded: bool,
    pub follows: Option<Predecessor>,
    pub skip: BTreeSet<String>,
    pub resolve: BTreeMap<String, Resolution>,
    /// The stops for approval that are released.
    pub approved: BTreeSet<String>,
    pub rerun: Option<Rerun>,
    /// An annotation that could not be read. The others still apply.
    pub invalid: Option<Invalid>,
}

/// How a cancelled task treats its work in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancel {
    Drain,
    Abandon,
}

/// A person's word on an unknown outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Succeeded,
    Failed,
    Retry,
}

/// The earlier task whose leftovers this one runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rerun {
    pub task: String,
    pub include_unreached: bool,
}

/// The run whose place in line this one takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub name: String,
    pub since: Timestamp,
}

impl Predecessor {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, since) = text.split_once(' ')?;
        Some(Self { name: name.to_owned(), since: since.parse().ok()? })
    }
}

impl std::fmt::Display for Predecessor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.name, self.since)
    }
}

impl Brakes {
    /// Reads a task's annotations.
    pub fn new(annotations: &BTreeMap<String, String>) -> Self {
        let mut brakes = Self::default();
        for (key, value) in annotations {
            if let Err(problem) = brakes.read(key, value.trim()) {
                brakes.invalid = Some(Invalid::new(format!("annotation {key}"), problem));
            }
        }
        brakes
    }

    fn read(&mut self, key: &str, value: &str) -> Result<(), String> {
        match (key, value.to_ascii_lowercase().as_str()) {
            (PAUSED | CANCEL, "false") => {}
            (PAUSED, "true") => self.paused = true,
            (PAUSED, _) => return Err(format!("{value:?} is not one of true, false")),
            (CANCEL, "true") => self.cancel = Some(Cancel::Drain),
            (CANCEL, "abandon") => self.cancel = Some(Cancel::Abandon),
            (CANCEL, _) => return Err(format!("{value:?} is not one of true, abandon, false")),
            (SUPERSEDED, _) => self.superseded = true,
            (SKIP, _) => self.skip = items(value).map(str::to_owned).collect(),
            (FOLLOWS, _) => self.follows = Predecessor::parse(value),
            (APPROVE, _) => self.approved = items(value).map(str::to_owned).collect(),
            (RESOLVE, _) => {
                self.resolve = items(value).map(resolution).collect::<Result<_, _>>()?
            }
            (RERUN_FAILED | RERUN_UNFINISHED, _) if self.rerun.is_some() => {
                return Err(format!("cannot be combined with {RERUN_FAILED}"));
            }
            (RERUN_FAILED | RERUN_UNFINISHED, "") => return Err("must name a task".to_owned()),
            (RERUN_FAILED | RERUN_UNFINISHED, _) => {
                let include_unreached = key == RERUN_UNFINISHED;
                self.rerun = Some(Rerun { task: value.to_owned(), include_unreached });
            }
            _ => {}
        }
        Ok(())
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn resolution(item: &str) -> Result<(String, Resolution), String> {
    let (pod, word) = item.split_once('=').unwrap_or((item, ""));
    let resolution = match word.trim().to_ascii_lowercase().as_str() {
        "succeeded" => Resolution::Succeeded,
        "failed" => Resolution::Failed,
        "retry" => Resolution::Retry,
        _ => return Err(format!("{item:?} is not POD=succeeded, POD=failed or POD=retry")),
    };
    Ok((pod.trim().to_owned(), resolution))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_annotation_is_reported_and_leaves_the_others_in_force() {
        let annotations = [(PAUSED, "yes"), (CANCEL, "True"), (SKIP, "db-1, db-2,")];
        let brakes = Brakes::new(&annotations.map(|(k, v)| (k.into(), v.into())).into());
        assert_eq!(brakes.cancel, Some(Cancel::Drain));
        assert_eq!(brakes.skip, ["db-1".to_owned(), "db-2".to_owned()].into());
        assert_eq!(
            brakes.invalid.unwrap().to_string(),
            "annotation kube-tasks.io/paused: \"yes\" is not one of true, false"
        );
    }
}
