//! The record that a Job carries.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Completion;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The Job's UID, since a copy of a Job has its annotations too.
    pub job: String,
    pub state: State,
    pub completion: Option<Completion>,
    /// How many attempts have ended. One that a crash cut short is not counted.
    pub attempts: u32,
    /// When the latest attempt began.
    pub attempted_at: Option<Timestamp>,
    /// The end of the latest attempt has not been seen.
    pub in_flight: bool,
    pub not_before: Option<Timestamp>,
    /// Why the latest attempt failed.
    pub error: Option<String>,
    /// When an operator first saw that the Job is being deleted.
    pub deletion_seen_at: Option<Timestamp>,
    /// The Job's `ttlSecondsAfterFinished`, which is kept here until delivery.
    pub ttl: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Pending,
    Delivered,
    GivenUp,
}

impl State {
    pub fn label(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Delivered => "delivered",
            Self::GivenUp => "given-up",
        }
    }
}

/// The end of an attempt, which may not be stored yet.
#[derive(Clone, Debug)]
pub struct Answer {
    pub attempted_at: Option<Timestamp>,
    pub ended_at: Timestamp,
    pub verdict: Verdict,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Acknowledged,
    Failed(String),
    /// Trying again cannot help.
    Hopeless(String),
}

/// What another reporter did before this one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Earlier {
    pub attempts: u32,
    pub delivered: bool,
}
