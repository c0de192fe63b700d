//! The work that recordings have from 0.2.0 on: how it is brought half way, and how it must end.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use kube_tasks::annotations::LEDGER;
use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Controller, Environment, TaskJob};
use kube_tasks_core::well_known::HISTORY;
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use super::recorder::{create, timeouts};
use super::recording::{find, until};
use crate::harness::{Operator, Receiver, Web};
use crate::podtask::workloads::forbid_new_pods_in;

const TASKS: [&str; 6] = ["owing", "cleaning", "selected", "shared-0", "shared-1", "renamed"];
/// The calls that are open when the operator is killed. All are repeatable.
const OPEN: [&str; 5] = ["/owing/work", "/cleaning/undo", "/selected", "/shared-0", "/shared-1"];
/// Those again, and what the second pod of each task gets.
pub const CALLS_LEFT: [&str; 11] = [
    "/cleaning/undo",
    "/cleaning/undo",
    "/cleaning/work",
    "/owing/undo",
    "/owing/undo",
    "/owing/work",
    "/owing/work",
    "/selected",
    "/selected",
    "/shared-0",
    "/shared-1",
];

/// A reconciler that wants one run on the StatefulSet `run`.
pub fn reconciler(cluster: &Cluster, namespace: &Namespace, receiver: &Receiver) -> Operator {
    let commands = Controller::<Run<StatefulSet>>::new().command("work", receiver.polled());
    let main = async move |environment: Environment| {
        let (runs, engine) = TaskSync::<StatefulSet>::new(commands);
        let sets = environment.apis::<StatefulSet>().remove(0);
        let reconcile = async {
            let mut pace = tokio::time::interval(Duration::from_millis(500));
            loop {
                pace.tick().await;
                let policy = serde_json::from_value(json!({"timeouts": timeouts()})).unwrap();
                let run = DesiredRun::new("flush", "1").job(TaskJob::new("work")).policy(policy);
                let _ = runs.sync(&sets.get("run").await.unwrap(), run).await;
            }
        };
        tokio::select! {
            stopped = engine.run(environment) => Ok(stopped?),
            () = reconcile => unreachable!(),
        }
    };
    Operator::start(main, namespace.name(), cluster.config())
}

/// It ends by forbidding new pods, so it comes last.
pub async fn begin(cluster: &Cluster, namespace: &Namespace, web: &Web) -> Operator {
    for (name, replicas) in
        [("owing", 2), ("cleaning", 2), ("selected", 2), ("shared", 3), ("run", 3)]
    {
        namespace.stateful_set(name, replicas).create().await.unwrap();
    }
    let (labels, containers) = (json!({"app": "renamed"}), json!([{"name": "a", "image": "a"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let mut spec =
        json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    spec["strategy"] = json!({"rollingUpdate": {"maxUnavailable": 1}});
    create(namespace, "apps", "Deployment", "renamed", spec).await;
    let is_up =
        |all: &[Value]| find(all, "Deployment", "renamed")["status"]["availableReplicas"] == 2;
    until(cluster, namespace, "the Deployment", is_up).await;
    forbid_new_pods_in(namespace).await;

    OPEN.into_iter().for_each(|path| web.hold(path));
    for name in TASKS {
        create(namespace, "kube-tasks.io", "PodTask", name, task(name, web.port)).await;
    }
    let receiver = Receiver::default();
    receiver.hold(&["run-1"]);
    let reconciler = reconciler(cluster, namespace, &receiver);
    receiver.until_started(2).await;
    let are_open = || async {
        OPEN.iter().all(|path| web.lines().contains(&format!("GET {path}"))).then_some(())
    };
    eventually("the open calls", are_open).await.unwrap();
    until(cluster, namespace, "the newer work to be half way", is_half_way).await;
    reconciler
}

fn task(name: &str, port: u16) -> Value {
    let get = |path: &str| json!({"http": {"port": port, "path": format!("/{name}{path}")}});
    let disrupt = |path| json!({"http": get(path)["http"], "disruptive": true, "repeatable": true});
    let set = |name| json!({"kind": "StatefulSet", "name": name});
    let mut spec = json!({"target": set(name), "jobs": [disrupt("")], "timeouts": timeouts()});
    match name {
        "owing" | "cleaning" => {
            spec["jobs"][0] = disrupt("/work");
            spec["jobs"][0]["finally"] = json!([get("/undo")]);
        }
        "selected" => spec["target"] = json!({"selector": {"matchLabels": {"app": name}}}),
        "renamed" => {
            spec["target"]["kind"] = json!("Deployment");
            spec["jobs"][0] = json!({"restart": {}});
        }
        pod => {
            spec["target"] = set("shared");
            spec["jobs"][0]["pods"] = json!({"names": [pod]});
            spec["concurrencyPolicy"] = json!("Allow");
            spec["maxUnavailable"] = json!(2);
        }
    }
    spec
}

fn is_half_way(all: &[Value]) -> bool {
    let note = |kind, name, key: &str| {
        find(all, kind, name)["metadata"]["annotations"][key].as_str().unwrap_or_default()
    };
    let is_shared_claim = |it: &Value| {
        let text = it["metadata"]["annotations"].to_string();
        it["kind"] == "Lease" && text.matches(r#"\"pods\":[\"shared-"#).count() == 2
    };
    note("PodTask", "cleaning", LEDGER).contains("workEnd")
        && note("PodTask", "renamed", LEDGER).contains("handle")
        && renamed_pods(all).count() == 1
        && !note("PodTask", "finished", HISTORY).is_empty()
        && !note("Pod", "selected-0", "kube-tasks.io/disruption").is_empty()
        && all.iter().any(is_shared_claim)
        && run(all).contains("handle")
}

fn run(all: &[Value]) -> &str {
    find(all, "Lease", "run-flush-1")["metadata"]["annotations"][LEDGER]
        .as_str()
        .unwrap_or_default()
}

fn renamed_pods(all: &[Value]) -> impl Iterator<Item = &Value> {
    let pods = all.iter().filter(|it| it["kind"] == "Pod").map(|it| &it["metadata"]);
    pods.filter(|it| it["labels"]["app"] == "renamed").map(|it| &it["name"])
}

pub async fn finish(cluster: &Cluster, namespace: &Namespace, before: &[Value]) {
    let receiver = Receiver::default();
    let _reconciler = reconciler(cluster, namespace, &receiver);
    let is_done = |all: &[Value]| {
        let is_new = |pod| renamed_pods(before).all(|old| old != pod);
        TASKS.iter().all(|name| find(all, "PodTask", name)["status"]["phase"] == "Succeeded")
            && run(all).contains("Succeeded")
            && renamed_pods(all).map(is_new).eq([true, true])
            && !json!(all).to_string().contains(r#""kube-tasks.io/disruption":"#)
    };
    until(cluster, namespace, "the end of the newer work, and of its marks", is_done).await;
    assert_eq!(receiver.started(), ["run-2"]);
}
