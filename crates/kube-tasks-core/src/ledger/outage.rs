//! What a run knows of the pods that it has taken out of service.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What the last disruptive step has done to a pod, which says how it has to settle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disruption {
    InPlace,
    Replaced,
    /// Its successor had settled before it went.
    Relieved,
}

/// Since when a pod that settles has been available without a falter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Steady {
    pub since: Timestamp,
    /// A digest of its UID and its health.
    pub health: u32,
}

/// A disrupted pod whose slot is free again, until the claim says the same of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outage {
    /// It has settled, and is back once the gate is seen open.
    AwaitsGate { since: Timestamp, cures: bool },
    /// The task has given up on the proof.
    Left(Cause),
    /// It is back, after an earlier task had left it out.
    Cured,
}

/// The part of the proof that a pod lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Unseen,
    Unfinished,
    Cleanup,
    Retired,
    Unavailable,
    Gate,
    /// The task or its ledger has gone, so nobody knows.
    Untold,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unseen => "its work was not seen to end",
            Self::Unfinished => "its work stopped between two steps, and has no cleanup",
            Self::Cleanup => "its cleanup was given up",
            Self::Retired => "it runs on beside its successor, and has to be deleted",
            Self::Unavailable => "it was not seen to be available and to settle",
            Self::Gate => "the gate was not seen open after it",
            Self::Untold => "the task went away while it had the pod",
        })
    }
}
