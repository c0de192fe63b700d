//! A target together with its workloads and its pods, at one moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams, ObjectMeta, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::pods::{ObservedPod, ObservedTarget, Pods, Standing};
use kube_tasks_core::time::between;
use kube_tasks_core::workload::{Workload, controller_of, split_name};

use crate::pods::SelectedPods;
use crate::runtime::clock::now;
use crate::runtime::object::{by_name, parse_spec};
use crate::runtime::{panics, timeout};
use crate::task::packed_pod::PackedPod;
use crate::task::workloads::{self, Owners, Reach, template_labels};
use crate::{Error, Result, Target};

/// Bounds the size of a reply, which is held whole while it is parsed.
const PODS_PER_PAGE: u32 = 500;

pub(crate) struct TargetSnapshot<G> {
    pub target: Arc<G>,
    pub(super) selector: Selector,
    /// With the target itself, if it is a workload.
    pub(super) owners: Owners,
    /// Those that exist, and stand-ins for those that should.
    pods: BTreeMap<String, Arc<PackedPod>>,
    /// Which of them are members, and what the planner needs of each.
    view: Arc<Pods>,
}

/// A target and its selector, read from its raw form.
pub(crate) struct ParsedTarget<G> {
    pub target: Arc<G>,
    pub selector: Selector,
    /// The raw form, if it is a workload.
    pub workload: Option<(&'static str, Arc<DynamicObject>)>,
}

/// The pods that have been found for a target.
#[derive(Default)]
pub(crate) struct FoundPods {
    /// Those that its selector matches.
    pub selected: Vec<Arc<PackedPod>>,
    /// The names that were looked for beside those, and what was found.
    pub followed: BTreeSet<String>,
    pub strays: Vec<Arc<PackedPod>>,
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
        let workload = workloads::own_kind(key).map(|kind| (kind, Arc::new(object)));
        Ok(Self { target: Arc::new(target), selector, workload })
    }
}

/// The target as the API server has it now.
pub(super) async fn live_target(
    api: &Api<DynamicObject>,
    key: &TargetKey,
) -> Result<Option<DynamicObject>> {
    if key.is_selector() {
        return Ok(Some(SelectedPods::object(key)));
    }
    timeout::api(api.get_opt(&key.name)).await
}

