//! What the end-to-end tests, the soak and the benchmark share.

pub mod cassandra;
mod usage;

pub use usage::Usage;

/// Compiles the Rust in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/existing-crd.md")]
#[doc = include_str!("../../docs/first-command.md")]
#[doc = include_str!("../../docs/fleet.md")]
#[doc = include_str!("../../docs/reconciler.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
