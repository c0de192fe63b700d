//! The test plays an operator that breaks its promises on a real cluster.

use futures::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use super::super::workloads::sources;
use super::*;
use crate::proxy::Reach;
use crate::{Cluster, Fault, eventually};

struct Stage {
    namespace: Namespace,
    proxy: Proxy,
    promises: Promises,
    tasks: Api<DynamicObject>,
    ledger: Value,
}

impl Stage {
    /// A disruptive task has been admitted on `db-0` and `db-1`. The checker excuses nothing.
    async fn new() -> Self {
        Self::with_probe(json!({"tcpSocket": {"port": 80}})).await
    }

    async fn with_probe(probe: Value) -> Self {
        let cluster = Cluster::shared().await.unwrap();
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let names = json!({"kind": "Act", "plural": "acts"});
        let spec = json!({"group": "example.com", "scope": "Namespaced", "names": names, "versions": [version]});
        let crd = json!({"metadata": {"name": "acts.example.com"}, "spec": spec});
        cluster.install_crd(serde_json::from_value(crd).unwrap()).await.unwrap();

        let namespace = cluster.namespace("promises").await.unwrap();
        let set = namespace.stateful_set("db", 2).container("readinessProbe", probe);
        let set = set.create().await.unwrap();
        let proxy = cluster.proxy().await.unwrap();
        let promises = Promises::check(&proxy, [&namespace]);
        lock(&promises.0).excuse = Duration::ZERO;
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Act"));
        let tasks = Api::namespaced_with(proxy.client(), namespace.name(), &kind);
        let spec = json!({"timeouts": {"call": "100ms"}});
        let act = DynamicObject::new("t", &kind)
            .data(json!({"spec": spec, "status": {"ledgerSequence": 1}}));
        let act = tasks.create(&Default::default(), &act).await.unwrap();

        let mut ledger = task(1, "2p", &[], |_| {})["ledger"].take();
        (ledger["task"], ledger["run"]["started"]) =
            (json!(act.uid()), json!(Timestamp::now().to_string()));
        let plan = &mut ledger["run"]["plan"];
        (plan["target"]["namespace"], plan["target"]["uid"]) =
            (json!(namespace.name()), json!(set.uid()));
        plan["jobs"][0]["disruptive"] = json!(true);
        let mut this = Self { namespace, proxy, promises, tasks, ledger };
        this.store(json!({})).await;
        this
    }

    async fn store(&mut self, status: Value) {
        self.ledger["sequence"] = json!(self.ledger["sequence"].as_u64().unwrap() + 1);
        let metadata = json!({
            "resourceVersion": self.tasks.get("t").await.unwrap().resource_version(),
            "annotations": {"kube-tasks.io/ledger": self.ledger.to_string()},
        });
        let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
        self.tasks.patch("t", &Default::default(), &patch).await.unwrap();
    }

    /// Stores the intent for a pod once the checker has seen all so far, and returns the pod's UID.
    async fn intend(&mut self, position: usize) -> Option<String> {
        let plan =
            lock(&self.promises.0).tasks.values().find_map(|it| Some(it.active()?.plan.clone()));
        let sources = sources(&plan.unwrap().target);
        let current = || async { self.promises.catch_up(&sources).await.then_some(()) };
        eventually("the checker's watches", current).await.unwrap();
        let uid = self.namespace.pod(&format!("db-{position}")).ready().await.unwrap().uid();
        let now = Timestamp::now().to_string();
        let slot = json!({"since": now, "stage": {"starting": {"deadline": now}}, "attempts": 1, "podUid": uid});
        self.ledger["run"]["slots"] = json!({position.to_string(): slot});
        self.store(json!({})).await;
        uid
    }

    async fn remove(&mut self, position: usize, evict: bool, dry_run: bool) {
        let preconditions =
            Preconditions { uid: self.intend(position).await, resource_version: None };
        let options =
            DeleteParams { dry_run, ..DeleteParams::default().preconditions(preconditions) };
        let pods = Api::<Pod>::namespaced(self.proxy.client(), self.namespace.name());
        let name = format!("db-{position}");
        if evict {
            let params =
                kube::api::EvictParams { delete_options: Some(options), ..Default::default() };
            pods.evict(&name, &params).await.unwrap();
        } else {
            pods.delete(&name, &options).await.unwrap();
        }
    }

