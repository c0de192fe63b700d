//! Restarts, rollouts and sequences, under the budget of unavailable pods.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use kube_tasks::Restart;
use kube_tasks::executors::RestartStatefulSet;
use kube_tasks_testkit::{Fault, eventually};
use serde_json::json;

use crate::harness::{Receiver, Scene, is_eviction};

#[tokio::test]
async fn no_second_pod_is_touched_while_the_evicted_one_still_looks_ready() {
    let scene = Scene::new(3).await;
    let before = scene.uids().await;
    scene.namespace.pod("db-0").linger().await.unwrap();
    let _operator = scene.run(Restart::new().work());
    let greedy = |pod| json!({"concurrencyPolicy": "Allow", "jobs": [{"command": "work", "pods": {"names": pod}}], "maxInFlight": 3});
    scene.submit("a", greedy(json!(["db-0", "db-1"]))).await;
    scene.until_evicted(1).await;
    scene.submit("b", greedy(json!(["db-2"]))).await;
    assert!(scene.until_waiting("b", "PodsUnavailable").await.contains("db-0"));
    assert_eq!(scene.evicted(), ["db-0"]);

    scene.namespace.pod("db-0").release().await.unwrap();
    scene.succeeded("a").await;
    scene.succeeded("b").await;
    assert_eq!(scene.evicted().len(), 3);
    for eviction in scene.proxy.writes().into_iter().filter(is_eviction) {
        assert_eq!(
            eviction.body["deleteOptions"]["preconditions"]["uid"],
            before[&eviction.name.unwrap()]
        );
    }
}

#[tokio::test]
async fn an_unrelated_pod_that_is_down_spends_the_budget_whatever_the_cache_says() {
    let scene = Scene::new(3).await;
    let _operator = scene.run(Restart::new().work());
    scene
        .submit_annotated("t", json!({}), json!({ kube_tasks::annotations::PAUSED: "true" }))
        .await;
    scene.event("t", "Paused").await;
    let watching = || async {
        scene.proxy.requests().into_iter().find(|r| r.resource == "pods" && r.uri.contains("watch"))
    };
    eventually("the pod cache", watching).await.unwrap();
    scene.proxy.watches_of("pods").hold();
    scene.namespace.pod("db-2").hold_unready().await.unwrap();
    scene.annotate("t", kube_tasks::annotations::PAUSED, json!(null)).await;
    assert!(scene.until_waiting("t", "PodsUnavailable").await.contains("db-2"));
    assert!(scene.evicted().is_empty());

    scene.proxy.watches_of("pods").release();
    scene.namespace.pod("db-2").release().await.unwrap();
    scene.succeeded("t").await;
    assert_eq!(scene.evicted(), ["db-0", "db-1", "db-2"]);
}

#[tokio::test]
async fn a_pod_that_recovers_slowly_is_evicted_once_and_stops_the_task() {
    let scene = Scene::new(3).await;
    scene.namespace.pod("db-0").hold_future_unready().await.unwrap();
    let _operator = scene.run(Restart::new().work().attempt_timeout(Duration::from_secs(3)));
    scene.submit("t", json!({})).await;

    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("db-0: timed out"), "{message}");
    assert_eq!(scene.evicted(), ["db-0"]);
}

#[tokio::test]
async fn a_repair_restarts_the_pod_that_is_down_and_no_other_beside_it() {
    let scene = Scene::new(3).await;
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let _operator = scene.run(Restart::new().work().repair());
    let on = |pod| json!({"concurrencyPolicy": "Allow", "jobs": [{"command": "work", "pods": {"names": [pod]}}]});
    scene.submit("healthy", on("db-0")).await;
    scene.until_waiting("healthy", "PodsUnavailable").await;
    scene.submit("broken", on("db-1")).await;

    scene.succeeded("broken").await;
    scene.succeeded("healthy").await;
    assert_eq!(crate::runs::roll::removed(&scene), ["delete db-1", "evict db-0"]);
}

