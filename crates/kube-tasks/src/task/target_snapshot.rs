//! A target together with its pods, at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{ObservedPod, ObservedSet, ObservedTarget, Pods};
use serde::Deserialize;

use crate::runtime::clock::now;
use crate::runtime::object::parse_spec;
use crate::runtime::{panics, timeout};
use crate::task::packed_pod::PackedPod;
use crate::{Error, Result, SelectedPods, Target};

/// Bounds the size of a reply, which is held whole while it is parsed.
const PODS_PER_PAGE: u32 = 500;

pub(crate) struct TargetSnapshot<G> {
    pub target: Arc<G>,
    pub(super) selector: Selector,
    /// Those that exist, and stand-ins for those that should.
    pods: BTreeMap<String, Arc<PackedPod>>,
    /// Which of them are members, and what the planner needs of each.
    view: Arc<Pods>,
}

/// A target and its selector, read from its raw form.
pub(crate) struct ParsedTarget<G> {
    pub target: Arc<G>,
    pub selector: Selector,
    /// The same target, if it is only a selector. `G` may wrap it.
    pub selected: Option<SelectedPods>,
}

impl<G: Target> ParsedTarget<G> {
    pub(super) fn new(object: &DynamicObject, key: &TargetKey) -> Result<Self> {
        // The items of a list of a built-in kind do not say what they are.
        let types = TypeMeta { api_version: key.api_version.clone(), kind: key.kind.clone() };
        let object = DynamicObject { types: Some(types), ..object.clone() };
        let target: G = parse_spec(&object).map_err(Error::terminal)?;
        let selector = panics::catch(|| target.selector())??;
        if selector.selects_all() {
            return Err(Error::terminal("its selector matches every pod"));
        }
        let selected = key.is_selector().then(|| parse_spec(&object)).transpose();
        Ok(Self {
            target: Arc::new(target),
            selector,
            selected: selected.map_err(Error::terminal)?,
        })
    }
}

/// The target as the API server has it now.
pub(super) async fn live_target(
    api: &Api<DynamicObject>,
    key: &TargetKey,
) -> Result<Option<DynamicObject>> {
    if !key.is_selector() {
        return timeout::api(api.get_opt(&key.name)).await;
    }
    let (client, selector) = (api.clone().into_client(), &SelectedPods::parse(&key.name)?);
    let [sets, deployments, daemon_sets] = SelectedPods::workload_kinds().map(|kind| {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &key.namespace, &kind);
        async move {
            let all = timeout::api(api.list(&ListParams::default())).await?.into_iter();
            Ok::<_, Error>(
                all.filter(|it| selector.matches(&template_labels(it))).map(Arc::new).collect(),
            )
        }
    });
    Ok(Some(SelectedPods::object(key, &futures::try_join!(sets, deployments, daemon_sets)?.into())))
}

pub(crate) fn stateful_sets(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<StatefulSet>(&()))
}

