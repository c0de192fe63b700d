//! `readyAction`, and upstream's samples.

use k8s_openapi::api::core::v1::Pod;
use kube::api::Patch;
use kube_tasks_testkit::{RealNode, free_ports};
use serde_json::{Value, json};

use super::scene::Scene;
use crate::harness::{Web, upstream_fixture};

fn probes(status: &Value) -> &[Value] {
    status["jobProbes"].as_array().map_or(&[], Vec::as_slice)
}

#[tokio::test]
async fn the_action_runs_once_for_each_readiness_and_its_entries_follow_the_pods() {
    let (mut scene, web) = (Scene::new().await, Web::start().await);
    let action = |path| json!({"httpGet": {"port": "rest", "path": path}, "timeoutSeconds": 30, "readyCount": 2});
    let ports = json!([{"name": "rest", "port": web.port}]);
    scene.submit(json!({"ports": ports, "readyAction": action("go")})).await;
    assert_eq!(scene.phase("Ready").await["actionsExecuted"], false);
    assert_eq!(web.lines(), [""; 0]);

    scene.edit(json!({"replicas": 2})).await;
    let status = scene.until(|status| probes(status).len() == 2).await;
    assert!(probes(&status).iter().all(|probe| probe["success"] == true), "{status}");
    scene.restart(&[]);
    scene.edit(json!({"readyAction": action("500")})).await;
    assert_eq!(scene.phase("Ready").await["actionsExecuted"], true);
    assert_eq!(web.lines(), ["GET /go", "GET /go"]);

    let (again, later) = (&probes(&status)[0]["pod"], "2099-01-01T00:00:00Z");
    let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": later}]);
    let patch = Patch::Strategic(json!({"status": {"conditions": ready}}));
    let pods = scene.namespace.api::<Pod>();
    pods.patch_status(again.as_str().unwrap(), &Default::default(), &patch).await.unwrap();
    let status = scene.until(|status| probes(status)[0]["lastReadyTime"] == later).await;
    assert_eq!(probes(&status)[0]["success"], false);
    assert!(probes(&status)[0]["error"].as_str().unwrap().contains("500"), "{status}");
    assert_eq!(web.lines(), ["GET /go", "GET /go", "GET /500"]);

    scene.edit(json!({"replicas": 0})).await;
    scene.until(|status| probes(status).is_empty() && status["actionsExecuted"] == false).await;
}

#[tokio::test]
async fn a_refused_connection_is_no_success() {
    let (scene, [closed]) = (Scene::new().await, free_ports().unwrap());
    scene.submit(json!({"readyAction": {"tcpSocket": {"port": closed}}})).await;
    let status = scene.until(|status| probes(status).len() == 1).await;
    assert_eq!(probes(&status)[0]["success"], false);
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_samples_run() {
    let (scene, web) = (Scene::new().await, Web::start().await);
    for file in ["job-minimal.yaml", "job-with-ready-action.yaml"] {
        // All simulated pods share an address, so the sample's port gives way to a free one.
        let text = upstream_fixture(&format!("coherence/{file}"));
        let text =
            text.replace("${TEST_APPLICATION_IMAGE}", "app").replace("8080", &web.port.to_string());
        let strict = kube::api::PatchParams::apply("test").validation_strict();
        let sample: Value = serde_saphyr::from_str(&text).unwrap();
        let name = sample["metadata"]["name"].as_str().unwrap();
        scene.api("CoherenceJob").patch(name, &strict, &Patch::Apply(&sample)).await.unwrap();
        scene.status_of(name, |status| status["phase"] == "Ready").await;
    }
    scene.status_of("test-job", |status| probes(status).len() == 3).await;
    scene.exit_all(0).await;
    for name in ["minimal-job", "test-job"] {
        scene.status_of(name, |status| status["phase"] == "Completed").await;
    }
    assert_eq!(web.lines(), ["GET /test"; 3]);
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_runs_a_ready_action_in_the_pod() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster()).await;
        for (name, script, error) in [
            ("passes", "mkdir /once && test $WHO = passes", Value::Null),
            ("fails", "exit 3", json!("the command exited with code 3")),
        ] {
            let spec = json!({
                "image": RealNode::BUSYBOX,
                "env": [{"name": "WHO", "value": name}],
                "readyAction": {"exec": {"command": ["sh", "-c", script]}},
            });
            scene.create("CoherenceJob", name, spec).await;
            let status = scene.status_of(name, |status| probes(status).len() == 1).await;
            let probe = &probes(&status)[0];
            assert_eq!((&probe["error"], &probe["success"]), (&error, &json!(error.is_null())));
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn one_pods_unreadable_record_hides_nothing_else() {
    let scene = Scene::new().await;
    scene.submit(json!({"replicas": 2})).await;
    scene.phase("Ready").await;
    let bad = scene.pods().await.remove(0);
    let garble = json!({"metadata": {"annotations": {"coherence.oracle.com/ready-action": "{"}}});
    let pods = scene.namespace.api::<Pod>();
    pods.patch(&bad, &Default::default(), &Patch::Merge(garble)).await.unwrap();
    let web = Web::start().await;
    scene.edit(json!({"readyAction": {"tcpSocket": {"port": web.port}}})).await;
    let malformed = |status: &Value| status["jobProbes"].to_string().contains("is malformed");
    let status = scene.until(malformed).await;
    for probe in status["jobProbes"].as_array().unwrap() {
        assert_eq!(probe["success"], probe["pod"] != *bad, "{probe}");
    }
    assert_eq!(status["jobProbes"].as_array().unwrap().len(), 2);
}
