//! Each kind of job, target and gate.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::scene::{Scene, get};
use crate::harness::{outputs, waits_for};

#[tokio::test]
async fn a_sequence_drains_restarts_and_verifies_each_pod_behind_its_gate() {
    let scene = Scene::new(2, &[]).await;
    let (_operator, pods) = (scene.operator(), scene.namespace.api::<Pod>());
    let uids =
        async || [pods.get("db-0").await.unwrap().uid(), pods.get("db-1").await.unwrap().uid()];
    let before = uids().await;
    let drain = json!({"http": {
        "port": "admin", "method": "POST", "path": "/drain", "query": {"to": "a&b"},
        "headers": {"x-why": "friday"}, "body": "now",
    }});
    let gate = json!({"http": {"port": "admin", "path": "/healthy"}, "pods": "Others"});
    let spec = json!({"gate": gate, "jobs": [{"steps": [drain, {"restart": {}}, get("/verify")]}]});
    scene.run("t", spec, Phase::Succeeded).await;

    let mut lines = scene.web.lines();
    lines.dedup();
    let each = ["GET /healthy", "POST /drain?to=a%26b", "GET /verify"];
    assert_eq!(lines, [&each[..], &each, &["GET /healthy"]].concat());
    let drains: Vec<_> =
        scene.web.requests().into_iter().filter(|r| r.method() == "POST").collect();
    assert_eq!((drains.len(), &**drains[0].body()), (2, "now"));
    assert_eq!(drains[0].headers()["x-why"], "friday");
    assert!(uids().await.iter().all(|uid| !before.contains(uid)));
}

#[tokio::test]
async fn a_failing_gate_names_the_pod_and_touches_nothing() {
    let scene = Scene::new(2, &[]).await;
    let _operator = scene.operator();
    scene.submit("t", json!({"gate": get("/503"), "jobs": [get("/work")]})).await;
    let waiting = scene.until("t", |status| waits_for(status, "GateClosed")).await.waiting.unwrap();
    assert!(waiting.message.contains("db-0 fails the gate") && waiting.message.contains("503"));
    assert!(waiting.message.contains("this is 503"), "{}", waiting.message);
    assert!(scene.web.lines().iter().all(|line| line == "GET /503"));
}

#[tokio::test]
async fn a_path_may_carry_a_query() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let mut both = get("/b?tag=x%26y&tag=z");
    both["http"]["query"] = json!({"more": "1"});
    scene.run("t", json!({"jobs": [get("/_flush?pretty"), both]}), Phase::Succeeded).await;
    assert_eq!(scene.web.lines(), ["GET /_flush?pretty=", "GET /b?tag=x%26y&tag=z&more=1"]);
}

#[tokio::test]
async fn a_redirect_fails_and_output_can_be_discarded() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let mut quiet = get("/403");
    quiet["discardOutput"] = json!(true);
    let message = scene.run("quiet", json!({"jobs": [quiet]}), Phase::Failed).await;
    assert!(message.contains("403") && !message.contains("this is"), "{message}");
    assert!(scene.run("loud", json!({"jobs": [get("/302")]}), Phase::Failed).await.contains("302"));
    assert_eq!(scene.web.lines(), ["GET /403", "GET /302"]);
    let kept = || async { Some(outputs(&scene.namespace, "").await).filter(|it| !it.is_empty()) };
    let kept = eventually("output", kept).await.unwrap();
    assert_eq!(json!(kept), json!({"0.db-0.stdout": "this is 302"}));
}

