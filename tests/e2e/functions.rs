//! Commands and reconcilers that are plain functions.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::controller::Action;
use kube::{Client, ResourceExt};
use kube_tasks::executors::Exec;
use kube_tasks::operator::Runnable;
use kube_tasks::runs::{DesiredRun, Reconciler, Reports, Run, TaskSync};
use kube_tasks::*;
use kube_tasks_testkit::{LocalOperator, eventually};
use serde_json::json;

use crate::harness::{Chore, Fleet, Operator, Receiver, Scene};

#[derive(Clone, serde::Deserialize)]
struct Args {
    table: String,
    up: usize,
}

async fn flush(receiver: Receiver, _: Context<Chore>, args: Args) -> Result<Work> {
    Ok(Work::per_pod(with_state(&(receiver, args.table), flush_pod)))
}

async fn flush_pod(state: (Receiver, String), pod: Pod, attempt: Attempt) -> Result<Outcome> {
    let (receiver, table) = state;
    if attempt.api::<Pod>().get(&pod.name_any()).await?.name_any() == "db-0" {
        return Ok(Outcome::Skipped("it holds no data".into()));
    }
    receiver.record(&format!("{} {table}", pod.name_any()));
    Ok(Outcome::Succeeded)
}

async fn enough_are_up(cx: Context<Chore>, args: Args, _: Option<Pod>) -> Result<Gate> {
    let up = cx.pods().filter(|pod| cx.is_available(pod)).count();
    Ok(if up >= args.up { Gate::open() } else { Gate::wait(format!("{up} are up")) })
}

#[tokio::test]
async fn a_function_gets_its_state_and_its_arguments_behind_a_gate_that_knows_min_ready_seconds() {
    let scene = Scene::new(2).await;
    scene.edit_set("db", json!({"minReadySeconds": 600})).await;
    scene.mark_long_ready("db-0").await;
    let command = with_state(&scene.receiver, flush).with_gate(enough_are_up);
    let _operator = scene.start(Controller::new().command("flush", command));
    let jobs = |args| json!({"jobs": [{"command": "flush", "args": args}]});
    scene.submit("typo", jobs(json!({"tabel": "orders", "up": 2}))).await;
    assert!(scene.failed("typo", "InvalidSpec").await.contains("tab"));
    scene.submit("t", jobs(json!({"table": "orders", "up": 2}))).await;
    assert!(scene.until_waiting("t", "GateClosed").await.contains("1 are up"));

    scene.edit_set("db", json!({"minReadySeconds": 0})).await;
    assert_eq!(scene.succeeded("t").await.counts.unwrap().skipped, 1);
    assert_eq!(scene.receiver.started(), ["db-1 orders"]);
}

#[test]
fn the_rights_of_a_work_survive_its_arguments_and_its_gate() {
    let gated = Exec::new(["true"]).work().with_args().with_gate(enough_are_up);
    let rules = json!(Controller::new().command("exec", gated).rules()).to_string();
    assert!(rules.contains("pods/exec"), "{rules}");
}

/// The owners whose two runs have succeeded.
type Done = Arc<Mutex<Vec<String>>>;

async fn reconcile(done: Done, db: Arc<Fleet>, runs: TaskSync<Fleet>, _: Client) -> Result<Action> {
    let ask = async |name| runs.sync(&db, DesiredRun::new(name, "a").job("work")).await;
    let reports = Reports::from(&ask("roll").await).and(&ask("backup").await);
    let mut shown = Vec::new();
    reports.set_conditions(&mut shown);
    if shown.iter().filter(|it| it.reason == "Succeeded").count() == 2 {
        done.lock().unwrap().extend(db.namespace());
    }
    Ok(reports.action())
}

#[tokio::test]
async fn a_reconciler_serves_each_namespace_and_hears_of_all_its_runs() {
    let (first, second) = tokio::join!(Scene::new(1), Scene::new(2));
    let (receiver, done) = (Receiver::default(), Done::default());
    let namespaces = [&first, &second].map(|scene| scene.namespace.name().to_owned());
    let (runs, engine) = TaskSync::new(Controller::<Run>::new().command("work", receiver.polled()));
    let reconciler = Reconciler::new(runs, with_state(&done, reconcile)).owns::<StatefulSet>();
    let watched = namespaces.clone();
    let _operator = LocalOperator::start(first.cluster.config(), async |client| {
        let environment = Environment::new(client).namespaces(watched);
        tokio::try_join!(engine.run(environment.clone()), reconciler.run(environment)).map(drop)
    })
    .unwrap();
    let all =
        || async { namespaces.iter().all(|it| done.lock().unwrap().contains(it)).then_some(()) };
    eventually("both owners", all).await.unwrap();
    assert_eq!(receiver.started_count(), 6);
}

#[tokio::test]
async fn a_run_is_looked_at_and_cancelled_without_being_asked_for() {
    let (scene, undone) = (Scene::new(2).await, Receiver::default());
    let start = || {
        let work = scene.receiver.polled().finally(undone.blocking());
        let (runs, engine) = TaskSync::new(Controller::<Run>::new().command("work", work));
        (runs, Operator::start(engine, scene.namespace.name(), scene.proxy.config()))
    };
    let (runs, operator) = start();
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    assert!(runs.report(&owner, "roll").await.unwrap().is_none());
    runs.cancel(&owner, "roll").await.unwrap();
    assert!(scene.runs().await.is_empty());
    scene.receiver.hold(&["db-0"]);
    runs.sync(&owner, DesiredRun::new("roll", "a").job("work")).await;
    scene.receiver.until_started(1).await;
    operator.kill();

    let (runs, _operator) = start();
    runs.cancel(&owner, "roll").await.unwrap();
    scene.receiver.release("db-0");
    let ended =
        || async { runs.report(&owner, "roll").await.unwrap().filter(|it| it.phase().is_final()) };
    assert_eq!(eventually("the end", ended).await.unwrap().phase(), Phase::Cancelled);
    assert_eq!([scene.receiver.started(), undone.started()], [["db-0"]; 2]);
}
