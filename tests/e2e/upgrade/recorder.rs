//! Brings work of every kind half way, kills the operators, and saves what they have stored.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::{Value, json};

use super::program::{Program, REQUEST};
use super::recording::{FLAGS, PODTASK, Recording, find, objects, until};
use super::{since_0_2_0, since_0_3_0};
use crate::harness::{Installed, Web, printed_crds};
use crate::jobs::{Batch, BatchSpec, running_pod};

/// However old the recording is, no deadline in it has passed.
const CENTURY: &str = "876000h";
pub const ERRANDS: [&str; 6] = ["blocking", "polled", "once", "rollout", "replace", "delegate"];

pub fn api(namespace: &Namespace, group: &str, kind: &str) -> (Api<DynamicObject>, ApiResource) {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    (Api::default_namespaced_with(namespace.client(), &kind), kind)
}

pub async fn create(namespace: &Namespace, group: &str, kind: &str, name: &str, spec: Value) {
    let (api, kind) = api(namespace, group, kind);
    let object = DynamicObject::new(name, &kind).data(json!({ "spec": spec }));
    api.create(&Default::default(), &object).await.unwrap();
}

pub fn timeouts() -> Value {
    json!({"attempt": CENTURY, "unknown": CENTURY, "pod": CENTURY, "cleanup": CENTURY})
}

#[tokio::test]
#[ignore = "it records a release, and is run once for each"]
async fn record_this_release() {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await.unwrap();
    let crds = [printed_crds(&cluster, PODTASK), Program::crds().into()].concat();
    for crd in &crds {
        cluster.install_crd(crd.clone()).await.unwrap();
    }
    let (namespace, web) = (cluster.namespace("upgrade").await.unwrap(), Web::start().await);
    let program = Program { refused: "undelivered", ..Program::default() };
    program.grant(&namespace).await;
    let installed = Installed::with_flags(&cluster, &namespace, PODTASK, &FLAGS).await;

    // The exec is made through a proxy that never passes it on.
    let proxy = cluster.proxy().await.unwrap();
    proxy.intercept(|request| match request.subresource.as_deref() {
        Some("exec") => kube_tasks_testkit::Fault::pass().before(std::future::pending()),
        _ => kube_tasks_testkit::Fault::pass(),
    });
    let podtask = installed.spawn_with(|command| {
        command.env("KUBECONFIG", proxy.kubeconfig()).args(["--lease-namespace", namespace.name()]);
    });
    let operators = program.start(&cluster, &namespace).await;
    begin_pod_tasks(&namespace, web.port).await;
    begin_errands(&namespace, &program).await;
    begin_jobs(&namespace).await;

    let has_happened = || async {
        let (started, lines) = (program.receiver.started(), web.lines());
        let awaited = ["blocking-1", "polled-1", "once", "delivered", "undelivered"];
        let is_all = awaited.iter().all(|name| started.iter().any(|it| it == name))
            && ["GET /hang", "GET /drain"].iter().all(|line| lines.iter().any(|it| it == line))
            && proxy.requests().iter().any(|it| it.subresource.as_deref() == Some("exec"))
            && !program.hooks.results.lock().unwrap().is_empty();
        is_all.then_some(())
    };
    eventually("all calls", has_happened).await.unwrap();
    until(&cluster, &namespace, "all work to be half way", is_half_way).await;
    since_0_3_0::begin(&cluster, &namespace, &web).await;
    let reconciler = since_0_2_0::begin(&cluster, &namespace, &web).await;
    podtask.kill().unwrap();
    reconciler.kill();
    operators.iter().for_each(|operator| operator.kill());
    let stored = objects(&cluster, &namespace).await;
    Recording::of(env!("CARGO_PKG_VERSION")).save(&crds, &stored, (namespace.name(), web.port));
}

