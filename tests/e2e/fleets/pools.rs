//! A pool limits tasks and runs across targets and namespaces, whatever happens to the operator.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::Patch;
use kube_tasks::operator::Runnable;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::runtime::Election;
use kube_tasks::*;
use kube_tasks_testkit::{Fault, LocalOperator, Promises, eventually};
use serde_json::{Value, json};

use crate::harness::{Chore, Fleet, Receiver, Scene, waits_for};

const LEASE: &str = "kube-tasks-pool-fleet";

/// A target with one pod, `NAME-0`.
async fn add_target(scene: &Scene, name: &str) {
    scene.add_fleet(name).await;
    scene.namespace.stateful_set(name, 1).label("fleet", name).create().await.unwrap();
}

fn environment(client: kube::Client, scenes: &[&str]) -> Environment {
    Environment::new(client).namespaces(scenes.iter().copied()).pool_namespace(scenes[0])
}

/// One of several replicas of an operator that serves both namespaces through the first's proxy.
fn replica([home, other]: [&Scene; 2]) -> LocalOperator {
    let controller = Controller::<Chore>::new().command("work", home.receiver.polled());
    let [here, there] = [home, other].map(|scene| scene.namespace.name().to_owned());
    let main = async move |client| {
        let election = Election::new(&here, "leader").lease_duration(Duration::from_secs(5));
        let environment = environment(client, &[&here, &there]);
        let mut controller = Some(controller);
        election.lead(environment, |it| controller.take().unwrap().serve(it)).await
    };
    LocalOperator::start(home.proxy.config(), main).unwrap()
}

async fn join(scene: &Scene, target: &str, pool: Value) {
    scene.submit(target, json!({"fleet": target, "pool": pool})).await;
}

async fn resume(scene: &Scene) {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {"kube-tasks.io/resume": "now"}}}));
    scene.namespace.api::<Lease>().patch(LEASE, &Default::default(), &patch).await.unwrap();
}

#[tokio::test]
async fn fifty_targets_in_a_pool_of_two_never_have_a_third_running_and_stop_at_the_first_failure() {
    let (production, staging) = tokio::join!(Scene::empty(), Scene::empty());
    let (scenes, receiver) = ([&production, &staging], &production.receiver);
    let promises = Promises::check(&production.proxy, scenes.map(|it| &it.namespace));
    let member = |at: usize| match at {
        0..45 => (&production, format!("p{at:02}"), 1),
        _ => (&staging, format!("s{at}"), 0),
    };
    let members = Vec::from_iter((0..50).map(member));
    for batch in members.chunks(10) {
        join_all(batch.iter().map(|(scene, name, _)| add_target(scene, name))).await;
    }
    receiver.hold(&["s45-0", "s46-0", "p10-0", "p11-0", "p30-0", "p31-0"]);
    receiver.fail("p30-0", Error::terminal("the upgrade broke it"));
    // Staging comes last, and still goes first.
    for (scene, name, wave) in &members {
        join(scene, name, json!({"name": "fleet", "maxRunning": 2, "wave": wave})).await;
    }

    let leader = replica(scenes);
    receiver.until_started(2).await;
    let standby = replica(scenes);
    assert!(production.until_waiting("p00", "AwaitingPool").await.contains("wave 0"));
    let names_both = |status: &TaskStatus| {
        status
            .waiting
            .as_ref()
            .is_some_and(|it| it.message.contains("s45") && it.message.contains("s46"))
    };
    staging.until("s47", names_both).await;
    drop(leader);
    ["s45-0", "s46-0"].into_iter().for_each(|pod| receiver.release(pod));
    receiver.until_started(5 + 12).await;
    drop(standby);
    ["p10-0", "p11-0"].into_iter().for_each(|pod| receiver.release(pod));
    let third = replica(scenes);
    receiver.until_started(5 + 20).await;
    drop(third);
    let fourth = replica(scenes);
    receiver.until_started(5 + 32).await;
    receiver.release("p30-0");
    production.failed("p30", "WorkFailed").await;
    drop(fourth);

    // The stop outlives the operator, and the member that failed.
    production.delete("p30").await;
    receiver.release("p31-0");
    let _fifth = replica(scenes);
    production.succeeded("p31").await;
    let why = production.until_waiting("p32", "PoolStopped").await;
    assert!(why.contains("p30") && why.contains("resume-pool fleet"), "{why}");
    production.sync().await;
    assert_eq!(receiver.started_count(), 5 + 32);

    resume(&production).await;
    for (scene, name, _) in members.iter().filter(|it| it.1 != "p30") {
        scene.succeeded(name).await;
    }
    assert!(receiver.started()[..5].iter().all(|pod| pod.starts_with('s')));
    let all = Vec::from_iter(members.iter().map(|(_, name, _)| format!("{name}-0")));
    assert_eq!((receiver.started_together(0), receiver.peak()), (all, 2));
    promises.kept().unwrap();
}

/// Starts an operator with tasks and runs, each of which has the command `work`.
fn both_kinds(scene: &Scene, work: impl Fn(&Receiver) -> Work) -> (TaskSync<Fleet>, LocalOperator) {
    let (runs, engine) =
        TaskSync::new(Controller::<Run>::new().command("work", work(&scene.receiver)));
    let tasks = Controller::<Chore>::new().command("work", work(&scene.receiver));
    let home = scene.namespace.name().to_owned();
    let main = async move |client| {
        let environment = environment(client, &[&home]);
        tokio::try_join!(engine.serve(environment.clone()), tasks.serve(environment)).map(drop)
    };
    (runs, LocalOperator::start(scene.proxy.config(), main).unwrap())
}

