//! The runs of each owner, as the engine's own watches show them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use kube::runtime::watcher::Event;
use kube_tasks_core::ledger::Values;
use kube_tasks_core::runs;
use serde::Deserialize;

use super::run::RunSpec;
use super::wishes::Wishes;
use crate::runtime::vanished::Census;
use crate::{Phase, TaskStatus, annotations};

/// An owner's namespace and name.
pub(super) type OwnerKey = (String, String);

/// A run without its ledger.
#[derive(Clone, Debug)]
pub(super) struct SeenRun {
    pub metadata: ObjectMeta,
    pub spec: RunSpec,
    pub status: TaskStatus,
    /// As JSON. Status shows text without its quotes, and not every shard.
    pub values: Values,
}

impl SeenRun {
    /// `None` for a Lease that is no run, or one that this release cannot read.
    pub fn read(lease: &ObjectMeta) -> Option<Self> {
        let mut metadata = lease.clone();
        let all = metadata.annotations.as_mut()?;
        let task = runs::as_task(all);
        let values = all.get(annotations::LEDGER).and_then(|ledger| runs::values(ledger));
        all.retain(|key, _| ![annotations::LEDGER, runs::SPEC, runs::STATUS].contains(&&**key));
        let mut status = TaskStatus::deserialize(&task["status"]).unwrap_or_default();
        // It moves with each write of the ledger, which is no news to an owner.
        status.ledger_sequence = None;
        Some(Self {
            metadata,
            spec: RunSpec::deserialize(&task["spec"]).ok()?,
            status,
            values: values.unwrap_or_default(),
        })
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(key)
    }

    pub fn end(&self) -> Option<Phase> {
        self.status.phase.filter(|phase| phase.is_final())
    }

    fn owner(&self) -> OwnerKey {
        (self.metadata.namespace.clone().unwrap_or_default(), self.spec.owner.name.clone())
    }

    fn is_news_after(&self, old: &Self) -> bool {
        (&self.spec, &self.status, &self.metadata.owner_references)
            != (&old.spec, &old.status, &old.metadata.owner_references)
    }
}

#[derive(Default)]
pub(super) struct Index {
    /// By UID.
    runs: BTreeMap<OwnerKey, BTreeMap<String, Arc<SeenRun>>>,
    /// The owner of each run, by the run's UID.
    owners: HashMap<String, OwnerKey>,
    censuses: HashMap<usize, Census>,
    /// The watches that have listed once.
    listed: HashSet<usize>,
    /// Why the last try at a watch failed.
    pub error: Option<String>,
}

impl Index {
    pub fn has_listed(&self, watch: usize) -> bool {
        self.listed.contains(&watch)
    }

    pub fn of(&self, owner: &OwnerKey) -> impl Iterator<Item = &Arc<SeenRun>> {
        self.runs.get(owner).into_iter().flat_map(BTreeMap::values)
    }

    /// Returns the owners for which something has changed. A Lease that is gone takes its wish along.
    pub fn take_in(
        &mut self,
        watch: usize,
        event: &Event<DynamicObject>,
        wishes: &Wishes,
    ) -> Vec<OwnerKey> {
        let gone = self.censuses.entry(watch).or_default().departures(event);
        gone.iter().for_each(|(namespace, name, _)| wishes.forget(namespace, name));
        let mut changed: Vec<_> = gone.iter().filter_map(|(.., uid)| self.forget(uid)).collect();
        match event {
            Event::InitApply(lease) | Event::Apply(lease) => changed.extend(self.put(lease)),
            Event::InitDone => _ = self.listed.insert(watch),
            Event::Init | Event::Delete(_) => {}
        }
        changed
    }

    fn put(&mut self, lease: &DynamicObject) -> Option<OwnerKey> {
        let (run, uid) = (Arc::new(SeenRun::read(&lease.metadata)?), lease.uid()?);
        if self.owners.get(&uid) != Some(&run.owner()) {
            self.forget(&uid);
            self.owners.insert(uid.clone(), run.owner());
        }
        let old = self.runs.entry(run.owner()).or_default().insert(uid, run.clone());
        old.is_none_or(|old| run.is_news_after(&old)).then(|| run.owner())
    }

    fn forget(&mut self, uid: &str) -> Option<OwnerKey> {
        let owner = self.owners.remove(uid)?;
        let runs = self.runs.get_mut(&owner)?;
        runs.remove(uid);
        if runs.is_empty() {
            self.runs.remove(&owner);
        }
        Some(owner)
    }
}
