//! Steering a task with plain kubectl.

use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{Api, ResourceExt};
use kube_tasks::executors::Handle;
use kube_tasks::status::PodState;
use kube_tasks::{
    Attempt, Error, Outcome, Phase, PodExecutor, Result, Work, annotations, async_trait,
};
use kube_tasks_testkit::{Verb, eventually};
use serde_json::json;

use crate::harness::{Receiver, Scene, condition};

async fn kubectl(scene: &Scene, command: &str) {
    let mut kubectl = scene.cluster.kubectl();
    let output = kubectl
        .args(["-n", scene.namespace.name()])
        .args(command.split(' '))
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Three pods, of which the first is running and held.
async fn under_way(spec: serde_json::Value) -> (Scene, crate::harness::Operator) {
    let scene = Scene::new(3).await;
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", spec).await;
    scene.receiver.until_started(1).await;
    (scene, operator)
}

#[tokio::test]
async fn a_pause_lets_the_pod_in_flight_finish_and_a_skip_leaves_one_out() {
    let (scene, _operator) = under_way(json!({})).await;
    kubectl(&scene, "annotate chore t kube-tasks.io/paused=true kube-tasks.io/skip=db-1").await;
    scene.receiver.release("db-0");
    scene.until("t", |status| status.progress.as_deref() == Some("1/3")).await;
    scene.until_waiting("t", "Paused").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);

    kubectl(&scene, "annotate chore t kube-tasks.io/paused-").await;
    let status = scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-2"]);
    assert_eq!((&*status.pods[0].name, status.pods[0].state), ("db-1", PodState::Skipped));
}

#[tokio::test]
async fn a_freeze_holds_every_task_on_the_target() {
    let (scene, _operator) = under_way(json!({"concurrencyPolicy": "Allow"})).await;
    kubectl(&scene, "annotate fleet db kube-tasks.io/frozen=incident-12").await;
    assert!(scene.until_waiting("t", "Frozen").await.contains("incident-12"));
    scene.receiver.release("db-0");
    scene.submit("new", json!({"concurrencyPolicy": "Allow"})).await;
    scene.until_waiting("new", "Frozen").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);

    kubectl(&scene, "annotate fleet db kube-tasks.io/frozen-").await;
    scene.succeeded("t").await;
    scene.succeeded("new").await;
}

#[tokio::test]
async fn a_cancel_holds_the_target_until_the_work_in_flight_ends() {
    let (scene, _operator) = under_way(json!({"timeouts": {"grace": "1h"}})).await;
    scene.submit("queued", json!({})).await;
    scene.submit("next", json!({"jobs": [{"command": "work", "pods": {"names": ["db-2"]}}]})).await;
    kubectl(&scene, "annotate chore queued t kube-tasks.io/cancel=true").await;
    assert_eq!(scene.ended("queued").await.phase, Some(Phase::Cancelled));
    assert!(scene.until_waiting("t", "Stopping").await.contains("db-0"));
    scene.until_waiting("next", "Queued").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.receiver.release("db-0");
    assert!(scene.failed("t", "Cancelled").await.contains("1 succeeded, 2 not started"));
    scene.succeeded("next").await;
    assert_eq!((scene.receiver.started_count(), scene.receiver.peak()), (2, 1));
}

#[tokio::test]
async fn an_abandoned_task_says_what_may_still_be_running() {
    let (scene, _operator) = under_way(json!({"timeouts": {"grace": "1h"}})).await;
    kubectl(&scene, "annotate chore t kube-tasks.io/cancel=abandon").await;
    assert!(scene.failed("t", "Cancelled").await.contains("may still be running on db-0"));
    assert_eq!(scene.status("t").await.pods[0].state, PodState::Unknown);
}

/// Runs until it is cancelled.
struct Cancellable(Receiver);

#[async_trait]
impl PodExecutor for Cancellable {
    async fn start(&self, _: &Pod, _: &Attempt) -> Result<Outcome> {
        self.0.record("start");
        Ok(Outcome::Running(Handle::new("job")))
    }

    async fn poll(&self, _: &Pod, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        Ok(Outcome::Running(handle.clone()))
    }

    async fn cancel(&self, _: &Pod, _: &Attempt, _: &Handle) -> Result<Outcome> {
        self.0.record("cancel");
        Ok(Outcome::Failed(Error::no_effect("stopped")))
    }
}

#[tokio::test]
async fn deleting_a_task_cancels_what_its_executor_can_cancel() {
    let blocking = |receiver: Receiver| {
        Work::per_pod(move |_: Pod, attempt: Attempt| {
            let receiver = receiver.clone();
            async move {
                receiver.record("start");
                attempt.stop_requested().await;
                receiver.record("cancel");
                Err::<(), _>(Error::no_effect("stopped"))
            }
        })
    };
    for work in [|receiver| Work::per_pod(Cancellable(receiver)), blocking] {
        let scene = Scene::new(2).await;
        let _operator = scene.run(work(scene.receiver.clone()));
        scene.submit("t", json!({"timeouts": {"grace": "1h"}})).await;
        scene.receiver.until_started(1).await;
        scene.delete("t").await;
        scene.until_gone("t").await;
        assert_eq!(scene.receiver.started(), ["start", "cancel"]);
    }
}