#[tokio::test]
async fn a_run_and_a_task_share_a_pool_whose_lease_goes_with_its_last_member() {
    let scene = Scene::new(1).await;
    add_target(&scene, "other").await;
    scene.receiver.hold(&["other-0"]);
    let leases = scene.namespace.api::<Lease>();
    for (name, vacated) in
        [("old", jiff::Timestamp::UNIX_EPOCH), ("recent", jiff::Timestamp::now())]
    {
        let [labels, annotations] = [
            name.to_owned(),
            json!({"version": 1, "write": "w", "value": {"vacated": vacated}}).to_string(),
        ]
        .map(|it| json!({"kube-tasks.io/pool": it}));
        let lease =
            json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}});
        leases.create(&Default::default(), &serde_json::from_value(lease).unwrap()).await.unwrap();
    }
    let (runs, _operator) = both_kinds(&scene, Receiver::polled);
    join(&scene, "other", json!({"name": "fleet"})).await;
    scene.receiver.until_started(1).await;
    assert!(leases.get("old").await.is_err() && leases.get("recent").await.is_ok());

    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let policy: Policy = serde_json::from_value(json!({"pool": {"name": "fleet"}})).unwrap();
    let sync =
        || runs.sync(&owner, DesiredRun::new("roll", "1").job("work").policy(policy.clone()));
    let waits = || async { sync().await.status.waiting.filter(|it| it.message.contains("/other")) };
    assert_eq!(eventually("the run to wait", waits).await.unwrap().reason, "AwaitingPool");
    scene.receiver.release("other-0");
    let done = || async { (sync().await.phase() == Phase::Succeeded).then_some(()) };
    eventually("the run", done).await.unwrap();
    assert_eq!((scene.receiver.started_count(), scene.receiver.peak()), (2, 1));

    scene.delete("other").await;
    for run in scene.runs().await {
        leases.delete(&kube::ResourceExt::name_any(&run), &Default::default()).await.unwrap();
    }
    let gone = || async { leases.get_opt(LEASE).await.unwrap().is_none().then_some(()) };
    eventually("the pool's Lease to go", gone).await.unwrap();
}

#[tokio::test]
async fn a_member_that_waits_for_a_person_frees_its_place_and_then_waits_for_another() {
    let scene = Scene::new(1).await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    add_target(&scene, "other").await;
    scene.receiver.hold(&["other-0"]);
    let _operator = both_kinds(&scene, Receiver::polled);
    let jobs = json!([{"command": "work"}, {"name": "more", "command": "work", "approval": true}]);
    scene.submit("first", json!({"jobs": jobs, "pool": {"name": "fleet"}})).await;
    scene.until_waiting("first", "AwaitingApproval").await;
    join(&scene, "other", json!({"name": "fleet"})).await;
    scene.receiver.until_started(2).await;

    scene.annotate("first", annotations::APPROVE, "more").await;
    scene.until_waiting("first", "AwaitingPool").await;
    scene.receiver.release("other-0");
    scene.succeeded("first").await;
    assert_eq!(scene.receiver.started(), ["db-0", "other-0", "db-0"]);
    assert_eq!(scene.receiver.peak(), 1);
    promises.kept().unwrap();
}

#[tokio::test]
async fn no_wave_starts_before_one_whose_namespace_cannot_be_listed_for_a_while() {
    let (production, staging) = tokio::join!(Scene::empty(), Scene::empty());
    for (scene, name, wave) in [(&staging, "early", 0), (&production, "late", 1)] {
        add_target(scene, name).await;
        join(scene, name, json!({"name": "fleet", "wave": wave})).await;
    }
    let namespace = Some(staging.namespace.name().to_owned());
    production.proxy.intercept(move |it| match (&*it.resource, it.namespace == namespace) {
        ("chores", true) => Fault::refuse(500),
        _ => Fault::pass(),
    });
    let _operator = replica([&production, &staging]);
    let is_held = |it: &TaskStatus| it.waiting.as_ref().is_some_and(|it| it.reason == "ApiError");
    production.until("late", |it| is_held(it) || it.start_time.is_some()).await;
    assert_eq!(production.receiver.started_count(), 0);
    assert!(production.until_waiting("late", "ApiError").await.contains("cannot list"));

    production.proxy.pass_all();
    production.succeeded("late").await;
    assert_eq!(production.receiver.started(), ["early-0", "late-0"]);
}

#[tokio::test]
async fn a_namespace_that_is_forbidden_holds_no_pool_up() {
    let (scene, other) = tokio::join!(Scene::new(1), Scene::empty());
    let namespace = Some(other.namespace.name().to_owned());
    scene.proxy.intercept(move |it| match it.namespace == namespace {
        true => Fault::refuse(403),
        false => Fault::pass(),
    });
    let _operator = replica([&scene, &other]);
    join(&scene, "db", json!({"name": "fleet"})).await;
    scene.succeeded("db").await;
}

#[tokio::test]
async fn a_wave_that_is_deleted_while_the_operator_is_down_holds_the_next() {
    let scene = Scene::new(1).await;
    let staging = json!({"pool": {"name": "fleet"}, "notBefore": "2999-01-01T00:00:00Z"});
    scene.submit("staging", staging).await;
    join(&scene, "db", json!({"name": "fleet", "wave": 1})).await;
    let operator = both_kinds(&scene, Receiver::polled);
    scene
        .until("db", |it| it.waiting.as_ref().is_some_and(|it| it.message.contains("wave 0")))
        .await;
    drop(operator);
    scene.delete("staging").await;
    scene.until_gone("staging").await;

    let _operator = both_kinds(&scene, Receiver::polled);
    scene
        .until("db", |it| waits_for(it, "PoolStopped") || scene.receiver.started_count() > 0)
        .await;
    assert_eq!(scene.receiver.started_count(), 0);
    resume(&scene).await;
    scene.succeeded("db").await;
}
