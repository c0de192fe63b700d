//! Ready-made [`Chooser`]s, for [`Work::choose_with`](crate::Work::choose_with).
//!
//! ```
//! use kube::{ResourceExt, core::Expression};
//! use kube_tasks::{Restart, choosers};
//!
//! let work = Restart::new().work()
//!     .choose_with(choosers::last(Expression::Equal("role".into(), "primary".into())))
//!     .choose_with(choosers::apart(|pod| pod.labels().get("shard").cloned()));
//! ```

use std::collections::HashMap;
use std::future::ready;
use std::hash::Hash;

use k8s_openapi::api::core::v1::Pod;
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

/// Defers a pod while another with the same key is in flight, such as a replica of the same shard.
/// A pod without a key is never deferred. A pod in flight that is missing holds up all that have
/// one, since its own key cannot be read.
pub fn apart<K: Eq + Hash>(
    key: impl Fn(&Pod) -> Option<K> + Send + Sync + 'static,
) -> impl Chooser {
    move |pods: Candidates| {
        let missing = pods.in_flight().find(|pod| pod.metadata.uid.is_none());
        let taken: HashMap<K, String> =
            pods.in_flight().filter_map(|pod| Some((key(&pod)?, pod.name_any()))).collect();
        ready(Ok(pods.defer(|pod| match (taken.get(&key(pod)?), &missing) {
            (Some(other), _) => Some(format!("{other} has the same key, and is in flight")),
            (_, Some(other)) => {
                Some(format!("{} is missing, and may have its key", other.name_any()))
            }
            _ => None,
        })))
    }
}
