//! The moves of a test that follows a task from pod to pod.

use std::ops::Deref;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use kube::{Api, Client, ResourceExt};
use kube_tasks::{Phase, TaskStatus};
use kube_tasks_testkit::{Cluster, Process, Proxy, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use crate::harness::{condition, waits_for};

pub const MARK: &str = "kube-tasks.io/disruption";

pub fn disrupt(path: &str) -> Value {
    with(get(path), json!({"disruptive": true}))
}

/// The job, narrowed to one pod.
pub fn only(pod: &str, job: Value) -> Value {
    with(job, json!({"pods": {"names": [pod]}}))
}

pub fn selecting(key: &str, value: &str) -> Value {
    json!({"selector": {"matchLabels": {key: value}}})
}

/// Merges objects at any depth.
pub fn with(mut base: Value, more: Value) -> Value {
    let Value::Object(fields) = more else { return more };
    for (key, value) in fields {
        base[&key] = with(base[&key].take(), value);
    }
    base
}

/// Checks again and again, for what must not happen although time passes.
pub async fn throughout(seconds: u64, check: impl AsyncFn()) {
    let end = Instant::now() + Duration::from_secs(seconds);
    let is_over = || async {
        check().await;
        (Instant::now() > end).then_some(())
    };
    eventually("the time to pass", is_over).await.unwrap();
}

pub fn has_ended(status: &TaskStatus) -> bool {
    status.phase.is_some_and(Phase::is_final)
}

impl Scene {
    pub async fn empty(flags: &[&str]) -> Self {
        Self::on(Cluster::shared().await.unwrap(), flags).await
    }

    /// With the StatefulSet `db`, whose pods have a probe and an address each.
    pub async fn with_db(replicas: usize) -> Self {
        let scene = Self::empty(&[]).await;
        scene.workload("StatefulSet", "db", replicas).create().await;
        scene
    }
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    pub fn operator_behind(&self, proxy: &Proxy) -> Process {
        self.installed.spawn_with(|command| {
            command.env("KUBECONFIG", proxy.kubeconfig());
        })
    }

    /// Submits a task whose pods need no time to settle, unless `spec` says otherwise.
    pub async fn start(&self, name: &str, spec: Value) {
        self.submit(name, with(json!({"settle": "0s"}), spec)).await;
    }

    /// `how` is `true` or `abandon`.
    pub async fn cancel(&self, name: &str, how: &str) {
        let annotations = json!({kube_tasks::annotations::CANCEL: how});
        self.patch(name, json!({"metadata": {"annotations": annotations}})).await;
    }

    pub async fn patch(&self, name: &str, patch: Value) {
        self.tasks.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Waits until the task waits for `reason` and says `words`, and returns the whole message.
    pub async fn waits(&self, name: &str, reason: &str, words: &str) -> String {
        let does = |status: &TaskStatus| {
            waits_for(status, reason) && status.waiting.iter().any(|it| it.message.contains(words))
        };
        let status = self.until(name, |status| does(status) || has_ended(status)).await;
        let calls = self.web.calls();
        assert!(does(&status), "{name} never waited with {reason}: {calls:?} {}", json!(status));
        status.waiting.unwrap().message
    }

    pub async fn fails(&self, name: &str, reason: &str) -> String {
        let message = self.ends(name, Phase::Failed).await;
        let status = self.until(name, has_ended).await;
        assert_eq!(condition(&status, "Failed").reason, reason, "{message}");
        message
    }

    /// Waits for a call that ends in `call`, and returns the pod that got it.
    pub async fn called(&self, call: &str) -> String {
        let found = || async { self.web.calls().into_iter().find(|it| it.ends_with(call)) };
        let found = eventually(call, found).await.unwrap();
        found.split(' ').next().unwrap().to_owned()
    }

    pub fn pods(&self) -> Api<Pod> {
        self.namespace.api()
    }

    pub async fn patch_pod(&self, name: &str, patch: Value) {
        self.pods().patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub async fn patch_pod_status(&self, name: &str, status: Value) {
        let patch = Patch::Merge(json!({ "status": status }));
        self.pods().patch_status(name, &Default::default(), &patch).await.unwrap();
    }

    /// Returns once the pod has gone.
    pub async fn delete_pod(&self, name: &str) {
        let old = self.pods().get(name).await.unwrap().uid();
        self.pods().delete(name, &Default::default()).await.unwrap();
        let gone = || async { (self.uids().await.remove(name) != old).then_some(()) };
        eventually("the pod to go", gone).await.unwrap();
    }

    pub async fn until_pod(&self, name: &str, what: &str, holds: impl Fn(&Pod) -> bool) {
        let look = || async { self.pods().get_opt(name).await.unwrap().filter(&holds) };
        eventually(&format!("{name} to {what}"), look).await.unwrap();
    }

    pub async fn until_terminating(&self, name: &str) {
        self.until_pod(name, "terminate", |pod| pod.metadata.deletion_timestamp.is_some()).await;
    }

    pub async fn until_unmarked(&self, name: &str) {
        self.until_pod(name, "lose its mark", |pod| !pod.annotations().contains_key(MARK)).await;
    }

    /// Creates the PodDisruptionBudget `quorum` on the pods of `app`, and waits until it counts them.
    pub async fn add_budget(&self, app: &str, limit: Value) -> Api<PodDisruptionBudget> {
        let budgets = self.namespace.api::<PodDisruptionBudget>();
        let budget =
            json!({"metadata": {"name": "quorum"}, "spec": with(selecting("app", app), limit)});
        budgets
            .create(&Default::default(), &serde_json::from_value(budget).unwrap())
            .await
            .unwrap();
        let counts = || async {
            let status = budgets.get("quorum").await.unwrap().status?;
            (status.expected_pods > 0 && status.current_healthy == status.expected_pods)
                .then_some(())
        };
        eventually("the budget's controller", counts).await.unwrap();
        budgets
    }

    /// The status code that a node drain would get for this pod.
    pub async fn try_eviction(&self, cluster: &Cluster, pod: &str) -> u16 {
        let mut config = cluster.config();
        config.default_retry = false;
        let pods = Api::<Pod>::namespaced(Client::try_from(config).unwrap(), self.namespace.name());
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let dry = kube::api::PostParams { dry_run: true, ..Default::default() };
        match pods.create_subresource::<_, Value>("eviction", pod, &dry, &eviction).await {
            Ok(_) => 201,
            Err(kube::Error::Api(status)) => status.code,
            Err(error) => panic!("{error}"),
        }
    }
}
