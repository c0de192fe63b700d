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
use crate::runtime::vanished::{Census, Identity, identity};

const RECOUNT: Duration = Duration::from_secs(15);

/// The pods that wait for a person, by Lease.
type Records = BTreeMap<Identity, BTreeSet<String>>;

pub(super) async fn count(environment: Environment) {
    let apis = environment.dynamic_apis(&ApiResource::erase::<Lease>(&()));
    let watches = apis.into_iter().map(async |api| {
        let mut events = environment.watch(api, Config::default().labels(LEFT_LABEL)).boxed();
        let (mut records, mut census) = (Records::new(), Census::default());
        let mut shown = BTreeSet::new();
        loop {
            if let Ok(Some(Ok(event))) = tokio::time::timeout(RECOUNT, events.next()).await {
                census.departures(&event).iter().for_each(|lease| _ = records.remove(lease));
                if let Event::InitApply(lease) | Event::Apply(lease) = event {
                    records.insert(identity(&lease.metadata), pods(&lease));
                }
            }
            let mut out: BTreeMap<String, BTreeSet<&str>> =
                shown.into_iter().map(|namespace| (namespace, BTreeSet::new())).collect();
            for ((namespace, ..), pods) in &records {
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

fn pods(lease: &DynamicObject) -> BTreeSet<String> {
    let records = Left::all_in(lease.annotations()).map(|(_, left)| left);
    records.filter(|left| !left.lapses).map(|left| left.pod).collect()
}
