//! Ready-made [`Chooser`]s, for [`Work::choose_with`](crate::Work::choose_with).
//!
//! ```
//! use kube::core::Expression;
//! use kube_tasks::{Restart, choosers};
//!
//! let work = Restart::new().work()
//!     .choose_with(choosers::last(Expression::Equal("role".into(), "primary".into())))
//!     .choose_with(choosers::unready_first());
//! ```

use std::future::ready;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use crate::Candidates;
use crate::pods::is_ready;
pub use crate::task::chooser::Chooser;

/// Defers the pods whose labels match `selector` until all others have ended.
pub fn last(selector: impl Into<Selector>) -> impl Chooser {
    let selector = selector.into();
    let why = format!("pods with {selector} go last");
    move |pods: Candidates| ready(Ok(pods.put_last(|pod| selector.matches(pod.labels()), &why)))
}

/// Ranks the pods that are not Ready first. In disruptive work that is no
/// [repair](crate::Work::repair), such a pod is waited for, so that no healthy pod is touched in its place.
pub fn unready_first() -> impl Chooser {
    |pods: Candidates| ready(Ok(pods.sort_by_key(is_ready)))
}