pub(super) fn template_labels(set: &DynamicObject) -> BTreeMap<String, String> {
    BTreeMap::deserialize(&set.data["spec"]["template"]["metadata"]["labels"]).unwrap_or_default()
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
    pub(crate) fn new(
        key: &TargetKey,
        ParsedTarget { target, selector, selected }: ParsedTarget<G>,
        pods: Vec<Arc<PackedPod>>,
        sets: &[Arc<DynamicObject>],
    ) -> Result<Self> {
        panics::catch(|| {
            let owned = pods.into_iter().filter(|pod| target.owns(&pod.metadata));
            let mut pods: BTreeMap<_, _> = owned.map(|pod| (pod.name_any(), pod)).collect();
            let sets = sets.iter().map(|set| (set, ObservedSet::read(&set.metadata, &set.data)));
            let (sets, observed_sets): (Vec<_>, Vec<_>) = sets
                .filter(|(set, seen)| target.owns(&stand_in(set, seen.view.ordinals.start)))
                .unzip();
            let observed_pods = pods.values().map(|pod| ObservedPod {
                metadata: &pod.metadata,
                ready_since: pod.ready_since,
                available_at: pod.ready_since.and_then(|at| target.available_at(&pod.metadata, at)),
                ended: pod.ended,
                node: pod.node.as_deref(),
            });
            let (expected, rolling) = (target.expected_pods(), target.is_rolling());
            let observed = ObservedTarget { kind: &key.kind, name: &key.name, expected, rolling };
            let mut view = Pods::new(&observed, observed_pods, &observed_sets);

            pods.retain(|name, _| view.by_name.contains_key(name));
            for (set, seen) in sets.iter().zip(&observed_sets) {
                for (ordinal, name) in seen.view.ordinals.clone().zip(seen.pod_names()) {
                    let absent = || Arc::new(PackedPod::absent(stand_in(set, ordinal)));
                    pods.entry(name).or_insert_with(absent);
                }
            }
            if let Some(selected) = selected {
                view.expected = selected.expected(pods.values().map(|pod| &pod.metadata));
                let size = |pod: &Arc<PackedPod>| {
                    Some((view.family(pod.name())?.to_owned(), selected.size_of(&pod.metadata)?))
                };
                view.family_sizes = pods.values().filter_map(size).collect();
            }
            Self { target, selector, pods, view: Arc::new(view) }
        })
    }

    /// Reads this target, its pods and its StatefulSets afresh, past every cache. Also returns the
    /// time that the result speaks for.
    pub(super) async fn reread(
        &self,
        api: &Api<DynamicObject>,
        key: &TargetKey,
    ) -> Result<(Self, Timestamp)> {
        self.reread_with(api, key, async { Ok(None) }).await
    }

    /// Like [`reread`](Self::reread). `fresh` may spare it the list, by giving pods that are known to be
    /// current.
    pub(super) async fn reread_with(
        &self,
        api: &Api<DynamicObject>,
        key: &TargetKey,
        fresh: impl Future<Output = Result<Option<(Vec<Arc<PackedPod>>, Timestamp)>>>,
    ) -> Result<(Self, Timestamp)> {
        let client = api.clone().into_client();
        let own_sets = panics::catch(|| self.target.stateful_sets())?;
        let pods = async {
            match fresh.await? {
                Some(pods) => Ok(pods),
                None => list_pods(&client, key, &self.selector).await,
            }
        };
        let sets = stateful_sets(&client, &key.namespace);
        let (target, sets, (mut pods, mut read_at)) =
            futures::try_join!(live_target(api, key), timeout::api(sets.list(&own_sets)), pods,)?;
        let target = target.filter(|live| live.metadata.uid == self.target.meta().uid);
        let target = target.ok_or_else(|| Error::retryable("the target has just been deleted"))?;
        let target = ParsedTarget::new(&target, key)?;
        if target.selector != self.selector {
            (pods, read_at) = list_pods(&client, key, &target.selector).await?;
        }
        let sets = sets.into_iter().filter(|set| target.selector.matches(&template_labels(set)));
        let sets: Vec<_> = sets.map(Arc::new).collect();
        Ok((Self::new(key, target, pods, &sets)?, read_at))
    }

    /// The pods that a new plan may include.
    pub(crate) fn members(&self) -> impl Iterator<Item = &PackedPod> {
        self.pods.keys().filter_map(|name| self.member(name))
    }

    pub(crate) fn member(&self, name: &str) -> Option<&PackedPod> {
        self.view.by_name.get(name).filter(|pod| !pod.leaving)?;
        self.pods.get(name).map(AsRef::as_ref)
    }

    /// The pod of this name, or a stand-in.
    pub(crate) fn pod(&self, name: &str) -> Arc<PackedPod> {
        self.pods.get(name).cloned().unwrap_or_else(|| self.absent(name))
    }

    pub(super) fn absent(&self, name: &str) -> Arc<PackedPod> {
        let (name, namespace) = (Some(name.to_owned()), self.target.namespace());
        Arc::new(PackedPod::absent(ObjectMeta { name, namespace, ..ObjectMeta::default() }))
    }

    pub(super) fn view(&self) -> Arc<Pods> {
        self.view.clone()
    }
}

/// The metadata that the set's controller would give its pod with this ordinal.
fn stand_in(set: &DynamicObject, ordinal: u32) -> ObjectMeta {
    let name = format!("{}-{ordinal}", set.name_any());
    let owner = set.controller_owner_ref(&ApiResource::erase::<StatefulSet>(&()));
    let mut labels = template_labels(set);
    labels.insert("statefulset.kubernetes.io/pod-name".to_owned(), name.clone());
    labels.insert("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string());
    ObjectMeta {
        name: Some(name),
        namespace: set.namespace(),
        labels: Some(labels),
        owner_references: owner.map(|owner| vec![owner]),
        ..ObjectMeta::default()
    }
}
