//! Pools: a limit on how many tasks run at once, across targets, namespaces and kinds.
//!
//! A member asks for a place by storing a [`Ticket`] in its ledger. The pool gives one by storing that
//! ticket in its [`Record`], by compare-and-swap. It takes a place back only when the member has ended,
//! or its stored ledger has given that ticket up. So a member that has once seen its place has it,
//! however old its view, and a crash at any write loses nothing.

mod decide;

use std::collections::BTreeMap;

pub use decide::{Decision, Facts, decide, standings};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::claim::TaskId;
use crate::spec::Invalid;
use crate::{Pool, Reason, limits};

/// The label of a pool's Lease, with the pool's name as its value. It is also the annotation with the record.
pub const KEY: &str = "kube-tasks.io/pool";
/// The annotation by which a person lets a pool go on. The operator removes it.
pub const RESUME: &str = "kube-tasks.io/resume";
/// How many failures a record holds.
const FAILURES: usize = 100;
/// How long a pool that has stopped outlives its members.
const MEMORY: std::time::Duration = std::time::Duration::from_hours(30 * 24);

pub fn lease_name(pool: &str) -> String {
    format!("kube-tasks-pool-{pool}")
}

/// A [`Pool`] that is known to be valid, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terms {
    pub name: String,
    pub max_running: usize,
    pub stop_after_failures: Option<usize>,
    pub wave: i32,
}

impl Terms {
    pub fn new(pool: &Pool) -> Result<Self, Invalid> {
        let (name, failures) = (pool.name.trim(), pool.stop_after_failures.unwrap_or(1) as usize);
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let fits =
            (1..=limits::LABEL_BYTES).contains(&name.len()) && name.trim_matches('-') == name;
        if !fits || !name.chars().all(plain) {
            let problem = format!(
                "{name:?} is not up to 63 lower-case letters and digits, with dashes between"
            );
            return Err(Invalid::new("pool.name", problem));
        } else if pool.max_running == Some(0) {
            return Err(Invalid::new("pool.maxRunning", "must be at least 1"));
        } else if failures > FAILURES {
            let problem = format!("may be at most {FAILURES}");
            return Err(Invalid::new("pool.stopAfterFailures", problem));
        }
        Ok(Self {
            name: name.to_owned(),
            max_running: pool.max_running.unwrap_or(1) as usize,
            stop_after_failures: Some(failures).filter(|&failures| failures > 0),
            wave: pool.wave.unwrap_or(0),
        })
    }
}

/// A member's request for a place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    pub pool: String,
    /// Rises with each request, so that a place which was given up cannot serve the next.
    pub number: u32,
    /// Off once it is given up.
    pub wanted: bool,
}

/// What a pool says of one member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Placed(Ticket),
    Waiting(Reason, String),
}

/// What a pool's Lease holds. Members that wait are not in it, so its size does not grow with them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// By the member's UID.
    pub places: BTreeMap<String, Place>,
    /// By the member's UID. They stay until the pool is resumed, even if the member is deleted.
    pub failures: BTreeMap<String, Failure>,
    /// When it was last resumed. What had ended by then no longer counts.
    pub resumed: Option<Timestamp>,
    /// Each controller that has members, with the lowest wave that one of them has yet to finish.
    pub controllers: BTreeMap<String, Option<i32>>,
    /// Since when it has had no member.
    pub vacated: Option<Timestamp>,
}

impl Record {
    /// Whether no member has come for so long that its failures are forgotten.
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.vacated.is_some_and(|at| crate::time::after(at, MEMORY) < now)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    pub task: TaskId,
    pub ticket: u32,
    /// The member's own terms, which bind the members of other controllers too.
    pub max_running: usize,
    pub wave: i32,
}

/// A member that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Its namespace and name.
    pub task: String,
    pub wave: i32,
    /// That holds only the later waves.
    pub cancelled: bool,
}

/// A task that names the pool, or still has a ticket for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: TaskId,
    pub terms: Terms,
    pub created: Timestamp,
    /// When this process first saw it.
    pub arrived: Timestamp,
    /// As in its stored ledger, once that has been read.
    pub ticket: Option<Ticket>,
    pub has_started: bool,
    pub end: Option<(Timestamp, Reason)>,
}
