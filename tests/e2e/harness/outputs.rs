use std::collections::BTreeMap;

use kube::api::ListParams;
use kube_tasks::status::TaskOutput;
use kube_tasks_testkit::Namespace;

/// The tails in the outputs that have these labels, by their keys.
pub async fn outputs(namespace: &Namespace, labels: &str) -> BTreeMap<String, String> {
    let all = namespace.api::<TaskOutput>().list(&ListParams::default().labels(labels)).await;
    let tails = all.unwrap().into_iter().flat_map(|output| output.spec.tails);
    tails.map(|(key, tail)| (key, String::from_utf8(tail.bytes.0).unwrap())).collect()
}
