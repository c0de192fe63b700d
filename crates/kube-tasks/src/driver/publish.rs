//! Brings a task's metadata, status and output in line with its ledger.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::Notice;
use kube_tasks_core::time::after;
use serde_json::{Map, Value, json};

use super::backoff::Backoff;
use super::entry::Entry;
use super::reading::stored_status;
use super::{FINALIZER, now};
use crate::target::controller_of;
use crate::{Error, Phase, Progress, Recalled, Result, Status, Task, annotations, contain};
use kube_tasks_core::planner::Step;

/// Status and output are written at most this often, unless the phase changes.
const INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Publisher {
    metadata_backoff: Backoff,
    status_backoff: Backoff,
    phase: Phase,
    /// What the stored status was last found to reflect.
    shown: Option<Shown>,
    next_status: Timestamp,
    behind: bool,
}

/// The task's version, the ledger's sequence number and the wait.
type Shown = (Option<String>, Option<u64>, Option<crate::Wait>);

impl Publisher {
    pub fn new(recalled: Recalled) -> Self {
        Self {
            metadata_backoff: Backoff::default(),
            status_backoff: Backoff::default(),
            phase: if recalled == Recalled::Fresh { Phase::Pending } else { Phase::Running },
            shown: None,
            next_status: after(now(), INTERVAL),
            behind: false,
        }
    }

    pub fn error(&self) -> Option<String> {
        self.metadata_backoff.error().or(self.status_backoff.error())
    }

    pub fn wake(&self) -> Option<Timestamp> {
        let status = self.status_backoff.wake().or(self.behind.then_some(self.next_status));
        status.into_iter().chain(self.metadata_backoff.wake()).min()
    }
}

pub(super) fn owner_reference(key: &TargetKey, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: key.api_version.clone(),
        kind: key.kind.clone(),
        name: key.name.clone(),
        uid: uid.to_owned(),
        ..OwnerReference::default()
    }
}

impl<T: Task> Entry<T> {
    /// `owner` is the task's target. Returns whether a write was tried.
    pub async fn publish_metadata(&mut self, guard: bool, owner: Option<OwnerReference>) -> bool {
        let patch = self.metadata_patch(guard, owner);
        if patch.is_empty() {
            self.publisher.metadata_backoff.reset();
            return false;
        }
        if !self.publisher.metadata_backoff.is_due() {
            return false;
        }
        let mut patch = json!({ "metadata": patch });
        patch["metadata"]["resourceVersion"] = json!(self.object.metadata.resource_version);
        let (name, params) = (&self.state.id.name, PatchParams::default());
        let result = contain::api(self.api.patch(name, &params, &Patch::Merge(patch))).await;
        let result = result.and_then(|task| {
            // The reply to a write that completes a deletion still shows the finalizer.
            let last = self.object.metadata.finalizers.iter().flatten().all(|f| f == FINALIZER);
            self.deleted = !guard && last && self.state.deleted.is_some();
            self.replace(task);
            if self.state.guarded == guard || self.state.deleted.is_some() {
                Ok(())
            } else {
                Err(Error::terminal("the finalizer did not stick"))
            }
        });
        match result {
            Ok(()) => self.publisher.metadata_backoff.reset(),
            Err(error) => {
                self.publisher.metadata_backoff.fail("write the task's metadata", &error);
                // The watch will tell if this read fails too.
                let _ = self.read_live().await;
            }
        }
        true
    }

    fn metadata_patch(&self, guard: bool, owner: Option<OwnerReference>) -> Map<String, Value> {
        let ObjectMeta { finalizers, owner_references, .. } = &self.object.metadata;
        let mut patch = Map::new();
        // The API server allows no new finalizer on an object that is being deleted.
        let adding = guard && !self.state.guarded && self.state.deleted.is_none();
        if adding || (!guard && self.state.guarded) {
            let others =
                finalizers.iter().flatten().map(String::as_str).filter(|f| *f != FINALIZER);
            let wanted: Vec<&str> = others.chain(guard.then_some(FINALIZER)).collect();
            patch.insert("finalizers".to_owned(), json!(wanted));
        }
        // A task that a parent controls goes with that parent, not with the target.
        if let Some(owner) =
            owner.filter(|_| adding && controller_of(&self.object.metadata).is_none())
        {
            let others = owner_references.iter().flatten().filter(|other| other.uid != owner.uid);
            let mut wanted: Vec<OwnerReference> = others.cloned().collect();
            wanted.push(OwnerReference { controller: Some(true), ..owner });
            patch.insert("ownerReferences".to_owned(), json!(wanted));
        }
        if self.state.run().is_some_and(|run| run.resolved) && !self.state.brakes.resolve.is_empty()
        {
            patch.insert("annotations".to_owned(), json!({ annotations::RESOLVE: null }));
        }
        patch
    }

