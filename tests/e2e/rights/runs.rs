//! A run does only what its owner's reconciler asks for.

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta, Patch};
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::status::StoredProgress;
use kube_tasks::{Controller, Phase, TaskJob, annotations};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::site::{User, annotating, refused};
use crate::harness::{Fleet, Installed, Operator, Receiver, Scene};

const SPEC: &str = "kube-tasks.io/spec";

/// The commands are `work`, which is the scene's, with a cleanup, and `other`.
#[derive(Default)]
struct Commands {
    undone: Receiver,
    other: Receiver,
}

impl Commands {
    fn start(&self, scene: &Scene) -> (TaskSync<Fleet>, Operator) {
        let work = scene.receiver.polled().finally(self.undone.blocking());
        let other = self.other.polled().finally(self.other.blocking());
        let (runs, engine) = TaskSync::new(
            Controller::<Run<Fleet>>::new().command("work", work).command("other", other),
        );
        (runs, Operator::start(engine, scene.namespace.name(), scene.proxy.config()))
    }
}

async fn ask(scene: &Scene, runs: &TaskSync<Fleet>, key: &str, command: &str) -> Phase {
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    runs.sync(&owner, DesiredRun::new("roll", key).job(TaskJob::new(command))).await.phase()
}

async fn ask_until_done(scene: &Scene, runs: &TaskSync<Fleet>, key: &str, command: &str) {
    let done =
        || async { (ask(scene, runs, key, command).await == Phase::Succeeded).then_some(()) };
    eventually("the run", done).await.unwrap();
}

/// Waits until the run in this Lease has ended or shows `reason`, and returns its status.
async fn settled(scene: &Scene, lease: &str, reason: &str) -> Value {
    let look = || async {
        let lease = scene.namespace.api::<Lease>().get(lease).await.unwrap();
        let status: Value =
            serde_json::from_str(lease.annotations().get("kube-tasks.io/status")?).ok()?;
        let has_ended = StoredProgress::read(&lease).at(Default::default()).phase().is_final();
        (has_ended || status["waiting"]["reason"] == reason).then_some(status)
    };
    eventually(reason, look).await.unwrap()
}

#[tokio::test]
async fn a_lease_that_somebody_else_has_written_starts_nothing_and_says_why() {
    let (scene, commands) = (Scene::new(1).await, Commands::default());
    let (runs, _operator) = commands.start(&scene);
    ask_until_done(&scene, &runs, "a", "work").await;
    let real = scene.runs().await.remove(0);
    let spec = real.annotations()[SPEC].replace(r#""command":"work""#, r#""command":"other""#);
    let metadata = ObjectMeta {
        name: Some("forged".into()),
        labels: real.metadata.labels.clone(),
        owner_references: real.metadata.owner_references.clone(),
        annotations: Some([(SPEC.into(), spec.replace("roll", "mine"))].into()),
        ..ObjectMeta::default()
    };
    scene
        .namespace
        .api()
        .create(&Default::default(), &Lease { metadata, spec: None })
        .await
        .unwrap();
    let status = settled(&scene, "forged", "NotAskedFor").await;
    assert_eq!(commands.other.started_count(), 0);
    assert!(status["waiting"]["message"].as_str().unwrap().contains("reconciler"), "{status}");

    // It is in nobody's way, and an old run cannot be made new.
    ask_until_done(&scene, &runs, "b", "work").await;
    let wipe = json!({"metadata": {"annotations": {annotations::LEDGER: null, "kube-tasks.io/status": null}}});
    scene
        .namespace
        .api::<Lease>()
        .patch("db-roll-1", &Default::default(), &Patch::Merge(wipe))
        .await
        .unwrap();
    settled(&scene, "db-roll-1", "NotAskedFor").await;
    assert_eq!(scene.receiver.started_count(), 2);
}

#[tokio::test]
async fn an_edit_of_a_run_that_is_under_way_starts_nothing() {
    let policy = (annotations::POLICY, None, "NotAskedFor");
    let spec = (SPEC, Some((r#""key":"a""#, r#""key":"a","maxInFlight":2"#)), "NotAskedFor");
    let ledger = (
        annotations::LEDGER,
        Some((r#""command":"work""#, r#""command":"other""#)),
        "LedgerEdited",
    );
    for (key, edit, reason) in [policy, spec, ledger] {
        let (scene, commands) = (Scene::new(2).await, Commands::default());
        let (runs, _operator) = commands.start(&scene);
        scene.receiver.hold(&["db-0"]);
        ask(&scene, &runs, "a", "work").await;
        scene.receiver.until_started(1).await;
        let lease = scene.runs().await.remove(0);
        let edited = edit.map(|(from, to)| lease.annotations()[key].replace(from, to));
        scene.steer("db-roll-1", key, edited.unwrap_or(r#"{"maxInFlight": 2}"#.into())).await;
        scene.receiver.release("db-0");
        settled(&scene, "db-roll-1", reason).await;
        assert_eq!(
            (scene.receiver.started_count(), commands.other.started_count()),
            (1, 0),
            "{key}"
        );
    }
}

#[tokio::test]
async fn a_new_operator_that_wants_other_work_finishes_the_pod_of_the_old_run() {
    let (scene, commands) = (Scene::new(2).await, Commands::default());
    let (runs, operator) = commands.start(&scene);
    scene.receiver.hold(&["db-0"]);
    ask(&scene, &runs, "a", "work").await;
    scene.receiver.until_started(1).await;
    operator.kill();

    let (runs, _operator) = commands.start(&scene);
    scene.receiver.release("db-0");
    ask_until_done(&scene, &runs, "b", "other").await;
    assert_eq!([scene.receiver.started(), commands.undone.started()], [["db-0"]; 2]);
}

#[tokio::test]
async fn under_the_policy_whoever_may_write_leases_can_only_steer_a_run() {
    let cluster = Cluster::shared().await.unwrap();
    let namespace = cluster.namespace("leases").await.unwrap();
    Installed::with_options(cluster, &namespace, "postgres-operator", &[], &[]).await;
    let (user, kind) = (User::built_in(&namespace, "edit").await, ApiResource::erase::<Lease>(&()));
    let (own, mut run) = (DynamicObject::new("own", &kind), DynamicObject::new("run", &kind));
    let label = ("kube-tasks.io/run-of", "postgreses.postgres.kube-tasks.io");
    run.labels_mut().insert(label.0.into(), label.1.into());
    let is_refused = || async { user.try_out(&run).await.err() };
    eventually("the policy to be in force", is_refused).await.unwrap();

    run.annotations_mut().insert(SPEC.into(), "{}".into());
    let leases = kube::Api::default_namespaced_with(namespace.client(), &kind);
    leases.create(&Default::default(), &run).await.unwrap();
    user.create(&own).await.unwrap();
    for (name, change) in [
        ("run", annotating(json!({"spec": "[]"}))),
        ("run", annotating(json!({"spec": null}))),
        ("run", annotating(json!({"status": "{}"}))),
        ("run", annotating(json!({"ledger": "{}"}))),
        ("run", annotating(json!({"policy": "{}"}))),
        ("run", json!({"metadata": {"labels": {label.0: null}}})),
        ("own", json!({"metadata": {"labels": {label.0: label.1}}})),
    ] {
        refused(user.patch(&kind, name, change).await, "denied request: only ");
    }
    user.patch(&kind, "run", annotating(json!({"paused": "true"}))).await.unwrap();
}
