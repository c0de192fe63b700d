//! Tells the metrics of the pods that are left out. Their records outlive the tasks and the workers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, ResourceExt};
use kube_tasks_core::claim::{LEFT_LABEL, Left};
use kube_tasks_core::pods::generated_prefix;

use crate::Environment;
use crate::runtime::metrics::Metric;
use crate::runtime::object::by_name;
use crate::runtime::timeout;

const RECOUNT: Duration = Duration::from_secs(15);

/// The pods that wait for a person, by namespace and Lease.
type Records = BTreeMap<(String, String), BTreeSet<String>>;

pub(super) async fn count(environment: Environment) {
    let apis = environment.dynamic_apis(&ApiResource::erase::<Lease>(&()));
    let watches = apis.into_iter().map(async |api| {
        let mut events = environment.watch(api, Config::default().labels(LEFT_LABEL)).boxed();
        let (mut records, mut listed) = (Records::new(), Records::new());
        let mut shown = BTreeSet::new();
        loop {
            match tokio::time::timeout(RECOUNT, events.next()).await {
                Ok(Some(Ok(Event::Init))) => listed.clear(),
                Ok(Some(Ok(Event::InitApply(lease)))) => {
                    _ = listed.insert(key(&lease), pods(&lease))
                }
                Ok(Some(Ok(Event::InitDone))) => records = std::mem::take(&mut listed),
                Ok(Some(Ok(Event::Apply(lease)))) => _ = records.insert(key(&lease), pods(&lease)),
                Ok(Some(Ok(Event::Delete(lease)))) => _ = records.remove(&key(&lease)),
                Ok(None) => return,
                Ok(Some(Err(_))) | Err(_) => {}
            }
            let mut out: BTreeMap<String, BTreeSet<&str>> =
                shown.into_iter().map(|namespace| (namespace, BTreeSet::new())).collect();
            for ((namespace, _), pods) in &records {
                for pod in pods {
                    if !is_gone_for_good(&environment, namespace, pod).await {
                        out.entry(namespace.clone()).or_default().insert(pod);
                    }
                }
            }
            for (namespace, pods) in &out {
                environment.metrics.record(Metric::LeftOut { namespace, pods: pods.len() });
            }
            shown = out.into_iter().filter(|(_, pods)| !pods.is_empty()).map(|it| it.0).collect();
        }
    });
    futures::future::join_all(watches.collect::<Vec<_>>()).await;
}

/// Its record stays until the next disruptive task, but needs no person.
async fn is_gone_for_good(environment: &Environment, namespace: &str, pod: &str) -> bool {
    let pods = Api::<Pod>::namespaced(environment.client().clone(), namespace);
    generated_prefix(pod).is_some()
        && timeout::api(pods.list_metadata(&by_name(pod))).await.is_ok_and(|it| it.items.is_empty())
}

fn key(lease: &DynamicObject) -> (String, String) {
    (lease.namespace().unwrap_or_default(), lease.name_any())
}

fn pods(lease: &DynamicObject) -> BTreeSet<String> {
    let records = Left::all_in(lease.annotations()).map(|(_, left)| left);
    records.filter(|left| !left.lapses).map(|left| left.pod).collect()
}
