//! The durable record of one task, and its stored form.

#[cfg(test)]
mod golden;
mod lineage;
mod plan;
mod roster;
mod run;
mod states;
mod values;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use lineage::Lineage;
pub use plan::{JobPlan, Plan, Role, Scope, StepPlan, TargetId, TargetKey};
pub use roster::{Member, Roster};
pub use run::{Handle, Note, Part, Run, Slot, Stage, Stop, WorkEnd};
pub use states::{Ending, States, Tally};
pub use values::{Lifetime, ValuePlan, Values};

use crate::{Reason, limits};

/// The latest format. A ledger has format 1 until its task uses something that format 1 lacks.
pub const FORMAT: u32 = 2;

/// All that must survive the operator.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        Self {
            format: 1,
            task: task.to_owned(),
            sequence: 0,
            writer: String::new(),
            ticket,
            contested: false,
            succeeded_before: BTreeSet::new(),
            waiting: None,
            run: None,
            end: None,
        }
    }

    /// Makes an operator that knows only format 1 stop at this ledger.
    pub(crate) fn require_format_2(&mut self) {
        self.format = 2;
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
        let parsed = if bytes.len() > limits::LEDGER_BYTES {
            Err(format!("it is over {} bytes", limits::LEDGER_BYTES))
        } else {
            serde_json::from_slice::<Self>(bytes).map_err(|error| error.to_string())
        };
        // A later format may have any shape and size, and is not corrupt for that.
        let format = match &parsed {
            Ok(ledger) => Some(ledger.format.into()),
            Err(_) => serde_json::from_slice(bytes).ok().map(|header: Header| header.format),
        };
        let ledger = match format {
            Some(0) => return Err(DecodeError::Corrupt("there is no format 0".to_owned())),
            Some(format) if format > FORMAT.into() => return Err(DecodeError::TooNew(format)),
            _ => parsed.map_err(DecodeError::Corrupt)?,
        };
        ledger.run.as_ref().map_or(Ok(()), Run::check).map_err(DecodeError::Corrupt)?;
        Ok(ledger)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
