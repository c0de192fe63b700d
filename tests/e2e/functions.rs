//! Commands and reconcilers that are plain functions.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::runtime::controller::Action;
use kube::{Client, ResourceExt};
use kube_tasks::executors::Exec;
use kube_tasks::operator::Runnable;
use kube_tasks::runs::{DesiredRun, Reconciler, Reports, Run, RunReport, TaskSync};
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

#[tokio::test]
async fn an_owner_that_is_older_than_a_run_does_not_cancel_it() {
    let scene = Scene::new(1).await;
    let commands = Controller::<Run>::new().command("work", scene.receiver.polled());
    let (runs, engine) = TaskSync::new(commands);
    let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let stale = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let mut owner = stale.clone();
    owner.metadata.generation = Some(2);
    scene.receiver.hold(&["db-0"]);
    runs.sync(&owner, DesiredRun::new("roll", "a").job("work")).await;
    scene.receiver.until_started(1).await;

    runs.cancel(&stale, "roll").await.unwrap();
    assert!(!scene.runs().await[0].annotations().contains_key(annotations::CANCEL));
}

/// The owners are ConfigMaps. The one called `bad` must not keep the others from their turn.
async fn others_are_reconciled_beside(bad: Option<bool>) {
    #[derive(Clone, Debug, serde::Deserialize, kube::Resource)]
    #[resource(inherit = ConfigMap)]
    struct Owner {
        metadata: kube::api::ObjectMeta,
        immutable: bool,
    }
    let (scene, seen) = (Scene::empty().await, Done::default());
    let create = async |name: &str, immutable: Option<bool>| {
        let map = json!({"metadata": {"name": name}, "immutable": immutable});
        let map: ConfigMap = serde_json::from_value(map).unwrap();
        scene.namespace.api().create(&Default::default(), &map).await.unwrap();
    };
    let note = |seen: Done, owner: Arc<Owner>, _, _| async move {
        assert!(owner.immutable, "on purpose");
        seen.lock().unwrap().push(owner.name_any());
        Ok(Action::await_change())
    };
    create("bad", bad).await;
    let (runs, _) = TaskSync::new(Controller::<Run>::new());
    let reconciler = Reconciler::new(runs, with_state(&seen, note)).owns::<Owner>();
    let _operator = Operator::start(reconciler, scene.namespace.name(), scene.proxy.config());
    for name in ["first", "second"] {
        create(name, Some(true)).await;
        let is_seen = || async { seen.lock().unwrap().contains(&name.into()).then_some(()) };
        eventually(name, is_seen).await.unwrap();
    }
}

#[tokio::test]
async fn an_owner_that_cannot_be_read_holds_up_no_other() {
    others_are_reconciled_beside(None).await;
}

#[tokio::test]
async fn a_reconcile_that_panics_holds_up_no_other_owner() {
    others_are_reconciled_beside(Some(false)).await;
}

#[tokio::test]
async fn the_wish_for_a_run_goes_with_its_lease_even_if_the_watch_is_down() {
    for is_down in [false, true] {
        let scene = Scene::new(1).await;
        let commands = Controller::<Run>::new().command("work", scene.receiver.polled());
        let (runs, engine) = TaskSync::new(commands);
        let _operator = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
        let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
        let report = || async { runs.report(&owner, "roll").await.unwrap() };
        runs.sync(&owner, DesiredRun::new("roll", "a").job("work")).await;
        let ended = || async { report().await.filter(|it| it.phase().is_final()) };
        let name = eventually("the end", ended).await.unwrap().lease.unwrap();

        let (leases, watches) = (scene.namespace.api::<Lease>(), scene.proxy.watches_of("leases"));
        let mut copy = leases.get(&name).await.unwrap();
        if is_down {
            watches.drop_events();
        }
        leases.delete(&name, &Default::default()).await.unwrap();
        let is_gone = || async { leases.get_opt(&name).await.unwrap().is_none().then_some(()) };
        eventually("the deletion", is_gone).await.unwrap();
        if is_down {
            watches.expire();
            watches.release();
        }
        eventually("the news", || async { report().await.is_none().then_some(()) }).await.unwrap();

        (copy.metadata.uid, copy.metadata.resource_version) = (None, None);
        copy.annotations_mut().retain(|key, _| key == "kube-tasks.io/spec");
        leases.create(&Default::default(), &copy).await.unwrap();
        let is_judged =
            |it: &RunReport| it.phase().is_final() || format!("{it:?}").contains("not asked");
        eventually("a verdict", || async { report().await.filter(is_judged) }).await.unwrap();
        assert_eq!(scene.receiver.started(), ["db-0"], "with the watch down: {is_down}");
    }
}