#[tokio::test]
async fn a_disruption_budgets_refusal_shows_as_a_wait_and_spends_no_retry() {
    let scene = Scene::new(2).await;
    let budgets = scene.namespace.api::<PodDisruptionBudget>();
    let budget = json!({"metadata": {"name": "db"}, "spec": {"minAvailable": 2, "selector": {}}});
    budgets.create(&Default::default(), &serde_json::from_value(budget).unwrap()).await.unwrap();
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({"retries": 0})).await;
    assert!(scene.until_waiting("t", "Refused").await.contains("disruption budget"));
    assert!(scene.evicted().is_empty());

    budgets
        .patch("db", &Default::default(), &Patch::Merge(json!({"spec": {"minAvailable": 1}})))
        .await
        .unwrap();
    scene.succeeded("t").await;
    assert_eq!(scene.evicted(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn an_eviction_whose_reply_is_lost_is_not_repeated() {
    let scene = Scene::new(2).await;
    let before = scene.uids().await;
    scene.proxy.intercept(
        |request| if is_eviction(request) { Fault::lose_reply() } else { Fault::pass() },
    );
    let _operator = scene.run(Restart::new().work());
    scene.submit("t", json!({})).await;

    scene.succeeded("t").await;
    assert_eq!(scene.proxy.writes().into_iter().filter(is_eviction).count(), 2);
    assert!(scene.uids().await.iter().all(|(name, uid)| before[name] != *uid));
}

#[tokio::test]
async fn a_sequence_resumes_at_its_step_after_a_crash() {
    let scene = Scene::new(2).await;
    let (drain, verify) = (Receiver::default(), Receiver::default());
    let sequence = || drain.blocking().then(Restart::new().work()).then(verify.polled());
    scene.namespace.pod("db-0").linger().await.unwrap();
    let operator = scene.run(sequence());
    scene.submit("t", json!({})).await;
    scene.until_evicted(1).await;
    operator.kill();
    assert!(verify.started().is_empty());

    scene.namespace.pod("db-0").release().await.unwrap();
    let _operator = scene.run(sequence());
    scene.succeeded("t").await;
    for pods in [drain.started(), scene.evicted(), verify.started()] {
        assert_eq!(pods, ["db-0", "db-1"]);
    }
}

#[tokio::test]
async fn sets_roll_one_at_a_time_and_once_each_across_a_crash() {
    let scene = Scene::empty().await;
    scene.add_set("x", 2, "a").await;
    scene.add_set("y", 2, "b").await;
    let (before, sets) = (scene.uids().await, scene.namespace.api::<StatefulSet>());
    scene.namespace.pod("x-0").hold_future_unready().await.unwrap();
    let operator = scene.run(RestartStatefulSet::new().work());
    scene.submit("dry", json!({"dryRun": true})).await;
    let report = crate::harness::condition(&scene.ended("dry").await, "Complete").message.clone();
    assert!(
        report.contains("gates and brakes apply only between sets\n  1. x\n  2. y"),
        "{report}"
    );
    scene.submit("t", json!({})).await;
    let replaced = || async {
        scene.uids().await.get("x-0").is_some_and(|uid| *uid != before["x-0"]).then_some(())
    };
    eventually("the last pod of x", replaced).await.unwrap();
    operator.kill();
    assert_eq!(sets.get("y").await.unwrap().metadata.generation, Some(1));

    let _operator = scene.run(RestartStatefulSet::new().work());
    scene.namespace.pod("x-0").release().await.unwrap();
    assert_eq!(scene.succeeded("t").await.progress.as_deref(), Some("4/4"));
    assert!(scene.uids().await.iter().all(|(name, uid)| before[name] != *uid));
    for set in sets.list(&Default::default()).await.unwrap() {
        assert_eq!(set.metadata.generation, Some(2));
    }
}

#[tokio::test]
async fn a_rollout_that_is_undone_is_no_success() {
    let scene = Scene::new(2).await;
    let (before, sets) = (scene.uids().await, scene.namespace.api::<StatefulSet>());
    scene.namespace.pod("db-1").hold_future_unready().await.unwrap();
    let _operator = scene.run(RestartStatefulSet::new().work());
    scene.submit("t", json!({})).await;
    let replaced =
        || async { scene.uids().await.remove("db-1").filter(|uid| *uid != before["db-1"]) };
    eventually("the first new pod", replaced).await.unwrap();
    let undo = json!({"spec": {"template": {"metadata": {"annotations": null}}}});
    sets.patch("db", &Default::default(), &kube::api::Patch::Merge(undo)).await.unwrap();
    scene.namespace.pod("db-1").release().await.unwrap();
    assert!(scene.failed("t", "WorkFailed").await.contains("reverted"));
}

#[tokio::test]
async fn replacing_a_pod_spares_a_claim_that_the_set_shares() {
    use k8s_openapi::api::core::v1::PersistentVolumeClaim;
    let scene = Scene::empty().await;
    let spec =
        json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    let (claims, labels) = (scene.namespace.api::<PersistentVolumeClaim>(), json!({"fleet": "db"}));
    let claim = |name| json!({"metadata": {"name": name}, "spec": spec});
    claims
        .create(&Default::default(), &serde_json::from_value(claim("backup")).unwrap())
        .await
        .unwrap();
    let set = json!({"metadata": {"name": "db"}, "spec": {
        "selector": {"matchLabels": labels},
        "volumeClaimTemplates": [claim("data")],
        "template": {"metadata": {"labels": labels}, "spec": {
            "containers": [{"name": "db", "image": "db"}],
            "volumes": [{"name": "backup", "persistentVolumeClaim": {"claimName": "backup"}}],
        }},
    }});
    let set = serde_json::from_value::<StatefulSet>(set).unwrap();
    scene.namespace.api().create(&Default::default(), &set).await.unwrap();
    scene.namespace.pod("db-0").ready().await.unwrap();
    let _operator = scene.run(kube_tasks::executors::DeletePodAndVolumes::new().work());
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;
    let deletions = scene
        .proxy
        .writes()
        .into_iter()
        .filter(|write| write.verb == kube_tasks_testkit::Verb::Delete);
    assert_eq!(deletions.filter_map(|write| write.name).collect::<Vec<_>>(), ["data-db-0", "db-0"]);
}

#[tokio::test]
async fn a_rollout_that_could_not_do_what_was_asked_is_refused() {
    let scene = Scene::empty().await;
    scene.namespace.stateful_set("db", 2).label("fleet", "db").on_delete().create().await.unwrap();
    let _operator = scene.run(RestartStatefulSet::new().work());
    scene.submit("part", json!({"jobs": [{"command": "work", "pods": {"names": ["db-0"]}}]})).await;
    assert!(scene.failed("part", "InvalidSpec").await.contains("db-1 is left out"));
    scene.submit("whole", json!({})).await;
    assert!(scene.failed("whole", "WorkFailed").await.contains("OnDelete"));
}
