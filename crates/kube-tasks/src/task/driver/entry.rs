//! One task as its worker holds it: never older than the worker's own last write.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::ledger::{DecodeError, Ledger, TargetKey};
use kube_tasks_core::planner::{Foreign, Memory, Stored, TaskState};
use kube_tasks_core::spec::Brakes;
use kube_tasks_core::well_known;

use super::calls::Calls;
use super::commit::Unconfirmed;
use super::metadata::MetadataWriter;
use super::parsed_spec::{ParsedSpec, locate, recall};
use super::publish::Publisher;
use super::{Engine, has_finalizer, now};
use crate::runtime::backoff::Backoff;
use crate::runtime::lock::lock;
use crate::runtime::object::{is_newer, is_older, version};
use crate::runtime::timeout;
use crate::{Result, StoredLedger, TargetRef, Task, TaskObject, annotations};

pub(super) struct Entry<T: Task> {
    pub engine: Arc<Engine<T>>,
    pub api: Api<DynamicObject>,
    pub span: tracing::Span,
    pub object: DynamicObject,
    pub parsed: ParsedSpec<T>,
    pub state: TaskState,
    pub record: Option<StoredLedger>,
    /// Someone else has changed the task since its ledger was loaded.
    reload: bool,
    /// A fresh list had an older version, which only a live read can tell from lag.
    rolled_back: bool,
    /// The sequence number of this process's last write to the ledger.
    pub written: Option<u64>,
    pub unconfirmed: Option<Unconfirmed>,
    pub ledger_backoff: Backoff,
    load_backoff: Backoff,
    pub calls: Calls,
    pub publisher: Publisher,
    /// Those of the status writes that may have been applied since the last that surely was.
    pub unconfirmed_footprints: Vec<Option<serde_json::Value>>,
    pub metadata: MetadataWriter,
    /// When another process that has taken the task over was last seen to write.
    pub superseded: Option<Timestamp>,
    pub deleted: bool,
}

