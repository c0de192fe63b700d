//! A step goes on from its checkpoint, whatever has stopped it.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::RunJob;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::*;
use kube_tasks_testkit::eventually;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::harness::{Fleet, Operator, Receiver, Scene};

/// A database with 256 slots, which moves as many as it is allowed to.
#[derive(Clone)]
struct Slots {
    moved: Receiver,
    allowed: Arc<Semaphore>,
}

impl Slots {
    fn of(scene: &Scene) -> Self {
        Self { moved: scene.receiver.clone(), allowed: Arc::new(Semaphore::new(0)) }
    }

    fn work(&self) -> Work {
        async fn rebalance(slots: Slots, attempt: Attempt) -> Result<()> {
            for slot in attempt.last_checkpoint()?.unwrap_or(0)..256 {
                slots.allowed.acquire().await.unwrap().forget();
                slots.moved.record(&slot.to_string());
                attempt.progress(slot + 1, 256);
                attempt.checkpoint(&(slot + 1))?;
            }
            Ok(())
        }
        Work::once(with_state(self, rebalance)).resumable()
    }

    fn assert_each_moved_once(&self) {
        assert_eq!(self.moved.started(), Vec::from_iter((0..256).map(|slot| slot.to_string())));
    }
}

async fn until_progress(scene: &Scene, done: usize) {
    scene.until("t", |status| status.progress == Some(format!("{done}/256"))).await;
}

#[tokio::test]
async fn more_restarts_than_it_has_tries_cost_no_slot_and_double_none() {
    let scene = Scene::new(1).await;
    let slots = Slots::of(&scene);
    scene.submit("t", json!({"timeouts": {"grace": "1s"}})).await;
    for round in 1..=6 {
        let operator = scene.run(slots.work());
        slots.allowed.add_permits(40);
        until_progress(&scene, 40 * round).await;
        operator.kill();
    }
    let _operator = scene.run(slots.work());
    slots.allowed.add_permits(256);
    scene.succeeded("t").await;
    slots.assert_each_moved_once();
    let ledgers = scene.proxy.writes().into_iter().filter(|it| it.resource == "chores").count();
    assert!(ledgers < 100, "{ledgers} writes for 256 checkpoints");
}

/// Lets one slot after another move until `stopped` holds.
async fn trickle(slots: &Slots, stopped: impl AsyncFn() -> bool) {
    let step = || async {
        slots.allowed.add_permits(usize::from(slots.allowed.available_permits() == 0));
        stopped().await.then_some(())
    };
    eventually("the step to stop", step).await.unwrap();
}

#[tokio::test]
async fn a_pause_stops_it_at_a_checkpoint_and_it_goes_on_from_there() {
    let scene = Scene::new(1).await;
    let slots = Slots::of(&scene);
    let _operator = scene.run(slots.work());
    scene.submit("t", json!({})).await;
    slots.allowed.add_permits(31);
    until_progress(&scene, 31).await;
    scene.annotate("t", annotations::PAUSED, "true").await;
    trickle(&slots, async || scene.ledger("t").await.contains(r#""suspended":true"#)).await;

    let stopped_at = slots.moved.started_count();
    slots.allowed.add_permits(256);
    scene.until_waiting("t", "Paused").await;
    until_progress(&scene, stopped_at).await;
    scene.sync().await;
    assert_eq!(slots.moved.started_count(), stopped_at);
    scene.annotate("t", annotations::PAUSED, json!(null)).await;
    scene.succeeded("t").await;
    slots.assert_each_moved_once();
}

#[tokio::test]
async fn a_new_key_ends_it_at_a_checkpoint() {
    let scene = Scene::new(1).await;
    let (slots, next) = (Slots::of(&scene), Receiver::default());
    let commands =
        Controller::<Run>::new().command("move", slots.work()).command("next", next.polled());
    let (runs, engine) = TaskSync::new(commands);
    let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let sync = |job: &'static str| runs.sync(&owner, DesiredRun::new("layout", job).job(job));
    slots.allowed.add_permits(31);
    let shown = || async { sync("move").await.status.progress.filter(|it| it == "31/256") };
    eventually("its progress", shown).await.unwrap();

    trickle(&slots, async || sync("next").await.phase() == Phase::Succeeded).await;
    assert_eq!(next.started(), ["db-0"]);
    assert!(slots.moved.started_count() < 256);
}

#[tokio::test]
async fn a_checkpoint_that_is_too_large_or_not_expected_fails_its_step() {
    let scene = Scene::new(1).await;
    let storing = |bytes| {
        Work::once(move |attempt: Attempt| async move { attempt.checkpoint(&"x".repeat(bytes)) })
    };
    let controller =
        Controller::new().command("large", storing(1023).resumable()).command("plain", storing(1));
    let _operator = scene.start(controller);
    for (name, cause) in [("large", "1024"), ("plain", "resumable")] {
        scene.submit(name, json!({"jobs": [{"command": name}]})).await;
        let why = scene.failed(name, "WorkFailed").await;
        assert!(why.contains(cause), "{why}");
    }
}

#[tokio::test]
async fn a_wait_for_the_server_ends_with_its_attempt_and_says_for_what() {
    let scene = Scene::new(1).await;
    let waits = async |attempt: Attempt| attempt.until("the save", async || Ok(None::<()>)).await;
    let _operator = scene.run(Work::once(waits));
    scene.submit("t", json!({"retries": 0, "timeouts": {"attempt": "1s"}})).await;
    let why = scene.failed("t", "WorkFailed").await;
    assert!(why.contains("stopped while waiting for the save"), "{why}");
}

#[tokio::test]
async fn one_job_runs_for_a_set_that_is_stopped() {
    let scene = Scene::new(0).await;
    let spec = json!({"template": {"spec": {"containers": [{"name": "fsck", "image": "fsck"}]}}});
    let work = || RunJob::once(serde_json::from_value(spec.clone()).unwrap());
    let operator = scene.run(work());
    scene.submit("t", json!({})).await;
    let pods = scene.namespace.api::<Pod>();
    let created = || async { pods.list(&Default::default()).await.unwrap().items.pop() };
    let worker =
        scene.namespace.pod(&eventually("the Job's pod", created).await.unwrap().name_any());
    operator.kill();
    let _operator = scene.run(work());
    worker.ready().await.unwrap();
    assert_eq!(
        scene.namespace.api::<Job>().list(&Default::default()).await.unwrap().items.len(),
        1
    );
    worker.exit(0).await.unwrap();
    scene.succeeded("t").await;
    let writes = scene.proxy.writes();
    assert!(writes.iter().filter(|it| it.resource == "jobs" && it.code == Some(201)).count() <= 1);
}