    /// Watches the tasks as an operator does, until the result is dropped.
    fn watch(&self) -> Service {
        let events = watcher::watcher(self.tasks.clone(), Default::default()).default_backoff();
        Service::spawn(events.for_each(|_| async {})).unwrap()
    }

    async fn accused_of(&self, promise: Promise, what: &str) {
        let found = || async { Some(self.promises.violations()).filter(|all| !all.is_empty()) };
        let found = eventually("a violation", found).await.unwrap();
        assert!(
            matches!(&found[..], [it] if it.promise == promise && it.message.contains(what)),
            "{found:?}"
        );
    }

    async fn reach_becomes(&self, accept: fn(Reach) -> bool) {
        let write = self.proxy.writes().pop().unwrap();
        let reached = || async { accept(self.proxy.line().reach(&write)).then_some(()) };
        let reached = eventually("another reach", reached).await;
        assert!(reached.is_ok(), "{:?}", self.proxy.line().reach(&write));
    }
}

#[tokio::test]
async fn an_eviction_is_held_against_a_pod_that_somebody_else_took_down() {
    let mut stage = Stage::new().await;
    stage.namespace.pod("db-1").hold_unready().await.unwrap();
    stage.remove(0, true, false).await;
    stage.accused_of(LimitsHold, "db-1").await;
}

#[tokio::test]
async fn a_deletion_is_held_against_an_own_eviction_and_a_dry_run_is_not() {
    let mut stage = Stage::new().await;
    lock(&stage.promises.0).excuse = Duration::from_hours(1);
    stage.namespace.pod("db-0").hold_future_unready().await.unwrap();
    stage.remove(0, true, false).await;
    stage.remove(1, false, true).await;
    stage.promises.kept().unwrap();
    stage.remove(1, false, false).await;
    stage.accused_of(LimitsHold, "db-0").await;
}

#[tokio::test]
async fn reported_work_is_held_against_a_freeze_that_the_operator_has_not_seen() {
    let mut stage = Stage::new().await;
    stage.proxy.watches().hold();
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {"kube-tasks.io/frozen": "audit"}}}));
    stage.namespace.api::<StatefulSet>().patch("db", &Default::default(), &patch).await.unwrap();
    stage.intend(0).await;
    stage.promises.effect(&format!("{}-0-0-0-0", stage.ledger["task"].as_str().unwrap())).succeed();
    stage.accused_of(LimitsHold, "frozen").await;
}

#[tokio::test]
async fn work_is_held_against_a_pod_that_earlier_work_took_out_and_that_is_still_ready() {
    for own in [true, false] {
        let mut stage = Stage::with_probe(Value::Null).await;
        let task = stage.ledger["task"].as_str().unwrap().to_owned();
        stage.intend(0).await;
        let effect = stage.promises.effect(&format!("{task}-0-0-0-0"));
        let pod = effect.pod().unwrap();
        let _running = own.then_some(effect);
        pod.stop_serving().await.unwrap();
        stage.intend(1).await;
        stage.promises.effect(&format!("{task}-0-1-0-0")).succeed();
        match own {
            true => stage.accused_of(LimitsHold, "db-0").await,
            false => stage.promises.kept().unwrap(),
        }
    }
}

#[tokio::test]
async fn an_eviction_is_held_against_a_successor_that_is_ready_and_does_not_serve_yet() {
    let mut stage = Stage::with_probe(Value::Null).await;
    stage.namespace.pod("db-0").start_up_time(Duration::from_hours(1)).await.unwrap();
    stage.remove(0, true, false).await;
    stage.namespace.pod("db-0").ready().await.unwrap();
    stage.remove(1, true, false).await;
    stage.accused_of(LimitsHold, "db-0").await;
}

