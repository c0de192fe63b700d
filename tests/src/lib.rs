//! What the end-to-end tests, the demo, the soak and the benchmark share.

pub mod cassandra;
mod etcd;
mod evidence;
mod usage;

pub use etcd::{DefragRun, LocalEtcd, Member};
pub use evidence::{Check, Evidence, MemberEvidence};
pub use usage::Usage;

/// Compiles the Rust in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/commands.md")]
#[doc = include_str!("../../docs/completion.md")]
#[doc = include_str!("../../docs/existing-crd.md")]
#[doc = include_str!("../../docs/first-command.md")]
#[doc = include_str!("../../docs/jobs.md")]
#[doc = include_str!("../../docs/long-work.md")]
#[doc = include_str!("../../docs/node-drains.md")]
#[doc = include_str!("../../docs/pools.md")]
#[doc = include_str!("../../docs/reconciler.md")]
#[doc = include_str!("../../docs/shards.md")]
#[doc = include_str!("../../docs/steps.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
