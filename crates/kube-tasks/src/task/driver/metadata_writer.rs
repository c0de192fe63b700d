//! Keeps a task's finalizer, owner and labels in line with its ledger.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::TaskDecision;
use kube_tasks_core::view;
use serde_json::{Map, Value, json};

use super::engine::FINALIZER;
use super::task_handle::TaskHandle;
use crate::runtime::backoff::Backoff;
use crate::runtime::clock::now;
use crate::runtime::object::{controller_of, owners_with, parse_spec};
use crate::runtime::{panics, status};
use crate::{Error, Phase, Task, annotations};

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

    /// `owner` is the task's target, if that is to own it. Returns whether a write was tried.
    pub async fn write<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        wants_finalizer: bool,
        owner: Option<OwnerReference>,
    ) -> bool {
        let patch = metadata_patch(task, wants_finalizer, owner);
        if patch.is_empty() {
            self.backoff.reset();
            return false;
        }
        if !self.backoff.is_due() {
            return false;
        }
        let last = FINALIZER.removed_from(&task.object().metadata).is_empty();
        let completes_deletion = !wants_finalizer && last && task.state.deleted.is_some();
        let result = task.patch(json!({ "metadata": patch })).await.and_then(|()| {
            // The reply to a write that completes a deletion still shows the finalizer.
            task.deleted = completes_deletion;
            if task.state.has_finalizer == wants_finalizer || task.state.deleted.is_some() {
                Ok(())
            } else {
                Err(Error::terminal("the finalizer did not stick"))
            }
        });
        self.backoff.note("write the task's metadata", &result);
        if result.is_err() {
            // The watch will tell if this read fails too.
            let _ = task.read_live().await;
        }
        true
    }

    /// Writes what [`Task::decorate`] changes. Returns whether to plan again before status is
    /// written, so that whoever sees a phase also sees its labels.
    pub async fn decorate<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        target: Option<&T::Target>,
        decision: &TaskDecision,
    ) -> bool {
        let phase = view::progress(&task.state, decision, None, now()).phase();
        if self.decorated == Some(phase) || !self.decoration_backoff.is_due() {
            return false;
        }
        let patch = panics::catch(|| {
            let mut typed = parse_spec::<T>(task.object()).ok()?;
            let plain = serde_json::to_value(&typed).ok()?;
            typed.decorate(target, phase);
            status::diff(&plain, &plain, &serde_json::to_value(&typed).ok()?)
        });
        let Some(patch) = patch.ok().flatten() else {
            self.decorated = Some(phase);
            return false;
        };
        let result = task.patch(patch).await;
        self.decoration_backoff.note("decorate the task", &result);
        match result {
            Ok(()) => self.decorated = Some(phase),
            Err(_) => _ = task.read_live().await,
        }
        true
    }
}

fn metadata_patch<T: Task>(
    task: &TaskHandle<T>,
    wants_finalizer: bool,
    owner: Option<OwnerReference>,
) -> Map<String, Value> {
    let seen = &task.object().metadata;
    let mut patch = Map::new();
    // The API server allows no new finalizer on an object that is being deleted.
    let adding = wants_finalizer && !task.state.has_finalizer && task.state.deleted.is_none();
    if adding {
        patch.insert("finalizers".to_owned(), json!(FINALIZER.added_to(seen)));
    } else if !wants_finalizer && task.state.has_finalizer {
        patch.insert("finalizers".to_owned(), json!(FINALIZER.removed_from(seen)));
    }
    // A task that a parent controls goes with that parent, not with the target.
    if let Some(owner) = owner.filter(|_| adding && controller_of(seen).is_none()) {
        patch.insert("ownerReferences".to_owned(), json!(owners_with(seen, &owner)));
    }
    if task.state.run().is_some_and(|run| run.resolved) && !task.state.brakes.resolve.is_empty() {
        patch.insert("annotations".to_owned(), json!({ annotations::RESOLVE: null }));
    }
    patch
}

pub(super) fn owner_reference(key: &TargetKey, uid: &str) -> OwnerReference {
    let TargetKey { api_version, kind, name, .. } = key.clone();
    OwnerReference { api_version, kind, name, uid: uid.to_owned(), ..OwnerReference::default() }
}
