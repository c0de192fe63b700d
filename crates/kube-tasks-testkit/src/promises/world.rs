//! What the cluster has held lately, as the checker's own watches saw it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::annotations::FROZEN;
use serde_json::Value;

/// How far back the records go.
pub(super) const MEMORY: Duration = Duration::from_mins(10);

pub(super) type World = BTreeMap<Source, Record>;

/// One kind of object in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub namespace: String,
    pub api_version: String,
    pub plural: String,
}

#[derive(Default)]
pub(super) struct Record {
    /// Since when no change has been missed. `None` while there is no watch.
    pub whole_since: Option<Timestamp>,
    /// By name, oldest first.
    versions: BTreeMap<String, Vec<Version>>,
}

struct Version {
    seen: Timestamp,
    number: u64,
    /// `None` for a deletion.
    object: Option<Object>,
}

/// The fields that matter, of a pod, a workload or another target.
#[derive(Default)]
pub(super) struct Object {
    pub uid: String,
    /// The UID of its controller.
    pub owner: Option<String>,
    pub terminating: bool,
    pub frozen: bool,
    pub ready_since: Option<Timestamp>,
    pub replicas: usize,
    pub first_ordinal: usize,
    pub min_ready: Duration,
    pub ordered: bool,
}

impl Record {
    pub fn note(&mut self, object: &DynamicObject, exists: bool, seen: Timestamp) {
        let versions = self.versions.entry(object.name_any()).or_default();
        let old = versions.partition_point(|version| version.seen < earlier(seen, MEMORY));
        versions.drain(..old.saturating_sub(1));
        let number = number(object.metadata.resource_version.as_deref());
        versions.push(Version { seen, number, object: exists.then(|| Object::of(object)) });
    }

    pub fn get(&self, name: &str, at: Timestamp) -> Option<&Object> {
        self.versions.get(name)?.iter().rfind(|version| version.seen <= at)?.object.as_ref()
    }

    pub fn all(&self, at: Timestamp) -> impl Iterator<Item = (&str, &Object)> {
        self.versions.keys().filter_map(move |name| Some((name.as_str(), self.get(name, at)?)))
    }

    /// What `name` has been from `start` on, and since when.
    pub fn past(&self, name: &str, start: Timestamp) -> impl Iterator<Item = (Timestamp, &Object)> {
        let versions = self.versions.get(name).map_or(&[][..], Vec::as_slice);
        let first = versions.partition_point(|version| version.seen <= start).saturating_sub(1);
        let versions = versions.iter().skip(first);
        versions.filter_map(|version| Some((version.seen, version.object.as_ref()?)))
    }

    pub fn changes(&self) -> impl Iterator<Item = Timestamp> {
        self.versions.values().flatten().map(|version| version.seen)
    }

    /// Whether it is at least as new as a list of `items` at the version `listed`.
    pub fn covers(&self, items: &[DynamicObject], listed: Option<&str>) -> bool {
        let live: BTreeMap<_, _> = items.iter().map(|item| (item.name_any(), item)).collect();
        let last = |name: &String| self.versions.get(name)?.last();
        let known = |(name, item): (&String, &&DynamicObject)| {
            let wanted = number(item.metadata.resource_version.as_deref());
            last(name).is_some_and(|last| last.number >= wanted)
        };
        let lingers = |name: &String| {
            !live.contains_key(name)
                && last(name).is_some_and(|it| it.object.is_some() && it.number <= number(listed))
        };
        self.whole_since.is_some() && live.iter().all(known) && !self.versions.keys().any(lingers)
    }
}

impl Object {
    fn of(object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value: &Value| value.as_u64().and_then(|count| usize::try_from(count).ok());
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|it| it["type"] == "Ready" && it["status"] == "True");
        let since = |ready: &Value| ready["lastTransitionTime"].as_str()?.parse().ok();
        let owner = object.owner_references().iter().find(|it| it.controller == Some(true));
        Self {
            uid: object.uid().unwrap_or_default(),
            owner: owner.map(|owner| owner.uid.clone()),
            terminating: object.metadata.deletion_timestamp.is_some(),
            frozen: object
                .annotations()
                .get(FROZEN)
                .is_some_and(|why| why.to_lowercase() != "false"),
            ready_since: ready.map(|ready| since(ready).unwrap_or(Timestamp::UNIX_EPOCH)),
            replicas: count(&spec["replicas"])
                .or(count(&status["desiredNumberScheduled"]))
                .unwrap_or(0),
            first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
            min_ready: Duration::from_secs(spec["minReadySeconds"].as_u64().unwrap_or(0)),
            ordered: spec["podManagementPolicy"] == "OrderedReady",
        }
    }
}

pub(super) fn earlier(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_sub(by).unwrap_or(Timestamp::MIN)
}

fn number(resource_version: Option<&str>) -> u64 {
    resource_version.and_then(|version| version.parse().ok()).unwrap_or(0)
}
