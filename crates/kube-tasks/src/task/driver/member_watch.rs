//! The watches on a target's pods and on their owners.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::api::{DynamicObject, ListParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::workload::{ReplicaSet, WorkloadId, controller_of};
use tokio::sync::Notify;

use super::engine::Engine;
use crate::Task;
use crate::runtime::cache::{NotReady, Subscription};
use crate::task::found_pods::{FoundPods, lacking};
use crate::task::packed_pod::PackedPod;
use crate::task::workloads::{self, KINDS, Owners, REPLICA_SET, STATEFUL_SET, template_labels};

pub(super) struct MemberWatch<T: Task> {
    engine: Arc<Engine<T>>,
    wake: Arc<Notify>,
    key: TargetKey,
    selector: Selector,
    set_selectors: ListParams,
    pub pods: Arc<Subscription<PackedPod>>,
    /// By name, the followed pods that the selector does not find.
    strays: BTreeMap<String, Subscription<PackedPod>>,
    /// By kind. One is added when a pod first points to it.
    owners: BTreeMap<&'static str, Subscription<DynamicObject>>,
}

impl<T: Task> MemberWatch<T> {
    pub fn new(
        engine: Arc<Engine<T>>,
        wake: Arc<Notify>,
        key: TargetKey,
        selector: Selector,
        set_selectors: ListParams,
    ) -> Self {
        let api = Api::namespaced(engine.client.clone(), &key.namespace);
        let (labelled, wanted) = (ListParams::default().labels_from(&selector), selector.clone());
        let is_member = move |pod: &PackedPod| wanted.matches(pod.labels());
        let pods = Arc::new(engine.pods.subscribe(api, &labelled, &wake, is_member));
        let (strays, owners, kinds) =
            (BTreeMap::new(), BTreeMap::new(), workloads::first_kinds(&key));
        let mut watch = Self { engine, wake, key, selector, set_selectors, pods, strays, owners };
        kinds.into_iter().for_each(|kind| watch.watch_kind(kind));
        watch
    }

    pub fn selects(&self, selector: &Selector, set_selectors: &ListParams) -> bool {
        self.selector == *selector && self.set_selectors == *set_selectors
    }

    fn watch_kind(&mut self, kind: &'static str) {
        if self.owners.contains_key(kind) {
            return;
        }
        let part = match kind {
            STATEFUL_SET => self.set_selectors.clone(),
            // A Deployment has only the ReplicaSets that its selector matches.
            REPLICA_SET if workloads::own_kind(&self.key).is_some() => {
                ListParams::default().labels_from(&self.selector)
            }
            _ => ListParams::default(),
        };
        let selector = self.selector.clone();
        // A pod may have the labels that the template of its ReplicaSet lacks.
        let concerns = move |it: &_| kind == REPLICA_SET || selector.matches(&template_labels(it));
        let api = workloads::api(&self.engine.client, &self.key.namespace, kind);
        let watch = self.engine.objects.subscribe(api, &part, &self.wake, concerns);
        self.owners.insert(kind, watch);
    }

    /// Whether a pod has changed, and whether an owner has.
    pub fn take_changes(&self) -> (bool, bool) {
        let pods =
            self.strays.values().fold(self.pods.take_change(), |any, it| any | it.take_change());
        (pods, self.owners.values().fold(false, |any, watch| any | watch.take_change()))
    }

    /// The pods, with those of `followed` that have lost the target's labels.
    pub fn find_pods(&mut self, followed: &BTreeSet<String>) -> Result<FoundPods, NotReady> {
        let selected = self.pods.list()?;
        let lacking = lacking(&selected, followed);
        self.strays.retain(|name, _| lacking.contains(name));
        for name in lacking {
            self.strays.entry(name.clone()).or_insert_with(|| {
                let api = Api::namespaced(self.engine.client.clone(), &self.key.namespace);
                self.engine.pods.subscribe_to(api, name, &self.wake)
            });
        }
        let strays = self.strays.iter().filter_map(|(name, watch)| watch.get(name).transpose());
        Ok(FoundPods {
            strays: strays.collect::<Result<_, _>>()?,
            followed: followed.clone(),
            selected,
        })
    }

    /// What may own these pods.
    pub fn find_owners(&mut self, pods: &[Arc<PackedPod>]) -> Result<Owners, NotReady> {
        let is_workload = workloads::own_kind(&self.key).is_some();
        // A workload's own kind is known, and its ReplicaSets are watched from the start.
        let pods = if is_workload { &[] } else { pods };
        let controllers = pods.iter().filter_map(|pod| controller_of(&pod.metadata));
        let controllers: BTreeMap<_, _> = controllers.map(|owner| (&owner.uid, owner)).collect();
        let mut ids: Vec<_> = controllers.into_values().map(WorkloadId::of_owner).collect();
        if ids.iter().any(|id| id.is(REPLICA_SET)) {
            self.watch_kind(REPLICA_SET);
        }
        let sets = self.owners.get(REPLICA_SET).map(Subscription::list).transpose()?;
        let sets = sets.into_iter().flatten().map(|set| ReplicaSet::read(&set.metadata, &set.data));
        let replica_sets: Arc<[_]> = sets.collect();
        let used = replica_sets.iter().filter(|set| ids.iter().any(|id| id.uid == set.id.uid));
        let parents: Vec<_> = used.map(|set| set.workload().clone()).collect();
        ids.extend(parents);
        for kind in KINDS.into_iter().filter(|kind| ids.iter().any(|id| id.is(kind))) {
            self.watch_kind(kind);
        }
        let watches = self.owners.iter().filter(|(kind, _)| **kind != REPLICA_SET);
        let lists = watches.map(|(kind, watch)| Ok((*kind, watch.list()?)));
        Ok(Owners { workloads: lists.collect::<Result<_, NotReady>>()?, replica_sets })
    }
}
