//! A target together with its pods, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::limits;
use kube_tasks_core::planner::{PodView, Pods};
use serde_json::Value;

use super::PackedPod;
use crate::object::parse_spec;
use crate::{Error, Result, Target, contain};

/// Bounds the size of a reply, which is held whole while it is parsed.
const PODS_PER_PAGE: u32 = 500;

pub(crate) struct Site<G> {
    pub target: Arc<G>,
    pub(super) selector: Selector,
    /// Those that exist, and stand-ins for those that should.
    pods: BTreeMap<String, Arc<PackedPod>>,
    /// Those that are being deleted and will not come back under their name.
    leaving: BTreeSet<String>,
    sets: BTreeMap<String, Range<u32>>,
}

/// A target and its selector, read from its raw form.
pub(super) fn read_target<G: Target>(
    object: &DynamicObject,
    key: &TargetKey,
) -> Result<(Arc<G>, Selector)> {
    // The items of a list of a built-in kind do not say what they are.
    let types = TypeMeta { api_version: key.api_version.clone(), kind: key.kind.clone() };
    let target: G = parse_spec(&DynamicObject { types: Some(types), ..object.clone() })
        .map_err(Error::terminal)?;
    let selector = contain::sync(|| target.selector())??;
    if selector.selects_all() {
        return Err(Error::terminal("its selector matches every pod"));
    }
    Ok((Arc::new(target), selector))
}

pub(super) fn stateful_sets(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<StatefulSet>(&()))
}

pub(super) fn template_labels(set: &DynamicObject) -> BTreeMap<String, String> {
    let labels = set.data.pointer("/spec/template/metadata/labels").and_then(Value::as_object);
    let pairs = labels.into_iter().flatten();
    pairs.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

impl<G: Target> Site<G> {
    /// `pods` and `sets` are those that match the selector.
    pub(super) fn new(
        target: Arc<G>,
        selector: Selector,
        pods: Vec<Arc<PackedPod>>,
        sets: &[Arc<DynamicObject>],
    ) -> Result<Self> {
        contain::sync(|| {
            let owned = pods.into_iter().filter(|pod| target.owns(&pod.metadata));
            let pods = owned.map(|pod| (pod.name_any(), pod)).collect();
            let (leaving, none) = (BTreeSet::new(), BTreeMap::new());
            let mut site = Self { target, selector, pods, leaving, sets: none };
            sets.iter().for_each(|set| site.expect_pods_of(set));
            site.sort_out_leftovers();
            site
        })
    }

    /// Reads the pods and StatefulSets from the API server, past every cache.
    pub(super) async fn live(client: &Client, target: Arc<G>, selector: Selector) -> Result<Self> {
        let namespace = target.namespace().unwrap_or_default();
        let api = Api::<PackedPod>::namespaced(client.clone(), &namespace);
        let mut params = ListParams::default().labels_from(&selector).limit(PODS_PER_PAGE);
        let mut pods = Vec::new();
        loop {
            let page = contain::api(api.list(&params)).await?;
            pods.extend(page.items.into_iter().map(Arc::new));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        let sets =
            contain::api(stateful_sets(client, &namespace).list(&Default::default())).await?;
        let sets = sets.into_iter().filter(|set| selector.matches(&template_labels(set)));
        let sets: Vec<_> = sets.map(Arc::new).collect();
        Self::new(target, selector, pods, &sets)
    }

    fn expect_pods_of(&mut self, set: &DynamicObject) {
        let number = |pointer| set.data.pointer(pointer)?.as_u64()?.try_into().ok();
        let first: u32 = number("/spec/ordinals/start").unwrap_or(0);
        let ordinals = first..first.saturating_add(number("/spec/replicas").unwrap_or(1));
        let owner = set.controller_owner_ref(&ApiResource::erase::<StatefulSet>(&()));
        let stand_in = |name: &str, ordinal: u32| {
            let mut labels = template_labels(set);
            labels.insert("statefulset.kubernetes.io/pod-name".to_owned(), name.to_owned());
            labels.insert("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string());
            ObjectMeta {
                name: Some(name.to_owned()),
                namespace: set.namespace(),
                labels: Some(labels),
                owner_references: owner.clone().map(|owner| vec![owner]),
                ..ObjectMeta::default()
            }
        };
        let set_name = set.name_any();
        if !self.target.owns(&stand_in(&format!("{set_name}-{first}"), first)) {
            return;
        }
        // One more than a job may have is enough to refuse it.
        for ordinal in ordinals.clone().take(limits::PODS + 1) {
            let entry = self.pods.entry(format!("{set_name}-{ordinal}"));
            entry.or_insert_with_key(|name| Arc::new(PackedPod::absent(stand_in(name, ordinal))));
        }
        self.sets.insert(set_name, ordinals);
    }

    fn sort_out_leftovers(&mut self) {
        let mut pods = std::mem::take(&mut self.pods);
        pods.retain(|name, pod| {
            if self.set_of(name).is_some() {
                return true;
            }
            if pod.metadata.deletion_timestamp.is_some() {
                self.leaving.insert(name.clone());
            }
            !pod.ended
        });
        self.pods = pods;
    }

    /// The StatefulSet that wants a pod of this name.
    pub(super) fn set_of<'a>(&self, pod: &'a str) -> Option<&'a str> {
        let (set, ordinal) = pod.rsplit_once('-')?;
        self.sets.get(set)?.contains(&ordinal.parse().ok()?).then_some(set)
    }

    /// The pods that a new plan may include.
    pub(crate) fn members(&self) -> impl Iterator<Item = &PackedPod> {
        self.pods.values().map(AsRef::as_ref).filter(|pod| !self.leaving.contains(pod.name()))
    }

    pub(crate) fn member(&self, name: &str) -> Option<&PackedPod> {
        self.pods.get(name).map(AsRef::as_ref).filter(|_| !self.leaving.contains(name))
    }

    /// The pod of this name, or a stand-in.
    pub(super) fn pod(&self, name: &str) -> Pod {
        self.pods.get(name).map(|pod| pod.unpack()).unwrap_or_else(|| {
            let (name, namespace) = (Some(name.to_owned()), self.target.namespace());
            let metadata = ObjectMeta { name, namespace, ..ObjectMeta::default() };
            Pod { metadata, ..Pod::default() }
        })
    }

    pub(super) fn view(&self) -> Pods {
        let view = |pod: &PackedPod| PodView { uid: pod.uid(), up: pod.up };
        let by_name = self.pods.iter().map(|(name, pod)| (name.clone(), view(pod))).collect();
        Pods { by_name, sets: self.sets.clone() }
    }
}
