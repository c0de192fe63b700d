//! Leader election, health and metrics, for a binary that has a `main` of its own.
//!
//! ```no_run
//! # async fn example<Chore: kube_tasks::Task>(chores: kube_tasks::Controller<Chore>) -> kube_tasks::Result<()> {
//! use kube_tasks::runtime::Election;
//!
//! let client = kube::Client::try_default().await?;
//! let election = Election::new("chore-system", "chore-operator");
//! election.lead(client, async |environment| Ok(chores.run(environment).await?)).await
//! # }
//! ```
//!
//! An `operator::Operator` sets all of these up by itself.

pub(crate) mod backoff;
pub(crate) mod cache;
pub(crate) mod clock;
mod debug;
pub(crate) mod election;
pub(crate) mod environment;
pub(crate) mod events;
pub(crate) mod finalizers;
pub(crate) mod health;
mod leader_deadline;
pub(crate) mod lock;
pub(crate) mod malformed;
pub(crate) mod metrics;
pub(crate) mod nodes;
mod nonce;
pub(crate) mod object;
pub(crate) mod own_writes;
pub(crate) mod panics;
pub(crate) mod reconcile;
pub(crate) mod send_once;
pub(crate) mod status;
pub(crate) mod strict;
pub(crate) mod timeout;
pub(crate) mod turnstile;
pub(crate) mod vanished;
pub(crate) mod wake;

pub(crate) use debug::debug_fields;
pub use election::Election;
pub use health::Health;
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub(crate) use nonce::nonce;
#[cfg(feature = "metrics")]
pub use prometheus_client;