impl<T: Task> Entry<T> {
    pub fn new(engine: Arc<Engine<T>>, object: DynamicObject) -> Self {
        let id = TaskId {
            api_version: engine.resource.api_version.clone(),
            kind: engine.resource.kind.clone(),
            plural: engine.resource.plural.clone(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            uid: object.uid().unwrap_or_default(),
        };
        let parsed = ParsedSpec::new(&engine.controller, &object);
        let recalled = recall::<T>(&object);
        let mut entry = Self {
            api: engine.tasks(&id.namespace),
            span: tracing::info_span!("task", task = %format_args!("{}/{}", id.namespace, id.name)),
            state: TaskState {
                id,
                created: object.creation_timestamp().map_or_else(now, |time| time.0),
                ticket: version(&object.metadata).and_then(|n| n.try_into().ok()).unwrap_or(0),
                revision: 0,
                deleted: None,
                deletion_seen: None,
                has_finalizer: false,
                recalled,
                rules: parsed.rules.clone(),
                validation_error: parsed.validation_error.clone(),
                brakes: Brakes::default(),
                stored: Stored::Nothing,
                write_error: None,
                foreign: Foreign::default(),
                memory: Memory::default(),
            },
            engine,
            parsed,
            record: None,
            reload: true,
            rolled_back: false,
            written: None,
            unconfirmed: None,
            ledger_backoff: Backoff::default(),
            load_backoff: Backoff::default(),
            calls: Calls::default(),
            publisher: Publisher::new(recalled),
            unconfirmed_footprints: Vec::new(),
            metadata: MetadataWriter::default(),
            superseded: None,
            deleted: false,
            object,
        };
        entry.set_metadata(entry.object.metadata.clone());
        entry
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
        self.reload = true;
    }

    pub fn replace(&mut self, object: DynamicObject) {
        let edited = object.metadata.generation != self.object.metadata.generation
            || steering(&object.metadata) != steering(&self.object.metadata);
        self.object = object;
        self.set_metadata(self.object.metadata.clone());
        self.state.recalled = recall::<T>(&self.object);
        if edited {
            let mut parsed = ParsedSpec::new(&self.engine.controller, &self.object);
            // Work in flight can still be followed when an edit makes the task unreadable.
            parsed.task = parsed.task.or(self.parsed.task.take());
            (self.state.rules, self.state.validation_error) =
                (parsed.rules.clone(), parsed.validation_error.clone());
            self.state.revision += 1;
            self.parsed = parsed;
        }
    }

    /// Takes in the reply to a conditional write, which can have changed nothing else.
    pub fn set_metadata(&mut self, metadata: ObjectMeta) {
        self.object.metadata = ObjectMeta { managed_fields: None, ..metadata };
        self.state.deleted = self.object.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        self.state.deletion_seen = self.state.deleted.and(self.state.deletion_seen.or(Some(now())));
        self.state.has_finalizer = has_finalizer(&self.object.metadata);
        self.state.brakes = Brakes::new(self.object.annotations());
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

    pub fn reference(&self) -> ObjectReference {
        ObjectReference { resource_version: None, ..self.object.object_ref(&self.engine.resource) }
    }

    pub fn task_object(&self) -> TaskObject<'_> {
        TaskObject { client: &self.engine.client, api: &self.api, metadata: &self.object.metadata }
    }

    pub async fn load(&self) -> Result<Option<StoredLedger>> {
        let task = self.task_object();
        timeout::within(timeout::API_TIMEOUT, self.engine.controller.store.load(&task)).await
    }

    /// Loads the ledger if someone else may have changed it.
    pub async fn catch_up(&mut self) {
        if self.rolled_back && self.load_backoff.is_due() {
            match self.read_live().await {
                Ok(()) => self.load_backoff.reset(),
                Err(error) => self.load_backoff.fail("read the task", &error),
            }
        }
        while self.reload && self.unconfirmed.is_none() && self.load_backoff.is_due() {
            match self.load().await {
                Ok(record) => self.adopt(record),
                Err(error) => {
                    self.load_backoff.fail("load the ledger", &error);
                    self.state.stored = Stored::Unreadable(error.to_string());
                }
            }
        }
        self.state.write_error = self.metadata.error().or(self.publisher.error());
    }

    pub fn adopt(&mut self, record: Option<StoredLedger>) {
        self.state.stored = match record.as_ref().map(|record| Ledger::decode(&record.bytes)) {
            None => Stored::Nothing,
            Some(Ok(ledger)) if self.overreaches(&ledger) => {
                let problem = "its target is out of the task's reach".to_owned();
                Stored::Undecodable(DecodeError::Corrupt(problem))
            }
            Some(Ok(ledger)) if self.is_restored(&ledger) => Stored::Restored(Box::new(ledger)),
            Some(Ok(ledger)) => Stored::Ledger(Box::new(ledger)),
            Some(Err(error)) => Stored::Undecodable(error),
        };
        (self.record, self.reload) = (record, false);
        self.load_backoff.reset();
        self.hand_over_if_superseded();
    }

    /// A restore gives a task a new UID. Beside its original it is a copy, and may be meant to run.
    fn is_restored(&self, ledger: &Ledger) -> bool {
        let exists =
            || lock(&self.engine.existing).values().any(|uids| uids.contains(&ledger.task));
        ledger.end.is_some() && ledger.task != self.state.id.uid && !exists()
    }

    /// Whoever can edit a task can edit its ledger, so that may name only what a spec could.
    fn overreaches(&self, ledger: &Ledger) -> bool {
        let Some(run) = ledger.run.as_ref().filter(|_| ledger.task == self.state.id.uid) else {
            return false;
        };
        let key = &run.plan.target.key;
        let target = TargetRef::named(&key.name).in_namespace(&key.namespace).of_kind(&key.kind);
        locate(&self.engine.controller, &target, &self.state.id.namespace).as_ref() != Ok(key)
    }

    /// Whether the ledger has been loaded since the task last changed, or has failed to load.
    pub fn is_current(&self) -> bool {
        !self.reload || matches!(self.state.stored, Stored::Unreadable(_))
    }

    /// The target whose worker should have the task, if that can be told.
    pub fn home(&self) -> Option<Option<&TargetKey>> {
        match (self.state.run(), &self.state.stored) {
            (Some(run), _) => Some(Some(&run.plan.target.key)),
            (None, Stored::Unreadable(_)) => None,
            (None, _) if self.unconfirmed.is_some() => None,
            (None, _) => Some(self.parsed.key.as_ref()),
        }
    }

    pub fn is_driven(&self) -> bool {
        !self.deleted && self.superseded.is_none()
    }

    /// Whether stopping now would lose nothing that a later process cannot find out.
    pub fn is_recorded(&self) -> bool {
        let pending = self.unconfirmed.is_some() || self.ledger_backoff.is_failing();
        !self.is_driven() || !(pending || self.calls.is_starting())
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        if !self.is_driven() {
            return self.reclaim_at().filter(|_| !self.deleted);
        }
        let backoffs = [self.ledger_backoff.wake(began), self.load_backoff.wake(began)];
        let writers = [self.publisher.wake(began), self.metadata.wake(began)];
        backoffs.into_iter().chain(writers).flatten().min()
    }
}

/// The annotations that people write.
fn steering(metadata: &ObjectMeta) -> BTreeMap<&String, &String> {
    let all = metadata.annotations.iter().flatten();
    all.filter(|(key, _)| key.starts_with(well_known::PREFIX) && *key != annotations::LEDGER)
        .collect()
}
