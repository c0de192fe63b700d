//! `run` and `plan`

use kube::ResourceExt;
use kube::api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions};
use kube::core::Request;
use kube_tasks::Phase;
use kube_tasks_core::signature::CREATED_BY;
use kube_tasks_core::time::parse_duration;
use serde_json::{Value, json};

use super::args::Follow;
use super::run_args::RunArgs;
use super::watch;
use crate::kubectl::cluster::kinds::{self, pod_task};
use crate::kubectl::cluster::session::{FIELD_MANAGER, Session};
use crate::kubectl::failure::{Exit, Result, fail};
use crate::kubectl::flags::{Format, Globals};
use crate::kubectl::output::terminal::{self, Line, Stream, Tone};
use crate::kubectl::output::{hints, panel};
use crate::kubectl::snapshot::TaskSnapshot;

/// Has the operator remove a plan whose `kubectl task` was killed.
const PLAN_TTL: &str = "1m";
const NOT_WITHDRAWN: &str = "the task could not be withdrawn, so it may run";
const UNKNOWN: &str = "strict decoding error: unknown field";

pub async fn print(run_args: &RunArgs, flags: &Globals) -> Result<Exit> {
    let target = match run_args.offline_target() {
        Some(target) => target,
        None => run_args.live_target(&Session::connect(flags).await?).await?,
    };
    let mut task = run_args.task(target)?;
    task.metadata.namespace = flags.namespaces.first().cloned();
    terminal::object(flags.output.unwrap_or(Format::Yaml), &task)?;
    Ok(Exit::Success)
}

pub async fn run(session: &Session, run_args: &RunArgs, follow: &Follow) -> Result<Exit> {
    let mut task = owned_by_target(run_args.task(run_args.live_target(session).await?)?);
    outlast_reading(&mut task, follow);
    see_through(session, submit(session, task, Write::Real).await?, "created", follow).await
}

/// A task's output goes with it, and is read after its end.
fn outlast_reading(task: &mut DynamicObject, follow: &Follow) {
    let ttl = task.data["spec"].get_mut("ttlAfterFinished").filter(|_| !follow.detach);
    let is_brief = |ttl: &&mut Value| {
        ttl.as_str().and_then(|it| parse_duration(it).ok()).is_some_and(|it| it.as_secs() < 10)
    };
    if let Some(ttl) = ttl.filter(is_brief) {
        *ttl = json!("10s");
    }
}

/// Nothing applies such a task again, so it can safely go when its target does.
pub fn owned_by_target(mut task: DynamicObject) -> DynamicObject {
    task.data["spec"]["ownedByTarget"] = json!(true);
    task
}

/// Says that a task was just `created`, and watches it.
pub async fn see_through(
    session: &Session,
    task: TaskSnapshot,
    created: &str,
    follow: &Follow,
) -> Result<Exit> {
    let name = task.reference();
    let waiting = async {
        session.say(format!("{name} {created}"));
        watch::until(session, task.clone(), |task, _| task.is_picked_up()).await
    };
    let seen = tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => None,
        seen = waiting => Some(seen),
    };
    let task = match seen {
        Some(Ok(task)) => task,
        Some(Err(failure)) if follow.detach => {
            return fail(format!("{failure}; the task stays until it runs or is deleted"));
        }
        None if follow.detach => return Ok(Exit::Interrupted),
        // Nobody would be watching, or expect it, when an operator comes.
        Some(Err(failure)) => match withdraw(session, &task).await {
            Ok(Some(picked_up)) => picked_up,
            Ok(None) => {
                return fail(format!("{failure}; the task was withdrawn, and will not run"));
            }
            Err(why) => return fail(format!("{failure}; {NOT_WITHDRAWN}: {why}")),
        },
        None => {
            Stream::Err.line(match withdraw(session, &task).await {
                Ok(Some(_)) => watch::goes_on(&task),
                Ok(None) => Line::new(Tone::Plain, format!(" {name} was withdrawn")),
                Err(why) => Line::new(Tone::Notice, format!(" {NOT_WITHDRAWN}: {why}")),
            });
            return Ok(Exit::Interrupted);
        }
    };
    if !follow.detach || task.end.is_some() {
        return watch::with_output(session, task).await;
    }
    session.say(format!(
        "To follow it: {}",
        hints::task(session.namespace(), &format!("watch {name}"))
    ));
    session.show(&task.object)?;
    Ok(Exit::Success)
}

