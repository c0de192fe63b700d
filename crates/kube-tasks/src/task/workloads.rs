//! Finds the workloads behind a target.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::workload::ReplicaSet;
use serde::Deserialize;

use crate::Result;
use crate::runtime::timeout;

pub(crate) const STATEFUL_SET: &str = "StatefulSet";
pub(crate) const REPLICA_SET: &str = "ReplicaSet";
/// The kinds whose rules the engine knows.
pub(crate) const KINDS: [&str; 3] = [STATEFUL_SET, "Deployment", "DaemonSet"];

/// More workloads of one kind than this are cheaper to list than to read one by one.
const FEW: usize = 8;

/// Which workloads a live read looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Those that the cache has shown. A list would grow with the whole namespace.
    Known,
    /// Also one that has only just been created, whose missing pods count before a disruption.
    All,
}

/// The objects that may own a target's pods.
#[derive(Clone, Default)]
pub(crate) struct Owners {
    /// By kind, those whose templates have the target's labels. A target that is a workload has none.
    pub workloads: BTreeMap<&'static str, Vec<Arc<DynamicObject>>>,
    /// A stale one only makes pods seem missing, so they are never read live.
    pub replica_sets: Arc<[ReplicaSet]>,
}

pub(crate) fn api(client: &Client, namespace: &str, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

/// The kind of the target, if it is a workload itself.
pub(crate) fn own_kind(key: &TargetKey) -> Option<&'static str> {
    KINDS.into_iter().find(|kind| key.api_version == "apps/v1" && key.kind == *kind)
}

/// The kinds to look at before any pod points to one, since a workload may have no pod left.
pub(crate) fn first_kinds(key: &TargetKey) -> BTreeSet<&'static str> {
    match own_kind(key) {
        Some("Deployment") => [REPLICA_SET].into(),
        Some(_) => BTreeSet::new(),
        None if key.is_selector() => KINDS.into(),
        None => [STATEFUL_SET].into(),
    }
}

pub(crate) fn template_labels(workload: &DynamicObject) -> BTreeMap<String, String> {
    let labels = &workload.data["spec"]["template"]["metadata"]["labels"];
    BTreeMap::deserialize(labels).unwrap_or_default()
}

impl Owners {
    /// The same kinds, as the API server has them now. `sets` narrows the StatefulSets.
    pub async fn reread(
        &self,
        client: &Client,
        namespace: &str,
        selector: &Selector,
        sets: &ListParams,
        reach: Reach,
    ) -> Result<Self> {
        let list = async |kind: &'static str| {
            let params = if kind == STATEFUL_SET { sets.clone() } else { ListParams::default() };
            let known = self.workloads.get(kind).map_or(&[][..], Vec::as_slice);
            let by_name = |it: &Arc<DynamicObject>| {
                params.clone().fields(&format!("metadata.name={}", it.name_any()))
            };
            let queries: Vec<_> = if reach == Reach::Known && known.len() <= FEW {
                known.iter().map(by_name).collect()
            } else {
                vec![params.clone()]
            };
            let api = api(client, namespace, kind);
            let lists: Vec<_> = queries.iter().map(|query| timeout::api(api.list(query))).collect();
            let all = try_join_all(lists).await?.into_iter().flatten();
            let own = all.filter(|workload| selector.matches(&template_labels(workload)));
            Ok::<_, crate::Error>((kind, own.map(Arc::new).collect()))
        };
        let lists: Vec<_> = self.workloads.keys().copied().map(list).collect();
        let workloads = try_join_all(lists).await?.into_iter().collect();
        Ok(Self { workloads, replica_sets: self.replica_sets.clone() })
    }

    /// Each workload with its kind.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &DynamicObject)> {
        self.workloads.iter().flat_map(|(kind, all)| all.iter().map(|it| (*kind, &**it)))
    }
}
