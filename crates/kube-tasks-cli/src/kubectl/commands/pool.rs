//! The verbs that work on all tasks of a pool.

pub mod flags;
pub mod run;
pub mod steer;
mod targets;
pub mod watch;
