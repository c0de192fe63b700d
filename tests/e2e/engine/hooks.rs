//! The after hook and the executor's cancel are owed, whatever happens to the operator.

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::executors::Handle;
use kube_tasks::status::Counts;
use kube_tasks::{
    Attempt, Command, Context, Controller, Error, Outcome, PodExecutor, Result, Work, annotations,
    async_trait,
};
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::{Chore, Operator, Receiver, Scene};

/// Work that runs until it is cancelled, between hooks. The receiver counts each call.
#[derive(Clone)]
struct Endless(Receiver);

#[async_trait]
impl Command<Chore> for Endless {
    type Args = ();

    async fn work(&self, _: &Context<Chore>, (): ()) -> Result<Work> {
        Ok(Work::per_pod(self.clone()))
    }

    async fn after(&self, _: &Context<Chore>, (): &(), _: Counts) -> Result<()> {
        self.0.run("after", "").await
    }
}

#[async_trait]
impl PodExecutor for Endless {
    async fn start(&self, _: &Pod, _: &Attempt) -> Result<Outcome> {
        self.0.record("start");
        Ok(Outcome::Running(Handle::new("endless")))
    }

    async fn poll(&self, _: &Pod, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        Ok(Outcome::Running(handle.clone()))
    }

    async fn cancel(&self, _: &Pod, _: &Attempt, _: &Handle) -> Result<Outcome> {
        self.0.record("cancel");
        Ok(Outcome::Failed(Error::terminal("stopped")))
    }
}

fn start(scene: &Scene) -> Operator {
    scene.start(Controller::new().command("work", Endless(scene.receiver.clone())))
}

async fn until_running(scene: &Scene) {
    let running = |pod: &kube_tasks::status::TaskPodStatus| {
        pod.state == kube_tasks::status::PodState::Running
    };
    scene.until("t", |status| status.pods.iter().any(running)).await;
}

#[tokio::test]
async fn a_task_that_was_deleted_during_a_long_downtime_is_cancelled_and_cleaned_up() {
    let scene = Scene::new(1).await;
    let operator = start(&scene);
    scene.submit("t", json!({"timeouts": {"grace": "1s", "call": "3s"}})).await;
    until_running(&scene).await;
    operator.kill();
    scene.delete("t").await;
    let deleted = scene.task("t").await.metadata.deletion_timestamp.unwrap().0;
    let lapsed =
        || async { (jiff::Timestamp::now().duration_since(deleted).as_secs() > 7).then_some(()) };
    eventually("the grace and two call timeouts to pass", lapsed).await.unwrap();

    let _operator = start(&scene);
    scene.until_gone("t").await;
    assert_eq!(scene.receiver.started(), ["start", "cancel", "after"]);
}

#[tokio::test]
async fn an_after_hook_outlasts_the_retries_of_the_work() {
    let scene = Scene::new(1).await;
    (0..2).for_each(|_| scene.receiver.fail("after", Error::possible_effect("no leader")));
    let _operator = start(&scene);
    scene.submit("t", json!({"retries": 0})).await;
    until_running(&scene).await;
    scene.annotate("t", annotations::CANCEL, "true").await;
    assert!(!scene.failed("t", "Cancelled").await.contains("hook"));
    assert_eq!(scene.receiver.started(), ["start", "cancel", "after", "after", "after"]);
}

#[tokio::test]
async fn an_after_hook_that_is_given_up_is_a_warning_of_its_own() {
    let scene = Scene::new(1).await;
    (0..100).for_each(|_| scene.receiver.fail("after", Error::possible_effect("no leader")));
    let _operator = start(&scene);
    scene.submit("t", json!({"retries": 0, "timeouts": {"hook": "1s"}})).await;
    until_running(&scene).await;
    scene.annotate("t", annotations::CANCEL, "true").await;
    scene.failed("t", "Cancelled").await;
    let warning = scene.event("t", "HookFailed").await;
    assert_eq!(warning.type_.as_deref(), Some("Warning"));
    assert!(warning.note.unwrap().contains("no leader"));
}
