//! `put-back`, on records that the test writes itself.

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube_tasks_testkit::{Cluster, Namespace};
use serde_json::{Value, json};

use super::plugin::{Plugin, has_row};

/// `records` are the ends of keys, each with its pod and its cause.
async fn lease(namespace: &Namespace, name: &str, claim: bool, records: &[(&str, &str, &str)]) {
    let mut annotations = json!({"other": "stays"});
    for (key, pod, why) in records {
        let since = "2026-01-01T00:00:00Z";
        let record = json!({"pod": pod, "by": "PodTask roll", "task": "1f", "since": since, "why": why, "more": 1});
        annotations[format!("left.kube-tasks.io/{key}")] = json!(record.to_string());
    }
    let labels = claim.then(|| json!({"kube-tasks.io/left-out": "true"}));
    let lease = json!({"metadata": {"name": name, "labels": labels, "annotations": annotations}});
    let lease: Lease = serde_json::from_value(lease).unwrap();
    namespace.api().create(&Default::default(), &lease).await.unwrap();
}

/// How many annotations each Lease has, in the order of their names.
async fn annotations(namespace: &Namespace) -> Vec<usize> {
    let leases = namespace.api::<Lease>().list(&Default::default()).await.unwrap();
    leases.iter().map(|lease| lease.annotations().len()).collect()
}

#[tokio::test]
async fn a_pod_is_put_back_on_every_lease_and_no_other_is() {
    let namespace = Cluster::shared().await.unwrap().namespace("put-back").await.unwrap();
    let plugin = Plugin::shared(&namespace).await;
    assert!(plugin.ask("put-back").await.err.contains("No pod is left out"));
    plugin.refuses("put-back db-0", "nor is any other pod").await;

    let (why, hostile) = ("its cleanup was given up", "a\x1b]0;x\x07\x1b[2J\rz");
    lease(&namespace, "kube-tasks-a", true, &[("db-0", "db-0", why), ("db-1", "db-1", hostile)])
        .await;
    lease(&namespace, "kube-tasks-b", true, &[("shortened", "db-0", why)]).await;
    lease(&namespace, "kube-tasks-c", false, &[("db-0", "db-0", why)]).await;
    let listed = plugin.ok("put-back").await;
    has_row(&listed, "db-0 PodTask roll");
    assert!(listed.lines().count() == 3 && !listed.contains(['\x1b', '\r']), "{listed:?}");
    assert_eq!(plugin.ok("put-back -o name").await, "pod/db-0\npod/db-1\n");
    let typed = format!("__complete -- -n {} put-back db-0 d", namespace.name());
    assert_eq!(plugin.ok(&typed).await, "db-1\n:4\n");
    plugin.refuses("put-back db-0 db-2", "db-2 is not left out").await;
    plugin.refuses("put-back db-2", "these are: db-0").await;
    assert_eq!(annotations(&namespace).await, [3, 2, 2]);

    let said = plugin.ok("put-back pod/db-0").await;
    assert_eq!(said, format!("pod/db-0 put back; PodTask roll had left it out: {why}\n"));
    assert_eq!(annotations(&namespace).await, [2, 1, 2]);
    let said = plugin.ask("put-back db-1 -o json").await;
    assert!(!said.err.contains(['\x1b', '\r']), "{said:?}");
    assert_eq!(serde_json::from_str::<Value>(&said.out).unwrap()[0]["lease"], "kube-tasks-a");
    assert_eq!(annotations(&namespace).await, [1, 1, 2]);
}
