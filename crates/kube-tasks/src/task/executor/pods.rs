//! What the executors that delete pods have in common.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::{Attempt, Outcome};
use crate::executors::Impact;
use crate::runtime::object::controller_of;
use crate::runtime::timeout;
use crate::{Error, Result};

/// The outcome for an executor that was about to take its pod down on checks that are too old.
pub(super) fn expired(attempt: &Attempt) -> Option<Outcome> {
    let why = "its checks expired first, as after a restart or when the API server is slow";
    (attempt.cleared_until < Timestamp::now()).then(|| Outcome::NotStarted(why.to_owned()))
}

/// The recorded pod by a live read, unless it is gone or going.
pub(crate) async fn staying(pod: &Pod, attempt: &Attempt) -> Result<Option<ObjectMeta>> {
    let live = timeout::api(attempt.api::<Pod>().get_metadata_opt(&pod.name_any())).await?;
    let stays =
        |it: &ObjectMeta| it.uid.as_deref() == attempt.pod_uid() && it.deletion_timestamp.is_none();
    Ok(live.map(|live| live.metadata).filter(stays))
}

/// Refuses to remove a pod that would not come back, or whose removal nothing has made room for.
pub(super) fn require_removable(pod: &Pod, attempt: &Attempt) -> Result<()> {
    if attempt.impact < Impact::Restarts {
        let cure = "pass on PodExecutor::impact in the executor that wraps it";
        return Err(Error::terminal(format!(
            "the step does not say that it removes its pod; {cure}"
        )));
    }
    require_controller(pod)
}

pub(super) fn require_controller(pod: &Pod) -> Result<()> {
    match controller_of(&pod.metadata).map(|owner| owner.kind.as_str()) {
        Some("Job") => Err(Error::terminal("the pod's Job would count its removal as a failure")),
        Some("Node") => Err(Error::terminal("only its kubelet can restart a static pod")),
        None if pod.metadata.uid.is_some() => {
            Err(Error::terminal("no controller would bring the pod back"))
        }
        _ => Ok(()),
    }
}
