//! `trigger`. It asks the operator for the task, and so needs no right but `patch` on the schedule.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube_tasks::annotations::TRIGGER;
use kube_tasks::schedule::triggered_task;
use kube_tasks::store::AnnotationStore;
use kube_tasks::{conditions, names};
use kube_tasks_core::schedule::Record;
use kube_tasks_core::signature::{TRIGGERED_BY, sign};
use kube_tasks_core::well_known;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::args::Follow;
use super::{run, schedules};
use crate::kubectl::cluster::kinds;
use crate::kubectl::cluster::session::{FIELD_MANAGER, Session};
use crate::kubectl::failure::{Exit, Failure, Result, fail};
use crate::kubectl::output::{hints, terminal};
use crate::kubectl::snapshot::TaskSnapshot;

const POLL: Duration = Duration::from_millis(100);
const RECORD: AnnotationStore<Record> = AnnotationStore::new(well_known::TICKS);

struct Request<'a> {
    session: &'a Session,
    schedule: &'a str,
    /// The value of the annotation.
    value: String,
    task: String,
    deadline: Instant,
}

/// The task is no tick: the schedule owns it, but neither counts it nor waits for it.
pub async fn trigger(session: &Session, reference: &str, follow: &Follow) -> Result<Exit> {
    let schedule = schedules::name_in(reference)?;
    let value = format!("{}/{}", Timestamp::now(), std::process::id());
    let (task, deadline) =
        (triggered_task(schedule, &value), Instant::now() + session.flags.operator_timeout);
    let request = Request { session, schedule, value, task, deadline };
    request.submit().await?;
    let served = tokio::select! {
        served = request.await_task() => Some(served),
        Ok(()) = tokio::signal::ctrl_c() => None,
    };
    if !matches!(served, Some(Ok(()))) {
        let fate = request.give_up(follow).await;
        let Some(Err(failure)) = served else {
            terminal::warn(fate);
            return Ok(Exit::Interrupted);
        };
        return fail(format!("{failure}; {fate}"));
    }
    match session.call(session.api(&kinds::pod_task()).get(&request.task)).await {
        Ok(task) => {
            run::see_through(
                session,
                TaskSnapshot::new(&kinds::pod_task(), task),
                "created",
                follow,
            )
            .await
        }
        Err(failure) if failure.code == Some(403) => {
            session.say(format!("podtask/{} created", request.task));
            terminal::warn("you may not read podtasks, so its result is not awaited");
            Ok(Exit::Success)
        }
        Err(failure) => fail(format!("podtask/{} was created, but {failure}", request.task)),
    }
}

/// How far a request has come.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It was overwritten or removed.
    Lost,
    Asked,
    Taken,
    Served,
}

fn stage(schedule: &DynamicObject, value: &str) -> Stage {
    let record = RECORD.read(&schedule.metadata).ok().flatten();
    let (triggers, id) = (record.unwrap_or_default().triggers, names::digest(value));
    if triggers.served.contains(&id) {
        Stage::Served
    } else if triggers.owed.is_some_and(|owed| owed.id == id) {
        Stage::Taken
    } else if schedule.annotations().get(TRIGGER).is_some_and(|asked| asked == value) {
        Stage::Asked
    } else {
        Stage::Lost
    }
}

/// Whether the schedule has a request that has no task yet.
fn is_busy(schedule: &DynamicObject) -> bool {
    schedule.annotations().get(TRIGGER).is_some_and(|value| stage(schedule, value) != Stage::Served)
}

impl Request<'_> {
    async fn patch(&self, patch: Value, dry_run: bool) -> Result<DynamicObject> {
        let params = PatchParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..Default::default()
        };
        let api = self.session.api(&kinds::schedule());
        match self.session.call(api.patch(self.schedule, &params, &Patch::Merge(patch))).await {
            Err(failure) if failure.code == Some(404) => {
                Err(schedules::absent(self.session, self.schedule))
            }
            answer => answer,
        }
    }

    /// A patch that changes nothing needs no right to `get`.
    async fn read(&self) -> Result<DynamicObject> {
        self.patch(json!({}), true).await
    }

    /// Returns `false` if the schedule has changed since it was `seen`.
    async fn annotate(
        &self,
        seen: &DynamicObject,
        [value, signature]: [Option<&str>; 2],
    ) -> Result<bool> {
        let annotations = json!({TRIGGER: value, TRIGGERED_BY: signature});
        let metadata =
            json!({"resourceVersion": seen.resource_version(), "annotations": annotations});
        match self.patch(json!({ "metadata": metadata }), false).await {
            Err(failure) if failure.code == Some(409) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// It waits its turn, since a request that is overwritten would be lost.
    async fn submit(&self) -> Result<()> {
        let signature = self.session.user().await?.map(|user| sign(&self.value, &user));
        let unsure = |failure: Failure| match failure.code {
            Some(400..500) => failure,
            _ => Failure::new(format!(
                "{failure}; it may run all the same, so see `{}` first",
                hints::task(self.session.namespace(), "list")
            )),
        };
        loop {
            let seen = self.read().await?;
            let asking = [Some(&*self.value), signature.as_deref()];
            if !is_busy(&seen) && self.annotate(&seen, asking).await.map_err(unsure)? {
                return Ok(());
            } else if self.deadline < Instant::now() {
                return fail("an earlier trigger still awaits its task; nothing was asked for");
            }
            sleep(POLL).await;
        }
    }

    async fn await_task(&self) -> Result<()> {
        loop {
            let seen = self.read().await?;
            let stage = stage(&seen, &self.value);
            if stage == Stage::Served {
                return Ok(());
            } else if stage == Stage::Lost {
                return fail("somebody has changed the annotation");
            } else if self.deadline < Instant::now() {
                let status = schedules::status(&seen);
                let ready = conditions::find(&status.conditions, "Ready");
                return fail(match ready.filter(|it| it.reason == "WriteFailed") {
                    Some(trouble) => trouble.message.clone(),
                    None => {
                        "no operator has answered; is podtask-operator running, and up to date?"
                            .into()
                    }
                });
            }
            sleep(POLL).await;
        }
    }

    /// Returns what has become of the request.
    async fn give_up(&self, follow: &Follow) -> String {
        match self.withdraw(follow).await {
            Ok(None) => "the trigger was withdrawn, and will not run".to_owned(),
            Ok(Some(Stage::Lost)) => {
                "no operator was seen to take the trigger, so it is lost".to_owned()
            }
            Ok(Some(_)) => format!("the trigger stands, and will run as podtask/{}", self.task),
            Err(why) => format!("the trigger could not be withdrawn, so it may run: {why}"),
        }
    }

    /// Returns the request's stage, if it stays as it is.
    async fn withdraw(&self, follow: &Follow) -> Result<Option<Stage>> {
        loop {
            let seen = self.read().await?;
            let stage = stage(&seen, &self.value);
            if follow.detach || stage != Stage::Asked {
                return Ok(Some(stage));
            } else if self.annotate(&seen, [None; 2]).await? {
                return Ok(None);
            }
        }
    }
}
