//! What the cluster has held lately, as the checker's own watches saw it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::annotations::FROZEN;
use serde_json::Value;

/// How far back the records go.
pub(super) const MEMORY: Duration = Duration::from_mins(10);

pub(super) type World = BTreeMap<Source, Record>;

/// One kind of object in one namespace, or in none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub namespace: Option<String>,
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

/// The fields that matter, of a pod, a node, a workload or another target.
#[derive(Default)]
pub(super) struct Object {
    pub uid: String,
    pub created: Timestamp,
    /// Its controller.
    pub owner: Option<OwnerReference>,
    pub terminating: bool,
    pub frozen: bool,
    pub ready_since: Option<Timestamp>,
    /// That time by its node's clock.
    ready_stamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub node: Option<String>,
    pub tolerations: Vec<Toleration>,
    pub taints: Vec<Taint>,
    /// Those of its template.
    pub pod_labels: BTreeMap<String, String>,
    pub replicas: usize,
    pub first_ordinal: usize,
    pub min_ready: Duration,
    pub ordered: bool,
    /// It is a Deployment whose strategy lets no pod be down.
    pub gapless: bool,
}

impl Record {
    pub fn note(&mut self, object: &DynamicObject, exists: bool, seen: Timestamp) {
        let versions = self.versions.entry(object.name_any()).or_default();
        let old = versions.partition_point(|version| version.seen < earlier(seen, MEMORY));
        versions.drain(..old.saturating_sub(1));
        let number = number(object.metadata.resource_version.as_deref());
        let mut new = Object::of(object);
        // A node whose clock is ahead does not make its pods any younger.
        let last = versions.last().and_then(|version| version.object.as_ref());
        let same = last.filter(|last| (&last.uid, last.ready_stamp) == (&new.uid, new.ready_stamp));
        new.ready_since = same.map_or(new.ready_stamp.map(|at| at.min(seen)), |it| it.ready_since);
        versions.push(Version { seen, number, object: exists.then_some(new) });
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

    /// What every name has been, and since when.
    pub fn whole_past(&self) -> impl Iterator<Item = (&str, Timestamp, &Object)> {
        self.versions.keys().flat_map(|name| {
            self.past(name, Timestamp::MIN).map(|(seen, object)| (name.as_str(), seen, object))
        })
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
    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == uid)
    }

    fn of(object: &DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let count = |value: &Value| value.as_u64().and_then(|count| usize::try_from(count).ok());
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|it| it["type"] == "Ready" && it["status"] == "True");
        let since = |ready: &Value| ready["lastTransitionTime"].as_str()?.parse().ok();
        let owner = object.owner_references().iter().find(|it| it.controller == Some(true));
        Self {
            uid: object.uid().unwrap_or_default(),
            created: object.creation_timestamp().map_or(Timestamp::MIN, |created| created.0),
            owner: owner.cloned(),
            terminating: object.metadata.deletion_timestamp.is_some(),
            frozen: object
                .annotations()
                .get(FROZEN)
                .is_some_and(|why| why.to_lowercase() != "false"),
            labels: object.labels().clone(),
            node: spec["nodeName"].as_str().map(str::to_owned),
            tolerations: parsed(&spec["tolerations"]),
            taints: parsed(&spec["taints"]),
            pod_labels: parsed(&spec["template"]["metadata"]["labels"]),
            ready_since: None,
            ready_stamp: ready.map(|ready| since(ready).unwrap_or(Timestamp::UNIX_EPOCH)),
            replicas: count(&spec["replicas"])
                .or(count(&status["desiredNumberScheduled"]))
                .unwrap_or(0),
            first_ordinal: count(&spec["ordinals"]["start"]).unwrap_or(0),
            min_ready: Duration::from_secs(spec["minReadySeconds"].as_u64().unwrap_or(0)),
            ordered: spec["podManagementPolicy"] == "OrderedReady",
            gapless: is_gapless(spec),
        }
    }
}

/// Kubernetes rounds `maxUnavailable` down and `maxSurge` up, and lets one pod go if both are 0.
fn is_gapless(spec: &Value) -> bool {
    let replicas = spec["replicas"].as_u64().unwrap_or(0);
    let hundredths = |field: &str| match &spec["strategy"]["rollingUpdate"][field] {
        Value::String(share) => Some(share.strip_suffix('%')?.parse::<u64>().ok()? * replicas),
        count => Some(count.as_u64()? * 100),
    };
    hundredths("maxUnavailable").is_some_and(|it| it < 100) && hundredths("maxSurge") != Some(0)
}

fn parsed<T: DeserializeOwned + Default>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_default()
}

pub(super) fn earlier(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_sub(by).unwrap_or(Timestamp::MIN)
}

fn number(resource_version: Option<&str>) -> u64 {
    resource_version.and_then(|version| version.parse().ok()).unwrap_or(0)
}
