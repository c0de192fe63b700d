//! The Jobs that are sent to the API server, and the labels and annotations that identify them.

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks_core::jobs::{Execution, MAX_KEY_BYTES, Wanted, replacement_policy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::DesiredJob;
use crate::names;
use crate::runtime::finalizers::Finalizer;
use crate::runtime::object::{controller_of, owners_with};

/// Keeps a Job until its result is recorded.
pub(super) const FINALIZER: Finalizer = Finalizer("kube-tasks.io/result");
/// On Jobs and their pods: the owner's UID.
pub(super) const OWNER_LABEL: &str = "kube-tasks.io/owner";
const STAMP: &str = "kube-tasks.io/run";

/// Which run a Job is, and what it was made from.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub key: String,
    pub attempt: u32,
    pub shape: String,
    pub settings: String,
}

impl Stamp {
    pub fn of(job: &Job) -> Option<Self> {
        serde_json::from_str(job.annotations().get(STAMP)?).ok()
    }

    pub fn is_on(job: &Job, run: &Execution) -> bool {
        Self::of(job).is_some_and(|stamp| stamp.key == run.key && stamp.attempt == run.attempt)
    }

    /// Adds this stamp, our label, our finalizer and the reference to `owner`.
    fn mark(&self, metadata: &mut ObjectMeta, owner: &OwnerReference) {
        metadata.annotations.get_or_insert_default().insert(STAMP.into(), json!(self).to_string());
        metadata.labels.get_or_insert_default().insert(OWNER_LABEL.into(), owner.uid.clone());
        metadata.finalizers = Some(FINALIZER.added_to(metadata));
        metadata.owner_references = Some(owners_with(metadata, owner));
    }
}

/// A desired Job with our defaults.
pub(super) struct Manifest {
    pub wanted: Wanted,
    metadata: ObjectMeta,
    spec: JobSpec,
}

impl Manifest {
    pub fn new(desired: DesiredJob, namespace: &str) -> Result<Self, String> {
        let DesiredJob { job: Job { metadata, spec, .. }, key, zone, repeatable, .. } = desired;
        let name = metadata.name.unwrap_or_default();
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if name.len() > 63 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(allowed)
        {
            return Err(format!("metadata.name: {name:?} is not a valid name for a Job"));
        }
        if metadata.namespace.is_some_and(|other| other != namespace) {
            return Err(format!("metadata.namespace must be the owner's, {namespace}"));
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(format!("the run key is longer than {MAX_KEY_BYTES} bytes"));
        }
        let metadata = ObjectMeta {
            name: Some(name.clone()),
            labels: metadata.labels,
            annotations: metadata.annotations,
            finalizers: metadata.finalizers,
            owner_references: metadata.owner_references,
            ..ObjectMeta::default()
        };
        let mut spec = spec.ok_or("spec is missing")?;
        let pod = spec.template.spec.as_mut().ok_or("spec.template.spec is missing")?;
        pod.restart_policy.get_or_insert_with(|| "Never".into());
        // The default follows from the other fields, so a constant stands for it in the hash.
        let chosen = spec.pod_replacement_policy.clone();
        spec.pod_replacement_policy.get_or_insert_with(|| "Failed".into());
        if !repeatable && spec.backoff_limit_per_index.is_none() {
            spec.backoff_limit.get_or_insert(0);
        }
        // The server's own defaults. Left to it, dropping one field would change an immutable one.
        if spec.parallelism.is_none() {
            spec.parallelism = Some(1);
            spec.completions = spec.completions.or(Some(1));
        }
        let ttl = spec.ttl_seconds_after_finished.take();
        let (shape, settings) = hashes(&metadata, &spec);
        spec.pod_replacement_policy = chosen.or(Some(replacement_policy(&spec).into()));
        let wanted = Wanted { name, key, zone, repeatable, shape, settings, ttl };
        Ok(Self { wanted, metadata, spec })
    }

    /// The body of an apply that can only create.
    pub fn creation(&self, owner: &OwnerReference, attempt: u32) -> Job {
        let mut spec = self.spec.clone();
        let labels = spec.template.metadata.get_or_insert_default().labels.get_or_insert_default();
        labels.insert(OWNER_LABEL.into(), owner.uid.clone());
        let mut job = self.job(spec, &self.stamp(attempt), owner);
        // An apply that creates ignores the version, and one that meets a Job conflicts on it.
        job.metadata.resource_version = Some("1".into());
        job
    }

    /// The body of an apply that changes the mutable fields of `live`, and nothing else.
    pub fn update(&self, owner: &OwnerReference, live: &Job) -> Job {
        let mut spec = live.spec.clone().unwrap_or_default();
        spec.ttl_seconds_after_finished = None;
        swap_settings(&mut spec, &mut self.spec.clone());
        let settings = self.wanted.settings.clone();
        let stamp = Stamp { settings, ..Stamp::of(live).unwrap_or_default() };
        let mut job = self.job(spec, &stamp, owner);
        job.metadata.uid = live.uid();
        job.metadata.resource_version = live.resource_version();
        job
    }

