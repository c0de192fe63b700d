//! Values, tasks in turn, built-ins that are wrapped, and errors that are classified once.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{Api, ResourceExt};
use kube_tasks::error::ErrorKind;
use kube_tasks::executors::{Delegate, Handle, RestartStatefulSet};
use kube_tasks::operator::Runnable;
use kube_tasks::rbac::rule;
use kube_tasks::store::{AnnotationLedger, LedgerStore, Saved, StoredLedger, TaskObject};
use kube_tasks::{
    Attempt, Command, Context, Controller, Error, Outcome, PodExecutor, Restart, Result, ValueKey,
    Work, annotations, async_trait,
};
use serde_json::json;

use crate::harness::{Chore, Scene};

const EPOCH: ValueKey<u32> = ValueKey::per_task("epoch");
const CHECKSUM: ValueKey<String> = ValueKey::per_pod("checksum").kept().max_bytes(16);

struct Snapshot;

#[async_trait]
impl Command<Chore> for Snapshot {
    type Args = ();

    async fn work(&self, _: &Context<Chore>, (): ()) -> Result<Work> {
        let take = |pod: Pod, attempt: Attempt| async move {
            let epoch = attempt.value(EPOCH)?.unwrap();
            attempt.set_value(CHECKSUM, &format!("{}@{epoch}", pod.name_any()))
        };
        Ok(Work::per_pod(take).stores(EPOCH).stores(CHECKSUM))
    }

    async fn before(&self, cx: &Context<Chore>, (): &()) -> Result<()> {
        cx.set_value(EPOCH, &7)
    }
}

#[tokio::test]
async fn values_go_from_a_hook_to_steps_to_a_later_job_and_to_status() {
    let scene = Scene::new(2).await;
    let receiver = scene.receiver.clone();
    let verify = move |_: Pod, attempt: Attempt| {
        receiver.record(&attempt.value(CHECKSUM).unwrap().unwrap());
        async { Ok(()) }
    };
    let controller = Controller::new().command("take", Snapshot);
    let _operator = scene.start(controller.command("verify", Work::per_pod(verify)));
    scene.submit("t", json!({"jobs": [{"command": "take"}, {"command": "verify"}]})).await;
    assert_eq!(json!(scene.succeeded("t").await.values), json!({"epoch": "7"}));
    assert_eq!(scene.receiver.started(), ["db-0@7", "db-1@7"]);
}

#[tokio::test]
async fn a_value_that_does_not_fit_fails_its_step_even_if_the_error_is_ignored() {
    let scene = Scene::new(1).await;
    let careless = |_: Pod, attempt: Attempt| async move {
        let _ = attempt.set_value(CHECKSUM, &"x".repeat(15));
        Ok(())
    };
    let controller = Controller::new().command("large", Work::per_pod(careless).stores(CHECKSUM));
    let _operator = scene.start(controller.command("stray", Work::per_pod(careless)));
    for (job, why) in
        [("large", "takes 17 bytes as JSON, and may have 16"), ("stray", "Work::stores")]
    {
        scene.submit(job, json!({"jobs": [{"command": job}]})).await;
        let message = scene.failed(job, "WorkFailed").await;
        assert!(message.contains(why), "{message}");
    }
}

#[tokio::test]
async fn one_run_goes_through_several_targets_in_turn() {
    let scene = Scene::new(1).await;
    scene.add_fleet("west").await;
    scene.namespace.stateful_set("west", 1).label("fleet", "west").create().await.unwrap();
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("second", json!({"fleet": "west", "after": ["first"]})).await;
    scene.submit("third", json!({"after": ["second"]})).await;
    scene.submit("loop", json!({"after": ["loop"]})).await;
    assert!(scene.until_waiting("second", "AwaitingTasks").await.contains("does not exist"));
    assert!(scene.failed("loop", "InvalidSpec").await.contains("loop -> loop"));

    scene.receiver.fail("west-0", Error::terminal("disk is full"));
    scene.submit("first", json!({"ttlAfterFinished": "0s"})).await;
    assert_eq!(scene.failed("third", "PrerequisiteFailed").await, "task second did not succeed");
    assert_eq!(scene.receiver.started(), ["db-0", "west-0"]);
}

async fn forbid_evictions(scene: &Scene) {
    let budget = json!({"metadata": {"name": "db"}, "spec": {"maxUnavailable": 0, "selector": {}}});
    let budget: PodDisruptionBudget = serde_json::from_value(budget).unwrap();
    scene.namespace.api().create(&Default::default(), &budget).await.unwrap();
}

/// Runs `work` while `db-1` is down, which must hold it, and then to its end.
async fn assert_replaces_within_the_budget(scene: &Scene, work: Work) {
    let before = scene.uids().await;
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let _operator = scene.run(work);
    scene.submit("t", json!({})).await;
    scene.until_waiting("t", "PodsUnavailable").await;
    assert_eq!(scene.uids().await, before);
    scene.namespace.pod("db-1").release().await.unwrap();
    scene.succeeded("t").await;
    for pod in scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap() {
        assert!(kube_tasks::pods::is_ready(&pod) && pod.uid().unwrap() != before[&pod.name_any()]);
    }
}

