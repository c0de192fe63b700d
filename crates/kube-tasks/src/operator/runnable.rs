//! What an operator can run, and the rights that each kind needs.

use async_trait::async_trait;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Resource;
use kube::api::ApiResource;

use super::admission::Served;
use super::manifests::Installation;
use crate::agent::{Agent, AgentController};
use crate::completion::Courier;
use crate::jobs::{JobController, OwnerStatus};
use crate::pods::SelectedPods;
use crate::rbac::{TARGET, rule};
use crate::runs::reconciler::Watched;
use crate::runs::{Reconciler, RunController};
#[cfg(feature = "schedule")]
use crate::schedule::{Schedule, ScheduleController};
use crate::status::output_crd;
use crate::task::source::Source;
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
///
/// # Rights
///
/// `manifests` prints these. You need the tables only if you write your own. The engine needs:
///
/// | Resource | Verbs |
/// |---|---|
/// | The tasks | get, list, watch, patch, delete |
/// | Their status | patch |
/// | The targets | get, list, watch |
/// | `pods` | list, watch |
/// | For a Deployment as the target, `replicasets` | list, watch |
/// | For a selector or a target of your own, `statefulsets`, `deployments`, `replicasets`, `daemonsets` | list, watch |
/// | For those targets, `*/scale` in every API group, for the size of other controllers | get |
/// | `pods`, for marks | patch |
/// | `nodes`, for the zones of pods that have no zone label, and for the taints of a daemon's node | get |
/// | `poddisruptionbudgets` | list |
/// | `poddisruptionbudgets/status`, to count the pods that are out | patch |
/// | `leases` | get, list, watch, create, patch; for a selector or a target of your own also delete |
/// | `events.k8s.io` events | create, patch |
/// | With the policy, each kind that it serves, in `operator.kube-tasks.io` | operate |
/// | The leader's Lease, in the operator's namespace | create; get and update by name |
/// | `leases` in that same namespace, for pools | get, list, watch, create, patch, delete |
///
/// Without `patch` on pods the engine lists them before each disruption, which is as safe, and
/// slower. That right also lets the operator change a pod's image, so you may prefer to leave it
/// out. A restart that starts the new pod first cannot do without it.
///
/// Without the rights on PodDisruptionBudgets, the engine logs a warning, and a node drain does not
/// wait for a pod that is out but Ready. Without `list`, only evictions obey a budget. Without
/// `*/scale`, another controller is expected to keep the pods that it had at admission.
///
/// The engine works without the right on nodes, and says what it could not check. Nodes are
/// cluster-scoped, so a Role cannot grant access to them. With `--namespace` that rule is left out
/// unless you pass `manifests --node-zones`, which adds a ClusterRole.
///
/// Before it makes a target the owner of a task, the engine tries to `get` the target's own owners,
/// to avoid a cycle of owner references. If it lacks that right, a target that was created after
/// the task does not become the task's owner.
///
/// The other controllers need these rights. In this table and the next, semicolons pair each group
/// of resources with its verbs.
///
/// | For | Resource | Verbs |
/// |---|---|---|
/// | Runs | What the engine needs, with `leases` as the tasks and without a status | |
/// | | `controllerrevisions`, for receipts | get, create, patch, delete |
/// | Jobs | The owner | get, patch; for `JobController` also list, watch, and patch on its status |
/// | | The owner's `finalizers` | update |
/// | | `jobs` | get, list, watch, create, patch, delete |
/// | | `leases`, for the spare record | get, create, patch |
/// | | `pods`, and each kind named by `JobController::reads` | list, watch |
/// | | `events.k8s.io` events | list, create, patch |
/// | Completions | `jobs` | get, list, watch, patch; delete for `delete_after` |
/// | | `pods` | list, watch; patch for `mirror_on_pod` |
/// | | `events.k8s.io` events | create |
/// | Schedules | The schedules | get, list, watch, patch, and patch on their status |
/// | | Their tasks | list, watch, create, patch, delete |
/// | | `events.k8s.io` events | create, patch |
/// | | With `OWNED_BY_TARGET`, the targets; the schedules | get; delete |
/// | Agents | The resource | get, list, watch, patch, and patch on its status |
///
/// A `Work` declares the rights of its built-in executors. A command of your own returns them from
/// `rules`, or you add them with `Operator::allow`:
///
/// | For | Resource | Verbs |
/// |---|---|---|
/// | `Restart` | `pods`; `pods/eviction` | get, patch, delete; create |
/// | `Restart::by_deletion` | `pods` | get, patch, delete |
/// | `Roll` | `pods`; `pods/eviction`; `statefulsets`, `daemonsets`; `controllerrevisions` | get, delete; create; get; list |
/// | `ScaleIn` | `pods`; `statefulsets`; with `delete_claims`, `persistentvolumeclaims` | get; get, patch; get, delete |
/// | `DeletePodAndVolumes` | `pods`, `persistentvolumeclaims` | get, delete |
/// | `RestartStatefulSet` | `statefulsets`; with `all_at_once`, `pods` | get, patch; delete |
/// | `Delegate` | The target | patch |
/// | `Context::patch_target_status` | The target's status | patch |
/// | `Exec`, `Probe::exec` | `pods`; `pods/exec` | get; get, create |
/// | `ReadyAction` | `pods` | get, patch |
/// | `RunJob` | `jobs`; `pods`, `events.k8s.io` events; `pods/log` | get, create, patch; list; get |
/// | `PodHttp` through the API server | `pods/proxy` | as the HTTP methods |
/// | Keeping output | `taskoutputs` | get, create, patch |
#[async_trait]
pub trait Runnable: Send + 'static {
    /// The rights that `manifests` grants for it.
    fn rules(&self) -> Vec<PolicyRule> {
        Vec::new()
    }

    /// Adds what it needs besides rights: an admission policy, a default status, the CRD of output.
    #[doc(hidden)]
    fn install(&self, _: &mut Installation) {}

    /// Runs it. An error ends the operator. After a [shutdown](Environment::shutting_down) it has
    /// `--shutdown-timeout`, by default 25 seconds, to return; a closure is dropped at once.
    async fn serve(self, environment: Environment) -> Result<()>;
}