fn is_half_way(all: &[Value]) -> bool {
    let is_held = |pod| {
        let conditions = find(all, "Pod", pod)["status"]["conditions"].as_array();
        conditions.into_iter().flatten().any(|it| it["type"] == "Ready" && it["status"] == "False")
    };
    let note = |kind, name, key: &str| {
        find(all, kind, name)["metadata"]["annotations"][key].as_str().unwrap_or_default()
    };
    let phase = |name| &find(all, "PodTask", name)["status"]["phase"];
    ["restart-0", "rollout-1", "replace-0"].into_iter().all(is_held)
        && note("StatefulSet", "delegate", REQUEST) == "now"
        && note("Errand", "delegate", "kube-tasks.io/ledger").contains("handle")
        && note("PodTask", "job", "kube-tasks.io/ledger").contains("handle")
        && note("Job", "delivered", "kube-tasks.io/completion").contains("Delivered")
        && note("Job", "undelivered", "kube-tasks.io/completion").contains("not now")
        && note("Batch", "owner", "kube-tasks.io/jobs").contains("Reported")
        && phase("finished") == "Succeeded"
        && phase("queued").is_string()
        && find(all, "PodTaskSchedule", "tick")["status"]["lastScheduleTime"].is_string()
}

async fn begin_pod_tasks(namespace: &Namespace, port: u16) {
    let get = |path: &str| json!({"http": {"port": port, "path": path}});
    let spec = |set: &str, jobs: Value| json!({"target": {"kind": "StatefulSet", "name": set}, "jobs": jobs, "timeouts": timeouts()});
    let template = json!({"spec": {"containers": [{"name": "work", "image": "work"}]}});
    let tasks = [
        ("finished", 2, json!([get("/finished")])),
        ("call", 1, json!([get("/first"), get("/hang"), get("/last")])),
        ("exec", 1, json!([{"exec": {"command": ["true"]}}])),
        ("restart", 2, json!([{"steps": [get("/drain"), {"restart": {}}, get("/undrain")]}])),
        ("job", 2, json!([{"job": {"template": template}}])),
    ];
    for (name, replicas, jobs) in tasks {
        namespace.stateful_set(name, replicas).create().await.unwrap();
        if name == "restart" {
            namespace.pod("restart-0").hold_future_unready().await.unwrap();
        }
        create(namespace, "kube-tasks.io", "PodTask", name, spec(name, jobs)).await;
    }
    let queued = spec("call", json!([get("/queued")]));
    create(namespace, "kube-tasks.io", "PodTask", "queued", queued).await;

    namespace.stateful_set("tick", 1).create().await.unwrap();
    let mut template = spec("tick", json!([get("/tick")]));
    template["jobs"][0]["repeatable"] = json!(true);
    let schedule = json!({"schedule": "*/2 * * * * *", "template": template});
    create(namespace, "kube-tasks.io", "PodTaskSchedule", "tick", schedule).await;
}

async fn begin_errands(namespace: &Namespace, program: &Program) {
    program.receiver.hold(&["blocking-1", "polled-1", "once"]);
    for name in ERRANDS {
        let replicas = if ["blocking", "polled"].contains(&name) { 3 } else { 2 };
        namespace.stateful_set(name, replicas).create().await.unwrap();
        for pod in ["rollout-1", "replace-0"].into_iter().filter(|pod| pod.starts_with(name)) {
            namespace.pod(pod).hold_future_unready().await.unwrap();
        }
        let spec = json!({"jobs": [{"command": name}], "timeouts": timeouts()});
        create(namespace, "test.kube-tasks.io", "Errand", name, spec).await;
    }
}

async fn begin_jobs(namespace: &Namespace) {
    let jobs = json!([{"name": "ended"}, {"name": "running"}]).to_string();
    let owner = Batch::new("owner", BatchSpec { jobs, ..BatchSpec::default() });
    namespace.api().create(&Default::default(), &owner).await.unwrap();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "work", "image": "work"}]});
    for name in ["delivered", "undelivered"] {
        create(namespace, "batch", "Job", name, json!({"template": {"spec": pod}})).await;
    }
    for name in ["ended", "delivered", "undelivered"] {
        namespace.pod(&running_pod(namespace, name).await).exit(0).await.unwrap();
    }
    running_pod(namespace, "running").await;
}
