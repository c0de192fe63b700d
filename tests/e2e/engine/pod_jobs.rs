//! Tasks that run one batch Job for each pod.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, Patch};
use kube_tasks::executors::RunJob;
use kube_tasks::status::PodState;
use kube_tasks::{Attempt, Outcome, PodExecutor, Work, annotations};
use kube_tasks_testkit::{Cluster, Fault, Verb, eventually};
use serde_json::{Value, json};

use crate::harness::{Scene, evict_gracefully, let_go, runs_when_restored, set_containers};

fn work(node: Option<&'static str>) -> Work {
    Work::per_pod(executor(node))
}

fn executor(node: Option<&'static str>) -> RunJob {
    let pod = json!({"nodeName": node, "containers": [{"name": "work", "image": "work"}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    RunJob::new(move |_| serde_json::from_value(spec.clone()).unwrap())
}

async fn jobs(scene: &Scene) -> Vec<Job> {
    scene.namespace.api().list(&Default::default()).await.unwrap().items
}

/// Waits for the pod of a Job, other than those named.
async fn worker(scene: &Scene, known: &[&str]) -> Pod {
    let (pods, workers) = (scene.namespace.api::<Pod>(), ListParams::default().labels("job-name"));
    let is_new = |pod: &Pod| !known.contains(&&*pod.name_any());
    let found = || async { pods.list(&workers).await.unwrap().into_iter().find(is_new) };
    eventually("a Job's pod", found).await.unwrap()
}

async fn finish(scene: &Scene, worker: &Pod, code: i32) {
    let pod = scene.namespace.pod(&worker.name_any());
    pod.ready().await.unwrap();
    pod.exit(code).await.unwrap();
}

#[tokio::test]
async fn each_pod_gets_one_job_with_its_placement_though_the_operator_dies_creating_it() {
    let scene = Scene::new(2).await;
    let (pods, toleration) =
        (scene.namespace.api::<Pod>(), json!({"key": "db", "operator": "Exists"}));
    let mut tolerations = json!(pods.get("db-0").await.unwrap().spec.unwrap().tolerations);
    tolerations =
        tolerations.as_array().into_iter().flatten().chain([&toleration]).cloned().collect();
    let patch = Patch::Merge(json!({"spec": {"tolerations": tolerations}}));
    let target = json!(pods.patch("db-0", &Default::default(), &patch).await.unwrap());

    let operator = scene.run(work(None));
    let doomed = operator.clone();
    scene.proxy.intercept(move |request| {
        let doomed = doomed.clone();
        let creates = request.is_write() && request.resource == "jobs";
        if creates { Fault::pass().after(async move { doomed.kill() }) } else { Fault::pass() }
    });
    scene.submit("t", json!({})).await;
    let first = worker(&scene, &[]).await;
    eventually("the kill", || async { operator.is_dead().then_some(()) }).await.unwrap();
    finish(&scene, &first, 0).await;
    scene.proxy.intercept(|_| Fault::pass());
    let _operator = scene.run(work(None));
    finish(&scene, &worker(&scene, &[&first.name_any()]).await, 3).await;

    assert!(scene.failed("t", "WorkFailed").await.contains("container work exited with code 3"));
    let counts = scene.status("t").await.counts.unwrap();
    assert_eq!((counts.succeeded, counts.failed), (1, 1));
    let owners: Vec<Value> =
        jobs(&scene).await.iter().map(|job| json!(job.owner_references()[0].name)).collect();
    assert_eq!(owners, ["t", "t"]);
    let spec = &json!(first)["spec"];
    assert!(spec["tolerations"].as_array().unwrap().contains(&toleration));
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0],
        target["spec"]["nodeName"]
    );
    assert_eq!(
        spec["containers"][0]["env"][0],
        json!({"name": "TARGET_POD_NAME", "value": "db-0"})
    );
}

#[tokio::test]
async fn an_unschedulable_job_shows_the_schedulers_reason_and_is_stopped_with_it() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(work(Some("nowhere")));
    scene.submit("t", json!({})).await;
    let (pods, name) = (scene.namespace.api::<Pod>(), worker(&scene, &[]).await.name_any());
    let why = "0/3 nodes are available: 3 node(s) had untolerated taint";
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why});
    let patch = Patch::Merge(json!({"status": {"conditions": [condition]}}));
    pods.patch_status(&name, &Default::default(), &patch).await.unwrap();
    assert!(scene.until_waiting("t", "WorkStuck").await.contains(why));

    scene.annotate("t", annotations::CANCEL, "true").await;
    let deleted = || async { pods.get(&name).await.unwrap().metadata.deletion_timestamp };
    eventually("the pod's deletion", deleted).await.unwrap();
    pods.delete(&name, &DeleteParams::default().grace_period(0)).await.unwrap();
    let pod = &scene.ended("t").await.pods[0];
    assert_eq!(pod.state, PodState::Failed);
    assert!(pod.message.as_ref().unwrap().contains(why), "{pod:?}");
}

