//! Helpers for a list of `metav1.Condition`, in the status of any resource.
//!
//! Say what holds with a [`Draft`], then [`set`] it. Nothing here reads a clock or calls a server.
//!
//! ```
//! # use kube_tasks_core as kube_tasks;
//! use k8s_openapi::jiff::Timestamp;
//! use kube_tasks::conditions::{self, Draft};
//!
//! let mut list = Vec::new();
//! let ready = Draft::new("Ready", true, "AllUp").message("3 of 3").observed_generation(Some(7));
//!
//! assert!(conditions::set(&mut list, ready.clone(), Timestamp::now()));
//! assert!(conditions::is_true(&list, "Ready"));
//! // Nothing changed, so there is no status to write.
//! assert!(!conditions::set(&mut list, ready, Timestamp::now()));
//! ```

mod draft;
mod list;
mod merge;

pub use draft::Draft;
pub use list::{find, finish, is_true, remove, set};
pub use merge::merge;

/// The type of the condition that is true once work has ended well.
pub const COMPLETE: &str = "Complete";
/// The type of the condition that is true once work has ended badly.
pub const FAILED: &str = "Failed";
/// The type of the condition that is true once some pod's output was cut or lost.
pub const OUTPUT_TRUNCATED: &str = "OutputTruncated";
/// The type of the condition that is true while work is under way.
pub const RUNNING: &str = "Running";
