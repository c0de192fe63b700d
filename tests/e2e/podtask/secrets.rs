//! Values that a task takes from Secrets.

use kube_tasks::Phase;
use serde_json::{Value, json};

use super::scene::{Scene, get};
use crate::harness::waits_for;

fn with_token(path: &str, key: &str) -> Value {
    let mut step = get(path);
    step["http"]["headersFrom"] =
        json!({"Authorization": {"scheme": "Bearer", "secret": "db", "key": key}});
    step
}

#[tokio::test]
async fn the_gate_and_the_work_get_the_current_value_and_nothing_else_does() {
    let scene = Scene::new(1, &["--allow-secrets"]).await;
    let operator = scene.installed.spawn_with(|command| _ = command.env("RUST_LOG", "trace"));
    let spec =
        json!({"gate": with_token("/gate", "token"), "jobs": [with_token("/work", "token")]});
    scene.submit("early", spec.clone()).await;
    let lacks_it =
        |wait: &kube_tasks::status::WaitStatus| wait.message.contains("there is no Secret db");
    scene.until("early", |status| status.waiting.iter().any(lacks_it)).await;
    scene.set_secret("hunter2\n").await;
    scene.ends("early", Phase::Succeeded).await;
    scene.set_secret("hunter3").await;
    scene.run("rotated", spec, Phase::Succeeded).await;
    let seen =
        |it: &hyper::Request<String>| format!("{} {:?}", it.uri(), it.headers()["authorization"]);
    let mut seen: Vec<_> = scene.web.requests().iter().map(seen).collect();
    seen.dedup();
    let expected =
        [2, 3].map(|n| ["gate", "work"].map(|path| format!("/{path} \"Bearer hunter{n}\"")));
    assert_eq!(seen, expected.concat());

    // The server's answer has the value in it, which is too short for the client to mask.
    scene.set_secret("this").await;
    let message =
        scene.run("echo", json!({"jobs": [with_token("/404", "token")]}), Phase::Failed).await;
    assert!(message.contains("404") && !message.contains("this is"), "{message}");
    scene.submit("shut", json!({"gate": with_token("/503", "token"), "jobs": [get("/")]})).await;
    scene.until("shut", |status| waits_for(status, "GateClosed")).await;
    let traces = scene.traces(&operator).await;
    assert!(
        !traces.contains("hunter")
            && !traces.contains("aHVudGVy")
            && !traces.contains("this is 50")
    );
}

#[tokio::test]
async fn a_wrong_key_or_a_missing_flag_fails_the_task_before_its_first_job() {
    for (flags, key, cause) in
        [(&["--allow-secrets"][..], "tokn", "no value for tokn"), (&[], "token", "--allow-secrets")]
    {
        let scene = Scene::new(1, flags).await;
        scene.set_secret("hunter2").await;
        let _operator = scene.operator();
        let message =
            scene.run("t", json!({"jobs": [get("/"), with_token("/", key)]}), Phase::Failed).await;
        assert!(message.contains(cause) && scene.web.lines().is_empty(), "{message}");
    }
}
