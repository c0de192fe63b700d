//! When a schedule creates a task, and what becomes of its earlier ones.

mod calendar;
mod decide;
mod spec;
mod status;
#[cfg(test)]
mod tests;
mod trigger;

pub use decide::{Child, Decision, Record, ScheduleState, Snapshot, decide};
pub use spec::{Overlap, ScheduleSpec};
pub use status::{ScheduleResult, ScheduleStatus, show_unreadable};
pub use trigger::{Trigger, Triggers};
