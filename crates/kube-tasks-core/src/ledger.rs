//! The durable record of one task, and its stored form.

mod conformity;
#[cfg(test)]
mod golden;
mod lineage;
mod migration;
mod outage;
mod plan;
mod roster;
#[cfg(test)]
mod round_trip;
mod run;
#[cfg(test)]
mod size;
mod slot;
mod states;
mod upgrade;
mod values;

use std::collections::BTreeSet;

use jiff::Timestamp;
pub use lineage::Lineage;
pub use outage::{Cause, Disruption, Outage, Steady};
pub use plan::{
    Goal, Impact, JobPlan, Plan, PlannedWorkload, Role, Scope, StepPlan, TargetId, TargetKey,
};
pub use roster::{Member, Roster};
pub use run::{Gap, Note, Part, Run, Soak, Stop};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
pub use slot::{Handle, Headway, Slot, Stage, WorkEnd};
pub use states::{Ending, States, Tally};
pub use values::{Lifetime, ValuePlan, Values};

use crate::{Reason, limits};

/// The one format that is written. Older ones are migrated as they are read.
pub const FORMAT: u32 = 3;

/// All that must survive the operator.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Ledger {
    format: u32,
    /// The UID of the task that this ledger belongs to.
    pub task: String,
    /// Rises with every write.
    pub sequence: u64,
    /// The operator process that made the last write.
    pub writer: String,
    /// Orders tasks that were created within the same second.
    pub ticket: u64,
    /// Another controller has been seen to advance the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub contested: bool,
    /// The tasks of the policy's `after` that have succeeded, and may be deleted since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub succeeded_before: BTreeSet<String>,
    pub waiting: Option<Waiting>,
    pub pool: Option<crate::pool::Ticket>,
    pub run: Option<Run>,
    pub end: Option<End>,
}

/// The start of the current wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    pub reason: Reason,
    pub since: Timestamp,
}

/// How a task ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at: Timestamp,
    pub reason: Reason,
    pub message: String,
}

/// Why stored bytes are not a ledger.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the ledger has format {0}, and this operator reads only up to {FORMAT}")]
    TooNew(u64),
    #[error("the ledger is corrupt: {0}")]
    Corrupt(String),
}

impl Ledger {
    /// The ledger of a task that nothing has happened to.
    pub fn blank(task: &str, ticket: u64) -> Self {
        Self { format: FORMAT, task: task.to_owned(), ticket, ..Self::default() }
    }

    /// The stored form, which is JSON.
    pub fn encode(&self) -> Result<Vec<u8>, serde_json::Error> {
        serde_json::to_vec(self)
    }

    /// Reads untrusted bytes: whoever can edit a task can edit its ledger.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }
        let corrupt = |error: serde_json::Error| DecodeError::Corrupt(error.to_string());
        // A later format may have any shape and size, and is not corrupt for that.
        let Header { format } = serde_json::from_slice(bytes).map_err(corrupt)?;
        if format > FORMAT.into() {
            return Err(DecodeError::TooNew(format));
        } else if format == 0 {
            return Err(DecodeError::Corrupt("there is no format 0".to_owned()));
        } else if bytes.len() > limits::STORED_LEDGER_BYTES {
            let problem = format!("it is over {} bytes", limits::STORED_LEDGER_BYTES);
            return Err(DecodeError::Corrupt(problem));
        }
        let ledger: Self = if format == u64::from(FORMAT) {
            serde_json::from_slice(bytes).map_err(corrupt)?
        } else {
            let mut old = serde_json::from_slice(bytes).map_err(corrupt)?;
            migration::migrate(&mut old);
            serde_json::from_value(old).map_err(corrupt)?
        };
        ledger.run.as_ref().map_or(Ok(()), Run::check).map_err(DecodeError::Corrupt)?;
        Ok(ledger)
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