/// The time is that of the request for the last page, so that a long list is not stale for its
/// length alone.
async fn list_pods(
    api: &Api<PackedPod>,
    selector: &Selector,
) -> Result<(Vec<Arc<PackedPod>>, Timestamp)> {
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

/// The pod past the cache. A list needs no right that the cache lacks.
pub(super) async fn live_pod(api: &Api<PackedPod>, name: &str) -> Result<Option<Arc<PackedPod>>> {
    Ok(timeout::api(api.list(&by_name(name))).await?.items.pop().map(Arc::new))
}

impl<G: Target> TargetSnapshot<G> {
    /// `previous` is the last view of the same target, which tells how long pods have been Ready.
    pub(crate) fn new(
        key: &TargetKey,
        ParsedTarget { target, selector, workload }: ParsedTarget<G>,
        FoundPods { selected, followed, strays }: FoundPods,
        mut owners: Owners,
        previous: Option<&Pods>,
    ) -> Result<Self> {
        panics::catch(|| {
            let (owned, disowned): (Vec<_>, Vec<_>) =
                selected.into_iter().partition(|pod| target.owns(&pod.metadata));
            let workloads = match workload {
                Some((kind, object)) => {
                    owners.workloads = [(kind, vec![object])].into();
                    read_workloads(&owners).map(|(workload, _)| workload).collect()
                }
                None => own_workloads(&*target, &owners, &disowned),
            };
            let observed_target = ObservedTarget {
                name: &format!("{} {}", key.kind, key.name),
                metadata: target.meta(),
                expected: target.expected_pods(),
                rolling: target.is_rolling(),
                workloads,
                replica_sets: &owners.replica_sets,
            };
            let strays = strays.iter().chain(&disowned).filter(|pod| followed.contains(pod.name()));
            let all = owned.iter().map(|pod| (pod, true)).chain(strays.map(|pod| (pod, false)));
            let observed = all.clone().map(|(pod, selected)| observe(&*target, pod, selected));
            let view = Pods::new(observed_target, observed, previous, now());

            let known = all.filter(|(pod, _)| view.uid(pod.name()) == pod.metadata.uid.as_deref());
            let known = known.filter(|(pod, _)| view.by_name.contains_key(pod.name()));
            let mut pods: BTreeMap<_, _> =
                known.map(|(pod, _)| (pod.name_any(), pod.clone())).collect();
            for (_, set) in owners.iter() {
                let Some(workload) = set.uid().and_then(|uid| view.workloads.get(&uid)) else {
                    continue;
                };
                for name in workload.pod_names() {
                    let absent = || Arc::new(PackedPod::absent(stand_in(set, workload, &name)));
                    pods.entry(name.clone()).or_insert_with(absent);
                }
            }
            Self { target, selector, owners, pods, view: Arc::new(view) }
        })
    }

    /// Reads this target, its workloads and its pods afresh, past every cache. Also returns the time
    /// that the result speaks for.
    pub(super) async fn reread(
        &self,
        api: &Api<DynamicObject>,
        key: &TargetKey,
    ) -> Result<(Self, Timestamp)> {
        self.reread_with(api, key, Reach::Known, &BTreeSet::new(), async { Ok(None) }).await
    }

    /// Like [`reread`](Self::reread). It finds the `followed` pods whatever their labels. `fresh` may
    /// spare it the list, by giving pods that are known to be current.
    pub(super) async fn reread_with(
        &self,
        api: &Api<DynamicObject>,
        key: &TargetKey,
        reach: Reach,
        followed: &BTreeSet<String>,
        fresh: impl Future<Output = Result<Option<(Vec<Arc<PackedPod>>, Timestamp)>>>,
    ) -> Result<(Self, Timestamp)> {
        let client = api.clone().into_client();
        let pods = Api::<PackedPod>::namespaced(client.clone(), &key.namespace);
        let listing = async {
            match fresh.await? {
                Some(pods) => Ok(pods),
                None => list_pods(&pods, &self.selector).await,
            }
        };
        let (target, owners, (mut selected, mut read_at)) = futures::try_join!(
            live_target(api, key),
            self.live_owners(&client, key, reach),
            listing
        )?;
        let target = target.filter(|live| live.metadata.uid == self.target.meta().uid);
        let target = target.ok_or_else(|| Error::no_effect("the target has just been deleted"))?;
        let target = ParsedTarget::new(&target, key)?;
        if target.selector != self.selector {
            (selected, read_at) = list_pods(&pods, &target.selector).await?;
        }
        let found: HashSet<&str> = selected.iter().map(|pod| pod.name()).collect();
        let lacking = followed.iter().filter(|name| !found.contains(name.as_str()));
        let lookups: Vec<_> = lacking.map(|name| live_pod(&pods, name)).collect();
        let strays = try_join_all(lookups).await?.into_iter().flatten().collect();
        let found = FoundPods { selected, followed: followed.clone(), strays };
        Ok((Self::new(key, target, found, owners, Some(&self.view))?, read_at))
    }

    /// The workloads as the API server has them now, unless the target is the only one.
    pub(super) async fn live_owners(
        &self,
        client: &Client,
        key: &TargetKey,
        reach: Reach,
    ) -> Result<Owners> {
        if workloads::own_kind(key).is_some() {
            return Ok(Owners { workloads: BTreeMap::new(), ..self.owners.clone() });
        }
        let sets = panics::catch(|| self.target.stateful_sets())?;
        self.owners.reread(client, &key.namespace, &self.selector, &sets, reach).await
    }

    /// The pods that a new plan may include.
    pub(crate) fn members(&self) -> impl Iterator<Item = &PackedPod> {
        self.pods.keys().filter_map(|name| self.member(name))
    }

    pub(crate) fn member(&self, name: &str) -> Option<&PackedPod> {
        let is_member = match self.view.by_name.get(name)?.standing {
            Standing::Member | Standing::Retired => true,
            Standing::Stray => self.view.wanted_by(name).is_some(),
            Standing::Leaving => false,
        };
        self.pods.get(name).map(AsRef::as_ref).filter(|_| is_member)
    }

    /// Whether a pod of this name exists, and has the target's labels.
    pub(super) fn is_selected(&self, name: &str) -> bool {
        let pod = self.pods.get(name).filter(|pod| pod.metadata.uid.is_some());
        pod.is_some_and(|pod| self.selector.matches(pod.labels()))
    }

    /// The pod of this name, or a stand-in.
    pub(crate) fn pod(&self, name: &str) -> Arc<PackedPod> {
        self.pods.get(name).cloned().unwrap_or_else(|| self.absent(name))
    }

    pub(super) fn absent(&self, name: &str) -> Arc<PackedPod> {
        let (name, namespace) = (Some(name.to_owned()), self.target.namespace());
        Arc::new(PackedPod::absent(ObjectMeta { name, namespace, ..ObjectMeta::default() }))
    }

    /// By the workload's UID, the value of `label` in each template that has one.
    pub(super) fn template_values(&self, label: &str) -> BTreeMap<String, String> {
        let value =
            |(_, it): (_, &DynamicObject)| Some((it.uid()?, template_labels(it).remove(label)?));
        self.owners.iter().filter_map(value).collect()
    }

    pub(super) fn view(&self) -> Arc<Pods> {
        self.view.clone()
    }
}

fn read_workloads(owners: &Owners) -> impl Iterator<Item = (Workload, &DynamicObject)> {
    owners.iter().filter_map(|(kind, object)| {
        Some((Workload::read(kind, &object.metadata, &object.data, &owners.replica_sets)?, object))
    })
}

/// Leaves out those whose pods only happen to have the target's labels.
fn own_workloads(
    target: &impl Target,
    owners: &Owners,
    disowned: &[Arc<PackedPod>],
) -> Vec<Workload> {
    let workload_of = |pod: &Arc<PackedPod>| {
        let uid = &controller_of(&pod.metadata)?.uid;
        let set = owners.replica_sets.iter().find(|set| set.id.uid == *uid);
        Some(set.map_or(uid, |set| &set.workload().uid).clone())
    };
    let foreign: HashSet<String> = disowned.iter().filter_map(workload_of).collect();
    let is_own = |(workload, object): &(Workload, &DynamicObject)| match workload.kind.ordinals() {
        Some(ordinals) => target.owns(&stand_in(
            object,
            workload,
            &format!("{}-{}", workload.id.name, ordinals.start),
        )),
        None => !foreign.contains(&workload.id.uid),
    };
    read_workloads(owners).filter(is_own).map(|(workload, _)| workload).collect()
}

fn observe<'a>(target: &impl Target, pod: &'a PackedPod, selected: bool) -> ObservedPod<'a> {
    let min_ready = |since| Some(between(since, target.available_at(&pod.metadata, since)?));
    ObservedPod {
        metadata: &pod.metadata,
        selected,
        health: pod.health,
        min_ready: pod.health.ready_since.and_then(min_ready),
        ended: pod.ended,
        node: pod.node.as_deref().or(pod.wanted_node.as_deref()),
        probe: pod.probe,
        termination: pod.termination,
        trouble: pod.trouble.as_deref(),
    }
}

/// The metadata that a StatefulSet's controller would give its pod of this name.
fn stand_in(set: &DynamicObject, workload: &Workload, name: &str) -> ObjectMeta {
    let mut labels = template_labels(set);
    labels.insert("statefulset.kubernetes.io/pod-name".to_owned(), name.to_owned());
    let index = split_name(name).map(|(_, ordinal)| ordinal.to_string());
    labels.extend(index.map(|index| ("apps.kubernetes.io/pod-index".to_owned(), index)));
    let mut owner = workload.id.owner_reference();
    owner.controller = Some(true);
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace: set.namespace(),
        labels: Some(labels),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    }
}
