//! What is said of one part of a sequence holds for that part, and work runs once.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{CustomResource, CustomResourceExt};
use kube_tasks::pods::SelectedPods;
use kube_tasks::{
    Attempt, Controller, Error, Phase, RetryPolicy, TargetRef, Task, TaskJob, TaskStatus, Work,
};
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::{Operator, Receiver, Scene};

#[tokio::test]
async fn cleanup_is_owed_only_by_work_that_has_begun() {
    let (scene, upgrade, rolled_back, undrained) =
        (Scene::new(1).await, Receiver::default(), Receiver::default(), Receiver::default());
    scene.receiver.fail("db-0", Error::terminal("no"));
    upgrade.fail("db-0", Error::terminal("no"));
    let work =
        scene.receiver.blocking().then(upgrade.blocking().on_failure(rolled_back.blocking()));
    let _operator = scene.run(work.finally(undrained.blocking()));
    for (task, rollbacks) in [("drain-fails", 0), ("upgrade-fails", 1)] {
        scene.submit(task, json!({})).await;
        scene.failed(task, "WorkFailed").await;
        assert_eq!(
            (rolled_back.started_count(), undrained.started_count()),
            (rollbacks, rollbacks + 1)
        );
    }
}

#[tokio::test]
async fn a_later_step_that_is_a_repair_makes_its_sequence_one() {
    let scene = Scene::new(1).await;
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    let _operator = scene.run(scene.receiver.blocking().then(scene.receiver.blocking().repair()));
    scene.submit("t", json!({"timeouts": {"pod": "2s"}})).await;
    scene.succeeded("t").await;
}

#[tokio::test]
async fn each_step_keeps_its_own_timeout() {
    let scene = Scene::new(1).await;
    let hangs = Work::per_pod(|_, attempt: Attempt| async move {
        attempt.stop_requested().await;
        Err::<(), _>(Error::terminal("stopped"))
    });
    let _operator =
        scene.run(hangs.attempt_timeout(Duration::from_secs(1)).then(scene.receiver.blocking()));
    scene.submit("t", json!({})).await;
    assert!(scene.failed("t", "WorkFailed").await.contains("timed out"));
}

#[tokio::test]
async fn each_step_keeps_its_own_retry_policy() {
    let (scene, once) = (Scene::new(1).await, Receiver::default());
    once.fail("db-0", Error::no_effect("no"));
    let eager = scene.receiver.blocking().retry(RetryPolicy::exponential(5, Duration::ZERO));
    let _operator = scene.run(eager.then(once.blocking().retry(RetryPolicy::never())));
    scene.submit("t", json!({})).await;
    scene.failed("t", "WorkFailed").await;
    assert_eq!(once.started_count(), 1);
}

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Sortie", namespaced)]
#[kube(status = "TaskStatus")]
struct SortieSpec {
    pods: LabelSelector,
}

impl Task for Sortie {
    type Target = SelectedPods;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::selecting(&self.spec.pods)
    }

    fn jobs(&self) -> Vec<TaskJob> {
        vec![TaskJob::new("flush"), TaskJob::new("snapshot")]
    }
}

#[tokio::test]
async fn work_on_a_selector_with_a_comma_runs_once_across_a_restart() {
    let (scene, snapshots) = (Scene::new(1).await, Receiver::default());
    scene.cluster.install_crd(Sortie::crd()).await.unwrap();
    let start = || {
        let taken = snapshots.clone();
        let snapshot = Work::once(move |_| {
            taken.record("snapshot");
            async { Ok(()) }
        });
        let commands = Controller::<Sortie>::new().command("flush", scene.receiver.polled());
        let commands = commands.command("snapshot", snapshot);
        Operator::start(commands, scene.namespace.name(), scene.proxy.config())
    };
    scene.receiver.hold(&["db-0"]);
    let operator = start();
    let pods =
        serde_json::from_value(json!({"matchLabels": {"fleet": "db", "rack": "a"}})).unwrap();
    let sorties = scene.namespace.api::<Sortie>();
    sorties.create(&Default::default(), &Sortie::new("t", SortieSpec { pods })).await.unwrap();
    scene.receiver.until_started(1).await;
    operator.kill();
    scene.receiver.release("db-0");
    let _operator = start();
    let ended =
        || async { sorties.get("t").await.unwrap().status?.phase.filter(|it| it.is_final()) };
    let phase = eventually("the end", ended).await.unwrap();
    assert_eq!((phase, snapshots.started_count()), (Phase::Succeeded, 1));
}
