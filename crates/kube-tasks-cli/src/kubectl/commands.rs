//! The verbs and their arguments.

pub mod args;
pub mod complete;
pub mod describe;
pub mod freeze;
mod help;
pub mod history;
mod input;
pub mod list;
pub mod logs;
pub mod policy_flags;
pub mod pool;
pub mod put_back;
pub mod release;
mod request;
pub mod resume_pool;
pub mod retry;
pub mod run;
pub mod run_args;
pub mod schedules;
pub mod steer;
mod target;
mod tls_flags;
pub mod trigger;
pub mod watch;
mod work_flags;
