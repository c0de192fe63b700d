//! The verbs and their arguments.

pub mod args;
pub mod complete;
pub mod describe;
pub mod freeze;
pub mod history;
pub mod list;
pub mod logs;
pub mod policy_flags;
pub mod retry;
pub mod run;
pub mod run_args;
mod selector;
pub mod steer;
pub mod watch;