fn crd_name<K: Resource<DynamicType = ()>>() -> String {
    format!("{}.{}", K::plural(&()), K::group(&()))
}

/// The rights to watch and patch the resource that a controller serves, and to write its status.
fn serving<K: Resource<DynamicType = ()>>(more_verbs: &[&str]) -> Vec<PolicyRule> {
    let (group, plural) = (K::group(&()), K::plural(&()));
    let verbs = [&["get", "list", "watch", "patch"], more_verbs].concat();
    vec![rule(&group, &[&plural], &verbs), rule(&group, &[&format!("{plural}/status")], &["patch"])]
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
        rules.extend(self.rules.delete_after.map(|_| rule("batch", &["jobs"], &["delete"])));
        rules.extend(self.mirror.as_ref().map(|_| rule("", &["pods"], &["patch"])));
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

/// The rights to follow the pods of such a target to their workloads.
fn finding_workloads(target: &ApiResource) -> Vec<PolicyRule> {
    let watches = |resources| rule("apps", resources, &["list", "watch"]);
    match (target.group.as_str(), target.kind.as_str()) {
        ("apps", "StatefulSet" | "DaemonSet") => Vec::new(),
        ("apps", "Deployment") => vec![watches(&["replicasets"])],
        _ => vec![
            watches(&["statefulsets", "deployments", "replicasets", "daemonsets"]),
            rule("*", &["*/scale"], &["get"]),
            // No object owns the claim on a selector or on bare pods.
            rule("coordination.k8s.io", &["leases"], &["delete"]),
        ],
    }
}

#[async_trait]
impl<T: Task> Runnable for Controller<T> {
    fn install(&self, installation: &mut Installation) {
        installation.served.push(match &self.source {
            Source::Resources => Served::Tasks(ApiResource::erase::<T>(&())),
            Source::Leases { label, .. } => Served::Runs(label.clone()),
        });
        installation.observed_crds.extend((!self.source.has_runs()).then(crd_name::<T>));
        if self.keeps_output {
            installation.output_crd = Some(output_crd());
        }
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = serving::<T>(&["delete"]);
        rules.extend([
            rule("", &["pods"], &["list", "watch", "patch"]),
            rule("", &["nodes"], &["get"]),
            rule("policy", &["poddisruptionbudgets"], &["list"]),
            rule("policy", &["poddisruptionbudgets/status"], &["patch"]),
            rule("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "patch"]),
            rule("events.k8s.io", &["events"], &["create", "patch"]),
        ]);
        if self.keeps_output {
            rules.push(rule("kube-tasks.io", &["taskoutputs"], &["get", "create", "patch"]));
        }
        let on_target = |it: &PolicyRule| it.resources.iter().flatten().eq([TARGET]);
        let (on_target, others): (Vec<_>, Vec<_>) = self.commands.rules().partition(on_target);
        for kind in T::Target::kinds() {
            rules.extend(finding_workloads(&kind));
            if SelectedPods::kinds().contains(&kind) {
                continue;
            }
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
impl<G: Target> Runnable for RunController<G> {
    fn install(&self, installation: &mut Installation) {
        self.controller.install(installation);
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = self.controller.rules();
        rules.retain(|rule| rule.resources.iter().flatten().ne(["leases/status"]));
        let watches_owners = rule(&self.owner.group, &[&self.owner.plural], &["list", "watch"]);
        rules.extend(self.controller.drains.as_ref().map(|_| watches_owners));
        // Some clusters ask for `delete` of whoever changes an object's owners.
        rules.push(rule("apps", &["controllerrevisions"], &["get", "create", "patch", "delete"]));
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[async_trait]
impl<O: Watched> Runnable for Reconciler<O> {
    fn rules(&self) -> Vec<PolicyRule> {
        let owners = ApiResource::erase::<O>(&());
        let mut rules =
            vec![rule(&owners.group, &[&format!("{}/status", owners.plural)], &["patch"])];
        for kind in self.owned.iter().map(|(kind, _)| kind).chain([&owners]) {
            rules.push(rule(&kind.group, &[&kind.plural], &["list", "watch"]));
        }
        rules
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}

#[async_trait]
impl<O: OwnerStatus<D>, D: Send + Sync + 'static> Runnable for JobController<O, D> {
    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = serving::<O>(&[]);
        rules.extend([
            // Some clusters ask this of whoever makes an object block its owner's deletion.
            rule(&O::group(&()), &[&format!("{}/finalizers", O::plural(&()))], &["update"]),
            rule("batch", &["jobs"], &["get", "list", "watch", "create", "patch", "delete"]),
            rule("", &["pods"], &["list", "watch"]),
            rule("coordination.k8s.io", &["leases"], &["get", "create", "patch"]),
            rule("events.k8s.io", &["events"], &["list", "create", "patch"]),
        ]);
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
    fn install(&self, installation: &mut Installation) {
        let (kind, tasks) = (ApiResource::erase::<S>(&()), ApiResource::erase::<S::Task>(&()));
        installation.served.push(Served::Schedules { kind, tasks });
        let field = ("observedGeneration", "observedGeneration");
        let is_observed = S::STATUS_FIELDS.is_empty() || S::STATUS_FIELDS.contains(&field);
        installation.observed_crds.extend(is_observed.then(crd_name::<S>));
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let (task_group, tasks) = (S::Task::group(&()), S::Task::plural(&()));
        let mut rules = serving::<S>(&[]);
        rules.extend([
            rule(&task_group, &[&tasks], &["list", "watch", "create", "patch", "delete"]),
            rule("events.k8s.io", &["events"], &["create", "patch"]),
        ]);
        if S::OWNED_BY_TARGET {
            let kinds = <S::Task as Task>::Target::kinds();
            rules.extend(kinds.iter().map(|kind| rule(&kind.group, &[&kind.plural], &["get"])));
            // Some clusters ask this of whoever changes an object's owners.
            rules.push(rule(&S::group(&()), &[&S::plural(&())], &["delete"]));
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
        serving::<A::Resource>(&[])
    }

    async fn serve(self, environment: Environment) -> Result<()> {
        Ok(self.run(environment).await?)
    }
}
