//! One task as its worker holds it: never older than the worker's own last write.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::drain::RUN;
use kube_tasks_core::history::History;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{Notice, TaskState};
use kube_tasks_core::spec::Brakes;
use kube_tasks_core::{runs, well_known};
use serde_json::{Value, json};

use super::engine::{Engine, FINALIZER};
use super::parsed_spec::{ParsedSpec, footprint, recall};
use crate::runtime::clock::now;
use crate::runtime::metrics::Metric;
use crate::runtime::object::{at_version_of, controller_of, parse_spec};
use crate::runtime::own_writes::{is_newer, is_older, version};
use crate::runtime::{panics, status, timeout};
use crate::store::TaskObject;
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Recalled, Result, Task, annotations, text};

pub(super) struct TaskHandle<T: Task> {
    pub engine: Arc<Engine<T>>,
    pub span: tracing::Span,
    pub parsed: ParsedSpec<T>,
    /// What the planner sees of it.
    pub state: TaskState,
    /// Someone else has changed the task since its ledger was loaded.
    pub needs_reload: bool,
    /// A fresh list had an older version, which only a live read can tell from lag.
    pub rolled_back: bool,
    /// It no longer exists.
    pub deleted: bool,
    api: Api<DynamicObject>,
    object: DynamicObject,
    /// The text of the stored history, and how many entries it has had.
    stored_history: (Option<String>, u64),
    seen_history: Option<History>,
    /// Those of the status writes that may have been applied since the last that surely was.
    unconfirmed_footprints: Vec<Option<Value>>,
}

impl<T: Task> TaskHandle<T> {
    pub fn new(engine: Arc<Engine<T>>, object: DynamicObject) -> Self {
        let id = engine.id_of(&object);
        let parsed = ParsedSpec::new(&engine.controller, &object);
        let mut task = Self {
            api: engine.tasks(&id.namespace),
            span: tracing::info_span!("task", task = %format_args!("{}/{}", id.namespace, id.name)),
            state: TaskState {
                is_run: engine.controller.source.has_runs(),
                keeps_output: engine.controller.keeps_output,
                is_urgent: engine.controller.drains.is_some() && object.data["spec"]["name"] == RUN,
                ticket: version(&object.metadata).and_then(|n| n.try_into().ok()).unwrap_or(0),
                recalled: recall::<T>(&object),
                validation_error: parsed.validation_error.clone(),
                policy: parsed.rules.clone(),
                created: object.creation_timestamp().map_or_else(now, |time| time.0),
                id,
                ..TaskState::default()
            },
            engine,
            parsed,
            needs_reload: true,
            rolled_back: false,
            unconfirmed_footprints: Vec::new(),
            deleted: false,
            stored_history: (None, 0),
            seen_history: None,
            object,
        };
        task.set_metadata(task.object.metadata.clone());
        task
    }

    pub fn object(&self) -> &DynamicObject {
        &self.object
    }

    /// Whether its status says so.
    pub fn has_ended(&self) -> bool {
        matches!(self.state.recalled, Recalled::Ended { .. })
    }

    /// Takes in a version from the watch, unless a later one is known.
    pub fn observe(&mut self, object: &DynamicObject) {
        if is_newer(&object.metadata, &self.object.metadata) {
            self.believe(object);
        }
    }

    /// Like [`observe`](Self::observe), for a version from a fresh list.
    pub fn observe_listed(&mut self, object: &DynamicObject) {
        self.rolled_back |= is_older(&object.metadata, &self.object.metadata);
        self.observe(object);
    }

    fn believe(&mut self, object: &DynamicObject) {
        self.state.foreign.advancing |= self.shows_foreign_progress(object);
        self.replace(object.clone());
        self.needs_reload = true;
    }

    fn replace(&mut self, mut object: DynamicObject) {
        self.engine.controller.source.unpack(&mut object);
        let edited = object.metadata.generation != self.object.metadata.generation
            || steering(&object.metadata) != steering(&self.object.metadata);
        self.object = object;
        self.set_metadata(self.object.metadata.clone());
        self.state.recalled = recall::<T>(&self.object);
        if edited {
            let mut parsed = ParsedSpec::new(&self.engine.controller, &self.object);
            // Work in flight can still be followed when an edit makes the task unreadable.
            parsed.task = parsed.task.or(self.parsed.task.take());
            self.state.policy = parsed.rules.clone();
            self.state.validation_error = parsed.validation_error.clone();
            self.state.revision += 1;
            self.parsed = parsed;
        }
    }

    /// Takes in the reply to a conditional write, which can have changed nothing else.
    pub fn set_metadata(&mut self, metadata: ObjectMeta) {
        self.object.metadata = ObjectMeta { managed_fields: None, ..metadata };
        self.state.deleted = self.object.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        self.state.deletion_seen = self.state.deleted.and(self.state.deletion_seen.or(Some(now())));
        self.state.has_finalizer = FINALIZER.is_on(&self.object.metadata);
        self.state.brakes = Brakes::new(self.object.annotations());
        self.take_in_history();
    }

    fn take_in_history(&mut self) {
        let text = self.object.annotations().get(well_known::HISTORY);
        if text == self.stored_history.0.as_ref() {
            return;
        }
        let stored = text.and_then(|text| History::decode(text)).unwrap_or_default();
        let ours =
            stored.is_of(&self.state.id.uid) || !self.state.history.is_of(&self.state.id.uid);
        self.stored_history = (text.cloned(), if ours { stored.recorded() } else { 0 });
        self.seen_history = Some(stored).filter(|_| ours);
    }

