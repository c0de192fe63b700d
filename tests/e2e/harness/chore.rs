use kube::CustomResource;
use kube::core::Selector;
use kube_tasks::{Policy, Target, TargetRef, Task, TaskJob, TaskSpec, TaskStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Chore", namespaced)]
#[kube(status = "TaskStatus")]
#[serde(rename_all = "camelCase")]
pub struct ChoreSpec {
    pub fleet: String,
    pub fleet_namespace: Option<String>,
    /// The schema takes any string, so that a test can store a task that cannot be parsed.
    #[schemars(with = "Option<String>")]
    pub address: Option<std::net::Ipv4Addr>,
    #[serde(flatten)]
    pub task: TaskSpec,
}

impl Task for Chore {
    type Target = Fleet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        let namespace = self.spec.fleet_namespace.clone().unwrap_or_default();
        TargetRef::named(&self.spec.fleet).in_namespace(namespace)
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.task.jobs.clone()
    }

    fn policy(&self) -> Policy {
        self.spec.task.policy.clone()
    }
}

/// Stands for a database's own resource, whose pods may be of several StatefulSets.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Fleet", namespaced)]
pub struct FleetSpec {}

impl Fleet {
    pub fn named(name: &str) -> Self {
        Self::new(name, FleetSpec {})
    }
}

impl Target for Fleet {
    fn selector(&self) -> kube_tasks::Result<Selector> {
        let fleet = kube::ResourceExt::labels(self).get("selects").or(self.metadata.name.as_ref());
        Ok(Selector::from_iter([("fleet".to_owned(), fleet.unwrap().clone())]))
    }

    fn zone_label(&self) -> &str {
        "rack"
    }
}
