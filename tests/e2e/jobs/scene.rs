use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch};
use kube::{Api, CustomResourceExt, ResourceExt};
use kube_tasks::conditions;
use kube_tasks::jobs::{JobController, JobPolicy};
use kube_tasks_testkit::{Cluster, Namespace, Proxy, Request, eventually};
use serde_json::{Value, json};

use super::batch::{Batch, BatchSpec, BatchStatus, Hooks};
use crate::harness::Operator;

/// A namespace with the owner `b`, and a proxy for the operators that a test starts.
pub struct Scene {
    pub namespace: Namespace,
    pub proxy: Proxy,
    pub hooks: Hooks,
    pub owners: Api<Batch>,
    pub jobs: Api<Job>,
}

pub fn creates_a_job(request: &Request) -> bool {
    request.resource == "jobs" && request.body["metadata"]["resourceVersion"] == "1"
}

/// The pods of the Job `name`.
pub async fn pods_of(namespace: &Namespace, name: &str) -> Vec<Pod> {
    let params = ListParams::default().labels(&format!("job-name={name}"));
    namespace.api().list(&params).await.unwrap().items
}

/// Waits for a running pod of the Job `name`, and returns the pod's name.
pub async fn running_pod(namespace: &Namespace, name: &str) -> String {
    let runs = |pod: &Pod| {
        json!(pod.status)["phase"] == "Running" && pod.metadata.deletion_timestamp.is_none()
    };
    let found = || async { pods_of(namespace, name).await.into_iter().find(runs) };
    eventually(&format!("a pod of {name}"), found).await.unwrap().name_any()
}

impl Scene {
    pub async fn new(policy: JobPolicy, jobs: Value) -> Self {
        let cluster = Cluster::shared().await.unwrap();
        cluster.install_crd(Batch::crd()).await.unwrap();
        let namespace = cluster.namespace("jobs").await.unwrap();
        let scene = Self {
            proxy: cluster.proxy().await.unwrap(),
            hooks: Hooks { policy, ..Hooks::default() },
            owners: namespace.api(),
            jobs: namespace.api(),
            namespace,
        };
        scene.add_owner("b", jobs).await;
        scene
    }

    /// With the default policy and a running operator.
    pub async fn running(jobs: Value) -> (Self, Operator) {
        let scene = Self::new(JobPolicy::new(), jobs).await;
        let operator = scene.start();
        (scene, operator)
    }

    pub async fn add_owner(&self, name: &str, jobs: Value) {
        let owner = Batch::new(name, BatchSpec { jobs: jobs.to_string(), ..BatchSpec::default() });
        self.owners.create(&Default::default(), &owner).await.unwrap();
    }

    pub fn start(&self) -> Operator {
        let controller = JobController::<Batch, _>::with_data(self.hooks.clone());
        Operator::start(controller, self.namespace.name(), self.proxy.config())
    }

    pub async fn patch(&self, patch: Value) {
        self.owners.patch_metadata("b", &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub async fn patch_job(&self, name: &str, patch: Value) {
        self.jobs.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    /// Changes the desired Jobs, and waits until the operator has synced that.
    pub async fn desire(&self, jobs: Value) {
        self.patch(json!({"spec": {"jobs": jobs.to_string()}})).await;
        self.synced().await;
    }

    /// Returns after a sync that began after this call.
    pub async fn sync(&self) {
        let jobs = self.owners.get("b").await.unwrap().spec.jobs + " ";
        self.patch(json!({"spec": {"jobs": jobs}})).await;
        self.synced().await;
    }

    async fn synced(&self) {
        let generation = self.owners.get("b").await.unwrap().metadata.generation;
        self.until(|s| s.conditions.iter().any(|c| c.observed_generation == generation)).await;
    }

    pub async fn status(&self) -> BatchStatus {
        self.owners.get("b").await.unwrap().status.unwrap_or_default()
    }

    pub async fn until(&self, holds: impl Fn(&BatchStatus) -> bool) -> BatchStatus {
        match eventually("", || async { Some(self.status().await).filter(&holds) }).await {
            Ok(status) => status,
            Err(_) => panic!("b stayed at {}", json!(self.owners.get("b").await.unwrap())),
        }
    }

    /// Waits until the Job's `<state> <reason>` starts with `state`.
    pub async fn until_job(&self, name: &str, state: &str) {
        self.until(|status| status.jobs.get(name).is_some_and(|is| is.starts_with(state))).await;
    }

    /// Waits until the condition is true and its message has `text`.
    pub async fn until_said(&self, type_: &str, text: &str) {
        let said = |status: &BatchStatus| {
            conditions::find(&status.conditions, type_).is_some_and(|condition| {
                condition.status == "True" && condition.message.contains(text)
            })
        };
        self.until(said).await;
    }

    pub async fn until_gone(&self, name: &str) {
        let gone = || async { self.jobs.get_opt(name).await.unwrap().is_none().then_some(()) };
        eventually(&format!("the end of Job {name}"), gone).await.unwrap();
    }

    /// Waits until the Job, as JSON, satisfies `holds`.
    pub async fn job(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let found = || async { Some(json!(self.jobs.get(name).await.ok()?)).filter(&holds) };
        eventually(&format!("a state of Job {name}"), found).await.unwrap()
    }

    pub async fn pod(&self, job: &str) -> String {
        running_pod(&self.namespace, job).await
    }

    pub async fn exit(&self, job: &str, code: i32) {
        self.namespace.pod(&self.pod(job).await).exit(code).await.unwrap();
    }

    /// The names of the Jobs that the API server has created for an operator.
    pub fn created(&self) -> Vec<String> {
        let writes = self.proxy.writes().into_iter();
        writes
            .filter(|r| r.resource == "jobs" && r.code == Some(201))
            .flat_map(|r| r.name)
            .collect()
    }

    pub fn job_writes(&self) -> usize {
        self.proxy.writes().iter().filter(|request| request.resource == "jobs").count()
    }

    pub fn results(&self) -> Vec<String> {
        self.hooks.results.lock().unwrap().clone()
    }
}
