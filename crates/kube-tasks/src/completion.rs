//! Tells someone how each Job ended, at least once.
//!
//! ```no_run
//! # async fn example(reporter: impl kube_tasks::completion::Reporter) -> kube_tasks::Result<()> {
//! use std::time::Duration;
//!
//! use kube_tasks::completion::Courier;
//!
//! let courier = Courier::new(reporter).attempts(20).delete_after(Duration::from_secs(600));
//! courier.run(kube::Client::try_default().await?).await?;
//! # Ok(())
//! # }
//! ```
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