#[tokio::test]
async fn a_finalizer_does_not_keep_a_namespace_whose_work_never_ends() {
    let (scene, _operator) = under_way(json!({"timeouts": {"grace": "2s"}})).await;
    let namespaces = Api::<Namespace>::all(scene.namespace.client());
    namespaces.delete(scene.namespace.name(), &Default::default()).await.unwrap();
    scene.until_gone("t").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn a_finalizer_goes_though_the_ledger_can_no_longer_be_written() {
    let (scene, _operator) = under_way(json!({"timeouts": {"grace": "1s", "call": "500ms"}})).await;
    scene.proxy.intercept(|request| {
        let to_ledger = request.body["metadata"]["annotations"].is_object();
        if to_ledger {
            kube_tasks_testkit::Fault::refuse(403)
        } else {
            kube_tasks_testkit::Fault::pass()
        }
    });
    scene.delete("t").await;
    scene.until_gone("t").await;
    assert_eq!(scene.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn a_resolution_settles_one_doubt_and_is_then_removed() {
    let scene = Scene::new(2).await;
    for _ in 0..2 {
        scene.receiver.fail("db-0", Error::unknown("cut"));
    }
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    scene.until_waiting("t", "OutcomeUnknown").await;
    kubectl(&scene, "annotate chore t kube-tasks.io/resolve=db-0=retry").await;
    scene.until("t", |s| s.phase == Some(Phase::Blocked) && s.pods[0].attempts == Some(2)).await;
    let removed = || async {
        (!scene.task("t").await.annotations().contains_key(annotations::RESOLVE)).then_some(())
    };
    eventually("the annotation's removal", removed).await.unwrap();
    assert_eq!(scene.receiver.started(), ["db-0", "db-0"]);

    kubectl(&scene, "annotate chore t kube-tasks.io/resolve=db-0=succeeded").await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-0", "db-1"]);
}

#[tokio::test]
async fn two_failures_in_three_hundred_are_named_kept_and_rerun_alone() {
    let scene = Scene::empty().await;
    scene.add_idle_pods(300).await;
    scene.receiver.fail("db-41", Error::terminal("disk full"));
    scene.receiver.fail("db-207", Error::terminal("corrupt table"));
    let _operator = scene.run(scene.receiver.blocking().repair());
    let spec = json!({"maxInFlight": "10%", "stopAfterFailures": 0, "ttlAfterFinished": "0s", "ttlAfterFailed": "7d"});
    scene.submit("t", spec.clone()).await;
    scene.failed("t", "WorkFailed").await;
    let pods = scene.status("t").await.pods;
    let pods: Vec<_> = pods.iter().map(|p| (&*p.name, p.attempts, p.message.as_deref())).collect();
    assert_eq!(
        pods,
        [("db-41", Some(1), Some("disk full")), ("db-207", Some(1), Some("corrupt table"))]
    );

    scene.submit_annotated("again", spec, json!({ annotations::RERUN_FAILED: "t" })).await;
    scene.until_gone("again").await;
    assert_eq!(scene.receiver.started_together(300), ["db-207", "db-41"]);
    scene.failed("t", "WorkFailed").await;
}

#[tokio::test]
async fn a_rerun_can_take_up_all_that_was_not_reached_and_needs_a_finished_task() {
    let scene = Scene::new(3).await;
    scene.receiver.fail("db-1", Error::terminal("disk full"));
    let _operator = scene.run(scene.receiver.blocking());
    scene.submit("t", json!({})).await;
    scene.failed("t", "WorkFailed").await;
    scene.submit_annotated("rest", json!({}), json!({ annotations::RERUN_UNFINISHED: "t" })).await;
    scene.succeeded("rest").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-1", "db-2"]);

    for (earlier, problem) in [("rest", "left no pod to run again"), ("nope", "does not exist")] {
        let name = format!("after-{earlier}");
        scene
            .submit_annotated(&name, json!({}), json!({ annotations::RERUN_FAILED: earlier }))
            .await;
        assert!(scene.failed(&name, "InvalidSpec").await.contains(problem));
    }
}

#[tokio::test]
async fn a_rerun_of_several_jobs_can_be_run_again_too() {
    let (scene, first) = (Scene::new(2).await, crate::harness::Receiver::default());
    (0..2).for_each(|_| scene.receiver.fail("db-1", Error::terminal("disk full")));
    let controller = kube_tasks::Controller::new().command("first", first.blocking());
    let _operator = scene.start(controller.command("work", scene.receiver.blocking()));
    let spec = json!({"jobs": [{"command": "first"}, {"command": "work"}]});
    scene.submit("a", spec.clone()).await;
    for (earlier, next) in [("a", "b"), ("b", "c")] {
        scene.failed(earlier, "WorkFailed").await;
        scene
            .submit_annotated(next, spec.clone(), json!({ annotations::RERUN_FAILED: earlier }))
            .await;
    }
    scene.succeeded("c").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1", "db-1", "db-1"]);
    assert_eq!(first.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn a_dry_run_reports_batches_and_blockers_and_touches_nothing() {
    let scene = Scene::empty().await;
    scene.add_set("x", 3, "a").await;
    scene.add_set("y", 1, "b").await;
    scene.namespace.pod("y-0").hold_unready().await.unwrap();
    let _operator = scene.run(scene.receiver.polled());
    let policy = json!({ annotations::POLICY: r#"{"dryRun": true, "maxInFlight": 2}"# });
    scene.submit_annotated("t", json!({}), policy).await;

    let status = scene.ended("t").await;
    assert_eq!(status.phase, Some(Phase::Planned));
    let report = &condition(&status, "Complete").message;
    assert!(report.contains("y-0 is not Ready"), "{report}");
    assert!(
        report.ends_with("1. x-0, x-1 (zone a)\n  2. x-2 (zone a)\n  3. y-0 (zone b)"),
        "{report}"
    );
    assert!(scene.receiver.started().is_empty());
    let to_others =
        |w: &kube_tasks_testkit::Request| w.resource != "chores" && w.resource != "events";
    assert!(
        !scene.proxy.writes().iter().any(|write| to_others(write) || write.verb == Verb::Delete)
    );
}
