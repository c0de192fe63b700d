//! The queue, the claim and the plan that admission fixes.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::Patch;
use kube::{CustomResource, CustomResourceExt};
use kube_tasks::status::PodState;
use kube_tasks::{Controller, TargetRef, Task, TaskJob, TaskStatus};
use kube_tasks_testkit::{Fault, eventually};
use serde_json::json;

use crate::harness::{Fleet, Operator, Scene, waits_for};

#[tokio::test]
async fn tasks_of_one_second_run_in_the_order_they_came_even_across_a_restart() {
    let scene = Scene::new(4).await;
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(scene.receiver.polled());
    let names = ["d", "c", "b", "a"];
    for (index, name) in names.into_iter().enumerate() {
        let job = json!({"command": "work", "pods": {"names": [format!("db-{index}")]}});
        scene.submit(name, json!({"jobs": [job]})).await;
    }
    for pair in names.windows(2) {
        let message = scene.until_waiting(pair[1], "Queued").await;
        assert!(message.starts_with(&format!("waiting for Chore {}", pair[0])), "{message}");
    }
    operator.kill();
    scene.annotate("c", "touched", "last").await;

    let _operator = scene.run(scene.receiver.polled());
    scene.receiver.release("db-0");
    scene.succeeded("a").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-2", "db-3"]);
    assert_eq!(scene.receiver.peak(), 1);
}

#[tokio::test]
async fn tasks_share_a_target_only_if_all_allow_it() {
    let scene = Scene::new(1).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = scene.run(scene.receiver.blocking());
    for (name, policy) in [("a", "Allow"), ("b", "Allow"), ("c", "Forbid"), ("d", "Allow")] {
        scene.submit(name, json!({ "concurrencyPolicy": policy })).await;
    }
    scene.receiver.until_started(2).await;
    assert_eq!(scene.until_waiting("d", "Queued").await, "waiting for Chore c");
    assert_eq!(scene.receiver.started().len(), 2);

    scene.receiver.release("db-0");
    scene.succeeded("d").await;
    assert_eq!((scene.receiver.started().len(), scene.receiver.peak()), (4, 2));
}

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Errand", namespaced)]
#[kube(status = "TaskStatus")]
struct ErrandSpec {}

impl Task for Errand {
    type Target = Fleet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named("db")
    }

    fn jobs(&self) -> Vec<TaskJob> {
        vec![TaskJob::new("work")]
    }
}

#[tokio::test]
async fn operators_of_two_kinds_exclude_each_other_though_they_never_see_the_claim_change() {
    let scene = Scene::new(1).await;
    scene.cluster.install_crd(Errand::crd()).await.unwrap();
    scene.receiver.hold(&["db-0"]);
    scene.proxy.watches_of("leases").hold();
    // Neither may create the claim until both have decided to.
    let barrier = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let mut creates = 0;
    scene.proxy.intercept(move |request| {
        let creating =
            request.resource == "leases" && request.verb == kube_tasks_testkit::Verb::Create;
        creates += usize::from(creating);
        let barrier = barrier.clone();
        if creating && creates <= 2 {
            Fault::pass().before(async move { _ = barrier.wait().await })
        } else {
            Fault::pass()
        }
    });
    let _chores = scene.run(scene.receiver.blocking());
    let errands = Controller::<Errand>::new().command("work", scene.receiver.blocking());
    let _errands = Operator::start(errands, scene.namespace.name(), scene.proxy.config());
    let api = scene.namespace.api::<Errand>();
    api.create(&Default::default(), &Errand::new("e", ErrandSpec {})).await.unwrap();
    scene.submit("c", json!({})).await;

    let errand = async || api.get("e").await.unwrap().status.unwrap_or_default();
    let loser = || async {
        [errand().await, scene.status("c").await].into_iter().find(|s| waits_for(s, "Queued"))
    };
    let message = eventually("a loser", loser).await.unwrap().waiting.unwrap().message;
    assert!(["waiting for Chore c", "waiting for Errand e"].contains(&&*message), "{message}");

    scene.receiver.until_started(1).await;
    scene.proxy.watches_of("leases").release();
    scene.receiver.release("db-0");
    scene.succeeded("c").await;
    eventually("the errand", || async { errand().await.completion_time }).await.unwrap();
    assert_eq!((scene.receiver.started().len(), scene.receiver.peak()), (2, 1));
}

