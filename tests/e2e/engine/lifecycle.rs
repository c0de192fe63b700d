//! A task's ordinary life.

use std::cmp::Reverse;
use std::future::ready;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::status::{Counts, PodState};
use kube_tasks::{
    Attempt, Candidates, Command, Context, Controller, Error, Guard, Result, RetryPolicy, Work,
    async_trait,
};
use serde_json::json;

use crate::harness::{Chore, Receiver, Scene, condition, logged};

#[tokio::test]
async fn pods_run_by_zone_then_in_natural_order() {
    let scene = Scene::empty().await;
    scene.add_set("a", 2, "rack10").await;
    scene.add_set("b", 11, "rack2").await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"ownedByTarget": true})).await;

    let status = scene.succeeded("t").await;
    let expected: Vec<_> =
        (0..11).map(|n| format!("b-{n}")).chain(["a-0".into(), "a-1".into()]).collect();
    assert_eq!(scene.receiver.started(), expected);
    assert_eq!((scene.receiver.peak(), status.progress.as_deref()), (1, Some("13/13")));
    assert_eq!(condition(&status, "Complete").observed_generation, Some(1));
    let task = scene.task("t").await;
    assert_eq!(
        (&*task.owner_references()[0].kind, &*task.owner_references()[0].name),
        ("Fleet", "db")
    );
    assert_eq!(scene.event("t", "Succeeded").await.note.as_deref(), Some("13 succeeded"));
}

struct Hooked(Receiver);

#[derive(serde::Deserialize)]
struct HookedArgs {
    except: String,
}

#[async_trait]
impl Command<Chore> for Hooked {
    type Args = HookedArgs;

    async fn work(&self, _: &Context<Chore>, args: HookedArgs) -> Result<Work> {
        let unless_excepted = move |pod: Pod, _| {
            ready(Ok(if pod.name_any() == args.except {
                Guard::skip("excepted")
            } else {
                Guard::go()
            }))
        };
        let descending =
            |pods: Candidates| ready(Ok(pods.sort_by_key(|pod| Reverse(pod.name_any()))));
        Ok(self.0.blocking().guard(unless_excepted).choose_with(descending))
    }

    async fn before(&self, _: &Context<Chore>, _: &HookedArgs) -> Result<()> {
        self.0.record("before");
        Ok(())
    }

    async fn after(&self, _: &Context<Chore>, _: &HookedArgs, pods: Counts) -> Result<()> {
        self.0.record(&format!("after {}/{}", pods.succeeded, pods.total));
        Ok(())
    }
}

fn hooked_controller(receiver: &Receiver) -> Controller<Chore> {
    let for_target = receiver.clone();
    let once = move |attempt: Attempt| {
        let receiver = for_target.clone();
        async move { receiver.run("target", attempt.key()).await }
    };
    (Controller::new().command("hooked", Hooked(receiver.clone())))
        .command("once", Work::once(once))
        .command("work", receiver.polled())
}

#[tokio::test]
async fn jobs_run_in_order_with_their_hooks_filters_and_own_order() {
    let scene = Scene::new(3).await;
    let _operator = scene.start(hooked_controller(&scene.receiver));
    let jobs = json!([
        {"command": "hooked", "args": {"except": "db-1"}},
        {"command": "once"},
        {"command": "work", "pods": {"names": ["db-1"]}},
    ]);
    scene.submit("t", json!({ "jobs": jobs })).await;

    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["before", "db-2", "db-0", "after 2/3", "target", "db-1"]);
}

#[tokio::test]
async fn one_failed_pod_fails_the_task_and_no_later_job_starts() {
    let scene = Scene::new(4).await;
    scene.receiver.fail("db-1", Error::terminal("disk full"));
    let _operator = scene.start(hooked_controller(&scene.receiver));
    let jobs = json!([{"command": "hooked", "args": {"except": "db-3"}}, {"command": "once"}]);
    scene.submit("t", json!({ "jobs": jobs })).await;

    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("db-1, in step 1: disk full"), "{message}");
    assert_eq!(scene.receiver.started(), ["before", "db-2", "db-1", "after 1/4"]);
    let pod = &scene.status("t").await.pods[0];
    assert_eq!((&*pod.name, pod.state, pod.attempts), ("db-1", PodState::Failed, Some(1)));
    assert_eq!(scene.event("t", "PodFailed").await.type_.as_deref(), Some("Warning"));
}

