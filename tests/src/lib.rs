//! What the end-to-end tests and the demo share.

pub mod cassandra;
mod etcd;
mod evidence;

pub use etcd::{DefragRun, LocalEtcd, Member};
pub use evidence::{Check, Evidence, MemberEvidence};

/// Compiles the Rust in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/commands.md")]
#[doc = include_str!("../../docs/completion.md")]
#[doc = include_str!("../../docs/jobs.md")]
struct Manual;
