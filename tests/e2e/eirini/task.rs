//! One task's Job and pod.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::events::v1::Event;
use kube::api::{DeleteParams, ListParams, Patch};
use kube::{Api, ResourceExt};
use kube_tasks::completion::{DELIVERY, FINALIZER};
use kube_tasks_testkit::{Namespace, eventually};
use serde_json::{Value, json};

pub const COMPLETED: &str = "cloudfoundry.org/task_completed";
pub const COUNTER: &str = "cloudfoundry.org/task_completion_report_counter";
pub const ACKED: &str = "cloudfoundry.org/cc_acked_task_completion";
pub const RECORD: &str = "kube-tasks.io/completion";

pub struct Draft {
    namespace: Namespace,
    job: Value,
}

impl Draft {
    pub fn new(namespace: &Namespace, job: Value) -> Self {
        Self { namespace: namespace.clone(), job }
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.job);
        self
    }

    /// With a sidecar, and on a node that does nothing, so that the test writes the pod's status.
    pub fn by_hand(self) -> Self {
        self.edit(|job| {
            let pod = &mut job["spec"]["template"]["spec"];
            pod["nodeName"] = json!("elsewhere");
            let sidecar = json!({"name": "proxy", "image": "task.invalid/proxy"});
            pod["containers"].as_array_mut().unwrap().push(sidecar);
        })
    }

    pub async fn start(self) -> Task {
        let Self { namespace, job } = self;
        let (jobs, pods) = (namespace.api::<Job>(), namespace.api::<Pod>());
        let job = jobs.create(&Default::default(), &serde_json::from_value(job).unwrap()).await;
        let (name, uid) = job.map(|job| (job.name_any(), job.uid().unwrap())).unwrap();
        let own =
            ListParams::default().labels(&format!("batch.kubernetes.io/controller-uid={uid}"));
        let pod = eventually("the pod", || async { pods.list(&own).await.unwrap().items.pop() });
        Task { pod: pod.await.unwrap().name_any(), namespace, jobs, pods, name, uid }
    }

    pub async fn finish(self, code: i32) -> Task {
        let task = self.start().await;
        task.exit(code).await;
        task
    }
}

pub struct Task {
    namespace: Namespace,
    pub jobs: Api<Job>,
    pub pods: Api<Pod>,
    pub name: String,
    pub uid: String,
    pub pod: String,
}

impl Task {
    pub async fn exit(&self, code: i32) {
        self.namespace.pod(&self.pod).exit(code).await.unwrap();
    }

    pub async fn set_pod_status(&self, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.pods.patch_status(&self.pod, &Default::default(), &patch).await.unwrap();
    }

    /// Ends the task's container, and leaves the sidecar running.
    pub async fn terminate(&self, code: i32, reason: &str, at: Timestamp) {
        let end = json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": at}});
        let statuses = [("opi-task", end), ("proxy", json!({"running": {}}))].map(|(name, state)| {
            json!({"name": name, "state": state, "ready": false, "restartCount": 0, "image": "", "imageID": ""})
        });
        self.set_pod_status(json!({"phase": "Running", "containerStatuses": statuses})).await;
    }

    pub async fn annotate_pod(&self, annotations: Value) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        self.pods.patch(&self.pod, &Default::default(), &patch).await.unwrap();
    }

    pub async fn patch(&self, patch: Value) {
        self.jobs.patch(&self.name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub async fn remove_pod(&self) {
        self.pods.delete(&self.pod, &DeleteParams::default().grace_period(0)).await.unwrap();
        self.until_pod(|pod| pod.is_none()).await;
    }

    pub async fn delete(&self) {
        self.jobs.delete(&self.name, &DeleteParams::background()).await.unwrap();
    }

    pub async fn read(&self) -> Option<Job> {
        self.jobs.get_opt(&self.name).await.unwrap()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Job) -> bool) -> Job {
        let found = || async { self.read().await.filter(&holds) };
        eventually(&format!("{} to be {what}", self.name), found).await.unwrap()
    }

    pub async fn until_pod(&self, holds: impl Fn(Option<&Pod>) -> bool) {
        let found =
            || async { holds(self.pods.get_opt(&self.pod).await.unwrap().as_ref()).then_some(()) };
        eventually(&format!("a change of {}", self.pod), found).await.unwrap();
    }

    pub async fn marked(&self, state: &str) -> Job {
        let job = self.until(state, |job| job.labels().get(DELIVERY).is_some_and(|it| it == state));
        let job = job.await;
        assert_eq!(job.finalizers().iter().any(|it| it == FINALIZER), state == "pending");
        job
    }

    pub async fn attempted(&self, count: u32) -> Job {
        self.until("attempted", |job| record(job)["attempts"].as_u64() >= Some(count.into())).await
    }

    pub async fn gone(&self) {
        let gone = || async { self.read().await.is_none().then_some(()) };
        eventually(&format!("{} to go", self.name), gone).await.unwrap();
    }

    /// The text of its event with this reason.
    pub async fn event(&self, reason: &str) -> String {
        let found = || async {
            let events = self.namespace.api::<Event>().list(&Default::default()).await.unwrap();
            let event = events.into_iter().find(|event| {
                let uid = event.regarding.as_ref().and_then(|it| it.uid.as_ref());
                uid == Some(&self.uid) && event.reason.as_deref() == Some(reason)
            });
            event?.note
        };
        eventually(reason, found).await.unwrap()
    }
}

pub fn record(job: &Job) -> Value {
    let stored = job.annotations().get(RECORD).and_then(|text| text.parse::<Value>().ok());
    stored.unwrap_or_default()["value"].take()
}

/// The callback of a task that succeeded, if `reason` is empty, or failed.
pub fn body(guid: &str, reason: &str) -> Value {
    json!({"task_guid": guid, "failed": !reason.is_empty(), "failure_reason": reason})
}
