//! What a courier does beyond the example's use of it.

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::rbac::v1::Role;
use kube::api::{ListParams, Patch};
use kube::config::Kubeconfig;
use kube::{Config, ResourceExt};
use kube_tasks::completion::{Courier, FINALIZER, HttpReporter};
use kube_tasks::http::UrlHttp;
use kube_tasks::operator::Runnable;
use kube_tasks::{Result, RetryPolicy};
use serde_json::{Value, json};

use super::scene::{PROGRAM, Scene};
use super::task::{RECORD, record};
use crate::harness::Operator;

const CALLBACK: &str = "cloudfoundry.org/completion_callback";

fn reporter() -> HttpReporter {
    HttpReporter::new(UrlHttp::new(), |job| job.annotations().get(CALLBACK).cloned())
}

/// With only the rights that the courier asks for.
async fn run(scene: &Scene<'_>, courier: Courier) -> Operator {
    let rules = Patch::Merge(json!({"rules": courier.rules()}));
    scene.namespace.api::<Role>().patch(PROGRAM, &Default::default(), &rules).await.unwrap();
    let file = Kubeconfig::read_from(&scene.kubeconfig).unwrap();
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
    config.proxy_url = None;
    Operator::start(courier, scene.namespace.name(), config)
}

fn has_ended(job: &Job) -> bool {
    let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.into_iter().any(|it| matches!(&*it.type_, "Complete" | "Failed"))
}

#[tokio::test]
async fn sync_works_without_a_controller_and_on_a_stale_job() {
    let scene = Scene::new().await;
    let hourly = RetryPolicy::exponential(1, Duration::from_hours(1));
    let (courier, client) = (Courier::new(reporter()).retry(hourly), scene.namespace.client());
    let sync = async |job: &Job| courier.sync(client.clone(), job, &[]).await.unwrap();
    let task = scene.task("a").finish(3).await;
    let stale = task.until("failed", has_ended).await;

    scene.receiver.answer(|_| Some(500));
    for _ in 0..2 {
        assert!(sync(&stale).await.unwrap() > Duration::from_mins(55));
    }
    scene.receiver.answer(|_| Some(200));
    scene.kubectl(&["annotate", "job", "a", "kube-tasks.io/redeliver=now"]).await;
    assert_eq!(sync(&stale).await, None);
    assert_eq!(sync(&task.marked("delivered").await).await, None);

    let [first, second] = &mut scene.receiver.of("a")[..] else { panic!("not two callbacks") };
    assert_eq!(first.body, second.body);
    assert!(first.body.as_object_mut().unwrap().remove("finishedAt").is_some());
    let (namespace, pod) = (scene.namespace.name(), &task.pod);
    let expected = json!({
        "namespace": namespace, "name": "a", "failed": true, "reason": "Error", "exitCode": 3, "pod": pod,
    });
    assert_eq!(first.body, expected);
}

#[tokio::test]
async fn a_jobs_own_ttl_waits_for_the_delivery() {
    let scene = Scene::new().await;
    let short_lived = |job: &mut Value| job["spec"]["ttlSecondsAfterFinished"] = json!(0);
    // The TTL strikes before any operator has seen this one.
    let early = scene.task("early").edit(short_lived);
    let early =
        early.edit(|job| job["metadata"]["finalizers"] = json!([FINALIZER])).finish(0).await;
    early.until_pod(|pod| pod.is_none()).await;

    scene.receiver.answer(|it| Some(if it.body["name"] == "a" { 500 } else { 200 }));
    let _operator = run(&scene, Courier::new(reporter()).attempts(1)).await;
    early.gone().await;
    assert_eq!(scene.receiver.of("early")[0].body["failed"], false);

    let task = scene.task("a").edit(short_lived).start().await;
    task.marked("pending").await;
    task.exit(0).await;
    task.marked("given-up").await;
    scene.task("later").edit(short_lived).finish(0).await.gone().await;
    assert!(task.read().await.unwrap().metadata.deletion_timestamp.is_none());
    scene.receiver.answer(|_| Some(200));
    scene.kubectl(&["annotate", "job", "a", "kube-tasks.io/redeliver=true"]).await;
    task.gone().await;
    assert_eq!(scene.receiver.of("a").len(), 2);
}

#[tokio::test]
async fn a_deletion_is_reported_and_never_blocked_for_ever() {
    let scene = Scene::new().await;
    scene.receiver.answer(|_| Some(500));
    let courier = Courier::new(reporter()).attempts(u32::MAX);
    let _operator = run(&scene, courier.hold_deletion(Duration::from_secs(2))).await;
    let mut tasks = Vec::new();
    for (guid, metadata) in [
        ("refused", json!({})),
        ("garbled", json!({"annotations": {RECORD: "{"}})),
        ("unwanted", json!({"annotations": {CALLBACK: null}})),
    ] {
        let task = scene.task(guid).start().await;
        task.marked("pending").await;
        task.patch(json!({"metadata": metadata})).await;
        task.delete().await;
        tasks.push(task);
    }
    for task in &tasks {
        task.gone().await;
    }
    assert_eq!(scene.receiver.of("refused")[0].body["reason"], "JobDeleted");
    assert!(tasks[0].event("DeliveryGivenUp").await.contains("is being deleted"));
    assert!(scene.receiver.of("garbled").is_empty());
}

#[tokio::test]
async fn a_retried_job_is_reported_once_and_a_copy_of_it_afresh() {
    let scene = Scene::new().await;
    let _operator = run(&scene, Courier::new(reporter().follow("opi-task"))).await;
    let task = scene.task("a").edit(|job| job["spec"]["backoffLimit"] = json!(1)).finish(1).await;
    let second = || async {
        let pods = task.pods.list(&ListParams::default().labels("job-name=a")).await.unwrap();
        pods.iter().map(ResourceExt::name_any).find(|name| *name != task.pod)
    };
    let second = kube_tasks_testkit::eventually("a second pod", second).await.unwrap();
    scene.namespace.pod(&second).exit(0).await.unwrap();
    let job = task.marked("delivered").await;
    let bodies: Vec<_> = scene.receiver.of("a").into_iter().map(|it| it.body).collect();
    assert_eq!((bodies.len(), &bodies[0]["pod"]), (1, &json!(second)));

    let copied = json!(job.annotations()[RECORD]);
    scene.task("b").edit(|job| job["metadata"]["annotations"][RECORD] = copied).finish(0).await;
    assert_ne!(scene.receiver.until("b", 1).await[0].key(), task.uid);
}

#[tokio::test]
async fn a_panic_affects_only_its_own_job() {
    let scene = Scene::new().await;
    let fragile = reporter().body(|report| -> Result<Value> {
        assert_ne!(report.job.name_any(), "a", "on purpose");
        Ok(json!({}))
    });
    let _operator = run(&scene, Courier::new(fragile).attempts(1)).await;
    let job = scene.task("a").finish(0).await.marked("given-up").await;
    assert!(record(&job)["error"].as_str().unwrap().contains("on purpose"));
    scene.task("b").finish(0).await.marked("delivered").await;
}

#[tokio::test]
async fn a_job_that_cannot_be_reported_gets_warnings() {
    let scene = Scene::new().await;
    let _operator = run(&scene, Courier::new(reporter()).hold_deletion(Duration::ZERO)).await;
    let task = scene.task("a").start().await;
    task.marked("pending").await;
    task.patch(json!({"metadata": {"annotations": {RECORD: "{"}}})).await;
    assert!(task.event("DeliveryBlocked").await.contains(RECORD));
    task.delete().await;
    assert!(task.event("DeliveryGivenUp").await.contains("without a report"));
}
