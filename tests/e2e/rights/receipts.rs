//! A run that is deleted while the operator is down still cleans up.

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Controller, TaskJob};
use kube_tasks_testkit::eventually;

use crate::harness::{self, Fleet, Operator, Receiver};

/// The pods that are cleaned up if a run is deleted while the operator is down.
async fn cleaned_after_deletion(is_foreground: bool) -> Vec<String> {
    let (scene, undone) = (harness::Scene::new(2).await, Receiver::default());
    let start = || {
        let work = scene.receiver.polled().finally(undone.blocking());
        let (runs, engine) = TaskSync::new(Controller::<Run<Fleet>>::new().command("work", work));
        (runs, Operator::start(engine, scene.namespace.name(), scene.proxy.config()))
    };
    let (runs, operator) = start();
    scene.receiver.hold(&["db-0"]);
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    _ = runs.sync(&owner, DesiredRun::new("roll", "a").job(TaskJob::new("work"))).await;
    scene.receiver.until_started(1).await;
    operator.kill();

    let leases = scene.namespace.api::<Lease>();
    let params =
        if is_foreground { DeleteParams::foreground() } else { DeleteParams::background() };
    let collected = || async {
        // A collector that has yet to see the receipt lets the Lease go without it.
        leases.delete("db-roll-1", &params).await.unwrap();
        let all = scene.namespace.api::<ControllerRevision>().list(&Default::default()).await;
        let is_owned =
            all.unwrap().iter().flat_map(|it| it.owner_references()).any(|it| it.kind == "Lease");
        (is_owned != is_foreground).then_some(())
    };
    eventually("the collector", collected).await.unwrap();
    let is_done = || async {
        let lease = leases.get("db-roll-1").await.unwrap();
        lease.finalizers().iter().all(|it| it != "foregroundDeletion").then_some(())
    };
    eventually("the collector's end", is_done).await.unwrap();
    let _operator = start();
    scene.receiver.release("db-0");
    let settled = || async {
        let Some(lease) = leases.get_opt("db-roll-1").await.unwrap() else { return Some(()) };
        let status = lease.annotations().get("kube-tasks.io/status")?;
        let is_halted = status.contains("LedgerEdited") || status.contains("given time to end");
        is_halted.then_some(())
    };
    eventually("the run's end", settled).await.unwrap();
    undone.started()
}

#[tokio::test]
async fn a_run_that_is_deleted_in_the_background_cleans_up_after_a_restart() {
    assert_eq!(cleaned_after_deletion(false).await, ["db-0"]);
}

#[tokio::test]
async fn a_run_that_is_deleted_in_the_foreground_cleans_up_after_a_restart() {
    assert_eq!(cleaned_after_deletion(true).await, ["db-0"]);
}
