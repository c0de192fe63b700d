//! What all controllers share. Nothing here knows any one of them.

pub(crate) mod backoff;
pub(crate) mod cache;
pub(crate) mod clock;
pub(crate) mod controller_error;
mod debug;
pub(crate) mod election;
pub(crate) mod environment;
pub(crate) mod events;
pub(crate) mod finalizers;
pub(crate) mod health;
pub(crate) mod lock;
pub(crate) mod malformed;
pub(crate) mod metrics;
pub(crate) mod object;
pub(crate) mod own_writes;
pub(crate) mod panics;
pub(crate) mod reconcile;
pub(crate) mod send_once;
pub(crate) mod status;
pub(crate) mod strict;
pub(crate) mod timeout;
pub(crate) mod wake;

pub use controller_error::ControllerError;
pub(crate) use debug::debug_fields;
pub use election::Election;
pub use health::{Health, Unhealthy};
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
#[cfg(feature = "metrics")]
pub use prometheus_client;