#[tokio::test]
async fn a_holder_that_cannot_be_looked_up_is_named_with_the_remedy() {
    let scene = Scene::new(1).await;
    scene.cluster.install_crd(Errand::crd()).await.unwrap();
    scene.receiver.hold(&["db-0"]);
    let errands = Controller::<Errand>::new().command("work", scene.receiver.blocking());
    let _errands = Operator::start(errands, scene.namespace.name(), scene.cluster.config());
    scene
        .namespace
        .api()
        .create(&Default::default(), &Errand::new("e", ErrandSpec {}))
        .await
        .unwrap();
    scene.receiver.until_started(1).await;

    scene
        .proxy
        .intercept(|r| if r.resource == "errands" { Fault::refuse(403) } else { Fault::pass() });
    let _chores = scene.run(scene.receiver.blocking());
    scene.submit("c", json!({})).await;
    let advice =
        "Errand e, which cannot be looked up; if it is gone, remove it from the Lease kube-tasks-";
    scene
        .until("c", |status| status.waiting.iter().any(|wait| wait.message.contains(advice)))
        .await;
    scene.receiver.release("db-0");
    scene.succeeded("c").await;
}

#[tokio::test]
async fn the_limit_in_flight_holds_under_conflicts() {
    let scene = Scene::new(50).await;
    let mut writes = 0_u32;
    scene.proxy.intercept(move |request| {
        writes += u32::from(request.is_write());
        // No short period, so that every kind of write gets its share.
        let unlucky = request.is_write() && writes.wrapping_mul(2_654_435_761) >> 30 == 0;
        if unlucky { Fault::refuse(409) } else { Fault::pass() }
    });
    let _operator = scene.run(scene.receiver.polled());
    // Instant work need never overlap.
    scene.receiver.hold(&["db-0"]);
    scene.submit("t", json!({"maxInFlight": 2})).await;
    scene.receiver.until_started(25).await;
    scene.receiver.release("db-0");

    scene.succeeded("t").await;
    assert_eq!((scene.receiver.started().len(), scene.receiver.peak()), (50, 2));
    assert!(scene.proxy.writes().iter().filter(|write| write.code == Some(409)).count() > 5);
}

#[tokio::test]
async fn the_queue_moves_on_though_no_watch_event_arrives() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-1"]);
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("first", json!({})).await;
    scene.submit("second", json!({})).await;
    scene.until_waiting("second", "Queued").await;

    scene.proxy.watches().drop_events();
    scene.receiver.release("db-1");
    scene.succeeded("first").await;
    scene.succeeded("second").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-0", "db-1"]);
}

#[tokio::test]
async fn a_missing_target_is_awaited_until_its_deadline() {
    let scene = Scene::empty().await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("patient", json!({"fleet": "late"})).await;
    scene.submit("hasty", json!({"fleet": "never", "timeouts": {"target": "1s"}})).await;
    assert_eq!(scene.until_waiting("patient", "TargetMissing").await, "Fleet late does not exist");
    assert!(scene.failed("hasty", "TargetMissing").await.contains("Fleet never does not exist"));

    scene.namespace.stateful_set("late", 1).label("fleet", "late").create().await.unwrap();
    scene.add_fleet("late").await;
    scene.succeeded("patient").await;
    assert_eq!(scene.receiver.started(), ["late-0"]);
}

async fn scale(scene: &Scene, replicas: u32) {
    let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    scene.namespace.api::<StatefulSet>().patch("db", &Default::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn edits_and_new_pods_do_not_change_a_run_even_after_a_restart() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    operator.kill();

    scene.patch("t", json!({"spec": {"fleet": "other", "jobs": [{"command": "gone"}]}})).await;
    scale(&scene, 3).await;
    scene.namespace.pod("db-2").ready().await.unwrap();
    let _operator = scene.run(scene.receiver.polled());
    scene.receiver.release("db-0");
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn an_absent_pod_is_planned_then_awaited_skipped_or_failed() {
    let scene = Scene::new(1).await;
    // A quota keeps the StatefulSet from creating the pods that it should have.
    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"pods": "1"}}});
    let quotas = scene.namespace.api::<k8s_openapi::api::core::v1::ResourceQuota>();
    quotas.create(&Default::default(), &serde_json::from_value(quota).unwrap()).await.unwrap();
    eventually("the quota", || async { quotas.get("q").await.unwrap().status?.hard })
        .await
        .unwrap();
    scale(&scene, 3).await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"stopAfterFailures": 0})).await;
    assert_eq!(scene.until_waiting("t", "PodMissing").await, "pod db-1 is missing");

    scale(&scene, 2).await;
    scene.patch("t", json!({"spec": {"timeouts": {"pod": "2s"}}})).await;
    scene.failed("t", "WorkFailed").await;
    let pods = scene.status("t").await.pods;
    let pods: Vec<_> =
        pods.iter().map(|p| (&*p.name, p.state, p.message.as_deref().unwrap())).collect();
    let shrunk = ("db-2", PodState::Skipped, "StatefulSet db has shrunk");
    assert_eq!(pods, [("db-1", PodState::Failed, "missing for 2s"), shrunk]);
    assert_eq!(scene.receiver.started(), ["db-0"]);
}
