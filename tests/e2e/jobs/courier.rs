//! A Job that has an owner and is reported by a courier too.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube_tasks::completion::{CompletionReport, Courier, DELIVERY, FINALIZER, Reporter};
use kube_tasks::{Result, async_trait};
use serde_json::{Value, json};

use super::scene::Scene;
use crate::harness::{Operator, Receiver, evict_gracefully, let_go};

struct Callback(Receiver);

#[async_trait]
impl Reporter for Callback {
    fn wants(&self, _: &Job) -> bool {
        true
    }

    async fn report(&self, report: CompletionReport<'_>) -> Result<()> {
        let what = format!("{} failed={}", report.job.name_any(), report.completion.failed);
        self.0.run(&what, report.key).await
    }
}

fn is_watched(job: &Value) -> bool {
    job["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&json!(FINALIZER)))
}

#[tokio::test]
async fn each_run_reaches_its_owner_and_its_courier_once() {
    let (scene, _owner) = Scene::running(json!([{"name": "a"}])).await;
    let receiver = Receiver::default();
    receiver.hold(&["a failed=false"]);
    let courier = Courier::new(Callback(receiver.clone()));
    let _courier = Operator::start(courier, scene.namespace.name(), scene.proxy.config());
    let first = scene.job("a", is_watched).await["metadata"]["uid"].take();
    scene.exit("a", 0).await;
    scene.until_job("a", "Succeeded").await;
    receiver.until_started(1).await;

    // The owner wants the name back while the report is still under way.
    scene.desire(json!([{"name": "a", "key": "2"}])).await;
    scene.job("a", |job| job["metadata"]["deletionTimestamp"].is_string()).await;
    assert_eq!(scene.created(), ["a"]);
    receiver.release("a failed=false");

    let second = scene.job("a", |job| job["metadata"]["uid"] != first && is_watched(job)).await;
    scene.exit("a", 1).await;
    scene.until_job("a", "Failed").await;
    scene.job("a", |job| job["metadata"]["finalizers"].is_null()).await;
    assert_eq!(scene.results(), ["a 1 1 Succeeded", "a 2 1 Failed"]);
    assert_eq!(receiver.started(), ["a failed=false", "a failed=true"]);
    let keys = ["a failed=false", "a failed=true"].map(|what| receiver.keys(what));
    assert_eq!(json!(keys), json!([[first], [second["metadata"]["uid"]]]));
}

#[tokio::test]
async fn a_courier_reports_no_success_for_an_evicted_pod_that_exits_with_zero() {
    let job = |name| json!({"name": name, "repeatable": true});
    let (scene, _owner) = Scene::running(json!([job("seen"), job("unseen")])).await;
    let receiver = Receiver::default();
    let start = || {
        let courier = Courier::new(Callback(receiver.clone()));
        Operator::start(courier, scene.namespace.name(), scene.proxy.config())
    };
    let courier = start();
    scene.job("unseen", is_watched).await;
    evict_gracefully(&scene.namespace, &scene.pod("seen").await).await;
    scene.job("seen", |job| job["metadata"]["labels"][DELIVERY] == "delivered").await;

    courier.kill();
    let pod = scene.pod("unseen").await;
    evict_gracefully(&scene.namespace, &pod).await;
    let_go(&scene.namespace, &pod).await;
    let _courier = start();
    receiver.until_started(2).await;
    assert_eq!(receiver.started(), ["seen failed=true", "unseen failed=true"]);
}
