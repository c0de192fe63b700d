//! The one place that calls an executor's methods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::planner::Verb;

use super::{Attempt, Outcome, PodExecutor};
use crate::runtime::{panics, timeout};
use crate::{Handle, Result};

/// Calls the method that `verb` names, or `recover` if that method needs a handle and there is
/// none. A panic becomes an error. `limit` bounds every call but `start`, which may do all of the
/// work and is bounded by the attempt's deadline.
pub(crate) async fn call(
    executor: &dyn PodExecutor,
    pod: &Pod,
    attempt: &Attempt,
    verb: Verb,
    handle: Option<&Handle>,
    limit: Duration,
) -> Result<Outcome> {
    let question = match (verb, handle) {
        (Verb::Start, _) => return panics::catch_async(executor.start(pod, attempt)).await,
        (Verb::Poll, Some(handle)) => executor.poll(pod, attempt, handle),
        (Verb::Cancel, Some(handle)) => executor.cancel(pod, attempt, handle),
        (Verb::Recover, _) | (_, None) => executor.recover(pod, attempt),
    };
    timeout::within(limit, question).await
}
