//! That a pod is out is remembered for longer than its task, its mark or the operator last.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch};
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Fault, Verb, eventually};
use serde_json::json;

use crate::podtask::scene::{Scene, get};
use crate::podtask::story::{disrupt, only, selecting, throughout, with};
use crate::production::endpoints::{LISTEN, answer};

/// The task `second` wants db-1, and gets it only once a person has put db-0 back.
async fn second_waits_for_a_person(scene: &Scene) {
    let message = scene.waits("second", "PodLeftOut", "kubectl task put-back db-0").await;
    assert!(message.contains("first"), "{message}");
    assert!(scene.web.calls().iter().all(|call| call.starts_with("db-0")));

    let set = scene.namespace.api::<StatefulSet>().get("db").await.unwrap();
    let claim = format!("kube-tasks-{}", set.uid().unwrap());
    let back =
        Patch::Merge(json!({"metadata": {"annotations": {"left.kube-tasks.io/db-0": null}}}));
    scene.namespace.api::<Lease>().patch(&claim, &Default::default(), &back).await.unwrap();
    scene.ends("second", Phase::Succeeded).await;
    assert_eq!(scene.web.calls().pop().unwrap(), "db-1 /drain");
}

#[tokio::test]
async fn a_pod_whose_undrain_was_given_up_holds_later_work_until_it_is_put_back() {
    let scene = Scene::with_db(3).await;
    scene.web.fail("db-0 /undrain");
    let operator = scene.operator_with(&[LISTEN]);
    let series = format!(r#"pods_left_out{{task_namespace="{}"}} 1"#, scene.namespace.name());
    let job = with(disrupt("/drain"), json!({"finally": [get("/undrain")]}));
    scene.start("first", json!({"jobs": [job], "timeouts": {"cleanup": "1s"}})).await;
    scene.ends("first", Phase::Failed).await;
    answer(&operator, "/metrics", 200, &[&series]).await;
    scene.start("second", json!({"jobs": [only("db-1", disrupt("/drain"))]})).await;
    second_waits_for_a_person(&scene).await;
    let gone = || async {
        (!answer(&operator, "/metrics", 200, &[]).await.contains(&series)).then_some(())
    };
    eventually("the series to go", gone).await.unwrap();
}

#[tokio::test]
async fn a_pod_whose_call_was_never_seen_to_end_holds_the_task_that_was_queued() {
    let scene = Scene::with_db(3).await;
    scene.web.hold("db-0 /drain");
    let _operator = scene.operator();
    let job = with(disrupt("/drain"), json!({"repeatable": true}));
    let timeouts = json!({"attempt": "3s", "grace": "1s"});
    scene.start("first", json!({"jobs": [job], "retries": 0, "timeouts": timeouts})).await;
    scene.called("db-0 /drain").await;
    scene.start("second", json!({"jobs": [only("db-1", disrupt("/drain"))]})).await;
    scene.ends("first", Phase::Failed).await;
    second_waits_for_a_person(&scene).await;
}

#[tokio::test]
async fn a_drained_pod_stays_out_although_it_was_replaced_while_the_operator_was_down() {
    let trials = ["Forbid", "Allow"].map(async |concurrency| {
        let scene = Scene::with_db(3).await;
        let (db_0, old) = (scene.namespace.pod("db-0"), scene.uids().await.remove("db-0"));
        db_0.linger().await.unwrap();
        scene.web.hold("db-0 /undrain");
        let operator = scene.operator();
        let steps = json!({"steps": [get("/drain"), {"restart": {}}, get("/undrain")]});
        let task = |job| json!({"jobs": [job], "concurrencyPolicy": concurrency});
        let by_selector = json!({"target": selecting("app", "db")});
        scene.start("first", with(task(only("db-0", steps)), by_selector)).await;
        scene.until_terminating("db-0").await;
        scene.start("second", task(only("db-1", disrupt("/drain")))).await;
        scene.until("second", |status| status.waiting.is_some()).await;
        operator.kill().unwrap();
        db_0.release().await.unwrap();
        scene
            .until_pod("db-0", "return", |it| it.uid() != old && kube_tasks::pods::is_ready(it))
            .await;

        // The selector's task needs this list, so the other one has a head start.
        let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
        proxy.intercept(|it| match (it.verb, &*it.resource) {
            (Verb::List, "daemonsets") => {
                Fault::pass().before(tokio::time::sleep(Duration::from_secs(3)))
            }
            _ => Fault::pass(),
        });
        let _operator = scene.operator_behind(&proxy);
        scene.called("db-0 /undrain").await;
        throughout(1, async || assert_eq!(scene.web.calls(), ["db-0 /drain", "db-0 /undrain"]))
            .await;
        scene.web.release("db-0 /undrain");
        scene.ends("first", Phase::Succeeded).await;
        scene.ends("second", Phase::Succeeded).await;
    });
    futures::future::join_all(trials).await;
}

#[tokio::test]
async fn a_mark_goes_although_its_first_removal_is_refused() {
    let scene = Scene::with_db(3).await;
    scene.web.hold("db-0 /drain");
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let _operator = scene.operator_behind(&proxy);
    scene.start("first", json!({"jobs": [only("db-0", disrupt("/drain"))]})).await;
    scene.called("db-0 /drain").await;
    // The next write to the pod is the removal.
    let mut refusal = Some(Fault::refuse(500));
    proxy.intercept(move |it| {
        let is_removal = it.verb == Verb::Patch && it.resource == "pods";
        refusal.take_if(|_| is_removal).unwrap_or_else(Fault::pass)
    });
    scene.web.release("db-0 /drain");
    scene.ends("first", Phase::Succeeded).await;

    let job = only("db-1", disrupt("/drain"));
    scene.start("second", json!({"target": selecting("app", "db"), "jobs": [job]})).await;
    scene.ends("second", Phase::Succeeded).await;
    scene.until_unmarked("db-0").await;
    assert_eq!(proxy.writes().iter().filter(|it| it.code == Some(500)).count(), 1);
}

#[tokio::test]
async fn a_pod_settles_for_as_long_as_the_task_that_left_it_has_said() {
    let scene = Scene::with_db(3).await;
    let _operator = scene.operator();
    let spec = json!({"jobs": [disrupt("/kill")], "settle": "10m", "timeouts": {"grace": "1s"}});
    scene.submit("first", spec).await;
    scene.waits("first", "Settling", "db-0").await;
    scene.submit("second", json!({"jobs": [only("db-1", disrupt("/kill"))], "settle": "0s"})).await;
    scene.cancel("first", "true").await;
    scene.waits("second", "PodLeftOut", "db-0").await;
    throughout(3, async || assert_eq!(scene.web.calls(), ["db-0 /kill"])).await;
}

#[tokio::test]
async fn a_pod_stays_out_when_its_set_is_made_anew_around_it() {
    let scene = Scene::with_db(3).await;
    scene.web.fail("db-0 /undrain");
    let _operator = scene.operator();
    let job = with(disrupt("/drain"), json!({"finally": [get("/undrain")]}));
    scene.run("first", json!({"jobs": [job], "timeouts": {"cleanup": "1s"}}), Phase::Failed).await;
    let sets = scene.namespace.api::<StatefulSet>();
    sets.delete("db", &DeleteParams::orphan()).await.unwrap();
    let gone = || async { sets.get_opt("db").await.unwrap().is_none().then_some(()) };
    eventually("the set to go", gone).await.unwrap();
    scene.workload("StatefulSet", "db", 3).create_as_it_is().await;
    scene.start("second", json!({"jobs": [only("db-1", disrupt("/drain"))]})).await;
    second_waits_for_a_person(&scene).await;
}