    /// A merge patch that adopts a Job that another controller created, or why that is not allowed.
    pub fn adoption(&self, owner: &OwnerReference, live: &Job) -> Result<Value, String> {
        let labelled = (self.metadata.labels.iter().flatten())
            .all(|(key, value)| live.labels().get(key) == Some(value));
        let annotated = (self.metadata.annotations.iter().flatten())
            .all(|(key, value)| live.annotations().get(key) == Some(value));
        let has_labels = self.metadata.labels.as_ref().is_some_and(|labels| !labels.is_empty());
        match controller_of(&live.metadata) {
            Some(OwnerReference { uid, kind, name, .. }) if *uid != owner.uid => {
                return Err(format!("it is controlled by another owner, {kind} {name}"));
            }
            None if !(labelled && has_labels) => {
                return Err("a Job of this name exists, and is not this owner's".into());
            }
            _ if live.metadata.deletion_timestamp.is_some() => {
                return Err("a Job of this name is still being deleted".into());
            }
            _ => {}
        }
        let stamp = Stamp::of(live).unwrap_or_else(|| {
            if labelled && annotated {
                Stamp { settings: String::new(), ..self.stamp(1) }
            } else {
                Stamp { attempt: 1, ..Stamp::default() }
            }
        });
        let mut metadata = ObjectMeta {
            resource_version: live.resource_version(),
            finalizers: live.metadata.finalizers.clone(),
            owner_references: live.metadata.owner_references.clone(),
            ..ObjectMeta::default()
        };
        stamp.mark(&mut metadata, owner);
        Ok(json!({ "metadata": metadata }))
    }

    /// Whether `live` is indexed and has a size that cannot become the desired one.
    pub fn cannot_resize(&self, live: &Job) -> bool {
        let size = live.spec.as_ref().and_then(|spec| spec.completions);
        let wanted = self.spec.completions;
        is_indexed(&self.spec)
            && wanted.is_some()
            && wanted != size
            && wanted != self.spec.parallelism
    }

    fn stamp(&self, attempt: u32) -> Stamp {
        let Wanted { key, shape, settings, .. } = self.wanted.clone();
        Stamp { key, attempt, shape, settings }
    }

    fn job(&self, spec: JobSpec, stamp: &Stamp, owner: &OwnerReference) -> Job {
        let mut metadata = self.metadata.clone();
        stamp.mark(&mut metadata, owner);
        Job { metadata, spec: Some(spec), status: None }
    }
}

fn is_indexed(spec: &JobSpec) -> bool {
    spec.completion_mode.as_deref() == Some("Indexed")
}

/// Exchanges the fields that may change on a running Job, so that `to` gets those of `from`.
fn swap_settings(to: &mut JobSpec, from: &mut JobSpec) {
    use std::mem::swap;
    // An indexed Job may be resized, if both of its numbers stay equal.
    let elastic = is_indexed(from)
        && from.completions == from.parallelism
        && to.completion_mode.as_deref() != Some("NonIndexed");
    if elastic {
        swap(&mut to.completions, &mut from.completions);
    }
    swap(&mut to.parallelism, &mut from.parallelism);
    swap(&mut to.suspend, &mut from.suspend);
    swap(&mut to.backoff_limit, &mut from.backoff_limit);
    swap(&mut to.max_failed_indexes, &mut from.max_failed_indexes);
    swap(&mut to.active_deadline_seconds, &mut from.active_deadline_seconds);
    swap(&mut to.pod_replacement_policy, &mut from.pod_replacement_policy);
}

/// The hashes of the immutable and of the mutable fields.
fn hashes(metadata: &ObjectMeta, spec: &JobSpec) -> (String, String) {
    let (mut shape, mut settings) = (spec.clone(), JobSpec::default());
    swap_settings(&mut settings, &mut shape);
    // Whether they may change depends on the new parallelism, which a hash cannot tell.
    if is_indexed(spec) {
        settings.completions = spec.completions;
        shape.completions = None;
    }
    if let Some(pod) = &mut shape.template.spec {
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            if let Some(env) = &mut container.env {
                env.sort_by(|a, b| a.name.cmp(&b.name));
            }
        }
    }
    let hash = |mut value: Value| {
        value.sort_all_objects();
        names::digest(value.to_string())
    };
    (hash(json!(shape)), hash(json!([metadata, settings])))
}

/// A changed hash would make every running Job look edited after an upgrade.
#[test]
fn a_stored_stamp_still_matches_its_job() {
    let job = json!({
        "metadata": {"name": "migrate", "labels": {"app": "db"}},
        "spec": {"activeDeadlineSeconds": 600, "template": {"spec": {"containers": [{
            "name": "main", "image": "db:2", "env": [{"name": "B", "value": "2"}, {"name": "A"}],
        }]}}},
    });
    let desired = DesiredJob::new(serde_json::from_value(job).unwrap(), "v2");
    let created = Manifest::new(desired, "db").unwrap().creation(&OwnerReference::default(), 1);
    let stamp: Value = serde_json::from_str(&created.annotations()["kube-tasks.io/run"]).unwrap();
    let (shape, settings) = ("80e47fa8db0b79e0", "dbc2e040bd00df75");
    assert_eq!(stamp, json!({"key": "v2", "attempt": 1, "shape": shape, "settings": settings}));
}
