//! Makes sense of a raw task. Tasks are watched raw, so that a malformed one harms only itself.

use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::format;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::spec::{self, Invalid, Rules};

use crate::runtime::object::parse_spec;
use crate::runtime::panics;
use crate::task::policy;
use crate::{Controller, Policy, Recalled, Status, Target, TargetRef, Task, TaskJob};

/// A task's spec, as far as it can be checked without a handler or a target.
pub(super) struct ParsedSpec<T> {
    pub task: Option<Arc<T>>,
    pub key: Option<TargetKey>,
    /// Each with a name.
    pub jobs: Arc<[TaskJob]>,
    pub rules: Result<Rules, Invalid>,
    pub validation_error: Option<Invalid>,
}

pub(super) fn stored_status<S: Status>(object: &DynamicObject) -> S {
    object.data.get("status").and_then(|status| S::deserialize(status).ok()).unwrap_or_default()
}

pub(super) fn footprint<T: Task>(object: &DynamicObject) -> Option<serde_json::Value> {
    panics::catch(|| stored_status::<T::Status>(object).footprint()).ok().flatten()
}

pub(super) fn recall<T: Task>(object: &DynamicObject) -> Recalled {
    let recall = || T::recall(&object.metadata, stored_status::<T::Status>(object).recall());
    panics::catch(recall).unwrap_or(Recalled::Fresh)
}

impl<T: Task> ParsedSpec<T> {
    pub fn new(controller: &Controller<T>, object: &DynamicObject) -> Self {
        let parsed = panics::catch(|| Self::read(controller, object));
        parsed.map_err(|error| error.to_string()).flatten().unwrap_or_else(|problem| {
            let invalid = Invalid::new("the task cannot be read", problem);
            let (validation_error, rules) = (Some(invalid.clone()), Err(invalid));
            Self { task: None, key: None, jobs: Arc::new([]), rules, validation_error }
        })
    }

    fn read(controller: &Controller<T>, object: &DynamicObject) -> Result<Self, String> {
        let task: T = parse_spec(object)?;
        let key = locate(controller, &task.target(), &object.namespace().unwrap_or_default());
        let jobs = spec::name_jobs(task.jobs());
        let validation_error = key.clone().err().or_else(|| check_jobs(controller, &jobs).err());
        let policy = if controller.source.has_runs() {
            Ok(task.policy())
        } else {
            policy::in_force(&task, object.annotations())
        };
        let rules = policy.and_then(|policy| Rules::new(&policy));
        let task = Some(Arc::new(task));
        Ok(Self { task, key: key.ok(), jobs: jobs.into(), rules, validation_error })
    }
}

pub(super) fn policy_of<T: Task>(object: &DynamicObject) -> Option<Policy> {
    let read = || policy::in_force(&parse_spec::<T>(object).ok()?, object.annotations()).ok();
    panics::catch(read).ok()?
}

pub(super) fn is_dry_run<T: Task>(object: &DynamicObject) -> bool {
    policy_of::<T>(object).is_some_and(|policy| policy.dry_run == Some(true))
}

pub(super) fn locate<T: Task>(
    controller: &Controller<T>,
    target: &TargetRef,
    own_namespace: &str,
) -> Result<TargetKey, Invalid> {
    let invalid = |problem: String| Invalid::new("target", problem);
    let namespace =
        target.namespace.as_deref().filter(|ns| !ns.is_empty()).unwrap_or(own_namespace);
    if let Some(flaw) = &target.flaw {
        return Err(invalid(flaw.clone()));
    }
    if target.name.is_empty() {
        return Err(invalid("it has no name".to_owned()));
    }
    if namespace != own_namespace && !controller.other_namespaces {
        return Err(invalid(format!(
            "it is in namespace {namespace}, and a task reaches only its own, {own_namespace}"
        )));
    }
    let kinds = T::Target::kinds();
    let wanted = target.kind.as_deref();
    let Some(resource) = kinds.iter().find(|kind| wanted.is_none_or(|wanted| kind.kind == wanted))
    else {
        let known = format::list(kinds.iter().map(|kind| &kind.kind));
        return Err(invalid(format!("unknown kind {}; there are {known}", wanted.unwrap_or(""))));
    };
    Ok(TargetKey {
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
        plural: resource.plural.clone(),
        namespace: namespace.to_owned(),
        name: target.name.clone(),
    })
}

fn check_jobs<T: Task>(controller: &Controller<T>, jobs: &[TaskJob]) -> Result<(), Invalid> {
    if jobs.is_empty() {
        let known = format::list(controller.commands.names());
        return Err(Invalid::new("jobs", format!("the list is empty; the commands are {known}")));
    }
    spec::check_jobs(jobs)?;
    for (index, job) in jobs.iter().enumerate() {
        let field = |name| format!("jobs[{index}]{name}");
        let command = controller.commands.get(&job.command);
        let command = command.map_err(|error| Invalid::new(field(".command"), error))?;
        command.check(&job.args).map_err(|error| Invalid::new(field(""), error))?;
    }
    Ok(())
}
