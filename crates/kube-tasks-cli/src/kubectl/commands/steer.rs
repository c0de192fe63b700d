//! `pause`, `resume`, `cancel`, `skip`, `resolve` and `approve`

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use kube_tasks::annotations::{APPROVE, CANCEL, PAUSED, RESOLVE, SKIP};
use kube_tasks::status::{PodState, Reason};
use kube_tasks_core::format;
use kube_tasks_core::ledger::{Run, Scope, Slot, Stage};
use kube_tasks_core::signature::{APPROVED_BY, sign};
use kube_tasks_core::spec::Cancel;
use tokio::time::{Instant, sleep};

use super::args::Outcome;
use crate::kubectl::cluster::session::{Precondition, Session};
use crate::kubectl::cluster::{find, liveness};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::snapshot::TaskSnapshot;

pub enum Order {
    Pause,
    Resume,
    Cancel { abandon: bool },
    Skip(Vec<String>),
    Resolve(String, Outcome),
    Approve,
}

#[derive(Debug, PartialEq)]
enum Edit {
    /// An annotation, its value, and what to say.
    Write(&'static str, Option<String>, String),
    Needless(&'static str),
    /// The operator would take it for one that it has acted on.
    TooSoon,
}

pub async fn apply(session: &Session, reference: &str, order: Order) -> Result<()> {
    let task = find::one(session, reference).await?;
    let (object, said) = carry_out(session, task.clone(), &order).await?;
    session.say(format!("{} {said}", task.reference()));
    liveness::warn(session, &task).await;
    session.show(&object)
}

/// Returns the task as it is then, and what to say of it.
pub async fn carry_out(
    session: &Session,
    mut task: TaskSnapshot,
    order: &Order,
) -> Result<(DynamicObject, String)> {
    let (name, began) = (task.reference(), Instant::now());
    if let (Order::Skip(pods), None, None) = (order, &task.run, &task.end) {
        check_pods_exist(session, pods).await?;
    }
    let stop = task.run.as_ref().map(Run::approval_stop);
    loop {
        if matches!(order, Order::Approve) && task.run.as_ref().map(Run::approval_stop) != stop {
            return fail(format!("{name} has just moved on; nothing was approved"));
        }
        match decide(&task, order)? {
            Edit::Needless(why) => return Ok((task.object, why.to_owned())),
            Edit::Write(key, value, said) => {
                let mut changes = BTreeMap::from([(key, value.clone())]);
                if key == APPROVE {
                    let signed = value.zip(session.user().await?);
                    changes.insert(APPROVED_BY, signed.map(|(value, user)| sign(&value, &user)));
                }
                // A verdict is about one doubt, and must not settle a later one.
                let write = session.annotate(
                    &task.kind,
                    &task.object,
                    &changes,
                    if key == RESOLVE {
                        Precondition::SameObject
                    } else {
                        Precondition::SameAnnotation
                    },
                );
                if let Some(object) = write.await? {
                    return Ok((object, said));
                }
            }
            Edit::TooSoon => sleep(Duration::from_millis(200)).await,
        }
        if began.elapsed() > session.flags.request_timeout {
            return fail(format!(
                "{name} is busy with another change; nothing was done, try again"
            ));
        }
        let object = session.call(session.api(&task.kind).get(&task.object.name_any())).await?;
        if object.uid() != task.object.uid() {
            return fail(format!("{name} has just been replaced; nothing was done"));
        }
        task = TaskSnapshot::new(&task.kind, object);
    }
}

/// A task that has not started has no pod list to check against.
async fn check_pods_exist(session: &Session, pods: &[String]) -> Result<()> {
    let api = Api::<Pod>::namespaced(session.client.clone(), session.namespace());
    for pod in pods {
        find::check_name(pod)?;
        if let Ok(None) = session.call(api.get_metadata_opt(pod)).await {
            return fail(format!("there is no pod {pod} in namespace {}", session.namespace()));
        }
    }
    Ok(())
}

fn decide(task: &TaskSnapshot, order: &Order) -> Result<Edit> {
    let name = task.reference();
    if task.end.is_some() {
        return fail(format!("{name} has already ended as {:?}", task.phase()));
    }
    if task.brakes.cancel.is_some() && !matches!(order, Order::Cancel { .. } | Order::Resolve(..)) {
        return fail(format!("{name} is being cancelled"));
    }
    let pods = task.progress().pods();
    let busy =
        pods.iter().filter(|pod| matches!(pod.state, PodState::Starting | PodState::Running));
    let busy: Vec<&str> = busy.map(|pod| pod.name).collect();
    let and_busy = |done: &str, fate: &str| match &busy[..] {
        [] => done.to_owned(),
        busy => format!("{done}; the work on {} {fate}", format::list(busy)),
    };
    Ok(match (order, task.brakes.cancel) {
        (Order::Pause, _) if task.brakes.paused => Edit::Needless("is already paused"),
        (Order::Pause, _) => {
            Edit::Write(PAUSED, Some("true".into()), and_busy("paused", "will finish"))
        }
        (Order::Resume, _) if task.object.annotations().contains_key(PAUSED) => {
            Edit::Write(PAUSED, None, "resumed".into())
        }
        (Order::Resume, _) if task.wait.iter().any(|wait| wait.reason == Reason::Frozen) => {
            return fail(format!("{name} is not paused, but its target is frozen; thaw that"));
        }
        (Order::Resume, _) => Edit::Needless("is not paused"),
        (Order::Cancel { .. }, Some(Cancel::Abandon))
        | (Order::Cancel { abandon: false }, Some(_)) => {
            Edit::Needless("is already being cancelled")
        }
        (Order::Cancel { abandon: true }, _) => {
            Edit::Write(CANCEL, Some("abandon".into()), and_busy("abandoned", "may go on"))
        }
        (Order::Cancel { .. }, _) => {
            Edit::Write(CANCEL, Some("true".into()), and_busy("cancelled", "has to end first"))
        }
        (Order::Skip(pods), _) => skip(task, pods)?,
        (Order::Resolve(pod, outcome), _) => resolve(task, pod, *outcome)?,
        (Order::Approve, _) => approve(task)?,
    })
}

/// The annotation names the stop, so it can never release a later one.
fn approve(task: &TaskSnapshot) -> Result<Edit> {
    let run = task.run.as_ref().filter(|_| task.awaits_approval());
    let Some(stop) = run.map(Run::approval_stop) else {
        let wait = task.wait.as_ref().map(|wait| format!("; its wait is {}", wait.reason));
        return fail(format!(
            "{} awaits no approval{}",
            task.reference(),
            wait.unwrap_or_default()
        ));
    };
    if task.brakes.approved.contains(&stop) {
        return Ok(Edit::Needless("is already approved"));
    }
    // A name with a comma is recognised only as the whole value.
    let earlier = task.object.annotations().get(APPROVE).filter(|_| !stop.contains(','));
    let value = earlier.map_or(stop.clone(), |earlier| format!("{earlier},{stop}"));
    Ok(Edit::Write(APPROVE, Some(value), format!("approved at {stop}")))
}

fn skip(task: &TaskSnapshot, pods: &[String]) -> Result<Edit> {
    let mut notes = Vec::new();
    if let Some(run) = &task.run {
        for pod in pods {
            notes.extend(check_skip(&task.reference(), run, pod)?);
        }
    }
    let mut all = task.brakes.skip.clone();
    all.extend(pods.iter().cloned());
    let said = [vec![format!("will skip {}", format::list(pods))], notes].concat().join("; ");
    Ok(Edit::Write(SKIP, Some(Vec::from_iter(all).join(",")), said))
}

/// Returns what the user may not expect.
fn check_skip(task: &str, run: &Run, pod: &str) -> Result<Option<String>> {
    let place = |job| {
        let (job, roster) = run.plan.job(job)?;
        let position = roster.members().iter().position(|member| member.name == pod)?;
        let set = (job.scope == Scope::Set).then(|| roster.members()[position].group.clone());
        Some((if set.is_some() { roster.group_at(position).start } else { position }, set))
    };
    let later = (run.job() + 1..run.plan.jobs().count()).find_map(place);
    let whole_set = |set: Option<_>| set.map(|set| format!("that skips all of StatefulSet {set}"));
    let obstacle = match place(run.job()) {
        None if later.is_none() => {
            let known = run.plan.job(run.job()).into_iter().flat_map(|(_, pods)| pods.members());
            let known = format::list(known.map(|member| &member.name));
            return fail(format!("{task} has no work left on a pod {pod}; its pods are {known}"));
        }
        None => return Ok(later.and_then(|(_, set)| whole_set(set))),
        Some((position, set)) => {
            let slot = run
                .slots
                .get(&position)
                .filter(|_| run.part == kube_tasks_core::ledger::Part::Work);
            let undoes = run.plan.job(run.job()).is_some_and(|(job, _)| job.has_cleanup());
            let can_leave = |slot: &Slot| !slot.cleans_up() && (undoes || !slot.has_begun());
            match (run.states.as_slice().get(position), slot.map(|it| (&it.stage, can_leave(it)))) {
                (Some(Some(_)), _) => "has ended",
                (_, None | Some((Stage::Resting { .. }, true))) => return Ok(whole_set(set)),
                (_, Some((Stage::Unknown { .. }, _))) => "has an unknown outcome, to be resolved",
                _ => "is under way",
            }
        }
    };
    match later {
        Some(_) => Ok(Some(format!("only in later jobs, as this one's work on {pod} {obstacle}"))),
        None => fail(format!("cannot skip {pod}: its work {obstacle}")),
    }
}

fn resolve(task: &TaskSnapshot, pod: &str, outcome: Outcome) -> Result<Edit> {
    let pods = task.progress().pods();
    let open: Vec<_> =
        pods.iter().filter(|pod| pod.state == PodState::Unknown && pod.since.is_some()).collect();
    let job = task.run.as_ref().and_then(|run| run.plan.job(run.job()));
    let by_set = job.is_some_and(|(job, _)| job.scope == Scope::Set);
    let Some(found) = open.iter().find(|it| it.name == pod || (by_set && it.zone == pod)) else {
        let (name, open) = (task.reference(), format::list(open.iter().map(|pod| pod.name)));
        return fail(format!("{name} has no unknown outcome on {pod}; pods to resolve: {open}"));
    };
    if task.run.as_ref().is_some_and(|run| run.resolved) {
        return Ok(Edit::TooSoon);
    }
    let subject = if by_set { found.zone } else { found.name };
    let others = task.brakes.resolve.iter().filter(|(other, _)| *other != subject);
    let mut verdicts: Vec<String> = others.map(|(pod, word)| format!("{pod}={word:?}")).collect();
    verdicts.push(format!("{subject}={outcome:?}"));
    let said = match outcome {
        Outcome::Succeeded => format!("will count {subject} as succeeded"),
        Outcome::Failed => format!("will count {subject} as failed"),
        Outcome::Retry => format!("will try {subject} again"),
    };
    Ok(Edit::Write(RESOLVE, Some(verdicts.join(",").to_lowercase()), said))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubectl::snapshot::sample::{slot, task};

    #[test]
    fn only_work_that_is_still_to_come_can_be_skipped() {
        let skip = |stage, pod: &str| {
            let mut task = task("s3p", slot("1", stage));
            task.brakes.skip.insert("db-3".into());
            match decide(&task, &Order::Skip(vec![pod.into()])) {
                Ok(Edit::Write(SKIP, Some(value), _)) => value,
                other => other.unwrap_err().to_string(),
            }
        };
        assert_eq!(skip("starting", "db-2"), "db-2,db-3");
        assert_eq!(skip("resting", "db-1"), "db-1,db-3");
        assert_eq!(skip("starting", "db-0"), "cannot skip db-0: its work has ended");
        assert_eq!(skip("starting", "db-1"), "cannot skip db-1: its work is under way");
        assert!(skip("unknown", "db-1").contains("to be resolved"));
        assert!(skip("starting", "db-9").ends_with("db-0, db-1, db-2, db-3"));
    }

    #[test]
    fn a_verdict_waits_until_the_last_one_is_cleared() {
        let mut run = slot("1", "unknown");
        let order = Order::Resolve("db-1".into(), Outcome::Retry);
        assert!(
            matches!(decide(&task("s3p", run.clone()), &order), Ok(Edit::Write(_, Some(it), _)) if it == "db-1=retry")
        );
        run["resolved"] = true.into();
        assert_eq!(decide(&task("s3p", run), &order).unwrap(), Edit::TooSoon);
    }
}
