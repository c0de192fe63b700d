//! Tells the metrics of the pods that are left out. Their records outlive the tasks and the workers.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use kube_tasks_core::claim::{LEFT_LABEL, Left};

use crate::Environment;
use crate::runtime::metrics::Metric;

/// The pods that wait for a person, by namespace and Lease.
type Records = BTreeMap<(String, String), BTreeSet<String>>;

pub(super) async fn count(environment: Environment) {
    let apis = environment.dynamic_apis(&ApiResource::erase::<Lease>(&()));
    let watches = apis.into_iter().map(async |api| {
        let mut events = environment.watch(api, Config::default().labels(LEFT_LABEL)).boxed();
        let (mut records, mut listed) = (Records::new(), Records::new());
        while let Some(event) = events.next().await {
            let mut namespaces: BTreeSet<_> = records.keys().map(|key| key.0.clone()).collect();
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(lease)) => _ = listed.insert(key(&lease), pods(&lease)),
                Ok(Event::InitDone) => records = std::mem::take(&mut listed),
                Ok(Event::Apply(lease)) => _ = records.insert(key(&lease), pods(&lease)),
                Ok(Event::Delete(lease)) => _ = records.remove(&key(&lease)),
                Err(_) => {}
            }
            namespaces.extend(records.keys().map(|key| key.0.clone()));
            for namespace in &namespaces {
                let own = records.iter().filter(|(key, _)| key.0 == *namespace);
                let pods = own.flat_map(|(_, pods)| pods).collect::<BTreeSet<_>>().len();
                environment.metrics.record(Metric::LeftOut { namespace, pods });
            }
        }
    });
    futures::future::join_all(watches.collect::<Vec<_>>()).await;
}

fn key(lease: &DynamicObject) -> (String, String) {
    (lease.namespace().unwrap_or_default(), lease.name_any())
}

fn pods(lease: &DynamicObject) -> BTreeSet<String> {
    let records = Left::all_in(lease.annotations()).map(|(_, left)| left);
    records.filter(|left| !left.lapses).map(|left| left.pod).collect()
}
