//! Owners and targets that come and go, and their neighbours.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch};
use kube_tasks::drains::Hold;
use kube_tasks::pods::is_ready;
use kube_tasks::runs::{Reconciler, Reports, Run, TaskSync};
use kube_tasks::{Controller, Environment, TargetRef};
use kube_tasks_testkit::eventually;
use serde_json::{from_value, json};

use super::site::Site;
use crate::harness::{Fleet, Operator};

/// An operator whose owners are of the kind `O`, and whose targets are StatefulSets.
fn operate_on_sets<O>(site: &Site, hold: Hold, shown: Arc<Mutex<String>>) -> Operator
where
    O: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    O: Clone
        + std::fmt::Debug
        + serde::Serialize
        + serde::de::DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let commands = Controller::<Run>::new().on_drain(site.db.work());
    let reconcile = move |owner: Arc<O>, runs: TaskSync<O>, _| {
        let report = runs.hold(&owner, hold.clone());
        *shown.lock().unwrap() = format!("{report:?}");
        async move { Ok(Reports::from(&report).action()) }
    };
    let main = async move |environment: Environment| {
        let (runs, engine) = TaskSync::new(commands);
        let reconciler = Reconciler::new(runs, reconcile).run(environment.clone());
        Ok(tokio::try_join!(engine.run(environment), reconciler).map(drop)?)
    };
    Operator::start(main, site.namespace.name(), site.proxy.config())
}

/// Starts a Job on the node whose pod has the fleet's label, and returns that pod's name.
async fn start_backup(site: &Site, node: usize) -> String {
    let job = json!({"metadata": {"name": "backup"}, "spec": {"template": {
        "metadata": {"labels": {"fleet": "db"}},
        "spec": {
            "nodeName": site.machines.nodes[node].name(),
            "restartPolicy": "Never",
            "containers": [{"name": "backup", "image": "backup"}],
        },
    }}});
    site.namespace
        .api::<Job>()
        .create(&Default::default(), &from_value(job).unwrap())
        .await
        .unwrap();
    let runs = || async {
        let pods = site.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
        pods.into_iter().find(|it| it.name_any().starts_with("backup") && is_ready(it))
    };
    eventually("the Job's pod", runs).await.unwrap().name_any()
}

#[tokio::test]
async fn a_target_that_does_not_exist_is_reported() {
    let site = Site::new(3).await;
    site.wish(site.db.hold().target(TargetRef::named("bd")), None).await;
    let _operator = site.operate().await;
    let message = site.until_condition("NodeDrainDegraded", "TargetMissing").await;
    assert!(message.starts_with("Fleet bd does not exist"), "{message}");
}

#[tokio::test]
async fn the_primary_stays_held_while_its_stateful_set_is_made_anew() {
    let (site, shown) = (Site::new(3).await, Arc::<Mutex<String>>::default());
    let _operator = operate_on_sets::<Fleet>(&site, site.db.hold(), shown.clone());
    site.until_evictable(&["db-1", "db-2"]).await;
    site.namespace.api::<StatefulSet>().delete("db", &DeleteParams::orphan()).await.unwrap();
    let is_told = || async {
        assert!(!site.machines.evicts(&site.namespace, "db-0", true).await, "the primary is free");
        shown.lock().unwrap().contains("TargetMissing").then_some(())
    };
    eventually("word of the missing target", is_told).await.unwrap();
    site.add_set("db", 3, "a").await;
    site.drain(0).await;
    assert_eq!(site.db.receiver.started(), ["db-0"]);
}

#[tokio::test]
async fn an_owner_that_is_made_anew_holds_and_drains() {
    let site = Site::new(3).await;
    let _operator = site.operate().await;
    site.drain(0).await;
    site.machines.kubectl("uncordon", 0).await;
    site.namespace.api::<Fleet>().delete("db", &Default::default()).await.unwrap();
    site.add_fleet("db").await;
    site.until_evictable(&["db-0", "db-2"]).await;
    site.drain(1).await;
    assert_eq!(site.db.receiver.started(), ["db-0", "db-1"]);
}

#[tokio::test]
async fn owners_of_two_kinds_may_have_one_name() {
    let site = Site::for_pods(&["pg-0", "pg-1", "db-0", "db-1"]).await;
    site.add_set("pg", 2, "a").await;
    site.db.lead(&["pg-0", "db-0"]);
    let _operator = site.operate().await;
    site.until_evictable(&["pg-1"]).await;
    let settings = json!({"metadata": {"name": "db"}});
    let secrets = site.namespace.api::<Secret>();
    secrets.create(&Default::default(), &from_value(settings).unwrap()).await.unwrap();
    site.namespace.stateful_set("db", 2).create().await.unwrap();
    let shown = Arc::<Mutex<String>>::default();
    let _other = operate_on_sets::<Secret>(&site, site.db.hold(), shown.clone());
    let are_held = || async { (site.evictable().await == ["db-1", "pg-1"]).then_some(()) };
    if eventually("", are_held).await.is_err() {
        panic!("{:?} can be evicted: {}", site.evictable().await, shown.lock().unwrap());
    }
}

#[tokio::test]
async fn the_pod_of_a_job_does_not_hold_a_drain_in_silence() {
    let site = Site::new(2).await;
    let _operator = site.operate().await;
    let backup = start_backup(&site, 2).await;
    site.until_evictable(&[&backup, "db-1"]).await;
    site.namespace.pod("db-1").hold_unready().await.unwrap();
    let is_counted = || async {
        let budget = site.namespace.api::<PodDisruptionBudget>();
        let status = json!(budget.get("db-drain-free").await.unwrap().status);
        (status["disruptionsAllowed"] == 0).then_some(())
    };
    eventually("a full budget", is_counted).await.unwrap();
    site.machines.kubectl("cordon", 2).await;
    let is_free_or_named = || async {
        let is_free = site.machines.evicts(&site.namespace, &backup, true).await;
        (is_free || site.progress().await.contains(&backup)).then_some(())
    };
    eventually("the Job's pod to be free, or to be named", is_free_or_named).await.unwrap();
}

#[tokio::test]
async fn the_pods_of_a_replica_set_are_handed_over() {
    let site = Site::for_pods(&[""; 0]).await;
    let set = json!({"metadata": {"name": "db"}, "spec": {"replicas": 1, "selector": {"matchLabels": {"fleet": "db"}},
        "template": {"metadata": {"labels": {"fleet": "db"}}, "spec": {
            "nodeName": site.machines.nodes[0].name(), "containers": [{"name": "db", "image": "db"}]}}}});
    let sets = site.namespace.api::<ReplicaSet>();
    sets.create(&Default::default(), &from_value(set).unwrap()).await.unwrap();
    let first =
        eventually("a pod", || async { site.uids().await.into_keys().next() }).await.unwrap();
    let patch =
        Patch::Merge(json!({"spec": {"replicas": 3, "template": {"spec": {"nodeName": null}}}}));
    sets.patch("db", &Default::default(), &patch).await.unwrap();
    site.db.lead(&[&first]);
    let _operator = site.operate().await;
    eventually("two free pods", || async {
        (site.evictable().await.len() == 2 && site.budgets().await.len() == 2).then_some(())
    })
    .await
    .unwrap();
    site.drain(0).await;
    site.until_condition("NodeDrainProgressing", "NothingHeld").await;
    eventually("two free pods", || async { (site.evictable().await.len() == 2).then_some(()) })
        .await
        .unwrap();
    assert_eq!(site.db.receiver.started(), [first]);
}
