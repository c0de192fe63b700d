//! A CassandraTask as its user sees it.

use kube::Api;
use kube::api::{DynamicObject, Patch};
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

pub const STATUS_LABEL: &str = "control.k8ssandra.io/status";

#[must_use]
pub struct Draft {
    api: Api<DynamicObject>,
    manifest: Value,
}

impl Draft {
    pub fn new(api: Api<DynamicObject>, manifest: Value) -> Self {
        Self { api, manifest }
    }

    pub fn spec(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.manifest["spec"][field] = value.into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.manifest["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        self.manifest["metadata"]["annotations"][key] = value.into();
        self
    }

    pub fn policy(self, mut policy: Value) -> Self {
        policy["retryDelay"] = "100ms".into();
        self.annotation("kube-tasks.io/policy", &policy.to_string())
    }

    pub async fn submit(self) -> Task {
        let object = serde_json::from_value(self.manifest).unwrap();
        let created = self.api.create(&Default::default(), &object).await.unwrap().metadata;
        Task { api: self.api, name: created.name.unwrap(), uid: created.uid.unwrap() }
    }
}

pub struct Task {
    api: Api<DynamicObject>,
    pub name: String,
    pub uid: String,
}

impl Task {
    pub async fn read(&self) -> Value {
        json!(self.api.get(&self.name).await.unwrap())
    }

    /// A `null` removes the annotation.
    pub async fn annotate(&self, key: &str, value: impl Into<Value>) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value.into()}}}));
        self.api.patch(&self.name, &Default::default(), &patch).await.unwrap();
    }

    pub async fn patch_status(&self, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.api.patch_status(&self.name, &Default::default(), &patch).await.unwrap();
    }

    pub async fn delete(&self) {
        self.api.delete(&self.name, &Default::default()).await.unwrap();
    }

    pub async fn gone(&self) {
        let gone = || async { self.api.get_opt(&self.name).await.unwrap().is_none().then_some(()) };
        eventually("the task's deletion", gone).await.unwrap();
    }

    /// Fails at once if the task ends without `holds` having become true.
    pub async fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        let probe = || async { Some(self.read().await).filter(|it| holds(it) || has_ended(it)) };
        match eventually("", probe).await {
            Ok(task) if holds(&task) => task,
            _ => panic!("the task stayed at {}", brief(&self.read().await)),
        }
    }

    /// Waits until the task waits for `reason`, and returns the message.
    pub async fn waiting(&self, reason: &str) -> String {
        let task = self.until(|task| waits_for(task, reason)).await;
        condition(&task, "Waiting")["message"].as_str().unwrap().to_owned()
    }

    /// Waits until the job that the node runs is on record.
    pub async fn job_id(&self, pod: &str) -> String {
        let id = |task: &Value| task["status"]["podStatuses"][pod]["jobId"].clone();
        id(&self.until(|task| id(task).is_string()).await).as_str().unwrap().to_owned()
    }

    /// Waits for the end, and checks what holds at every end.
    pub async fn ended(&self) -> Value {
        let task = self.until(has_ended).await;
        assert_eq!(condition(&task, "Running")["status"], "False", "{}", brief(&task));
        assert!(task["status"]["completionTime"].is_string(), "{}", brief(&task));
        assert!(task["status"]["active"].is_null(), "{}", brief(&task));
        assert!(!is_true(&task, "Waiting"), "{}", brief(&task));
        task
    }

    /// Waits for the end, checks the counters, and returns the task.
    pub async fn counted(&self, succeeded: usize, failed: usize) -> Value {
        let task = self.ended().await;
        let status = &task["status"];
        let omitted_at_zero = |count| Some(count).filter(|&count| count > 0);
        assert_eq!(
            json!([status["succeeded"], status["failed"], is_true(&task, "Failed")]),
            json!([omitted_at_zero(succeeded), omitted_at_zero(failed), failed > 0]),
            "{}",
            brief(&task)
        );
        task
    }

    pub async fn succeeded(&self, pods: usize) -> Value {
        self.counted(pods, 0).await
    }

    /// Waits for the task to fail, and returns the message.
    pub async fn failed(&self) -> String {
        let task = self.ended().await;
        assert!(is_true(&task, "Failed"), "{}", brief(&task));
        condition(&task, "Failed")["message"].as_str().unwrap().to_owned()
    }
}

pub fn has_ended(task: &Value) -> bool {
    is_true(task, "Complete") && task["metadata"]["labels"][STATUS_LABEL] == "completed"
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    conditions(object).find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_true(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub fn waits_for(task: &Value, reason: &str) -> bool {
    is_true(task, "Waiting") && condition(task, "Waiting")["reason"] == reason
}

/// The types of the conditions that upstream has too, in order.
pub fn upstream_conditions(task: &Value) -> Vec<&str> {
    let types = conditions(task).map(|condition| condition["type"].as_str().unwrap());
    types.filter(|kind| !matches!(*kind, "Admitted" | "Waiting")).collect()
}

pub fn pod_error<'a>(task: &'a Value, pod: &str) -> &'a str {
    let entry = &task["status"]["podStatuses"][pod];
    assert_eq!(entry["status"], "ERROR", "{}", brief(task));
    entry["error"].as_str().unwrap_or_default()
}

fn brief(task: &Value) -> Value {
    let state = &task["metadata"]["labels"][STATUS_LABEL];
    json!({"label": state, "spec": task["spec"], "status": task["status"]})
}