#[tokio::test]
async fn a_job_whose_pod_is_refused_says_why_at_its_deadline() {
    let scene = Scene::new(1).await;
    let quota = json!({"metadata": {"name": "full"}, "spec": {"hard": {"pods": "1"}}});
    let quotas = scene.namespace.api::<ResourceQuota>();
    quotas.create(&Default::default(), &serde_json::from_value(quota).unwrap()).await.unwrap();
    let counted = || async { quotas.get("full").await.unwrap().status?.used };
    eventually("the quota's usage", counted).await.unwrap();
    let _operator = scene.run(work(None));
    scene.submit("t", json!({"timeouts": {"attempt": "10s"}})).await;
    let message = scene.ended("t").await.pods[0].message.clone().unwrap();
    assert!(message.contains("timed out") && message.contains("exceeded quota"), "{message}");
}

#[tokio::test]
async fn a_create_that_may_still_land_is_repeated_under_the_same_name() {
    let scene = Scene::new(1).await;
    let creates = |request: &kube_tasks_testkit::Request| {
        request.verb == Verb::Create && request.resource == "jobs"
    };
    let mut first = true;
    scene.proxy.intercept(move |request| {
        if creates(request) && std::mem::take(&mut first) { Fault::cut() } else { Fault::pass() }
    });
    let _operator = scene.run(work(None));
    scene.submit("t", json!({"retryDelay": "1ms"})).await;
    finish(&scene, &worker(&scene, &[]).await, 0).await;
    scene.succeeded("t").await;
    let names: Vec<_> =
        scene.proxy.writes().into_iter().filter(creates).map(|write| write.name).collect();
    assert!(matches!(&names[..], [a, b] if a == b), "{names:?}");
}

#[tokio::test]
async fn it_runs_once_for_a_key_outside_any_task() {
    let scene = Scene::new(1).await;
    let pod = scene.namespace.api::<Pod>().get("db-0").await.unwrap();
    let attempt =
        || Attempt::standalone(&scene.namespace.client(), "key", &pod, Duration::from_secs(600));
    for _ in 0..2 {
        executor(None).start(&pod, &attempt()).await.unwrap();
    }
    finish(&scene, &worker(&scene, &[]).await, 0).await;
    let done = || async {
        matches!(executor(None).recover(&pod, &attempt()).await.unwrap(), Outcome::Succeeded)
            .then_some(())
    };
    eventually("its success", done).await.unwrap();
    assert_eq!(jobs(&scene).await.len(), 1);
}

#[tokio::test]
async fn a_deleted_job_keeps_its_slot_until_its_pod_is_gone() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(work(None).repeatable());
    scene.submit("t", json!({"retryDelay": "1ms"})).await;
    let first = worker(&scene, &[]).await.name_any();
    scene.namespace.pod(&first).ready().await.unwrap();
    scene.namespace.pod(&first).linger().await.unwrap();
    let job = jobs(&scene).await[0].name_any();
    scene.namespace.api::<Job>().delete(&job, &DeleteParams::background()).await.unwrap();

    let polls = || scene.proxy.requests().iter().filter(|r| r.name.as_ref() == Some(&job)).count();
    let enough = polls() + 3;
    eventually("more polls", || async { (polls() >= enough).then_some(()) }).await.unwrap();
    assert_eq!(jobs(&scene).await, []);
    scene.namespace.pod(&first).release().await.unwrap();
    finish(&scene, &worker(&scene, &[&first]).await, 0).await;
    scene.succeeded("t").await;
}

#[tokio::test]
async fn a_job_ends_with_its_own_container_and_an_injected_sidecar_is_stopped() {
    let scene = Scene::new(3).await;
    let _operator = scene.run(work(None));
    scene.submit("t", json!({})).await;
    let mut known = Vec::new();
    for (phase, proxy, work) in [("Running", None, 0), ("Failed", Some(1), 0), ("Running", None, 7)]
    {
        let name = worker(&scene, &known.iter().map(String::as_str).collect::<Vec<_>>()).await;
        let (name, containers) = (name.name_any(), [("proxy", proxy), ("work", Some(work))]);
        set_containers(&scene.namespace, &name, phase, &[], &containers).await;
        known.push(name);
    }
    assert!(scene.failed("t", "WorkFailed").await.contains("container work exited with code 7"));
    assert_eq!(scene.status("t").await.counts.unwrap().succeeded, 2);
    let (pods, running) = (scene.namespace.api::<Pod>(), "status.phase=Running");
    let workers = ListParams::default().labels("job-name").fields(running);
    let stopped = || async { pods.list(&workers).await.unwrap().items.is_empty().then_some(()) };
    eventually("the end of the sidecars", stopped).await.unwrap();

    // The result outlives the pod that showed it.
    let target = pods.get("db-0").await.unwrap();
    let attempt =
        Attempt::standalone(&scene.namespace.client(), "key", &target, Duration::from_secs(600));
    executor(None).start(&target, &attempt).await.unwrap();
    let name =
        worker(&scene, &known.iter().map(String::as_str).collect::<Vec<_>>()).await.name_any();
    set_containers(&scene.namespace, &name, "Running", &[], &[("proxy", None), ("work", Some(0))])
        .await;
    for _ in 0..2 {
        assert!(matches!(executor(None).recover(&target, &attempt).await, Ok(Outcome::Succeeded)));
        eventually("the end of the sidecar", stopped).await.unwrap();
    }
}