#[tokio::test]
async fn kubectl_waits_for_either_end() {
    let scene = Scene::new(1).await;
    scene.submit("good", json!({})).await;
    scene.submit("bad", json!({"jobs": []})).await;
    let _operator = scene.run(scene.receiver.polled());
    for (task, condition, timeout, met) in [
        ("good", "Complete", "60s", true),
        ("bad", "Failed", "60s", true),
        ("good", "Failed", "0s", false),
        ("bad", "Complete", "0s", false),
    ] {
        let mut kubectl = scene.cluster.kubectl();
        kubectl.args(["wait", "-n", scene.namespace.name(), "chores.test.kube-tasks.io", task]);
        kubectl.args([format!("--for=condition={condition}"), format!("--timeout={timeout}")]);
        assert_eq!(kubectl.output().await.unwrap().status.success(), met, "{task} {condition}");
    }
}

#[tokio::test]
async fn retries_follow_the_kind_of_error_and_get_new_keys() {
    let scene = Scene::new(3).await;
    for _ in 0..2 {
        scene.receiver.fail("db-0", Error::no_effect("busy"));
    }
    scene.receiver.fail("db-1", Error::possible_effect("half done"));
    for _ in 0..3 {
        scene.receiver.fail("db-2", Error::no_effect("busy"));
    }
    let retry = RetryPolicy::exponential(2, Duration::from_millis(10));
    let _operator = scene.run(scene.receiver.polled().retry(retry));
    scene.submit("t", json!({"stopAfterFailures": 0})).await;

    scene.failed("t", "WorkFailed").await;
    let keys = ["db-0", "db-1", "db-2"].map(|pod| scene.receiver.keys(pod));
    assert_eq!(keys.each_ref().map(Vec::len), [3, 1, 3]);
    assert_ne!(keys[0][0], keys[0][1]);
    let counts = scene.status("t").await.counts.unwrap();
    assert_eq!((counts.succeeded, counts.failed), (1, 2));
}

#[tokio::test]
async fn a_task_waits_for_its_time_and_is_deleted_after_its_ttl() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("later", json!({"notBefore": "2100-01-01T00:00:00Z"})).await;
    assert!(scene.until_waiting("later", "Scheduled").await.contains("2100-01-01"));

    scene.submit("kept", json!({})).await;
    scene.submit("expiring", json!({"ttlAfterFinished": "1s"})).await;
    scene.until_gone("expiring").await;
    scene.succeeded("kept").await;
    assert_eq!(scene.receiver.started().len(), 2);

    let soon = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 2).unwrap();
    scene.patch("later", json!({"spec": {"notBefore": soon.to_string()}})).await;
    assert!(scene.succeeded("later").await.start_time.unwrap().0 >= soon);
}

#[tokio::test]
async fn a_handler_logs_inside_spans_that_name_task_job_pod_and_attempt() {
    let scene = Scene::new(1).await;
    let speak = |_: Pod, _: Attempt| async {
        tracing::info!("inside");
        Ok(())
    };
    let _operator = scene.run(Work::per_pod(speak));
    scene.submit("t", json!({"jobs": [{"name": "tidy", "command": "work"}]})).await;

    scene.succeeded("t").await;
    let log = logged();
    let line = log.lines().find(|line| line.ends_with("inside")).unwrap();
    let namespace = scene.namespace.name();
    let spans = format!(r#"task{{task={namespace}/t}}:attempt{{job="tidy" pod="db-0" attempt=1}}"#);
    assert!(line.contains(&spans), "{line}");
}
