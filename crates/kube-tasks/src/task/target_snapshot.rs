//! A target together with its workloads and its pods, at one moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta, TypeMeta};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::pods::{ObservedPod, ObservedTarget, PodView, Pods, Standing};
use kube_tasks_core::time::between;
use kube_tasks_core::workload::{Workload, controller_of, split_name};
use rpds::RedBlackTreeMapSync;

use crate::pods::SelectedPods;
use crate::runtime::clock::now;
use crate::runtime::object::parse_spec;
use crate::runtime::{panics, timeout};
use crate::task::found_pods::{FoundPods, differences, lacking, list_pods, live_pod};
use crate::task::packed_pod::PackedPod;
use crate::task::workloads::{self, Owners, Reach, template_labels};
use crate::{Error, Result, Target};

pub(crate) struct TargetSnapshot<G> {
    pub target: Arc<G>,
    pub(super) selector: Selector,
    /// With the target itself, if it is a workload.
    pub(super) owners: Owners,
    /// Those that exist, and stand-ins for those that should.
    pods: RedBlackTreeMapSync<String, Arc<PackedPod>>,
    /// Which of them are members, and what the planner needs of each.
    view: Arc<Pods>,
    /// What it was made from, for the next to see what has changed.
    selected: Vec<Arc<PackedPod>>,
    disowned: BTreeMap<String, Arc<PackedPod>>,
    strays: Vec<Arc<PackedPod>>,
}