fn with_spec(spec: Value) -> Work {
    Work::per_pod(RunJob::new(move |_| serde_json::from_value(spec.clone()).unwrap()))
}

#[tokio::test]
async fn a_job_that_its_second_container_keeps_running_says_so() {
    let scene = Scene::new(1).await;
    let containers = ["work", "logs"].map(|name| json!({"name": name, "image": name}));
    let _operator = scene.run(with_spec(json!({"template": {"spec": {"containers": containers}}})));
    scene.submit("t", json!({})).await;
    let name = worker(&scene, &[]).await.name_any();
    set_containers(&scene.namespace, &name, "Running", &[], &[("logs", None), ("work", Some(0))])
        .await;
    let why = scene.until_waiting("t", "WorkStuck").await;
    assert!(why.ends_with("container work exited with code 0, and logs still runs"), "{why}");
}

#[tokio::test]
async fn a_suspended_job_says_so() {
    let scene = Scene::new(1).await;
    let pod = json!({"containers": [{"name": "work", "image": "work"}]});
    let _operator = scene.run(with_spec(json!({"suspend": true, "template": {"spec": pod}})));
    scene.submit("t", json!({})).await;
    assert!(scene.until_waiting("t", "WorkStuck").await.contains("suspended"));
}

#[tokio::test]
async fn a_native_sidecar_is_not_blamed_for_a_failure() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(work(None));
    scene.submit("t", json!({})).await;
    let name = worker(&scene, &[]).await.name_any();
    set_containers(
        &scene.namespace,
        &name,
        "Failed",
        &[("proxy", Some(143))],
        &[("work", Some(7))],
    )
    .await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("container work exited with code 7"), "{message}");
}

#[tokio::test]
async fn an_evicted_worker_that_exits_with_zero_has_not_succeeded() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(work(None));
    scene.submit("t", json!({})).await;
    evict_gracefully(&scene.namespace, &worker(&scene, &[]).await.name_any()).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("Eviction API: evicting"), "{message}");
}

#[tokio::test]
async fn a_worker_that_is_gone_unseen_has_an_unknown_outcome_and_a_seen_success_stays() {
    let scene = Scene::new(1).await;
    let pod = json!({"containers": [{"name": "work", "image": "work"}]});
    let spec = json!({"backoffLimit": 1, "template": {"spec": pod}});
    let run = RunJob::new(move |_| serde_json::from_value(spec.clone()).unwrap());
    let target = scene.namespace.api::<Pod>().get("db-0").await.unwrap();
    let client = scene.namespace.client();
    let attempt = |key| Attempt::standalone(&client, key, &target, Duration::from_secs(600));
    let end = async |key| {
        let over = || async {
            let outcome = run.recover(&target, &attempt(key)).await.unwrap();
            (!matches!(outcome, Outcome::Running(_) | Outcome::Stuck(..))).then_some(outcome)
        };
        eventually("its end", over).await.unwrap()
    };

    run.start(&target, &attempt("evicted")).await.unwrap();
    let name = worker(&scene, &[]).await.name_any();
    evict_gracefully(&scene.namespace, &name).await;
    let_go(&scene.namespace, &name).await;
    let outcome = end("evicted").await;
    assert!(matches!(outcome, Outcome::Unknown(_)), "{outcome:?}");

    run.start(&target, &attempt("done")).await.unwrap();
    let done = worker(&scene, &[]).await;
    finish(&scene, &done, 0).await;
    assert!(matches!(end("done").await, Outcome::Succeeded));
    scene.namespace.api::<Pod>().delete(&done.name_any(), &Default::default()).await.unwrap();
    let_go(&scene.namespace, &done.name_any()).await;
    assert!(matches!(end("done").await, Outcome::Succeeded));
}

#[tokio::test]
async fn a_tasks_failed_job_does_not_run_when_it_is_restored() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(work(None));
    scene.submit("t", json!({})).await;
    finish(&scene, &worker(&scene, &[]).await, 3).await;
    scene.failed("t", "WorkFailed").await;
    let into = Cluster::shared().await.unwrap().namespace("restored").await.unwrap();
    assert!(!runs_when_restored(jobs(&scene).await.remove(0), &into).await);
}

#[tokio::test]
async fn a_job_of_no_completions_is_no_success() {
    let scene = Scene::new(1).await;
    let pod = json!({"containers": [{"name": "work", "image": "work"}]});
    let _operator = scene.run(with_spec(json!({"completions": 0, "template": {"spec": pod}})));
    scene.submit("t", json!({})).await;
    assert!(scene.failed("t", "WorkFailed").await.contains("completions is 0"));
}
