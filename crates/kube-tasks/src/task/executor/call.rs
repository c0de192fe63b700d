//! The one place that calls an executor's methods.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::planner::Verb;

use super::{Attempt, Outcome, PodExecutor};
use crate::error::ErrorKind;
use crate::executors::Handle;
use crate::runtime::{panics, timeout};
use crate::{Error, Result};

pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Polled work that is under way.
pub(crate) struct Unended {
    pub handle: Handle,
    pub obstacle: Option<String>,
}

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

/// Makes one attempt without a ledger, and returns why it was skipped if it was. `unended` is set
/// for as long as polled work is under way.
pub(crate) async fn run_to_end(
    executor: &dyn PodExecutor,
    pod: &Pod,
    attempt: &Attempt,
    limit: Duration,
    unended: &mut Option<Unended>,
) -> Result<Option<String>> {
    let started = call(executor, pod, attempt, Verb::Start, None, limit).await;
    let mut outcome = started.unwrap_or_else(Outcome::Failed);
    if matches!(&outcome, Outcome::Failed(error) if error.kind == ErrorKind::Unknown) {
        match call(executor, pod, attempt, Verb::Recover, None, limit).await {
            // The error of the start says more than that nothing was found.
            Err(_) | Ok(Outcome::Unknown(_) | Outcome::NotStarted(_)) => {}
            Ok(found) => outcome = found,
        }
    }
    loop {
        *unended = None;
        let (handle, obstacle) = match outcome {
            Outcome::Succeeded => return Ok(None),
            Outcome::Skipped(why) => return Ok(Some(why)),
            Outcome::Failed(error) => return Err(error),
            Outcome::NotStarted(why) => return Err(Error::no_effect(why)),
            Outcome::Unknown(why) => return Err(Error::unknown(why)),
            Outcome::Running(handle) => (handle, None),
            Outcome::Stuck(handle, why) => (handle, Some(why)),
        };
        *unended = Some(Unended { handle: handle.clone(), obstacle });
        tokio::time::sleep(POLL_INTERVAL).await;
        let polled = call(executor, pod, attempt, Verb::Poll, Some(&handle), limit).await;
        outcome = polled.unwrap_or_else(|error| Outcome::Stuck(handle, error.to_string()));
    }
}