/// A target and its selector, read from its raw form.
pub(crate) struct ParsedTarget<G> {
    pub target: Arc<G>,
    pub selector: Selector,
    /// The raw form, if it is a workload.
    pub workload: Option<(&'static str, Arc<DynamicObject>)>,
}

impl<G: Target> ParsedTarget<G> {
    pub(super) fn new(object: &Arc<DynamicObject>, key: &TargetKey) -> Result<Self> {
        // The items of a list of a built-in kind do not say what they are.
        let types = TypeMeta { api_version: key.api_version.clone(), kind: key.kind.clone() };
        let typed = DynamicObject { types: Some(types), ..DynamicObject::clone(object) };
        let target: G = parse_spec(&typed).map_err(Error::terminal)?;
        let selector = panics::catch(|| target.selector())??;
        if selector.selects_all() {
            return Err(Error::terminal("its selector matches every pod"));
        }
        let workload = workloads::own_kind(key).map(|kind| (kind, object.clone()));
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

impl<G: Target> TargetSnapshot<G> {
    /// `previous` is the last snapshot of the same target. It tells how long pods have been Ready, and
    /// spares a look at those that have not changed.
    pub(crate) fn new(
        key: &TargetKey,
        ParsedTarget { target, selector, workload }: ParsedTarget<G>,
        FoundPods { selected, followed, strays }: FoundPods,
        mut owners: Owners,
        previous: Option<&Self>,
    ) -> Result<Self> {
        panics::catch(|| {
            let is_workload = workload.is_some();
            if let Some((kind, object)) = workload {
                owners.workloads = [(kind, vec![object])].into();
            }
            let known = previous.filter(|it| it.judges_like(&target, &owners, is_workload));
            let (gone, fresh) = differences(known.map_or(&[], |it| &it.selected), &selected);
            let mut disowned = known.map(|it| it.disowned.clone()).unwrap_or_default();
            gone.iter().for_each(|name| _ = disowned.remove(*name));
            let foreign = fresh.iter().filter(|pod| !target.owns(&pod.metadata));
            disowned.extend(foreign.map(|&pod| (pod.name_any(), pod.clone())));
            let observed_target = ObservedTarget {
                name: &format!("{} {}", key.kind, key.name),
                metadata: target.meta(),
                expected: target.expected_pods(),
                rolling: target.is_rolling(),
                workloads: match is_workload {
                    true => read_workloads(&owners).map(|(workload, _)| workload).collect(),
                    false => own_workloads(&*target, &owners, disowned.values()),
                },
                replica_sets: &owners.replica_sets,
            };
            let base = known.filter(|it| it.view.has_shape_of(&observed_target));
            let changed = if base.is_some() { fresh } else { selected.iter().collect() };
            let strays =
                strays.iter().chain(disowned.values()).filter(|pod| followed.contains(pod.name()));
            let strays: Vec<_> = strays.cloned().collect();
            let owned = changed.into_iter().filter(|pod| !disowned.contains_key(pod.name()));
            let all = owned.map(|pod| (pod, true)).chain(strays.iter().map(|pod| (pod, false)));
            let observed = all.clone().map(|(pod, selected)| observe(&*target, pod, selected));
            let (view, mut pods, mut stale) = match base {
                Some(base) => {
                    let gone = gone.into_iter().chain(base.strays.iter().map(|pod| pod.name()));
                    let view = base.view.updated(observed_target, gone.clone(), observed, now());
                    (view, base.pods.clone(), gone.map(str::to_owned).collect())
                }
                None => {
                    let view =
                        Pods::new(observed_target, observed, previous.map(|it| &*it.view), now());
                    let absent = view.by_name.iter().filter(|(_, pod)| pod.uid.is_none());
                    let absent: BTreeSet<_> = absent.map(|(name, _)| name.clone()).collect();
                    (view, RedBlackTreeMapSync::default(), absent)
                }
            };
            for (pod, _) in all {
                if view.by_name.get(pod.name()).is_some_and(|it| it.uid == pod.metadata.uid) {
                    stale.remove(pod.name());
                    pods.insert_mut(pod.name_any(), pod.clone());
                }
            }
            for name in stale {
                let pod = view.by_name.get(&name);
                let set = pod.and_then(|pod| view.workloads.get(pod.workload.as_ref()?));
                let object = |set: &Workload| {
                    owners.iter().find(|it| it.1.metadata.uid.as_ref() == Some(&set.id.uid))
                };
                match set.and_then(|set| Some(stand_in(object(set)?.1, set, &name))) {
                    Some(metadata) => pods.insert_mut(name, Arc::new(PackedPod::absent(metadata))),
                    None => _ = pods.remove_mut(&name),
                }
            }
            let view = Arc::new(view);
            Self { target, selector, owners, pods, view, selected, disowned, strays }
        })
    }

    /// Whether `target` would say of each pod what ours has said, and stand-ins would be the same. The
    /// status of a workload changes with each of its pods, and has no bearing on that.
    fn judges_like(&self, target: &G, owners: &Owners, is_workload: bool) -> bool {
        let edition = |(_, it): (_, &DynamicObject)| (it.uid(), it.metadata.generation);
        let essence = |it: &G| ObjectMeta {
            resource_version: it.resource_version().filter(|_| !is_workload),
            managed_fields: None,
            ..it.meta().clone()
        };
        essence(&self.target) == essence(target)
            && self.owners.iter().map(edition).eq(owners.iter().map(edition))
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
        let target = ParsedTarget::new(&Arc::new(target), key)?;
        if target.selector != self.selector {
            (selected, read_at) = list_pods(&pods, &target.selector).await?;
        }
        let lacking = lacking(&selected, followed).into_iter();
        let lookups: Vec<_> = lacking.map(|name| live_pod(&pods, name)).collect();
        let strays = try_join_all(lookups).await?.into_iter().flatten().collect();
        let found = FoundPods { selected, followed: followed.clone(), strays };
        Ok((Self::new(key, target, found, owners, Some(self))?, read_at))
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
        // Both have the same names.
        let all = self.pods.iter().zip(self.view.by_name.values());
        all.filter(|((name, _), view)| self.is_member(name, view)).map(|((_, pod), _)| pod.as_ref())
    }

    pub(crate) fn member(&self, name: &str) -> Option<&PackedPod> {
        let is_member = self.is_member(name, self.view.by_name.get(name)?);
        self.pods.get(name).map(AsRef::as_ref).filter(|_| is_member)
    }

    fn is_member(&self, name: &str, view: &PodView) -> bool {
        match view.standing {
            Standing::Member | Standing::Retired => true,
            Standing::Stray => self.view.wanted_by(name).is_some(),
            Standing::Leaving => false,
        }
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
fn own_workloads<'a>(
    target: &impl Target,
    owners: &Owners,
    disowned: impl Iterator<Item = &'a Arc<PackedPod>>,
) -> Vec<Workload> {
    let workload_of = |pod: &Arc<PackedPod>| {
        let uid = &controller_of(&pod.metadata)?.uid;
        let set = owners.replica_sets.iter().find(|set| set.id.uid == *uid);
        Some(set.map_or(uid, |set| &set.workload().uid).clone())
    };
    let foreign: HashSet<String> = disowned.filter_map(workload_of).collect();
    let is_own = |(workload, object): &(Workload, &DynamicObject)| match workload.kind.ordinals() {
        Some(ordinals) => {
            let first = format!("{}-{}", workload.id.name, ordinals.start);
            target.owns(&stand_in(object, workload, &first))
        }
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
