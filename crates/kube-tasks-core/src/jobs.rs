//! The decisions about one owner's Jobs: what to record, create, update and delete.

mod admission;
mod diagnosis;
mod plan;
mod policy;
pub(crate) mod proof;
mod record;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;

pub use diagnosis::{Holdup, Obstacle, ending, holdup, is_active, is_paused, is_working, obstacle};
pub(crate) use diagnosis::{condition, failed_container};
pub use plan::{JobAction, Plan, plan};
pub use policy::{JobPolicy, OnChange};
pub use proof::{Doubt, cause, doubt, has_exited_undisturbed, proven_ending, replacement_policy};
pub use record::{Ending, Execution, JobOutcome, MAX_KEY_BYTES, Record, Stage};
pub use snapshot::{Seen, Snapshot, Wanted};
pub use status::{JobState, JobStatus, statuses};
