//! How a command is run, limited and reported.

use k8s_openapi::api::apps::v1::DaemonSet;
use kube::api::DynamicObject;
use kube_tasks_testkit::Signal;
use serde_json::{Value, json};

use super::scene::{PROGRAM, Scene, counted, is_alive, until_dead};
use crate::harness::upstream_fixture;

#[tokio::test]
async fn endings_are_worded_as_go_words_them() {
    let scene = Scene::new(&["--allow-command=NotACommand", "--allow-command=./missing"]).await;
    let _agent = scene.agent("n");
    scene.submit("good", counted("good", "cat; echo test")).await;
    let output = scene.until_stdout("good", "n", "test\n").await;
    assert_eq!(output, json!({"stdouts": {"n": "test\n"}, "stderrs": {"n": ""}}));
    for (name, spec, error) in [
        ("code", counted("code", "echo bad >&2; exit 2"), "exit status 2"),
        ("signal", counted("signal", "kill -9 $$"), "signal: killed"),
        (
            "name",
            json!({"command": "NotACommand"}),
            r#"exec: "NotACommand": executable file not found in $PATH"#,
        ),
        ("path", json!({"command": "./missing"}), "fork/exec ./missing: no such file or directory"),
    ] {
        scene.submit(name, spec).await;
        assert_eq!(scene.until_error(name, "n").await, error);
    }
    assert_eq!(scene.output("code").await["stderrs"]["n"], "bad\n");
    assert_eq!(scene.runs(), ["good", "code", "signal"]);
}

#[tokio::test]
async fn only_allowed_commands_run() {
    let scene = Scene::new(&[]).await;
    let _agent = scene.agent("n");
    for (name, command) in [("other", "touch"), ("path", "/bin/sh")] {
        scene.submit(name, json!({"command": command, "args": ["runs"]})).await;
        let refusal = format!("refused: --allow-command does not name {command:?}");
        assert_eq!(scene.until_error(name, "n").await, refusal);
    }
    assert!(!scene.dir.join("runs").exists());
}

#[tokio::test]
async fn a_hung_command_blocks_no_other_and_dies_with_its_job_its_spec_or_its_agent() {
    let scene = Scene::new(&[]).await;
    let agent = scene.agent("n");
    let ids = [scene.hang("deleted").await, scene.hang("edited").await, scene.hang("left").await];
    scene.sync(1).await;
    assert!(ids.into_iter().all(is_alive));

    scene.jobs.delete("deleted", &Default::default()).await.unwrap();
    until_dead(ids[0]).await;
    scene.patch("edited", json!({"spec": counted("new", "echo new")})).await;
    until_dead(ids[1]).await;
    assert!(scene.until_stdout("edited", "n", "new\n").await["errors"].is_null());
    assert!(is_alive(ids[2]));
    agent.signal(Signal::Term).unwrap();
    until_dead(ids[2]).await;
    assert!(agent.wait().await.unwrap().success());

    let _successor = scene.agent("n");
    assert!(scene.until_error("left", "n").await.contains("outcome is unknown"));
    assert_eq!(scene.runs(), ["deleted", "edited", "left", "new"]);
}

#[tokio::test]
async fn a_command_is_killed_at_its_timeout() {
    let scene = Scene::new(&["--timeout=5s"]).await;
    let _agent = scene.agent("n");
    let id = scene.hang("j").await;
    assert_eq!(scene.until_error("j", "n").await, "killed after the timeout of 5s");
    assert_eq!(scene.output("j").await["stdouts"]["n"], "begun\n");
    until_dead(id).await;
}

#[tokio::test]
async fn output_is_bounded_and_so_is_the_resource() {
    let scene = Scene::new(&["--max-output=500000"]).await;
    let _first = scene.agent("a");
    scene.submit("j", counted("j", "yes 123456789 | head -c 50000000; printf '\\377' >&2")).await;
    let kept = format!("{}\n[truncated]", "123456789\n".repeat(50_000));
    assert_eq!(scene.until_stdout("j", "a", &kept).await["stderrs"]["a"], "\u{fffd}");
    let _second = scene.agent("b");
    assert_eq!(scene.until_error("j", "b").await, "the resource has no room for the result");
}

#[tokio::test]
async fn replicas_that_finish_together_share_the_room() {
    let scene = Scene::new(&["--max-output=300000"]).await;
    let _agents = ["a", "b", "c"].map(|node| scene.agent(node));
    let together =
        "touch $MY_NODE_NAME.up; until [ -e a.up -a -e b.up -a -e c.up ]; do sleep 0.01; done";
    scene.submit("j", counted("j", &format!("{together}; yes 123456789 | head -c 300000"))).await;
    let counts =
        |output: &Value| ["stdouts", "errors"].map(|map| super::scene::count(&output[map]));
    assert_eq!(
        counts(&scene.until("j", |output| counts(output).iter().sum::<usize>() == 3).await),
        [2, 1]
    );
}

#[tokio::test]
async fn a_child_that_keeps_the_pipes_open_does_not_spoil_a_success() {
    let scene = Scene::new(&[]).await;
    let _agent = scene.agent("n");
    scene.submit("j", counted("j", "sleep 600 & echo ok")).await;
    assert!(scene.until_stdout("j", "n", "ok\n").await["errors"]["n"].is_null());
}

#[tokio::test]
async fn the_manifests_name_each_replica_and_a_nameless_one_stops() {
    let scene = Scene::new(&["--timeout=1h30m"]).await;
    let set = json!(scene.namespace.api::<DaemonSet>().get(PROGRAM).await.unwrap());
    let container = &set["spec"]["template"]["spec"]["containers"][0];
    let source = |it: &Value| {
        it["name"] == "MY_NODE_NAME" && it["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"
    };
    assert!(container["env"].as_array().unwrap().iter().any(source), "{container}");
    for argument in ["--allow-command=sh", "--timeout=1h30m"] {
        assert!(container["args"].as_array().unwrap().contains(&json!(argument)), "{container}");
    }
    scene.submit("j", counted("j", "")).await;
    let nameless = scene.agent_in("", "", None);
    assert!(!nameless.wait().await.unwrap().success());
    assert!(nameless.log().unwrap().contains("set MY_NODE_NAME or MY_POD_NAME"));
    let _by_pod = scene.agent_in("", "pod-1", None);
    assert_eq!(scene.until_stdout("j", "pod-1", "").await["stdouts"], json!({"pod-1": ""}));
    assert_eq!(scene.runs(), ["j"]);
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_samples_are_reported() {
    let scene = Scene::new(&["--allow-command=ls", "--allow-command=NotACommand"]).await;
    let _agent = scene.agent("n");
    for file in ["ls", "error_argue", "error_command"] {
        let sample = upstream_fixture(&format!("dismas/{file}.yaml"));
        let mut job: DynamicObject = serde_saphyr::from_str(&sample).unwrap();
        job.metadata.namespace = None;
        scene.jobs.create(&Default::default(), &job).await.unwrap();
    }
    assert!(scene.until_stdout("ls", "n", ".\n..\n").await["errors"].is_null());
    assert_eq!(scene.until_error("error-args", "n").await, "exit status 2");
    assert!(scene.until_error("error-command", "n").await.contains("not found in $PATH"));
}
