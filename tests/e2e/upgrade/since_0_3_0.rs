//! The work that recordings have from 0.3.0 on: a pool, a pod that is left out, and output.

use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use super::recorder::{create, timeouts};
use super::recording::{find, until};
use crate::harness::{Web, example};

pub const CALLS_LEFT: [&str; 3] = ["/pooled-a", "/pooled-b", "/spared"];

fn status<'a>(all: &'a [Value], task: &str) -> &'a Value {
    &find(all, "PodTask", task)["status"]
}

pub async fn begin(cluster: &Cluster, namespace: &Namespace, web: &Web) {
    let submit = async |name: &str, set: &str, job: Value, mut spec: Value| {
        spec["target"] = json!({"kind": "StatefulSet", "name": set});
        spec["jobs"] = json!([job]);
        spec["jobs"][0]["http"] = json!({"port": web.port, "path": format!("/{name}")});
        spec["jobs"][0]["repeatable"] = json!(true);
        create(namespace, "kube-tasks.io", "PodTask", name, spec).await;
    };
    for (name, replicas) in [("pooled-a", 1), ("pooled-b", 1), ("left", 2)] {
        namespace.stateful_set(name, replicas).create().await.unwrap();
    }
    web.hold("/pooled-a");
    for (name, wave) in [("pooled-a", 0), ("pooled-b", 1)] {
        let spec = json!({"pool": {"name": "p", "wave": wave}, "timeouts": timeouts()});
        submit(name, name, json!({}), spec).await;
    }
    web.fail("/undo");
    let job =
        json!({"disruptive": true, "finally": [{"http": {"port": web.port, "path": "/undo"}}]});
    submit("leaving", "left", job, json!({"timeouts": {"cleanup": "1s"}})).await;
    until(cluster, namespace, "the failure", |all| status(all, "leaving")["phase"] == "Failed")
        .await;
    let job = json!({"disruptive": true, "pods": {"names": ["left-1"]}});
    submit("spared", "left", job, json!({"timeouts": timeouts()})).await;

    let is_open = || async { web.lines().contains(&"GET /pooled-a".to_owned()).then_some(()) };
    eventually("the open call", is_open).await.unwrap();
    let is_half_way = |all: &[Value]| {
        status(all, "spared")["waiting"]["reason"] == "PodLeftOut"
            && status(all, "pooled-b")["waiting"]["reason"] == "AwaitingPool"
            && !find(all, "Lease", "kube-tasks-pool-p").is_null()
    };
    until(cluster, namespace, "the newest work to be half way", is_half_way).await;
}

pub async fn finish(cluster: &Cluster, namespace: &Namespace, web: &Web) {
    let plugin = async |arguments: &str| {
        let mut plugin = tokio::process::Command::from(example(cluster, "kubectl-task"));
        let said = plugin.args(["-n", namespace.name()]).args(arguments.split(' ')).output();
        let said = said.await.unwrap();
        assert!(said.status.success(), "{said:?}");
        String::from_utf8(said.stdout).unwrap()
    };
    assert!(plugin("logs podtask/finished").await.contains("[finished-1] "));
    plugin("watch podtask/pooled-b --timeout 1m").await;
    let pooled = Vec::from_iter(web.lines().into_iter().filter(|it| it.contains("/pooled")));
    assert_eq!(pooled, ["GET /pooled-a", "GET /pooled-b"]);

    assert!(!web.lines().contains(&"GET /spared".to_owned()), "left-0 did not count as down");
    plugin("put-back left-0").await;
    plugin("watch podtask/spared --timeout 1m").await;
}
