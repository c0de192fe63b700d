//! A user's operator, written against the API of 0.1.0 alone.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::{Config, CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::completion::{CompletionReport, Courier, Reporter};
use kube_tasks::executors::{Delegate, DeletePodAndVolumes, RestartStatefulSet};
use kube_tasks::jobs::JobController;
use kube_tasks::operator::Runnable;
use kube_tasks::status::Counts;
use kube_tasks::{
    Attempt, Command, Context, Controller, Error, Policy, Result, TargetRef, Task, TaskJob,
    TaskSpec, TaskStatus, Work, async_trait,
};
use kube_tasks_testkit::{Cluster, Namespace};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::harness::{Operator, Receiver};
use crate::jobs::{Batch, Hooks};

pub const REQUEST: &str = "example.com/request";
const ACCOUNT: &str = "program";

/// Its target is the StatefulSet of its own name, and so is its command.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Errand", namespaced)]
#[kube(status = "TaskStatus")]
pub struct ErrandSpec {
    #[serde(flatten)]
    task: TaskSpec,
}

impl Task for Errand {
    type Target = StatefulSet;
    type Status = TaskStatus;

    fn target(&self) -> TargetRef {
        TargetRef::named(self.name_any())
    }

    fn jobs(&self) -> Vec<TaskJob> {
        self.spec.task.jobs.clone()
    }

    fn policy(&self) -> Policy {
        self.spec.task.policy.clone()
    }
}

struct Hooked(Receiver);

#[async_trait]
impl Command<Errand> for Hooked {
    type Args = ();

    async fn before(&self, _: &Context<Errand>, _: &()) -> Result<()> {
        self.0.record("before");
        Ok(())
    }

    async fn work(&self, _: &Context<Errand>, _: ()) -> Result<Work> {
        Ok(self.0.polled())
    }

    async fn after(&self, _: &Context<Errand>, _: &(), _: Counts) -> Result<()> {
        self.0.record("after");
        Ok(())
    }
}

struct Delegated;

#[async_trait]
impl Command<Errand> for Delegated {
    type Args = ();

    async fn work(&self, _: &Context<Errand>, _: ()) -> Result<Work> {
        Ok(Delegate::new(REQUEST, "now").work())
    }
}

#[derive(Clone, Default)]
pub struct Program {
    pub receiver: Receiver,
    pub hooks: Hooks,
    /// The Job whose completion is not accepted.
    pub refused: &'static str,
}

#[async_trait]
impl Reporter for Program {
    fn wants(&self, job: &Job) -> bool {
        job.name_any().ends_with("delivered")
    }

    async fn report(&self, report: CompletionReport<'_>) -> Result<()> {
        let name = report.job.name_any();
        self.receiver.record(&name);
        if name == self.refused { Err(Error::no_effect("not now")) } else { Ok(()) }
    }
}

impl Program {
    pub fn crds() -> [CustomResourceDefinition; 2] {
        [Errand::crd(), Batch::crd()]
    }

    fn controllers(&self) -> (Controller<Errand>, JobController<Batch, Hooks>, Courier) {
        let receiver = self.receiver.clone();
        let once = move |attempt: Attempt| {
            let receiver = receiver.clone();
            async move { receiver.run("once", attempt.key()).await }
        };
        let tasks = Controller::new()
            .command("blocking", self.receiver.blocking().repeatable())
            .command("polled", Hooked(self.receiver.clone()))
            .command("once", Work::once(once))
            .command("rollout", RestartStatefulSet::new().work())
            .command("replace", DeletePodAndVolumes::new().work())
            .command("delegate", Delegated);
        (tasks, JobController::with_data(self.hooks.clone()), Courier::new(self.clone()))
    }

    /// Gives it the rights that the library asks for, and those that its executors document.
    pub async fn grant(&self, namespace: &Namespace) {
        let (tasks, jobs, courier) = self.controllers();
        let more = json!([
            {"apiGroups": ["apps"], "resources": ["statefulsets"], "verbs": ["get", "patch"]},
            {"apiGroups": [""], "resources": ["pods", "persistentvolumeclaims"], "verbs": ["get", "delete"]},
        ]);
        let rules =
            [tasks.rules(), jobs.rules(), courier.rules(), serde_json::from_value(more).unwrap()];
        let (version, params) =
            ("rbac.authorization.k8s.io/v1", PatchParams::apply("test").force());
        let role = json!({"apiVersion": version, "kind": "Role", "metadata": {"name": ACCOUNT}, "rules": rules.concat()});
        namespace.api::<Role>().patch(ACCOUNT, &params, &Patch::Apply(role)).await.unwrap();
        let binding = Patch::Apply(json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": {"name": ACCOUNT},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace.name()}],
        }));
        namespace.api::<RoleBinding>().patch(ACCOUNT, &params, &binding).await.unwrap();
    }

    /// With only the rights that it has been granted.
    pub async fn start(&self, cluster: &Cluster, namespace: &Namespace) -> [Operator; 3] {
        let name = namespace.name();
        let file = cluster.service_account_kubeconfig(name, ACCOUNT).await.unwrap();
        let file = Kubeconfig::read_from(file).unwrap();
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        config.proxy_url = None;
        let (tasks, jobs, courier) = self.controllers();
        [
            Operator::start(tasks, name, config.clone()),
            Operator::start(jobs, name, config.clone()),
            Operator::start(courier, name, config),
        ]
    }
}