    /// The stored history replaces ours if it has more, as after another process's work. Only between
    /// decisions: a write of ours has the entries before its decision counts.
    pub fn catch_up_on_history(&mut self) {
        let ours = self.state.history.recorded();
        if let Some(stored) = self.seen_history.take().filter(|it| it.recorded() > ours) {
            self.state.history = stored;
        }
    }

    pub fn saved_entries(&self) -> u64 {
        self.stored_history.1
    }

    /// Reads the task past the watch. Even an older version is the truth: etcd has been restored.
    pub async fn read_live(&mut self) -> Result<()> {
        match timeout::api(self.api.get_opt(&self.state.id.name)).await? {
            Some(live) if live.metadata.uid == self.object.metadata.uid => {
                if live.metadata.resource_version != self.object.metadata.resource_version {
                    self.believe(&live);
                }
            }
            _ => self.deleted = true,
        }
        self.rolled_back = false;
        Ok(())
    }

    pub fn task_object(&self) -> TaskObject<'_> {
        let client = &self.engine.client;
        TaskObject { client, api: &self.api, metadata: &self.object.metadata, history: None }
    }

    /// The target that the task is bound to: that of its ledger, or else that of its spec.
    pub fn target_key(&self) -> Option<&TargetKey> {
        self.state.run().map(|run| &run.plan.target.key).or(self.parsed.key.as_ref())
    }

    pub fn publish_event(&self, mut notice: Notice) {
        let mut object = self.object.object_ref(&self.engine.resource);
        // The role `view` reads events and logs.
        notice.message = text::unquoted(&notice.message);
        // People look for a run's events on its owner.
        let has_runs = self.engine.controller.source.has_runs();
        if let Some(owner) = controller_of(&self.object.metadata).filter(|_| has_runs).cloned() {
            object.api_version = Some(owner.api_version);
            object.kind = Some(owner.kind);
            object.name = Some(owner.name);
            object.uid = Some(owner.uid);
            notice.message = format!("{}: {}", self.object.name_any(), notice.message);
        }
        self.engine.events.publish(ObjectReference { resource_version: None, ..object }, notice);
    }

    /// Tells the planner what other controllers did, so that it takes over or keeps its hands off.
    pub fn trace_foreign_work(&mut self, snapshot: Option<&TargetSnapshot<T::Target>>) {
        let ledger = self.state.ledger();
        // A run that another process of ours writes is that process's to show.
        let elsewhere = ledger.is_some_and(|l| l.run.is_some() && l.writer != self.engine.writer);
        if elsewhere || ledger.is_some_and(|ledger| ledger.contested) {
            self.state.foreign.advancing = false;
        }
        self.state.foreign.pods.clear();
        let adoptable = matches!(self.state.recalled, Recalled::Foreign { .. });
        let Some(snapshot) = snapshot.filter(|_| adoptable && self.state.run().is_none()) else {
            return;
        };
        let inherited = panics::catch(|| {
            let typed = parse_spec::<T>(&self.object).ok()?;
            let pods = snapshot
                .members()
                .filter_map(|pod| Some((pod.name_any(), typed.inherit(&pod.unpack())?)));
            Some(pods.collect())
        });
        match inherited.ok().flatten() {
            Some(pods) => self.state.foreign.pods = pods,
            // Without its progress, a takeover would repeat finished pods.
            None => self.state.foreign.advancing = true,
        }
    }

    /// Whether `newer`, which is not the reply to a write of ours, shows progress that we did not
    /// make. A write of ours whose reply was lost looks the same, so that is ruled out.
    fn shows_foreign_progress(&self, newer: &DynamicObject) -> bool {
        let seen = footprint::<T>(newer);
        seen.is_some()
            && seen != footprint::<T>(&self.object)
            && !self.unconfirmed_footprints.contains(&seen)
    }

    /// Applies a merge patch to the status, unless the task has changed.
    pub async fn patch_status(&mut self, status: Value) -> Result<()> {
        let mut expected = self.object.clone();
        json_patch::merge(&mut expected.data, &json!({ "status": status }));
        if self.engine.controller.source.has_runs() {
            let annotations = json!({ runs::STATUS: expected.data["status"].to_string() });
            return self.patch(json!({"metadata": {"annotations": annotations}})).await;
        }
        let expected = footprint::<T>(&expected);
        if !self.unconfirmed_footprints.contains(&expected) {
            self.unconfirmed_footprints.push(expected);
        }
        let task = timeout::api(status::write(&self.api, &self.object.metadata, status)).await?;
        self.unconfirmed_footprints.clear();
        self.replace(task);
        Ok(())
    }

    /// Applies a merge patch, unless the task has changed.
    pub async fn patch(&mut self, patch: Value) -> Result<()> {
        let patch = Patch::Merge(at_version_of(&self.object.metadata, patch));
        let task =
            timeout::api(self.api.patch(&self.state.id.name, &Default::default(), &patch)).await?;
        self.replace(task);
        Ok(())
    }
}

/// The annotations that people write.
fn steering(metadata: &ObjectMeta) -> BTreeMap<&String, &String> {
    let all = metadata.annotations.iter().flatten();
    let is_ours =
        |key: &str| [annotations::LEDGER, well_known::HISTORY, runs::STATUS].contains(&key);
    all.filter(|(key, _)| key.starts_with(well_known::PREFIX) && !is_ours(key)).collect()
}

impl<T: Task> Drop for TaskHandle<T> {
    fn drop(&mut self) {
        self.engine.environment.metrics.record(Metric::Released { uid: &self.state.id.uid });
    }
}
