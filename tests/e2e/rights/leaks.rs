//! Secrecy across rotations, failures and proxies.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::{Discovery, ResourceExt};
use kube_tasks::http::{Method, PodHttp};
use kube_tasks::{Phase, TaskStatus};
use kube_tasks_testkit::eventually;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::fixtures::{awaits, echo, merge, schedules};
use super::site::{User, schedule};
use crate::harness::waits_for;
use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::{Scene, get};

#[tokio::test]
async fn a_value_that_was_rotated_between_two_jobs_is_still_blanked() {
    let scene = Scene::new(1, &["--allow-secrets"]).await;
    scene.set_secret("hunter2-old").await;
    let (_operator, plugin) = (scene.operator(), Plugin::shared(&scene.namespace).await);
    let mut signed = get("/a");
    signed["http"]["headersFrom"] = json!({"Authorization": {"secret": "db", "key": "token"}});
    let told = json!({"name": "told", "approval": true, "http": get("/recall")["http"]});
    scene.submit("t", json!({"jobs": [signed, told]})).await;
    awaits(&scene, "t", "told").await;
    scene.set_secret("another-new").await;
    plugin.ok("approve podtask/t").await;
    let shown = scene.ends("t", Phase::Failed).await + &plugin.ok("logs t").await;
    assert!(!shown.contains("hunter2"), "{shown}");
}

#[tokio::test]
async fn the_role_view_reads_nothing_of_a_failed_disruption_cleanup_or_tick() {
    let scene = Scene::new(2, &[]).await;
    let operator = scene.operator();
    let mut often = schedule("s", json!({"jobs": [echo(500, "private-0")]}));
    often.data["spec"]["schedule"] = json!("*/2 * * * * *");
    let api = schedules(&scene);
    api.create(&Default::default(), &often).await.unwrap();
    let ended = || async { api.get("s").await.unwrap().data["status"].get("lastResult").cloned() };
    eventually("a tick", ended).await.unwrap();
    merge(&api, "s", json!({"spec": {"suspend": true}})).await;
    let mut job = echo(500, "private-1");
    job["disruptive"] = json!(true);
    let spec = json!({"jobs": [job], "settle": "0s", "retries": 1, "retryDelay": "1s"});
    scene.run("t", spec, Phase::Failed).await;
    scene.submit("next", json!({"jobs": [{"restart": {}}], "settle": "0s"})).await;
    let is_due =
        |it: &TaskStatus| waits_for(it, "PodLeftOut") || it.phase.is_some_and(Phase::is_final);
    scene.until("next", is_due).await;
    scene.namespace.stateful_set("other", 1).port("admin", scene.web.port).create().await.unwrap();
    let mut job = get("/a");
    job["finally"] = json!([echo(500, "private-2")]);
    let target = json!({"kind": "StatefulSet", "name": "other"});
    scene.submit("undo", json!({"target": target, "jobs": [job], "retryDelay": "1s"})).await;
    scene.until("undo", |it| json!(it).to_string().contains("private-2")).await;
    let view = User::built_in(&scene.namespace, "view").await;
    let discovery = Discovery::new(view.client.clone()).run_aggregated().await.unwrap();
    let mut all = Vec::from_iter(operator.log().unwrap().lines().map(str::to_owned));
    for (kind, _) in discovery.groups().flat_map(|group| group.recommended_resources()) {
        let listed = view.api(&kind).list(&Default::default()).await.into_iter().flatten();
        all.extend(listed.map(|it| json!(it).to_string()));
    }
    all.retain(|it| it.contains("private-"));
    assert_eq!(all, [""; 0]);
}

/// The server stands for an API server that passes on the pod's answer.
#[tokio::test]
async fn a_pods_status_object_through_the_proxy_counts_as_the_pods_words() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        _ = stream.read(&mut [0; 4096]).await;
        let body = r#"{"kind":"Status","apiVersion":"v1","message":"private-1"}"#;
        let answer = format!("HTTP/1.1 500 X\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(answer.as_bytes()).await.unwrap();
    });
    let client = kube::Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
    let http = PodHttp::builder().port(80).via_api_server(client).build().unwrap();
    let pod =
        json!({"metadata": {"name": "db-0", "namespace": "a"}, "status": {"podIP": "127.0.0.1"}});
    let pod: Pod = serde_json::from_value(pod).unwrap();
    let sent = http.request(Method::GET, &pod, "/").send().await;
    let message = sent.and_then(|it| it.error_for_status()).unwrap_err().to_string();
    assert!(message.contains("“private-1”"), "{message}");
}

#[tokio::test]
async fn whoever_may_write_config_maps_cannot_add_to_a_new_tasks_output() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    scene.run("t", json!({"jobs": [get("/a")]}), Phase::Succeeded).await;
    let uid = scene.tasks.get("t").await.unwrap().uid().unwrap();
    let map: ConfigMap = serde_json::from_value(json!({
        "metadata": {"name": "any", "labels": {"kube-tasks.io/output-of": uid}},
        "data": {"0.db-0.stderr": "made up"},
    }))
    .unwrap();
    scene.namespace.api().create(&Default::default(), &map).await.unwrap();
    let said = Plugin::shared(&scene.namespace).await.ask("logs t").await;
    assert!(!format!("{said:?}").contains("made up"), "{said:?}");
}
