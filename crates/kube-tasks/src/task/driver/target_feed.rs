//! The watches that deliver one target.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::core::SelectorExt;
use kube::{Api, Client};
use kube_tasks_core::ledger::TargetKey;
use tokio::sync::Notify;

use super::engine::api_resource;
use crate::SelectedPods;
use crate::runtime::cache::{Caches, NotReady, Subscription};
use crate::runtime::object::by_name;
use crate::task::target_snapshot::template_labels;

pub(super) fn target_api(client: &Client, key: &TargetKey) -> Api<DynamicObject> {
    let resource = api_resource(&key.api_version, &key.kind, &key.plural);
    Api::namespaced_with(client.clone(), &key.namespace, &resource)
}

pub(super) enum TargetFeed {
    Object(Subscription<DynamicObject>),
    /// The workloads of each kind whose templates a selector matches.
    Workloads([Subscription<DynamicObject>; 3]),
}

impl TargetFeed {
    pub fn new(
        client: &Client,
        caches: &Caches<DynamicObject>,
        key: &TargetKey,
        wake: &Arc<Notify>,
    ) -> Self {
        if !key.is_selector() {
            let (api, name) = (target_api(client, key), Some(key.name.clone()));
            let is_it = move |object: &DynamicObject| object.metadata.name == name;
            return Self::Object(caches.subscribe_within(api, &by_name(&key.name), wake, is_it));
        }
        Self::Workloads(SelectedPods::workload_kinds().map(|kind| {
            let api = Api::namespaced_with(client.clone(), &key.namespace, &kind);
            let selector = SelectedPods::parse(&key.name).ok();
            caches.subscribe(api, wake, move |workload| {
                selector.iter().any(|it| it.matches(&template_labels(workload)))
            })
        }))
    }

    /// Whether anything has changed, and whether a live read can no longer be compared with it.
    pub fn take_news(&self) -> (bool, bool) {
        match self {
            Self::Object(watch) => (watch.take_change(), watch.take_relist()),
            // Many objects have no one version.
            Self::Workloads(watches) => {
                let changed = watches.iter().fold(false, |any, watch| any | watch.take_change());
                (changed, changed)
            }
        }
    }

    pub fn get(&self, key: &TargetKey) -> Result<Option<Arc<DynamicObject>>, NotReady> {
        match self {
            Self::Object(watch) => watch.get(&key.name),
            Self::Workloads([a, b, c]) => {
                Ok(Some(Arc::new(SelectedPods::object(key, &[a.list()?, b.list()?, c.list()?]))))
            }
        }
    }
}