/// Deletes the task, or returns it if an operator has picked it up after all.
pub async fn withdraw(session: &Session, task: &TaskSnapshot) -> Result<Option<TaskSnapshot>> {
    let (api, name) = (session.api(&task.kind), task.object.name_any());
    loop {
        let live = session.call(api.get(&name)).await?;
        if live.uid() != task.object.uid() {
            return fail("another task has taken its name");
        }
        let live = TaskSnapshot::new(&task.kind, live);
        if live.is_picked_up() {
            return Ok(Some(live));
        }
        // An operator writes to a task before it does any work.
        let (uid, resource_version) = (live.object.uid(), live.object.resource_version());
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        match session.call(api.delete(&name, &params)).await {
            Err(failure) if failure.code == Some(409) => {}
            deleted => return deleted.map(|_| None),
        }
    }
}

pub async fn plan(session: &Session, run_args: &RunArgs) -> Result<Exit> {
    let mut draft = run_args.task(run_args.live_target(session).await?)?;
    draft.metadata.name = None;
    draft.metadata.generate_name = Some("plan-".to_owned());
    for (field, value) in [("dryRun", json!(true)), ("ttlAfterFinished", json!(PLAN_TTL))] {
        draft.data["spec"][field] = value;
    }
    let task = submit(session, draft, Write::Real).await?;
    let waiting = watch::until(session, task.clone(), |it, _| it.settled || it.wait.is_some());
    let result = tokio::select! {
        result = waiting => Some(result),
        Ok(()) = tokio::signal::ctrl_c() => None,
    };
    discard(session, &task).await;
    let Some(task) = result.transpose()? else { return Ok(Exit::Interrupted) };
    match (&task.end, &task.wait) {
        (Some(end), _) if task.phase() == Phase::Planned => {
            let lines: Vec<_> = end.message.lines().map(|it| Line::new(Tone::Plain, it)).collect();
            session.prose().lines(&lines);
        }
        (None, Some(wait)) => {
            return fail(format!("cannot plan: {}{}", wait.reason, panel::particulars(wait)));
        }
        _ => session.prose().lines(&panel::verdict(&task)),
    }
    session.show(&task.object)?;
    Ok(task.phase().into())
}

async fn discard(session: &Session, task: &TaskSnapshot) {
    let preconditions = Some(Preconditions { uid: task.object.uid(), resource_version: None });
    let params = DeleteParams { preconditions, ..DeleteParams::default() };
    let (api, name) = (session.api(&task.kind), task.object.name_any());
    if let Err(failure) = session.call(api.delete_opt(&name, &params)).await {
        terminal::warn(format!(
            "{} is left for the operator to delete: {failure}",
            task.reference()
        ));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Real,
    /// The API server checks it, and stores nothing.
    DryRun,
}

pub async fn submit(session: &Session, task: DynamicObject, write: Write) -> Result<TaskSnapshot> {
    match create(session, &pod_task(), task, write).await {
        Err(failure) if matches!(failure.code, Some(403 | 404)) => {
            kinds::named(session, "podtasks.kube-tasks.io").await.and(Err(failure))
        }
        result => result,
    }
}

/// Strictly, since a CRD that is too old would drop a field such as `finally` in silence.
pub async fn create(
    session: &Session,
    kind: &ApiResource,
    mut task: DynamicObject,
    write: Write,
) -> Result<TaskSnapshot> {
    task.annotations_mut().extend(session.user().await?.map(|user| (CREATED_BY.to_owned(), user)));
    let params = PostParams {
        field_manager: Some(FIELD_MANAGER.to_owned()),
        dry_run: write == Write::DryRun,
    };
    let collection = Request::new(session.api(kind).resource_url());
    let mut request = collection.create(&params, serde_json::to_vec(&task)?)?;
    *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri()).parse()?;
    match session.call(session.client.request(request)).await {
        Ok(created) => Ok(TaskSnapshot::new(kind, created)),
        Err(failure) if failure.code == Some(400) && failure.to_string().contains(UNKNOWN) => {
            fail(format!("{failure}; the cluster's CRD is older than this plugin, so upgrade it"))
        }
        Err(failure) if write == Write::Real && failure.code.is_none_or(|code| code >= 500) => {
            fail(format!(
                "{failure}; the task may exist all the same, so see `{}` first",
                hints::task(session.namespace(), "list")
            ))
        }
        Err(failure) => Err(failure),
    }
}
