//! A task and the repair that passes it each keep their hooks, their clocks and their limits.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::status::Counts;
use kube_tasks::{
    Command, Context, Controller, Gate, Phase, Restart, Result, Roll, Work, async_trait,
};
use kube_tasks_testkit::Promises;
use serde_json::{Value, json};

use crate::harness::{Chore, Receiver, Scene};
use crate::podtask::scene::Scene as PodTasks;
use crate::podtask::story::{only, throughout};
use crate::runs::roll::{on_delete, removed};

fn roll() -> Work {
    Roll::new().work().settle(Duration::ZERO)
}

fn job(command: &str) -> Value {
    json!({"jobs": [{"command": command}]})
}

fn job_on(command: &str, pod: &str) -> Value {
    json!({"jobs": [{"command": command, "pods": {"names": [pod]}}]})
}

/// A command with a gate, and hooks that note themselves.
#[derive(Clone)]
struct Gated {
    work: Work,
    closed: Arc<AtomicBool>,
    hooks: Option<Receiver>,
}

impl Gated {
    fn new(work: Work) -> Self {
        Self { work, closed: Arc::default(), hooks: None }
    }
}

#[async_trait]
impl Command<Chore> for Gated {
    type Args = ();

    async fn work(&self, _: &Context<Chore>, (): ()) -> Result<Work> {
        Ok(self.work.clone())
    }

    async fn gate(&self, _: &Context<Chore>, (): &(), _: Option<&Pod>) -> Result<Gate> {
        Ok(if self.closed.load(SeqCst) { Gate::wait("it lags") } else { Gate::open() })
    }

    async fn before(&self, _: &Context<Chore>, (): &()) -> Result<()> {
        self.hooks.iter().for_each(|log| log.record("balancer off"));
        Ok(())
    }

    async fn after(&self, _: &Context<Chore>, (): &(), _: Counts) -> Result<()> {
        self.hooks.iter().for_each(|log| log.record("balancer on"));
        Ok(())
    }
}

#[tokio::test]
async fn a_passed_task_does_no_work_after_the_repairs_after_hook_has_undone_its_before() {
    let scene = Scene::new(2).await;
    let log = scene.receiver.clone();
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let hooked = |work| Gated { hooks: Some(log.clone()), ..Gated::new(work) };
    let mend = Restart::new().work().settle(Duration::ZERO).repair();
    let commands = Controller::new().command("work", hooked(log.polled()));
    let _operator = scene.start(commands.command("mend", hooked(mend)));
    scene.submit("backup", json!({})).await;
    scene.until_waiting("backup", "PodNotReady").await;
    scene.submit("mend", job_on("mend", "db-1")).await;
    scene.succeeded("backup").await;
    let calls = log.started();
    let before = calls.iter().take_while(|it| *it != "db-1").filter(|it| it.starts_with("bal"));
    assert_eq!(before.last().unwrap(), "balancer off", "{calls:?}");
}