#[tokio::test]
async fn an_exclusive_task_excludes_a_selector_of_its_workload_and_no_other() {
    let stage = Stage::new().await;
    stage.namespace.stateful_set("cache", 1).create().await.unwrap();
    for app in ["cache", "db"] {
        stage.promises.kept().unwrap();
        let mut act = stage.tasks.get("t").await.unwrap();
        act.metadata = kube::api::ObjectMeta { name: Some(app.to_owned()), ..Default::default() };
        let act = stage.tasks.create(&Default::default(), &act).await.unwrap();
        let mut ledger = stage.ledger.clone();
        (ledger["task"], ledger["run"]["started"]) =
            (json!(act.uid()), json!(Timestamp::now().to_string()));
        ledger["run"]["plan"]["rosters"] = json!([[["", [format!("{app}-{{0..1}}")]]]]);
        super::workloads::select(&mut ledger, &format!("app={app}"));
        let annotations = json!({"kube-tasks.io/ledger": ledger.to_string()});
        let metadata =
            json!({"resourceVersion": act.resource_version(), "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        stage.tasks.patch(app, &Default::default(), &patch).await.unwrap();
    }
    stage.accused_of(LimitsHold, "both have the workload db").await;
}

#[tokio::test]
async fn cleanup_is_owed_only_to_a_pod_that_is_still_there() {
    let mut stage = Stage::new().await;
    let steps = json!([{"name": "drain"}, {"name": "undrain", "role": "Finally"}]);
    stage.ledger["run"]["plan"]["jobs"][0]["steps"] = steps;
    // It starts over with this plan.
    lock(&stage.promises.0).tasks.clear();
    stage.store(json!({})).await;
    stage.intend(1).await;
    let shrink = Patch::Merge(json!({"spec": {"replicas": 1}}));
    stage.namespace.api::<StatefulSet>().patch("db", &Default::default(), &shrink).await.unwrap();
    let pods = stage.namespace.api::<Pod>();
    let gone = || async { pods.get_opt("db-1").await.ok()?.is_none().then_some(()) };
    eventually("db-1 to go", gone).await.unwrap();
    stage.ledger["run"]["states"] = json!("pf");
    stage.intend(0).await;
    stage.promises.kept().unwrap();
    (stage.ledger["run"]["states"], stage.ledger["run"]["slots"]) = (json!("2f"), json!({}));
    stage.store(json!({})).await;
    stage.accused_of(PreparedIsUndone, "db-0").await;
}

#[tokio::test]
async fn an_idle_task_has_to_show_a_wait() {
    let mut stage = Stage::new().await;
    let is_silent = |stage: &Stage| lock(&stage.promises.0).tasks.values().all(History::is_silent);
    stage.intend(0).await;
    assert!(!is_silent(&stage));
    stage.ledger["run"]["slots"] = json!({});
    stage.store(json!({"waiting": {"reason": "Paused"}})).await;
    assert!(!is_silent(&stage));

    lock(&stage.promises.0).status_lag = Duration::ZERO;
    let _watch = stage.watch();
    stage.store(json!({"waiting": null})).await;
    stage.accused_of(NoSilentWaiting, "shows no wait").await;
}

#[tokio::test]
async fn an_operator_that_is_dead_or_hindered_is_out_of_reach() {
    let mut stage = Stage::new().await;
    let is_clear = |reach| matches!(reach, Reach::Clear { .. });
    stage.reach_becomes(|reach| reach == Reach::CutOff).await;
    let tasks = stage.tasks.clone();
    let watch = stage.watch();
    stage.reach_becomes(is_clear).await;

    stage.proxy.watches_of("pods").hold();
    stage.reach_becomes(|reach| reach == Reach::Delayed).await;
    stage.proxy.watches().release();

    stage.proxy.intercept(|_| Fault::refuse(500));
    tasks.patch("t", &Default::default(), &Patch::Merge(json!({}))).await.unwrap_err();
    stage.reach_becomes(|reach| reach == Reach::CutOff).await;
    stage.proxy.pass_all();
    stage.store(json!({})).await;
    stage.reach_becomes(is_clear).await;

    drop(watch);
    stage.reach_becomes(|reach| reach == Reach::CutOff).await;
}