#[tokio::test]
async fn a_restart_is_disruptive_and_by_deletion_passes_a_budget_of_zero() {
    let scene = Scene::new(2).await;
    forbid_evictions(&scene).await;
    assert_replaces_within_the_budget(&scene, Restart::new().by_deletion().work()).await;
}

#[tokio::test]
async fn an_eviction_obeys_the_budget_that_a_later_deletion_would_pass() {
    let scene = Scene::new(2).await;
    forbid_evictions(&scene).await;
    let passing = Restart::new().by_deletion();
    let drain = scene.receiver.blocking().disruptive();
    let restart = Restart::new().work().then(passing.work());
    let _operator = scene.run(drain.then(restart));
    scene.submit("t", json!({})).await;
    assert!(scene.until_waiting("t", "Refused").await.contains("disruption budget"));
    assert!(scene.proxy.writes().iter().all(|it| it.verb != kube_tasks_testkit::Verb::Delete));
}

#[tokio::test]
async fn work_of_ones_own_that_replaces_its_pod_waits_for_the_successor() {
    let scene = Scene::new(2).await;
    let shut_down = |pod: Pod, attempt: Attempt| async move {
        assert!(attempt.pods().await?.iter().all(kube_tasks::pods::is_ready));
        let pods = Api::<Pod>::namespaced(attempt.client().clone(), &pod.namespace().unwrap());
        pods.delete(&pod.name_any(), &Default::default()).await?;
        Err::<(), _>(Error::unknown("the connection was reset"))
    };
    assert_replaces_within_the_budget(&scene, Work::per_pod(shut_down).replaces_pod()).await;
}

/// Forgets to pass on what its executor does to the pod.
struct Forgetful(Restart);

#[async_trait]
impl PodExecutor for Forgetful {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.start(pod, attempt).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.poll(pod, attempt, handle).await
    }
}

#[tokio::test]
async fn a_built_in_refuses_to_run_where_the_engine_has_made_no_room_for_it() {
    let scene = Scene::new(1).await;
    let controller = Controller::new().command("restart", Work::per_pod(Forgetful(Restart::new())));
    let _operator =
        scene.start(controller.command("roll", Work::per_pod(RestartStatefulSet::new())));
    for (job, cure) in [("restart", "PodExecutor::impact"), ("roll", "Work::per_set")] {
        scene.submit(job, json!({"jobs": [{"command": job}]})).await;
        assert!(scene.failed(job, "WorkFailed").await.contains(cure));
    }
    assert!(scene.evicted().is_empty());
}

#[derive(Debug)]
struct DriverError;

impl std::fmt::Display for DriverError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("read-only transaction")
    }
}

impl std::error::Error for DriverError {}

#[tokio::test]
async fn an_error_that_is_classified_once_is_retried_and_a_closure_can_skip() {
    let scene = Scene::new(1).await;
    let work = Work::per_pod(|_: Pod, attempt: Attempt| async move {
        if attempt.number() == 1 {
            Err(DriverError)?;
        }
        Ok(Outcome::Skipped("nothing to do".into()))
    });
    let controller = Controller::new().classify(|DriverError| Some(ErrorKind::NoEffect));
    let _operator = scene.start(controller.command("work", work));
    scene.submit("t", json!({"retryDelay": "10ms"})).await;
    let pod = scene.succeeded("t").await.pods.remove(0);
    assert_eq!((pod.attempts, pod.message.as_deref()), (Some(2), Some("nothing to do")));
}

/// Stores each ledger backwards.
#[derive(Default)]
struct Mirrored(AnnotationLedger);

#[async_trait]
impl LedgerStore for Mirrored {
    async fn load(&self, task: &TaskObject<'_>) -> Result<Option<StoredLedger>> {
        let turn = |it: StoredLedger| {
            StoredLedger::new(it.bytes().iter().rev().copied().collect(), it.version())
        };
        Ok(self.0.load(task).await?.map(turn))
    }

    async fn save(
        &self,
        task: &TaskObject<'_>,
        ledger: &[u8],
        over: Option<&str>,
    ) -> Result<Saved> {
        self.0.save(task, &ledger.iter().rev().copied().collect::<Vec<_>>(), over).await
    }
}

#[tokio::test]
async fn a_store_can_wrap_the_default_one() {
    let scene = Scene::new(2).await;
    let controller =
        || Controller::new().command("work", scene.receiver.polled()).store(Mirrored::default());
    scene.receiver.hold(&["db-1"]);
    let first = scene.start(controller());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(2).await;
    first.kill();
    scene.receiver.release("db-1");
    let _second = scene.start(controller());
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
    assert!(scene.task("t").await.annotations()[annotations::LEDGER].ends_with(r#"3:"tamrof"{"#));
}

#[test]
fn a_controller_gathers_the_rights_of_its_executors() {
    let plain = Controller::<Chore>::new().rules();
    let controller = Controller::<Chore>::new().command("restart", Restart::new().work());
    let mut rules = controller.command("rotate", Work::once(Delegate::new("a", "b"))).rules();
    rules.retain(|rule| !plain.contains(rule));
    let on_target = rule("test.kube-tasks.io", &["fleets"], &["patch"]);
    let evicts = rule("", &["pods/eviction"], &["create"]);
    assert_eq!(rules, [on_target, rule("", &["pods"], &["get", "patch", "delete"]), evicts]);
}
