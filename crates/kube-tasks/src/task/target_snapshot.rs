//! A target together with its pods, at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::limits;
use kube_tasks_core::planner::{PodView, Pods, SetView};
use serde_json::Value;

use crate::runtime::clock::now;
use crate::runtime::object::{controller_of, parse_spec};
use crate::runtime::{panics, timeout};
use crate::task::packed_pod::PackedPod;
use crate::task::target::{after_min_ready, is_unobserved};
use crate::{Error, Result, Target};

/// Bounds the size of a reply, which is held whole while it is parsed.
const PODS_PER_PAGE: u32 = 500;

pub(crate) struct TargetSnapshot<G> {
    pub target: Arc<G>,
    pub(super) selector: Selector,
    /// Those that exist, and stand-ins for those that should.
    pods: BTreeMap<String, Arc<PackedPod>>,
    /// Those that are being deleted and will not come back under their name.
    leaving: BTreeSet<String>,
    sets: BTreeMap<String, Set>,
    /// The kind that the target was read from.
    kind: String,
}

struct Set {
    view: SetView,
    min_ready_seconds: Option<i32>,
    rolling: bool,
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
    let selector = panics::catch(|| target.selector())??;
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

/// The time is that of the request for the last page, so that a long list is not stale for its
/// length alone.
async fn list_pods(
    client: &Client,
    key: &TargetKey,
    selector: &Selector,
) -> Result<(Vec<Arc<PackedPod>>, Timestamp)> {
    let api = Api::<PackedPod>::namespaced(client.clone(), &key.namespace);
    let mut params = ListParams::default().labels_from(selector).limit(PODS_PER_PAGE);
    let mut pods = Vec::new();
    loop {
        let asked = now();
        let page = timeout::api(api.list(&params)).await?;
        pods.extend(page.items.into_iter().map(Arc::new));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok((pods, asked));
        }
    }
}

impl<G: Target> TargetSnapshot<G> {
    /// `pods` and `sets` are those that match the selector.
    pub(super) fn new(
        key: &TargetKey,
        (target, selector): (Arc<G>, Selector),
        pods: Vec<Arc<PackedPod>>,
        sets: &[Arc<DynamicObject>],
    ) -> Result<Self> {
        panics::catch(|| {
            let owned = pods.into_iter().filter(|pod| target.owns(&pod.metadata));
            let pods = owned.map(|pod| (pod.name_any(), pod)).collect();
            let (leaving, none) = (BTreeSet::new(), BTreeMap::new());
            let mut site =
                Self { target, selector, pods, leaving, sets: none, kind: key.kind.clone() };
            sets.iter().for_each(|set| site.expect_pods_of(set));
            site.sort_out_leftovers();
            site
        })
    }

    /// Reads this target, its pods and its StatefulSets afresh, past every cache. Also returns the
    /// time that the result speaks for.
    pub(super) async fn reread(
        &self,
        api: &Api<DynamicObject>,
        key: &TargetKey,
    ) -> Result<(Self, Timestamp)> {
        let (client, everything) = (api.clone().into_client(), ListParams::default());
        let sets = stateful_sets(&client, &key.namespace);
        let (target, sets, (mut pods, mut read_at)) = futures::try_join!(
            timeout::api(api.get_opt(&key.name)),
            timeout::api(sets.list(&everything)),
            list_pods(&client, key, &self.selector),
        )?;
        let target = target.filter(|live| live.metadata.uid == self.target.meta().uid);
        let target = target.ok_or_else(|| Error::retryable("the target has just been deleted"))?;
        let (target, selector) = read_target(&target, key)?;
        if selector != self.selector {
            (pods, read_at) = list_pods(&client, key, &selector).await?;
        }
        let sets = sets.into_iter().filter(|set| selector.matches(&template_labels(set)));
        let sets: Vec<_> = sets.map(Arc::new).collect();
        Ok((Self::new(key, (target, selector), pods, &sets)?, read_at))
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
        let text = |pointer| set.data.pointer(pointer).and_then(Value::as_str);
        // The partition counts from the first ordinal.
        let partition = number("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);
        let mut updated = ordinals.clone().take(limits::PODS).skip(partition as usize);
        let outdated = |ordinal| {
            let pod = self.pods.get(&format!("{set_name}-{ordinal}"));
            let revision = pod.map_or("", |pod| pod.label("controller-revision-hash"));
            !revision.is_empty()
                && text("/status/updateRevision").is_some_and(|new| new != revision)
        };
        let observed = set.data.pointer("/status/observedGeneration").and_then(Value::as_i64);
        let rolling = text("/spec/updateStrategy/type") != Some("OnDelete")
            && (is_unobserved(&set.metadata, observed) || updated.any(outdated));
        let view =
            SetView { ordinals, ordered: text("/spec/podManagementPolicy") != Some("Parallel") };
        let min_ready_seconds =
            number("/spec/minReadySeconds").and_then(|n: u32| n.try_into().ok());
        self.sets.insert(set_name, Set { view, min_ready_seconds, rolling });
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
        self.sets.get(set)?.view.ordinals.contains(&ordinal.parse().ok()?).then_some(set)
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

    pub(super) fn view(&self) -> Result<Pods> {
        panics::catch(|| {
            let view = |name: &String, pod: &PackedPod| PodView {
                uid: pod.uid(),
                created: pod.creation_timestamp().map(|time| time.0),
                ready: pod.ready_since.is_some(),
                available_at: self.available_at(pod),
                leaving: self.leaving.contains(name),
            };
            let sets = self.sets.iter();
            let rolling_set = sets.clone().find(|(_, set)| set.rolling);
            let rolling_self = || format!("{} {}", self.kind, self.target.name_any());
            Pods {
                by_name: self
                    .pods
                    .iter()
                    .map(|(name, pod)| (name.clone(), view(name, pod)))
                    .collect(),
                sets: sets.map(|(name, set)| (name.clone(), set.view.clone())).collect(),
                expected: self.target.expected_pods(),
                generated_names: self.generates_names(),
                rolling: (rolling_set.map(|(name, _)| format!("StatefulSet {name}")))
                    .or_else(|| self.target.is_rolling().then(rolling_self)),
            }
        })
    }

    fn available_at(&self, pod: &PackedPod) -> Option<Timestamp> {
        let ready_since = pod.ready_since?;
        let by_target = self.target.available_at(&pod.metadata, ready_since)?;
        let set = self.set_of(pod.name()).and_then(|set| self.sets.get(set));
        let at = by_target.max(after_min_ready(ready_since, set.and_then(|s| s.min_ready_seconds)));
        // A node's clock may be ahead of ours, which must not delay a pod that need not wait.
        Some(if at > ready_since { at } else { Timestamp::MIN })
    }

    fn generates_names(&self) -> bool {
        let generates = |kind: &str| ["Deployment", "ReplicaSet", "DaemonSet"].contains(&kind);
        let generated = |pod: &Arc<PackedPod>| {
            controller_of(&pod.metadata).is_some_and(|owner| generates(&owner.kind))
        };
        generates(&self.kind) || (!self.pods.is_empty() && self.pods.values().all(generated))
    }
}
