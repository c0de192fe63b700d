//! What an operator can run, and the rights that each kind needs.

use async_trait::async_trait;
use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::agent::{Agent, AgentController};
use crate::completion::Courier;
use crate::jobs::{JobController, OwnerStatus};
use crate::rbac::{TARGET, rule};
#[cfg(feature = "schedule")]
use crate::schedule::{Schedule, ScheduleController};
use crate::{Controller, Environment, Result, Target, Task};

/// Something that an [`Operator`](super::Operator) runs: a controller of this library, or an async
/// closure that takes an [`Environment`].
///
/// ```no_run
/// use kube_tasks::{Environment, operator::Operator};
///
/// async fn own_reconciler(environment: Environment) -> kube_tasks::Result<()> {
///     std::future::pending().await
/// }
///
/// Operator::new("mine").controller(own_reconciler).allow("", &["services"], &["list"]).main();
/// ```
#[async_trait]
pub trait Runnable: Send + 'static {
    /// The rights that `manifests` grants for it.
    fn rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }

    /// Runs it. An error ends the operator. After a [shutdown](Environment::shutting_down) it has 25
    /// seconds to return; a closure is dropped at once.
    async fn serve(self, environment: Environment) -> Result<()>;
}

#[async_trait]
impl<F, Fut> Runnable for F
where
    F: FnOnce(Environment) -> Fut + Send + 'static,
    Fut: Future<Output = Result<()>> + Send,
{
    async fn serve(self, environment: Environment) -> Result<()> {
        environment.clone().until_shutdown(self(environment)).await
    }
}

#[async_trait]
impl Runnable for Courier {
    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = vec![
            rule("batch", &["jobs"], &["get", "list", "watch", "patch"]),
            rule("", &["pods"], &["list", "watch"]),
            rule("events.k8s.io", &["events"], &["create"]),
        ];
        rules.extend(self.deletes_jobs().then(|| rule("batch", &["jobs"], &["delete"])));
        rules.extend(self.annotates_pods().then(|| rule("", &["pods"], &["patch"])));
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[async_trait]
impl<T: Task> Runnable for Controller<T> {
    fn rules(&self) -> Vec<PolicyRule> {
        let (group, tasks) = (T::group(&()), T::plural(&()));
        let mut rules = vec![
            rule(&group, &[&tasks], &["get", "list", "watch", "patch", "delete"]),
            rule(&group, &[&format!("{tasks}/status")], &["patch"]),
            rule("", &["pods"], &["list", "watch"]),
            rule("", &["nodes"], &["get"]),
            rule("apps", &["statefulsets"], &["list", "watch"]),
            rule("policy", &["poddisruptionbudgets"], &["list"]),
            rule("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "patch"]),
            rule("events.k8s.io", &["events"], &["create", "patch"]),
        ];
        let on_target = |it: &PolicyRule| it.resources.iter().flatten().eq([TARGET]);
        let (on_target, others): (Vec<_>, Vec<_>) = self.commands.rules().partition(on_target);
        for kind in T::Target::kinds() {
            let reads = rule(&kind.group, &[&kind.plural], &["get", "list", "watch"]);
            let more = |it: &PolicyRule| PolicyRule { verbs: it.verbs.clone(), ..reads.clone() };
            rules.extend([reads.clone()].into_iter().chain(on_target.iter().map(more)));
        }
        rules.extend(others);
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[async_trait]
impl<O: OwnerStatus<D>, D: Send + Sync + 'static> Runnable for JobController<O, D> {
    fn rules(&self) -> Vec<PolicyRule> {
        let (group, owners) = (O::group(&()), O::plural(&()));
        let mut rules = vec![
            rule(&group, &[&owners], &["get", "list", "watch", "patch"]),
            rule(&group, &[&format!("{owners}/status")], &["patch"]),
            // Some clusters ask this of whoever makes an object block its owner's deletion.
            rule(&group, &[&format!("{owners}/finalizers")], &["update"]),
            rule("batch", &["jobs"], &["get", "list", "watch", "create", "patch", "delete"]),
            rule("", &["pods"], &["list", "watch"]),
            rule("events.k8s.io", &["events"], &["list", "create", "patch"]),
        ];
        for kind in &self.read_kinds {
            rules.push(rule(&kind.group, &[&kind.plural], &["list", "watch"]));
        }
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[cfg(feature = "schedule")]
#[async_trait]
impl<S: Schedule> Runnable for ScheduleController<S> {
    fn rules(&self) -> Vec<PolicyRule> {
        use kube::Resource;
        let (group, schedules) = (S::group(&()), S::plural(&()));
        let (task_group, tasks) = (S::Task::group(&()), S::Task::plural(&()));
        let mut rules = vec![
            rule(&group, &[&schedules], &["get", "list", "watch", "patch"]),
            rule(&group, &[&format!("{schedules}/status")], &["patch"]),
            rule(&task_group, &[&tasks], &["list", "watch", "create", "patch", "delete"]),
            rule("events.k8s.io", &["events"], &["create", "patch"]),
        ];
        if S::OWNED_BY_TARGET {
            let kinds = <S::Task as Task>::Target::kinds();
            rules.extend(kinds.iter().map(|kind| rule(&kind.group, &[&kind.plural], &["get"])));
            // Some clusters ask this of whoever changes an object's owners.
            rules.push(rule(&group, &[&schedules], &["delete"]));
        }
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[async_trait]
impl<A: Agent> Runnable for AgentController<A> {
    fn rules(&self) -> Vec<PolicyRule> {
        use kube::Resource;
        let (group, resources) = (A::Resource::group(&()), A::Resource::plural(&()));
        vec![
            rule(&group, &[&resources], &["get", "list", "watch", "patch"]),
            rule(&group, &[&format!("{resources}/status")], &["patch"]),
        ]
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}
