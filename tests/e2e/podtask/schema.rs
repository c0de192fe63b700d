//! What the API server does with the CRD alone.

use kube::api::Patch;
use kube_tasks_testkit::Cluster;
use serde_json::{Value, json};

use super::scene::{PROGRAM, Scene, get};
use crate::harness::printed_crds;

#[tokio::test]
async fn bad_input_is_refused_at_apply_time() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let restart = json!({"restart": {}});
    let window = |start, end| json!([{"start": start, "end": end, "timeZone": "UTC"}]);
    let mut cases = vec![
        (json!({"jobs": []}), "spec.jobs"),
        (json!({"jobs": [{}]}), "exactly one of exec, http, restart, job, steps"),
        (json!({"jobs": [{"restart": {}, "exec": {"command": ["id"]}}]}), "exactly one of"),
        (json!({"jobs": [{"steps": [{}]}]}), "spec.jobs[0].steps[0]"),
        (json!({"jobs": [{"steps": []}]}), "spec.jobs[0].steps"),
        (json!({"jobs": [{"steps": [restart], "repeatable": true}]}), "on each step"),
        (json!({"jobs": [{"exec": {"command": []}}]}), "spec.jobs[0].exec.command"),
        (json!({"jobs": [{"steps": [{"http": {"port": 70000}}]}]}), "less than or equal to 65535"),
        (json!({"target": {"kind": "Deployment"}}), "both kind and name"),
        (json!({"target": {}}), "a selector that is not empty"),
        (json!({"target": {"selector": {"matchLabels": {}}}}), "a selector that is not empty"),
        (json!({"jobs": [{"http": {"port": 1, "method": "fetch"}}]}), "must be one of GET, POST"),
        (json!({"target": {"kind": "Pod", "name": "db"}}), "spec.target.kind"),
        (json!({"target": {"kind": "StatefulSet", "name": ""}}), "spec.target.name"),
        (json!({"gate": {}}), "exactly one of exec, http"),
        (json!({"maxInFlight": 0}), "spec.maxInFlight"),
        (json!({"maxUnavailable": "150%"}), "spec.maxUnavailable"),
        (json!({"canary": {"pods": 0}}), "spec.canary.pods"),
        (json!({"canary": {"soak": "10"}}), "spec.canary.soak"),
        (json!({"windows": window("25:00", "24:00")}), "spec.windows[0].start"),
        (json!({"windows": window("22:00", "4am")}), "spec.windows[0].end"),
    ];
    for field in ["pauseBetweenPods", "retryDelay", "ttlAfterFinished", "ttlAfterFailed"] {
        cases.push((json!({field: "soon"}), "must be a duration"));
    }
    for field in ["call", "attempt", "grace", "task", "target", "pod", "gate", "unknown"] {
        cases.push((json!({"timeouts": {field: "5"}}), "must be a duration"));
    }
    for (mut spec, complaint) in cases {
        spec.as_object_mut().unwrap().entry("jobs").or_insert(json!([restart]));
        let error = scene.try_submit("bad", spec.clone()).await.expect_err(&spec.to_string());
        assert!(error.to_string().contains(complaint), "{spec} gave {error}");
    }
    let good = json!({"jobs": [restart], "maxInFlight": "10%", "maxUnavailable": 2, "retryDelay": "1m30s",
        "ttlAfterFailed": "never", "windows": window("22:00", "24:00")});
    scene.submit("good", good).await;
}

#[tokio::test]
async fn a_filter_that_is_empty_is_refused_and_not_taken_for_all_pods() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let narrowed = |pods| json!({"jobs": [{"restart": {}, "pods": pods}]});
    let target = json!({"kind": "StatefulSet", "name": "db", "selector": {"matchLabels": {}}});
    for (spec, field) in [
        (json!({"target": target, "jobs": [{"restart": {}}]}), "spec.target.selector"),
        (narrowed(json!({"selector": {}})), "spec.jobs[0].pods.selector"),
        (narrowed(json!({"last": {"matchExpressions": []}})), "spec.jobs[0].pods.last"),
        (narrowed(json!({"names": []})), "spec.jobs[0].pods.names"),
        (narrowed(json!({"zones": []})), "spec.jobs[0].pods.zones"),
        (narrowed(json!({"zones": [""]})), "spec.jobs[0].pods.zones[0]"),
    ] {
        let error = scene.try_submit("bad", spec.clone()).await.expect_err(&spec.to_string());
        assert!(error.to_string().contains(field), "{spec} gave {error}");
    }
}

#[tokio::test]
async fn the_work_is_frozen_and_the_policy_is_not() {
    let scene = Scene::on(Cluster::shared().await.unwrap(), &[]).await;
    let jobs = |image| json!([{"job": {"template": {"spec": {"containers": [{"image": image}]}}}}]);
    scene.submit("t", json!({"jobs": jobs("old")})).await;
    let edit = async |spec: Value| {
        scene.tasks.patch("t", &Default::default(), &Patch::Merge(json!({ "spec": spec }))).await
    };
    for (field, value) in
        [("jobs", jobs("new")), ("target", json!({"name": "other"})), ("gate", get("/"))]
    {
        let error = edit(json!({ field: value })).await.unwrap_err().to_string();
        assert!(error.contains(&format!("spec.{field} cannot be changed")), "{error}");
    }
    edit(json!({"maxInFlight": 3})).await.unwrap();
}

#[tokio::test]
async fn kubectl_can_explain_every_field_and_print_the_columns() {
    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        let schema = if schema["items"].is_object() { &schema["items"] } else { schema };
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            found.extend(field["description"].is_null().then(|| path.clone()));
            undescribed(field, &path, found);
        }
    }
    let cluster = Cluster::shared().await.unwrap();
    for (index, jobs) in
        ["/properties/jobs", "/properties/template/properties/jobs"].iter().enumerate()
    {
        let (crd, mut found) = (json!(printed_crds(cluster, PROGRAM)[index]), Vec::new());
        let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        undescribed(spec, "spec", &mut found);
        assert!(spec.pointer(jobs).is_some() && found.is_empty(), "{found:?}");
    }

    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    scene.submit("t", json!({"gate": get("/503"), "jobs": [get("/")]})).await;
    scene.until("t", |status| crate::harness::waits_for(status, "GateClosed")).await;
    let table =
        cluster.kubectl().args(["get", "podtasks", "-n", scene.namespace.name()]).output().await;
    let table = String::from_utf8(table.unwrap().stdout).unwrap();
    let words: Vec<_> = table.split_whitespace().take(11).collect();
    assert_eq!(
        words.join(" "),
        "NAME TARGET PHASE PROGRESS WAITING AGE t db Running 0/1 GateClosed"
    );
}