#[tokio::test]
async fn a_deployment_a_daemon_set_and_a_selector_choose_their_own_pods() {
    let scene = Scene::new(3, &[]).await;
    for (kind, replicas) in [("Deployment", json!(2)), ("DaemonSet", Value::Null)] {
        let labels = json!({"app": kind});
        // Other tests add nodes to the shared cluster.
        let pod = json!({"nodeName": "testkit", "containers": [{"name": "app", "image": "app"}]});
        let workload = json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "db"},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        });
        let resource =
            kube::api::ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk("apps", "v1", kind));
        let api = kube::Api::<kube::api::DynamicObject>::namespaced_with(
            scene.namespace.client(),
            scene.namespace.name(),
            &resource,
        );
        api.create(&Default::default(), &serde_json::from_value(workload).unwrap()).await.unwrap();
    }
    let pods = scene.namespace.api::<Pod>();
    // The namespace also holds the pods of the operator's own Deployment.
    let theirs = ListParams::default().labels("app in (Deployment, DaemonSet)");
    let all = || async { (pods.list(&theirs).await.unwrap().items.len() == 3).then_some(()) };
    eventually("all pods", all).await.unwrap();

    let _operator = scene.operator();
    let only = json!({"matchLabels": {"apps.kubernetes.io/pod-index": "1"}});
    for (kind, selector, progress) in [
        ("Deployment", None, "2/2"),
        ("DaemonSet", None, "1/1"),
        ("StatefulSet", Some(only), "1/1"),
    ] {
        let (name, target) =
            (kind.to_lowercase(), json!({"kind": kind, "name": "db", "selector": selector}));
        let job = json!({"http": {"port": scene.web.port, "path": name}});
        scene.run(&name, json!({"target": target, "jobs": [job]}), Phase::Succeeded).await;
        assert_eq!(scene.until(&name, |_| true).await.progress.as_deref(), Some(progress));
    }
    assert_eq!(
        scene.web.lines(),
        ["deployment", "deployment", "daemonset", "statefulset"].map(|path| format!("GET /{path}"))
    );
}

#[tokio::test]
async fn a_job_runs_beside_the_pod_and_a_misspelt_template_is_refused() {
    let scene = Scene::new(1, &["--allow-jobs"]).await;
    let _operator = scene.operator();
    let spec = |field: &str| {
        let containers = json!([{"name": "backup", "image": "backup", field: ["now"]}]);
        json!({"jobs": [{"job": {"template": {"spec": {"containers": containers}}}}]})
    };
    let message = scene.run("typo", spec("argz"), Phase::Failed).await;
    assert!(
        message.contains(r#"unknown field "job.template.spec.containers[0].argz""#),
        "{message}"
    );

    scene.submit("t", spec("args")).await;
    let (pods, workers) = (scene.namespace.api::<Pod>(), ListParams::default().labels("job-name"));
    let worker = || async { pods.list(&workers).await.unwrap().items.pop() };
    let worker =
        scene.namespace.pod(&eventually("the Job's pod", worker).await.unwrap().name_any());
    assert_eq!(
        json!(worker.ready().await.unwrap())["spec"]["containers"][0]["args"],
        json!(["now"])
    );
    worker.exit(0).await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn finally_follows_a_failure_and_the_labelled_pod_goes_last() {
    let scene = Scene::new(2, &[]).await;
    let _operator = scene.operator();
    let last = json!({"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-0"}});
    let job = json!({"steps": [get("/drain"), get("/404")], "finally": [get("/undrain")], "pods": {"last": last}});
    let message = scene.run("t", json!({"jobs": [job]}), Phase::Failed).await;
    assert!(message.contains("1 not started; db-1, in step 2: "), "{message}");
    assert_eq!(scene.web.lines(), ["GET /drain", "GET /404", "GET /undrain"]);

    let job = json!({"restart": {}, "finally": [{"restart": {}}]});
    let refusal = scene.try_submit("bad", json!({"jobs": [job]})).await.unwrap_err();
    assert!(refusal.to_string().contains("cleanup cannot restart"), "{refusal}");
}

#[tokio::test]
async fn a_template_may_have_any_field_that_the_cluster_knows() {
    let scene = Scene::new(1, &["--allow-jobs"]).await;
    let proxy = Cluster::shared().await.unwrap().proxy().await.unwrap();
    let _operator = scene.installed.spawn_with(|command| {
        command.env("KUBECONFIG", proxy.kubeconfig());
    });
    let rules = json!([{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}]);
    let container = json!({"name": "backup", "image": "backup", "restartPolicyRules": rules});
    let job = json!({"template": {"spec": {"containers": [container]}}});
    scene.submit("t", json!({"jobs": [{ "job": job }]})).await;
    let status = scene.until("t", |it| it.phase.is_some_and(|it| it != Phase::Pending)).await;
    assert_eq!(status.phase, Some(Phase::Running), "{status:?}");

    // The test's cluster knows the field, but has its feature turned off and so does not store it.
    let sent = || async {
        let mut writes = proxy.writes().into_iter();
        writes
            .find(|it| it.resource == "jobs" && it.code == Some(201) && !it.uri.contains("dryRun"))
    };
    let sent = eventually("the Job", sent).await.unwrap();
    assert_eq!(sent.body["spec"]["template"]["spec"]["containers"][0]["restartPolicyRules"], rules);
}
