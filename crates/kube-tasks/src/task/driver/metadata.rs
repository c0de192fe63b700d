//! Keeps a task's finalizer, owner and labels in line with its ledger.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::TaskDecision;
use kube_tasks_core::view;
use serde_json::{Map, Value, json};

use super::entry::Entry;
use super::{FINALIZER, now};
use crate::runtime::backoff::Backoff;
use crate::runtime::object::{at_version_of, controller_of, parse_spec};
use crate::runtime::{panics, status, timeout};
use crate::{Error, Phase, Result, Task, annotations};

#[derive(Default)]
pub(super) struct MetadataWriter {
    backoff: Backoff,
    decoration_backoff: Backoff,
    /// The phase for which the task has been decorated.
    decorated: Option<Phase>,
}

impl MetadataWriter {
    pub fn error(&self) -> Option<String> {
        self.backoff.error()
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).into_iter().chain(self.decoration_backoff.wake(began)).min()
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
    /// `owner` is the task's target, if that is to own it. Returns whether a write was tried.
    pub async fn publish_metadata(
        &mut self,
        wants_finalizer: bool,
        owner: Option<OwnerReference>,
    ) -> bool {
        let patch = self.metadata_patch(wants_finalizer, owner);
        if patch.is_empty() {
            self.metadata.backoff.reset();
            return false;
        }
        if !self.metadata.backoff.is_due() {
            return false;
        }
        let result = self.patch(json!({ "metadata": patch })).await;
        let result = result.and_then(|task| {
            // The reply to a write that completes a deletion still shows the finalizer.
            let last = FINALIZER.removed_from(&self.object.metadata).is_empty();
            self.deleted = !wants_finalizer && last && self.state.deleted.is_some();
            self.replace(task);
            if self.state.has_finalizer == wants_finalizer || self.state.deleted.is_some() {
                Ok(())
            } else {
                Err(Error::terminal("the finalizer did not stick"))
            }
        });
        match result {
            Ok(()) => self.metadata.backoff.reset(),
            Err(error) => {
                self.metadata.backoff.fail("write the task's metadata", &error);
                // The watch will tell if this read fails too.
                let _ = self.read_live().await;
            }
        }
        true
    }

    fn metadata_patch(
        &self,
        wants_finalizer: bool,
        owner: Option<OwnerReference>,
    ) -> Map<String, Value> {
        let seen @ ObjectMeta { owner_references, .. } = &self.object.metadata;
        let mut patch = Map::new();
        // The API server allows no new finalizer on an object that is being deleted.
        let adding = wants_finalizer && !self.state.has_finalizer && self.state.deleted.is_none();
        if adding {
            patch.insert("finalizers".to_owned(), json!(FINALIZER.added_to(seen)));
        } else if !wants_finalizer && self.state.has_finalizer {
            patch.insert("finalizers".to_owned(), json!(FINALIZER.removed_from(seen)));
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

    /// Writes what [`Task::decorate`] changes. Returns whether to plan again before status is
    /// written, so that whoever sees a phase also sees its labels.
    pub async fn decorate(&mut self, target: Option<&T::Target>, step: &TaskDecision) -> bool {
        let phase = view::progress(&self.state, step, None, now()).phase();
        if self.metadata.decorated == Some(phase) || !self.metadata.decoration_backoff.is_due() {
            return false;
        }
        let patch = panics::catch(|| {
            let mut task = parse_spec::<T>(&self.object).ok()?;
            let plain = serde_json::to_value(&task).ok()?;
            task.decorate(target, phase);
            status::diff(&plain, &plain, &serde_json::to_value(&task).ok()?)
        });
        let Some(patch) = patch.ok().flatten() else {
            self.metadata.decorated = Some(phase);
            return false;
        };
        match self.patch(patch).await {
            Ok(task) => {
                self.replace(task);
                self.metadata.decorated = Some(phase);
                self.metadata.decoration_backoff.reset();
            }
            Err(error) => {
                self.metadata.decoration_backoff.fail("decorate the task", &error);
                let _ = self.read_live().await;
            }
        }
        true
    }

    async fn patch(&self, patch: Value) -> Result<DynamicObject> {
        let patch = at_version_of(&self.object.metadata, patch);
        let (name, params) = (&self.state.id.name, PatchParams::default());
        timeout::api(self.api.patch(name, &params, &Patch::Merge(patch))).await
    }
}
