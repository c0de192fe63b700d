//! A restart that starts the new pod first leaks no pod, whatever happens while the old one waits.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Fault, eventually};
use serde_json::json;

use crate::harness::is_eviction;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::Scene;
use crate::podtask::story::{disrupt, has_ended, only, selecting, throughout, with};
use crate::production::endpoints::{LISTEN, answer};

/// Waits until no pod is left that its Deployment controls by itself.
async fn until_none_waits(scene: &Scene) {
    let none = || async {
        let pods = scene.pods().list(&Default::default()).await.unwrap();
        let mut owners = pods.iter().flat_map(ResourceExt::owner_references);
        owners.all(|owner| owner.kind != "Deployment").then_some(())
    };
    eventually("the old pod to go or to be handed back", none).await.unwrap();
}

#[tokio::test]
async fn a_scale_down_takes_the_old_pod_with_it() {
    let trials = [(3, 2), (1, 0)].map(async |(from, to)| {
        let scene = Scene::empty(&[]).await;
        let web = scene.workload("Deployment", "web", from).gated().create().await;
        let _operator = scene.operator();
        scene.submit("t", web.restart()).await;
        web.until_new(1).await;
        web.edit(json!({ "replicas": to })).await;
        until_none_waits(&scene).await;
        let done = || async {
            web.let_in().await;
            let has_ended = has_ended(&scene.until("t", |_| true).await);
            (has_ended && web.pods().await.len() == to).then_some(())
        };
        eventually("an end, with as many pods as replicas", done).await.unwrap();
        match to {
            0 => scene.fails("t", "PodsGone").await,
            _ => scene.ends("t", Phase::Succeeded).await,
        };
    });
    futures::future::join_all(trials).await;
}

#[tokio::test]
async fn an_eviction_that_can_never_work_hands_the_old_pod_back() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 1).create().await;
    let budgets = scene.add_budget("web", json!({"maxUnavailable": 1})).await;
    let spec = with(selecting("app", "web"), json!({"maxUnavailable": 1}));
    let second = json!({"metadata": {"name": "second"}, "spec": spec});
    let second: PodDisruptionBudget = serde_json::from_value(second).unwrap();
    budgets.create(&Default::default(), &second).await.unwrap();
    let _operator = scene.operator();
    let message = scene.run("t", web.restart(), Phase::Failed).await;
    assert!(message.contains("more than one PodDisruptionBudget"), "{message}");
    until_none_waits(&scene).await;
}

#[tokio::test]
async fn a_cancel_hands_the_old_pod_back_although_its_eviction_fails() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 1).create().await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    proxy.intercept(|it| if is_eviction(it) { Fault::refuse(500) } else { Fault::pass() });
    let _operator = scene.operator_behind(&proxy);
    scene.submit("t", web.restart()).await;
    let tried = || async { proxy.writes().into_iter().find(is_eviction) };
    eventually("an eviction", tried).await.unwrap();
    scene.cancel("t", "true").await;
    scene.ends("t", Phase::Cancelled).await;
    until_none_waits(&scene).await;
}

#[tokio::test]
async fn a_cancel_after_a_kill_keeps_the_old_pod() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 2).gated().create().await;
    let operator = scene.operator();
    scene.submit("t", web.restart()).await;
    web.until_new(1).await;
    operator.kill().unwrap();
    scene.cancel("t", "true").await;
    let _operator = scene.operator();
    scene.ends("t", Phase::Cancelled).await;
    until_none_waits(&scene).await;
    assert_eq!(web.serving().await, web.first);
}

#[tokio::test]
async fn the_old_pod_serves_on_while_another_is_down() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 2).gated().create().await;
    let (old, other) = (&web.first[0], scene.namespace.pod(&web.first[1]));
    let _operator = scene.operator();
    let job = only(old, json!({"restart": {}}));
    scene.submit("t", json!({"target": web.target, "jobs": [job]})).await;
    web.until_new(1).await;
    other.hold_unready().await.unwrap();
    web.let_in().await;
    eventually("the new pod", || async { (web.serving().await.len() == 2).then_some(()) })
        .await
        .unwrap();
    throughout(3, async || assert!(web.serving().await.contains(old))).await;
    other.release().await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn the_old_pod_serves_on_while_an_older_one_is_down() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 1).gated().create().await;
    let eldest = scene.pods().get(&web.first[0]).await.unwrap().creation_timestamp().unwrap().0;
    let later =
        || async { (jiff::Timestamp::now().as_second() > eldest.as_second()).then_some(()) };
    eventually("the next second", later).await.unwrap();
    web.edit(json!({"replicas": 2})).await;
    let young = web.until_up(2).await.into_iter().find(|it| !web.first.contains(it)).unwrap();
    let _operator = scene.operator();
    let job = only(&young, json!({"restart": {}}));
    scene.submit("t", json!({"target": web.target, "jobs": [job]})).await;
    web.until_new(2).await;
    scene.namespace.pod(&web.first[0]).hold_unready().await.unwrap();
    web.let_in().await;
    scene.waits("t", "WorkStuck", &web.first[0]).await;
    assert!(web.serving().await.contains(&young));
    scene.namespace.pod(&web.first[0]).release().await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn an_old_pod_that_was_abandoned_has_to_be_deleted_and_that_ends_the_alert() {
    let scene = Scene::empty(&[]).await;
    let web = scene.workload("Deployment", "web", 1).gated().create().await;
    let (operator, old) = (scene.operator_with(&[LISTEN]), &web.first[0]);
    scene.submit("t", web.restart()).await;
    web.until_new(1).await;
    scene.cancel("t", "abandon").await;
    scene.until("t", has_ended).await;
    let series = format!(r#"pods_left_out{{task_namespace="{}"}} 1"#, scene.namespace.name());
    answer(&operator, "/metrics", 200, &[&series]).await;

    let new = web.until_up(2).await.into_iter().find(|it| it != old).unwrap();
    let cure = format!("kubectl delete pod {old}");
    scene.submit("u", json!({"target": web.target, "jobs": [only(&new, disrupt("/work"))]})).await;
    scene.waits("u", "PodLeftOut", &cure).await;
    scene.cancel("u", "true").await;
    scene.ends("u", Phase::Cancelled).await;
    let plugin = Plugin::new(Cluster::shared().await.unwrap(), &scene.namespace);
    plugin.refuses(&format!("put-back {old}"), &cure).await;

    scene.delete_pod(old).await;
    let gone = || async {
        (!answer(&operator, "/metrics", 200, &[]).await.contains(&series)).then_some(())
    };
    eventually("the series to go", gone).await.unwrap();
}
