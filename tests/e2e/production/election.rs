use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::Patch;
use kube_tasks::{Phase, annotations};
use kube_tasks_testkit::{Cluster, Fault, Process, Proxy, Signal, eventually};
use serde_json::json;

use crate::harness::{ELECTION, waits_for};
use crate::kubectl::plugin::prints;
use crate::podtask::scene::{Scene, get};

/// Without a proxy it has only the rights of its manifests, in its one namespace.
fn replica(scene: &Scene, proxy: Option<&Proxy>, lease: &str) -> Arc<Process> {
    Arc::new(scene.installed.spawn_with(|command| {
        command.env_remove(ELECTION).args(["--lease-duration", lease]);
        if let Some(proxy) = proxy {
            // Its kubeconfig names no namespace.
            command.args(["--lease-namespace", scene.namespace.name()]);
            command.env("KUBECONFIG", proxy.kubeconfig());
        }
    }))
}

async fn proxy() -> Proxy {
    Cluster::shared().await.unwrap().proxy().await.unwrap()
}

#[tokio::test]
async fn a_standby_does_nothing_until_a_clean_shutdown_hands_it_the_lease() {
    let (scene, proxy) = (Scene::new(2, &[]).await, proxy().await);
    let leader = replica(&scene, None, "2m");
    scene.run("first", json!({"jobs": [get("/first")]}), Phase::Succeeded).await;
    let standby = replica(&scene, Some(&proxy), "15s");
    prints(&standby, "standing by").await;
    scene.run("second", json!({"jobs": [get("/second")]}), Phase::Succeeded).await;
    assert!(proxy.writes().is_empty() && proxy.requests().iter().all(|r| r.resource == "leases"));

    // The wait below is shorter than the leader's Lease.
    leader.signal(Signal::Term).unwrap();
    assert!(leader.wait().await.unwrap().success());
    scene.run("third", json!({"jobs": [get("/third")]}), Phase::Succeeded).await;
    assert_eq!(scene.web.lines().len(), 6);
}

#[tokio::test]
async fn a_leader_that_is_frozen_past_its_lease_starts_no_attempt_twice() {
    let (scene, proxy) = (Scene::new(3, &[]).await, proxy().await);
    let leader = replica(&scene, Some(&proxy), "12s");
    prints(&leader, "is the leader").await;
    let _standby = replica(&scene, None, "15s");
    // The worst moment: the intent for db-1 is stored, and its reply is on the way.
    let frozen = leader.clone();
    proxy.intercept(move |request| {
        let ledger = request.body["metadata"]["annotations"][annotations::LEDGER].as_str();
        let frozen = frozen.clone();
        match ledger.is_some_and(|ledger| ledger.contains(r#""slots":{"1":"#)) {
            true => Fault::pass().after(async move { frozen.signal(Signal::Stop).unwrap() }),
            false => Fault::pass(),
        }
    });
    scene.submit("t", json!({"jobs": [get("/work")]})).await;
    scene.until("t", |status| waits_for(status, "OutcomeUnknown")).await;
    let resolve = json!({"metadata": {"annotations": {annotations::RESOLVE: "db-1=retry"}}});
    scene.tasks.patch("t", &Default::default(), &Patch::Merge(resolve)).await.unwrap();
    scene.ends("t", Phase::Succeeded).await;

    let writes = proxy.writes().len();
    leader.signal(Signal::Cont).unwrap();
    assert!(!leader.wait().await.unwrap().success());
    assert!(leader.log().unwrap().contains("lost the Lease"));
    assert_eq!((scene.web.lines().len(), proxy.writes().len()), (3, writes));
}

#[tokio::test]
async fn a_leader_outlives_lost_replies_and_stops_when_it_cannot_renew() {
    let (scene, proxy) = (Scene::new(1, &[]).await, proxy().await);
    let renewals = || proxy.writes().iter().filter(|r| r.resource == "leases").count();
    let leader = replica(&scene, Some(&proxy), "12s");
    prints(&leader, "is the leader").await;
    let (lose, before) = (std::sync::atomic::AtomicBool::new(true), renewals());
    proxy.intercept(move |request| {
        let once = request.is_write() && lose.swap(false, std::sync::atomic::Ordering::SeqCst);
        if once { Fault::lose_reply() } else { Fault::pass() }
    });
    eventually("renewals", || async { (renewals() >= before + 3).then_some(()) }).await.unwrap();
    assert!(proxy.writes().iter().all(|write| write.code < Some(300)));

    proxy.intercept(|r| if r.resource == "leases" { Fault::refuse(500) } else { Fault::pass() });
    assert!(!leader.wait().await.unwrap().success());
    assert!(leader.log().unwrap().contains("not renewed in time"));
}

#[tokio::test]
async fn a_fleet_is_split_by_namespace_under_leases_of_their_own() {
    let (east, west) = tokio::join!(Scene::new(1, &[]), Scene::new(1, &[]));
    let _replicas = [replica(&east, None, "15s"), replica(&west, None, "15s")];
    let mut names = Vec::new();
    for scene in [&east, &west] {
        scene.run("t", json!({"jobs": [get("/")]}), Phase::Succeeded).await;
        let leases = scene.namespace.api::<Lease>().list(&Default::default()).await.unwrap();
        let held =
            leases.into_iter().filter(|lease| json!(lease.spec)["holderIdentity"].is_string());
        names.extend(held.map(|lease| lease.metadata.name));
        assert_eq!(scene.web.lines().len(), 1);
    }
    assert!(names.len() == 2 && names[0] != names[1], "{names:?}");
}
