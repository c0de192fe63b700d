//! Signs that a task's operator is not running.
//!
//! An operator need not hold a Lease, and a user need not be allowed to read one. So no Lease proves
//! nothing, and the task's own silence has to serve as well.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use kube_tasks_core::time::{after, between};
use kube_tasks_core::well_known::NAMESPACES;

use super::kinds::pod_task;
use super::session::Session;
use crate::kubectl::output::terminal::{self, brief};
use crate::kubectl::snapshot::{TaskSnapshot, age};

/// For a change of leader, and for clocks that differ.
const MARGIN: Duration = Duration::from_secs(30);

fn remedy(task: &TaskSnapshot) -> String {
    if task.kind == pod_task() {
        "start podtask-operator for this namespace, or check its logs".to_owned()
    } else if let Some(owners) = task.object.labels().get(kube_tasks_core::runs::LABEL) {
        format!("start the operator of {owners}, or check its logs")
    } else {
        format!("start the operator of {}, or check its logs", task.kind.plural)
    }
}

pub fn not_picked_up(task: &TaskSnapshot) -> String {
    format!("no operator has picked up {}; {}", task.reference(), remedy(task))
}

pub async fn warn(session: &Session, task: &TaskSnapshot) {
    if let Some(warning) = suspicion(session, task).await {
        terminal::warn(warning);
    }
}

pub async fn suspicion(session: &Session, task: &TaskSnapshot) -> Option<String> {
    if task.end.is_some() {
        return None;
    }
    if !task.is_picked_up() && age(&task.object) > session.flags.operator_timeout {
        return Some(not_picked_up(task));
    }
    let now = Timestamp::now();
    let sign = match overdue(task, now) {
        Some(sign) => sign,
        None => abandoned(&leases(session, task).await, now)?,
    };
    Some(format!("the operator seems not to be running, as {sign}; {}", remedy(task)))
}

fn overdue(task: &TaskSnapshot, now: Timestamp) -> Option<String> {
    let late = between(task.wait.as_ref()?.until?, now);
    (late > MARGIN).then(|| format!("a wait should have ended {} ago", brief(late)))
}

/// Those that could be of this task's operator, as far as they can be read.
async fn leases(session: &Session, task: &TaskSnapshot) -> Vec<Lease> {
    let kind = task.kind.kind.to_lowercase();
    let stem = if task.kind == pod_task() { &kind } else { kind.trim_end_matches("task") };
    let operator = format!("{stem}-operator");
    let namespace = task.object.namespace().unwrap_or_default();
    // Without the right to list them all, an operator elsewhere cannot be ruled out.
    let all =
        session.call(Api::<Lease>::all(session.client.clone()).list(&Default::default())).await;
    let serves = |lease: &Lease| match lease.annotations().get(NAMESPACES) {
        Some(served) => {
            lease.name_any().starts_with(&operator) && served.split(',').any(|it| it == namespace)
        }
        None => lease.name_any() == operator,
    };
    all.into_iter().flatten().filter(serves).collect()
}

/// Says so if there are Leases and nobody holds any of them.
fn abandoned(leases: &[Lease], now: Timestamp) -> Option<String> {
    let held = |lease: &Lease| {
        lease.spec.iter().any(|spec| {
            let seconds = spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
            let term = Duration::from_secs(seconds.into()) + MARGIN;
            spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
                && spec.renew_time.as_ref().is_some_and(|time| after(time.0, term) > now)
        })
    };
    let lease = leases.first().filter(|_| !leases.iter().any(held))?;
    let namespace = lease.namespace().unwrap_or_default();
    Some(format!("nobody holds the Lease {namespace}/{}", lease.name_any()))
}

#[cfg(test)]
mod tests {
    use kube_tasks::status::Reason;
    use serde_json::json;

    use super::*;
    use crate::kubectl::snapshot::sample;
    use crate::kubectl::snapshot::sample::{at, task};

    #[test]
    fn only_leases_that_have_all_lapsed_are_a_sign() {
        let lease = |second| {
            let spec =
                json!({"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": at(second)});
            serde_json::from_value(json!({"metadata": {"name": "l"}, "spec": spec})).unwrap()
        };
        assert!(abandoned(&[lease(0)], at(100)).is_some());
        assert_eq!(abandoned(&[lease(0), lease(90)], at(100)), None);
        assert_eq!(abandoned(&[], at(100)), None);
    }

    #[test]
    fn a_wait_that_outlasts_its_end_is_a_sign() {
        let mut task = task("4p", json!({}));
        task = sample::waiting(&task, Reason::Soaking, at(0), Some(at(10)));
        assert_eq!(overdue(&task, at(20)), None);
        assert_eq!(overdue(&task, at(70)).unwrap(), "a wait should have ended 1m ago");
    }
}