    /// Returns whether a write was tried.
    pub async fn publish_status(&mut self, step: &Step) -> bool {
        if matches!(self.state.recalled, Recalled::Ended { .. }) {
            self.publisher.behind = false;
            return false;
        }
        let progress = Progress::new(&self.state, step, self.object.metadata.generation, now());
        let (phase, started) = (progress.phase(), progress.sequence().is_some());
        let mut shown =
            (self.object.metadata.resource_version.clone(), progress.sequence(), step.wait.clone());
        let publisher = &mut self.publisher;
        publisher.behind = publisher.shown.as_ref() != Some(&shown)
            || publisher.phase != phase
            || !self.calls.outputs.is_saved();
        let urgent =
            publisher.phase != phase || (started && self.state.recalled == Recalled::Fresh);
        let due = urgent || publisher.next_status <= now();
        if !publisher.behind || !due || !publisher.status_backoff.is_due() {
            return false;
        }

        let patch =
            contain::sync(|| status_patch::<T::Status>(stored_status(&self.object), &progress));
        self.calls.outputs.save(&self.engine.client, &self.state.id, self.state.run()).await;
        let result = match patch.flatten() {
            Ok(None) => Ok(false),
            Ok(Some(patch)) => self.write_status(patch).await.map(|()| true),
            Err(error) => Err(error),
        };
        let kept = match self.state.recalled {
            Recalled::Fresh => !started && !phase.is_final(),
            Recalled::Started { .. } => !phase.is_final(),
            _ => true,
        };
        let lost =
            || Error::terminal("status does not keep the task's start or end; is the CRD current?");
        match result.and_then(|wrote| if kept { Ok(wrote) } else { Err(lost()) }) {
            Ok(wrote) => {
                shown.0.clone_from(&self.object.metadata.resource_version);
                let publisher = &mut self.publisher;
                (publisher.shown, publisher.phase, publisher.behind) = (Some(shown), phase, false);
                publisher.status_backoff.reset();
                if wrote {
                    publisher.next_status = after(now(), INTERVAL);
                }
                wrote
            }
            Err(error) => {
                self.report_status_failure(&error);
                let _ = self.read_live().await;
                true
            }
        }
    }

    /// Status cannot say that status cannot be written, so an event does.
    fn report_status_failure(&mut self, error: &Error) {
        let backoff = &mut self.publisher.status_backoff;
        let known = backoff.error().is_some();
        backoff.fail("write the task's status", error);
        if !known && backoff.error().is_some() {
            let (reason, message) =
                ("ApiError".to_owned(), format!("cannot write status: {error}"));
            let notice = Notice { warning: true, reason, message, pod: None };
            self.engine.events.publish(&self.state.id, notice);
        }
    }

    async fn write_status(&mut self, status: Value) -> Result<()> {
        // The status subresource ignores a wrong UID, but not a wrong version.
        let metadata = json!({ "resourceVersion": self.object.metadata.resource_version });
        let patch = Patch::Merge(json!({ "metadata": metadata, "status": status }));
        let (name, params) = (&self.state.id.name, PatchParams::default());
        let task = contain::api(self.api.patch_status(name, &params, &patch)).await?;
        self.replace(task);
        Ok(())
    }
}

/// The merge patch that takes `status` to `progress`, if they differ.
fn status_patch<S: Status>(mut status: S, progress: &Progress<'_>) -> Result<Option<Value>> {
    let old = serde_json::to_value(&status)?;
    status.update(progress);
    Ok(merge_diff(&old, &serde_json::to_value(&status)?))
}

fn merge_diff(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter_map(|(key, value)| {
        Some((key.clone(), merge_diff(old.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<String, Value> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(patch.into())
}
