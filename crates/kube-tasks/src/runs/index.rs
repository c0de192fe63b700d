//! The runs of each owner, as the engine's own watches show them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use kube::runtime::watcher::Event;
use kube_tasks_core::runs;
use serde::Deserialize;

use super::run::RunSpec;
use crate::{Phase, TaskStatus, annotations};

/// An owner's namespace and name.
pub(super) type OwnerKey = (String, String);

/// A run without its ledger.
#[derive(Clone, Debug)]
pub(super) struct SeenRun {
    pub metadata: ObjectMeta,
    pub spec: RunSpec,
    pub status: TaskStatus,
    /// The JSON of the values in its status, which shows text without its quotes.
    pub values: BTreeMap<String, String>,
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
    /// Each with the watch that delivers it, by its UID.
    runs: BTreeMap<OwnerKey, BTreeMap<String, (usize, Arc<SeenRun>)>>,
    /// What each list under way has shown.
    listing: BTreeMap<usize, HashSet<String>>,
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
        self.runs.get(owner).into_iter().flat_map(|runs| runs.values().map(|(_, run)| run))
    }

    /// Returns the owners for which something has changed.
    pub fn take_in(&mut self, watch: usize, event: &Event<DynamicObject>) -> Vec<OwnerKey> {
        let uid = |lease: &DynamicObject| lease.uid().unwrap_or_default();
        match event {
            Event::Init => _ = self.listing.insert(watch, HashSet::new()),
            Event::InitApply(lease) | Event::Apply(lease) => {
                self.listing.entry(watch).and_modify(|listed| _ = listed.insert(uid(lease)));
                let Some(run) = SeenRun::read(&lease.metadata).map(Arc::new) else {
                    return Vec::new();
                };
                let old = self
                    .runs
                    .entry(run.owner())
                    .or_default()
                    .insert(uid(lease), (watch, run.clone()));
                return Vec::from_iter(
                    old.is_none_or(|(_, old)| run.is_news_after(&old)).then(|| run.owner()),
                );
            }
            Event::Delete(lease) => return self.forget(|other, _| *other == uid(lease)),
            Event::InitDone => {
                let listed = self.listing.remove(&watch).unwrap_or_default();
                self.listed.insert(watch);
                return self.forget(|uid, from| from == watch && !listed.contains(uid));
            }
        }
        Vec::new()
    }

    fn forget(&mut self, is_gone: impl Fn(&String, usize) -> bool) -> Vec<OwnerKey> {
        let mut changed = Vec::new();
        self.runs.retain(|owner, runs| {
            if runs.extract_if(.., |uid, (watch, _)| is_gone(uid, *watch)).count() > 0 {
                changed.push(owner.clone());
            }
            !runs.is_empty()
        });
        changed
    }
}
