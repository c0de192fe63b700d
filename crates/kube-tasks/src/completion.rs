//! Tells someone how each Job ended, at least once.
//!
//! A [`Reporter`] says which Jobs, and makes one attempt. A [`Courier`] does the rest: it records
//! the result on the Job, keeps the Job until that is delivered, and paces the attempts. Run it as
//! a controller, or call [`Courier::sync`] from your own.

mod announce;
mod controller;
mod courier;
#[cfg(feature = "http")]
mod http;
mod mirror;
mod pass;
mod record;
mod reporter;

pub use courier::Courier;
pub use kube_tasks_core::completion::{Completion, DELIVERY, FINALIZER, REDELIVER};
pub use reporter::{CompletionReport, Reporter};

#[cfg(feature = "http")]
pub use self::http::HttpReporter;