#[tokio::test]
async fn a_task_that_is_passed_at_its_last_gate_does_not_time_out_meanwhile() {
    let (scene, mender) = (Scene::new(1).await, Receiver::default());
    let work = Gated::new(scene.receiver.polled().disruptive().settle(Duration::ZERO));
    let mend = mender.polled().disruptive().settle(Duration::ZERO).repair();
    scene.receiver.hold(&["db-0"]);
    mender.hold(&["db-0"]);
    let _operator =
        scene.start(Controller::new().command("work", work.clone()).command("mend", mend));
    scene.submit("t", json!({"timeouts": {"pod": "22s"}})).await;
    scene.receiver.until_started(1).await;
    work.closed.store(true, SeqCst);
    scene.receiver.release("db-0");
    scene.until_waiting("t", "GateClosed").await;
    scene.submit("mend", job("mend")).await;
    mender.until_started(1).await;
    tokio::time::sleep(Duration::from_secs(15)).await;
    work.closed.store(false, SeqCst);
    mender.release("db-0");
    scene.succeeded("mend").await;
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_task_that_is_passed_at_its_last_gate_runs_its_after_hook_after_the_repair() {
    let (scene, log) = (Scene::new(1).await, Receiver::default());
    let work = Gated::new(scene.receiver.polled().disruptive().settle(Duration::ZERO));
    let work = Gated { hooks: Some(log.clone()), ..work };
    let mend = log.polled().disruptive().settle(Duration::ZERO).repair();
    scene.receiver.hold(&["db-0"]);
    log.hold(&["db-0"]);
    let _operator =
        scene.start(Controller::new().command("work", work.clone()).command("mend", mend));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    work.closed.store(true, SeqCst);
    scene.receiver.release("db-0");
    scene.until_waiting("t", "GateClosed").await;
    scene.submit("mend", job("mend")).await;
    log.until_started(2).await;
    work.closed.store(false, SeqCst);
    throughout(20, async || assert_eq!(log.started(), ["balancer off", "db-0"])).await;
}

#[tokio::test]
async fn a_repair_passes_a_restart_that_a_budget_refuses() {
    let scene = PodTasks::with_db(3).await;
    scene.add_budget("db", json!({"maxUnavailable": 1})).await;
    scene.namespace.pod("db-2").hold_unready().await.unwrap();
    let _operator = scene.operator();
    scene.start("t", json!({"jobs": [{"restart": {}}], "maxUnavailable": 2})).await;
    scene.waits("t", "Refused", "").await;
    let mend = only("db-2", json!({"restart": {}, "repair": true}));
    scene.start("mend", json!({"jobs": [mend]})).await;
    scene.ends("mend", Phase::Succeeded).await;
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn a_routine_roll_leaves_a_primary_alone_that_catches_up_behind_a_gate() {
    let scene = on_delete(3).await;
    scene.namespace.pod("db-0").set_label("role", Some("primary")).await.unwrap();
    let work = Gated::new(scene.receiver.polled().disruptive().settle(Duration::ZERO));
    scene.receiver.hold(&["db-0"]);
    let _operator =
        scene.start(Controller::new().command("work", work.clone()).command("roll", roll()));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    work.closed.store(true, SeqCst);
    scene.receiver.release("db-0");
    scene.until_waiting("t", "GateClosed").await;
    scene.revise("2").await;
    let last = json!({"last": {"matchLabels": {"role": "primary"}}});
    scene.submit("roll", json!({"jobs": [{"command": "roll", "pods": last}]})).await;
    throughout(22, async || assert_eq!(removed(&scene), [""; 0])).await;
}

#[tokio::test]
async fn a_repair_takes_no_second_pod_while_the_passed_task_has_one_behind_its_gate() {
    let scene = on_delete(3).await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    let work = Gated::new(scene.receiver.polled().disruptive().settle(Duration::ZERO));
    scene.receiver.hold(&["db-0"]);
    let _operator =
        scene.start(Controller::new().command("work", work.clone()).command("roll", roll()));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    work.closed.store(true, SeqCst);
    scene.receiver.release("db-0");
    scene.until_waiting("t", "GateClosed").await;
    scene.revise("2").await;
    scene.submit("roll", job("roll")).await;
    scene.until_evicted(1).await;
    throughout(14, async || assert_eq!(scene.evicted(), ["db-0"])).await;
    work.closed.store(false, SeqCst);
    scene.succeeded("roll").await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2"]);
    promises.kept().unwrap();
}

#[tokio::test]
async fn two_repairs_behind_one_gate_take_turns_across_a_crash() {
    let scene = Scene::new(2).await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    let work = Gated::new(scene.receiver.polled().repair());
    work.closed.store(true, SeqCst);
    scene.receiver.hold(&["db-0"]);
    let operator = scene.start(Controller::new().command("work", work.clone()));
    scene.submit("a", json!({})).await;
    scene.until_waiting("a", "GateClosed").await;
    scene.submit("b", json!({})).await;
    scene.until_waiting("b", "GateClosed").await;
    tokio::time::sleep(Duration::from_secs(13)).await;
    operator.kill();
    work.closed.store(false, SeqCst);
    let _operator = scene.start(Controller::new().command("work", work.clone()));
    scene.receiver.until_started(1).await;
    throughout(5, async || assert_eq!(scene.receiver.started_count(), 1)).await;
    scene.receiver.release("db-0");
    scene.succeeded("a").await;
    scene.succeeded("b").await;
    assert_eq!((scene.receiver.peak(), scene.receiver.started_count()), (1, 4));
    promises.kept().unwrap();
}

#[tokio::test]
async fn a_queued_roll_with_a_later_job_passes_once_the_template_is_mended() {
    let scene = on_delete(2).await;
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let commands = Controller::new().command("work", scene.receiver.polled());
    let _operator = scene.start(commands.command("roll", roll()));
    scene.submit("backup", json!({})).await;
    scene.until_waiting("backup", "PodNotReady").await;
    scene.submit("mend", json!({"jobs": [{"command": "roll"}, {"command": "work"}]})).await;
    scene.until_waiting("mend", "Queued").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    scene.revise("mended").await;
    scene.succeeded("mend").await;
}
