use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube_tasks::annotations::PAUSED;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Attempt, Controller, Environment, Error, Phase, ValueKey, Work, conditions};
use kube_tasks_testkit::{Promises, eventually};
use serde_json::json;

use super::reconciler::Reconciler;
use crate::harness::{Fleet, Receiver, Scene};
use crate::kubectl::plugin::Plugin;

#[tokio::test]
async fn a_key_runs_once_across_restarts_and_pruning_and_never_touches_its_owner() {
    const LAST: ValueKey<String> = ValueKey::per_task("last");
    let (scene, reconciler) = (Scene::new(1).await, Reconciler::default());
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    let note = |_, attempt: Attempt| async move { attempt.set_value(LAST, &"42".to_owned()) };
    let work = scene.receiver.polled().then(Work::per_pod(note).stores(LAST));
    scene.wish(json!({"key": "a", "policy": r#"{"ttlAfterFinished": "1s"}"#})).await;
    let operator = reconciler.run(&scene, work.clone());
    let report = reconciler.ends("a", Phase::Succeeded).await;
    assert_eq!(
        (report.lease.as_deref(), report.value(LAST)),
        (Some("db-roll-1"), Some("42".into()))
    );
    assert!(scene.event("db", "Succeeded").await.note.unwrap().starts_with("db-roll-1: "));

    operator.kill();
    let _operator = reconciler.run(&scene, work);
    for key in ["b", "a", "c", "d", "b", "a"] {
        scene.wish(json!({ "key": key })).await;
        reconciler.ends(key, Phase::Succeeded).await;
    }
    assert_eq!(scene.receiver.started_count(), 4);
    let names: Vec<_> = scene.runs().await.iter().map(Lease::name_any).collect();
    assert_eq!(names, ["db-roll-2", "db-roll-3", "db-roll-4"]);
    assert!(scene.proxy.writes().iter().all(|write| write.resource != "fleets"));
    promises.kept().unwrap();
}

#[tokio::test]
async fn progress_wakes_no_other_owner_and_a_sync_with_nothing_to_do_makes_no_request() {
    let (scene, reconciler) = (Scene::new(3).await, Reconciler::default());
    scene.add_fleet("idle").await;
    scene.namespace.stateful_set("idle", 1).create().await.unwrap();
    scene.wish(json!({"key": "a"})).await;
    scene.receiver.hold(&["db-0"]);
    let _operator = reconciler.run(&scene, scene.receiver.polled());
    let rests = || async { reconciler.reports("idle").pop().filter(|it| it.1.phase().is_final()) };
    eventually("the other owner's run", rests).await.unwrap();
    let reconciles = reconciler.reports("idle").len();
    scene.receiver.release("db-0");
    reconciler.ends("a", Phase::Succeeded).await;
    assert_eq!(reconciler.reports("idle").len(), reconciles);

    let proxy = scene.cluster.proxy().await.unwrap();
    let (runs, engine) = TaskSync::new(Controller::<Run>::new());
    let released =
        || async { scene.runs().await.iter().all(|it| it.finalizers().is_empty()).then_some(()) };
    eventually("the last write", released).await.unwrap();
    let engine = tokio::spawn(
        engine.run(Environment::new(proxy.client()).namespaces([scene.namespace.name()])),
    );
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    assert_eq!(runs.sync(&owner, DesiredRun::new("roll", "a")).await.phase(), Phase::Succeeded);
    let requests = proxy.requests();
    assert!(
        requests.iter().filter(|it| !it.uri.contains("watch=true")).count() == 1,
        "{requests:?}"
    );
    engine.abort();
}

#[tokio::test]
async fn a_new_key_stops_the_old_run_after_its_pod_and_keeps_a_pause() {
    let (scene, reconciler, undone) =
        (Scene::new(3).await, Reconciler::default(), Receiver::default());
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    scene.wish(json!({"key": "a"})).await;
    scene.receiver.hold(&["db-1"]);
    let _operator = reconciler.run(&scene, scene.receiver.polled().finally(undone.blocking()));
    scene.receiver.until_started(2).await;
    scene.steer("db-roll-1", PAUSED, "true").await;
    scene.wish(json!({"key": "b"})).await;
    assert_eq!(reconciler.waits("b", "Stopping").await.lease.unwrap(), "db-roll-1");
    assert_eq!(scene.runs().await.len(), 1);

    scene.receiver.release("db-1");
    assert_eq!(reconciler.waits("b", "Paused").await.lease.unwrap(), "db-roll-2");
    assert_eq!([scene.receiver.started(), undone.started()], [["db-0", "db-1"]; 2]);
    scene.steer("db-roll-2", PAUSED, "false").await;
    reconciler.ends("b", Phase::Succeeded).await;
    assert_eq!(undone.started()[2..], ["db-0", "db-1", "db-2"]);
    promises.kept().unwrap();
}

#[tokio::test]
async fn the_plugin_lists_watches_and_steers_a_run_and_a_change_of_policy_reaches_it() {
    let (scene, reconciler) = (Scene::new(2).await, Reconciler::default());
    let plugin = Plugin::shared(&scene.namespace).await;
    scene.wish(json!({"key": "a", "policy": r#"{"notBefore": "2100-01-01T00:00:00Z"}"#})).await;
    let _operator = reconciler.run(&scene, scene.receiver.polled());
    reconciler.waits("a", "Scheduled").await;
    scene.wish(json!({"policy": r#"{"canary": {"approval": true}}"#})).await;
    let mut shown = Vec::new();
    for draft in reconciler.waits("a", "AwaitingApproval").await.conditions() {
        conditions::set(&mut shown, draft, jiff::Timestamp::now());
    }
    let shown: Vec<_> =
        shown.iter().map(|it| format!("{}={}: {}", it.type_, it.status, it.message)).collect();
    assert!(
        shown[0].starts_with("RollProgressing=True: db-roll-1: 1/2 pods: the rest of"),
        "{shown:?}"
    );
    assert_eq!(shown[1], "RollDegraded=False: ");

    let listed = plugin.ok("list --no-headers").await;
    let cells: Vec<_> = listed.split_whitespace().collect();
    assert_eq!(
        (&cells[..5], cells.len()),
        (&["lease/db-roll-1", "statefulset/db", "Blocked", "1/2", "AwaitingApproval"][..], 6)
    );
    plugin.ok("approve db-roll-1").await;
    plugin.ok("watch lease/db-roll-1").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
    let hint = format!("kubectl delete -n {} lease/db-roll-1", scene.namespace.name());
    plugin.refuses("retry db-roll-1", &hint).await;
}

#[tokio::test]
async fn a_failed_run_degrades_its_owner_until_its_lease_is_deleted() {
    let (scene, reconciler) = (Scene::new(1).await, Reconciler::default());
    scene.wish(json!({"key": "a"})).await;
    let failing = Work::per_pod(|_, _| async { Err::<(), _>(Error::terminal("disk is full")) });
    let operator = reconciler.run(&scene, failing);
    let [_, degraded] = reconciler.ends("a", Phase::Failed).await.conditions();
    let mut shown = Vec::new();
    conditions::set(&mut shown, degraded, jiff::Timestamp::now());
    assert!(
        shown[0].status == "True" && shown[0].message.ends_with("db-0: disk is full"),
        "{shown:?}"
    );

    operator.kill();
    let _operator = reconciler.run(&scene, scene.receiver.polled());
    scene.namespace.api::<Lease>().delete("db-roll-1", &Default::default()).await.unwrap();
    reconciler.until("a", |report| report.phase() == Phase::Succeeded).await;
}

#[tokio::test]
async fn mistakes_are_named_and_a_foreign_lease_is_left_alone() {
    let scene = Scene::new(1).await;
    let environment = Environment::new(scene.proxy.client()).namespaces([scene.namespace.name()]);
    let alone = Controller::<Run>::new().run(environment.clone()).await;
    assert!(alone.unwrap_err().to_string().ends_with("has to be given to TaskSync::new"));

    let foreign = serde_json::from_value(json!({"metadata": {"name": "db-roll-1"}})).unwrap();
    let foreign: Lease = scene.namespace.api().create(&Default::default(), &foreign).await.unwrap();
    let (runs, engine) = TaskSync::new(Controller::<Run>::new());
    let engine = tokio::spawn(engine.run(environment));
    let mut owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let error = async |owner: &Fleet, name, key: &str| {
        runs.sync(owner, DesiredRun::new(name, key)).await.error.unwrap()
    };
    assert!(error(&owner, "Roll Out", "a").await.contains("cannot be the name of a run"));
    assert!(error(&owner, "roll", &"k".repeat(254)).await.contains("over 253 bytes"));
    for _ in 0..2 {
        assert_eq!(
            runs.sync(&owner, DesiredRun::new("roll", "a")).await.lease.unwrap(),
            "db-roll-2"
        );
    }
    assert_eq!(scene.namespace.api::<Lease>().get("db-roll-1").await.unwrap(), foreign);
    owner.metadata.namespace = Some("elsewhere".to_owned());
    assert!(error(&owner, "roll", "a").await.contains("does not watch namespace elsewhere"));
    engine.abort();
}
