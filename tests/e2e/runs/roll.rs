use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Controller, Phase, Roll, TaskJob};
use kube_tasks_testkit::{CrashSweep, Promises, Verb, eventually};
use serde_json::json;

use super::reconciler::Reconciler;
use crate::harness::{Fleet, Operator, Receiver, Scene, condition, is_eviction};

pub async fn on_delete(replicas: u16) -> Scene {
    let scene = Scene::empty().await;
    let set = scene.namespace.stateful_set("db", replicas).label("fleet", "db");
    set.on_delete().ordered_ready().create().await.unwrap();
    scene
}

/// Each pod that the operator has evicted or deleted, in order.
pub fn removed(scene: &Scene) -> Vec<String> {
    let writes = scene.proxy.writes().into_iter().filter(|it| {
        it.resource == "pods" && it.verb != Verb::Patch && matches!(it.code, Some(200 | 201))
    });
    let how = |it: &kube_tasks_testkit::Request| if is_eviction(it) { "evict" } else { "delete" };
    writes.map(|it| format!("{} {}", how(&it), it.name.clone().unwrap())).collect()
}

pub async fn revisions(scene: &Scene) -> Vec<String> {
    let pods = scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
    pods.iter().map(|pod| pod.annotations().get("revision").cloned().unwrap_or_default()).collect()
}

#[tokio::test]
async fn only_outdated_pods_are_taken_and_one_that_is_current_by_its_turn_is_skipped() {
    let (scene, reconciler) = (on_delete(4).await, Reconciler::default());
    let work = scene.receiver.polled().then(Roll::new().work());
    let operator = reconciler.run(&scene, work.clone());
    let key = Roll::key(&scene.namespace.api::<StatefulSet>().get("db").await.unwrap());
    let idle = reconciler.ends(&key, Phase::Succeeded).await;
    assert_eq!(condition(&idle.status, "Complete").message, "no pod needs the work");

    operator.kill();
    let key = scene.revise("2").await;
    scene.replace_pod("db-0").await;
    scene.receiver.hold(&["db-1"]);
    let _operator = reconciler.run(&scene, work);
    scene.receiver.until_started(1).await;
    scene.replace_pod("db-2").await;
    scene.receiver.release("db-1");
    let counts = reconciler.ends(&key, Phase::Succeeded).await.status.counts.unwrap();
    assert_eq!((counts.total, counts.succeeded, counts.skipped), (3, 2, 1));
    assert_eq!([scene.receiver.started(), scene.evicted()], [["db-1", "db-3"]; 2]);
    assert_eq!(revisions(&scene).await, ["2"; 4]);
}

#[tokio::test]
async fn a_bad_revision_costs_one_pod_and_going_back_heals_it_past_a_disruption_budget() {
    let (scene, reconciler) = (on_delete(3).await, Reconciler::default());
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    scene.namespace.pod("db-0").hold_future_unready().await.unwrap();
    let (old, key) = (scene.uids().await, scene.revise("bad").await);
    let _operator = reconciler.run(&scene, Roll::new().work());
    scene.until_replaced("db-0", &old["db-0"]).await;
    scene.namespace.pod("db-0").exit(1).await.unwrap();
    reconciler.waits(&key, "WorkStuck").await;
    let budget = json!({"metadata": {"name": "db"}, "spec": {"maxUnavailable": 0, "selector": {}}});
    let budget: PodDisruptionBudget = serde_json::from_value(budget).unwrap();
    scene.namespace.api().create(&Default::default(), &budget).await.unwrap();

    let bad = scene.uids().await;
    scene.edit_set("db", json!({"template": {"metadata": {"annotations": null}}})).await;
    scene.until_replaced("db-0", &bad["db-0"]).await;
    scene.namespace.pod("db-0").release().await.unwrap();
    let key = Roll::key(&scene.namespace.api::<StatefulSet>().get("db").await.unwrap());
    reconciler.ends(&key, Phase::Succeeded).await;
    assert_eq!(removed(&scene), ["evict db-0", "delete db-0"]);
    assert_eq!(revisions(&scene).await, [""; 3]);
    promises.kept().unwrap();
}

#[tokio::test]
async fn a_broken_old_pod_goes_first_even_in_a_sequence() {
    let (scene, reconciler) = (on_delete(3).await, Reconciler::default());
    scene.namespace.pod("db-2").hold_unready().await.unwrap();
    let key = scene.revise("2").await;
    let _operator = reconciler.run(&scene, scene.receiver.blocking().then(Roll::new().work()));
    reconciler.ends(&key, Phase::Succeeded).await;
    assert_eq!(removed(&scene), ["delete db-2", "evict db-0", "evict db-1"]);
}

#[tokio::test]
async fn a_pod_that_is_current_after_its_first_step_is_not_replaced_and_gets_the_last() {
    let (scene, undrained) = (on_delete(1).await, Receiver::default());
    scene.revise("2").await;
    scene.receiver.hold(&["db-0"]);
    let _operator =
        scene.run(scene.receiver.polled().then(Roll::new().work()).then(undrained.blocking()));
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
    scene.edit_set("db", json!({"template": {"metadata": {"annotations": null}}})).await;
    scene.receiver.release("db-0");
    scene.succeeded("t").await;
    assert_eq!((removed(&scene).len(), undrained.started_count()), (0, 1));
}

#[tokio::test]
async fn a_set_that_rolls_by_itself_is_refused() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(Roll::new().work());
    scene.submit("t", json!({})).await;
    assert!(scene.failed("t", "InvalidSpec").await.contains("set its updateStrategy to OnDelete"));
}

#[tokio::test]
async fn a_daemon_set_is_rolled_forth_and_back_and_each_successor_is_awaited() {
    let scene = Scene::empty().await;
    let labels = json!({"fleet": "db"});
    let set = json!({"metadata": {"name": "db"}, "spec": {
        "selector": {"matchLabels": labels},
        "updateStrategy": {"type": "OnDelete"},
        "minReadySeconds": 2,
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
    }});
    let sets = scene.namespace.api::<DaemonSet>();
    sets.create(&Default::default(), &serde_json::from_value(set).unwrap()).await.unwrap();
    let available = || async { sets.get("db").await.unwrap().status?.number_available };
    eventually("its pod", available).await.unwrap();
    let (runs, engine) =
        TaskSync::new(Controller::<Run<DaemonSet>>::new().command("work", Roll::new().work()));
    let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();

    for (annotations, revision) in [(json!({"revision": "2"}), "2"), (json!(null), "")] {
        let patch =
            Patch::Merge(json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
        let set = sets.patch("db", &Default::default(), &patch).await.unwrap();
        let wish = DesiredRun::new("roll", Roll::key(&set)).job(TaskJob::new("work"));
        let ended = || async {
            Some(runs.sync(&owner, wish.clone()).await).filter(|it| it.phase().is_final())
        };
        let report = eventually("the roll", ended).await.unwrap();
        assert_eq!(report.status.counts.map(|counts| counts.succeeded), Some(1), "{report:#?}");
        assert_eq!(revisions(&scene).await, [revision]);
        let pod =
            scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap().items.remove(0);
        assert!(
            jiff::Timestamp::now().as_second()
                >= pod.creation_timestamp().unwrap().0.as_second() + 2
        );
    }
    assert_eq!(scene.evicted().len(), 2);
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_kill_anywhere_in_a_roll_evicts_each_pod_once() {
    let trials = CrashSweep::new().run(async |trial| {
        let (scene, reconciler) = (on_delete(2).await, Reconciler::default());
        let (promises, key) =
            (Promises::check(&scene.proxy, [&scene.namespace]), scene.revise("2").await);
        let start = async || {
            let commands = Controller::new().command("work", Roll::new().work());
            anyhow::Ok(reconciler.start(&scene, commands.around_calls(trial.kills())))
        };
        let story = async { Ok(reconciler.ends(&key, Phase::Succeeded).await) };
        trial.operate(&scene.proxy, start, story).await?;
        assert_eq!(removed(&scene), ["evict db-0", "evict db-1"]);
        let creations = scene
            .proxy
            .writes()
            .into_iter()
            .filter(|it| it.verb == Verb::Create && it.code == Some(201));
        assert_eq!(
            creations
                .filter(|it| it.body["metadata"]["labels"]
                    .as_object()
                    .is_some_and(|it| !it.is_empty()))
                .count(),
            1
        );
        anyhow::Ok(promises.kept()?)
    });
    assert!(trials.await.unwrap().len() >= 24);
}
