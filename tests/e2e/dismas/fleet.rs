//! Many agents on one resource.

use kube_tasks_testkit::{Fault, Process};
use serde_json::json;

use super::scene::{Scene, count, counted, edit_first};
use crate::production::endpoints::answer;

const NODES: usize = 20;

#[tokio::test]
async fn twenty_agents_report_once_and_run_nothing_again_in_new_pods() {
    let scene = Scene::new(&[]).await;
    let start = |pod: &str| -> Vec<Process> {
        let agent = |n| scene.agent_in(&format!("node-{n}"), &format!("{pod}-{n}"), None);
        (0..NODES).map(agent).collect()
    };
    let all_say = async |word: &str| {
        let says = |output: &serde_json::Value, n| {
            output["stdouts"][format!("node-{n}")] == format!("{word} node-{n}\n")
        };
        scene.until("j", |output| (0..NODES).all(|n| says(output, n))).await
    };
    let agents = start("old");
    scene.sync(NODES).await;
    scene.submit("j", counted("first", "echo first $MY_NODE_NAME")).await;
    let output = all_say("first").await;
    assert_eq!((count(&output["stdouts"]), count(&output["errors"])), (NODES, 0));
    let version = scene.jobs.get("j").await.unwrap().metadata.resource_version;

    drop(agents);
    let _successors = start("new");
    scene.sync(NODES).await;
    assert_eq!(scene.jobs.get("j").await.unwrap().metadata.resource_version, version);
    assert_eq!(scene.runs().len(), NODES);

    scene.patch("j", json!({"spec": counted("second", "echo second $MY_NODE_NAME")})).await;
    assert_eq!(count(&all_say("second").await["errors"]), 0);
    assert_eq!(scene.runs(), [["first"; NODES], ["second"; NODES]].concat());
}

#[tokio::test]
async fn other_writers_cause_no_conflict() {
    let scene = Scene::new(&[]).await;
    let _first = scene.agent("a");
    scene.submit("j", counted("j", "echo hello")).await;
    scene.until_stdout("j", "a", "hello\n").await;
    let (proxy, jobs) = (scene.cluster.proxy().await.unwrap(), scene.jobs.clone());
    let mut edits = 0;
    proxy.intercept(move |request| {
        edits += 1;
        let rival = json!({"metadata": {"annotations": {"rival": edits.to_string()}}});
        if request.is_write() { edit_first(&jobs, rival) } else { Fault::pass() }
    });
    let _second = scene.agent_in("b", "pod", Some(&proxy));
    assert_eq!(scene.until_stdout("j", "b", "hello\n").await["stdouts"]["a"], "hello\n");
    let refused = proxy.writes().into_iter().filter(|it| it.code.is_some_and(|code| code != 200));
    assert_eq!((proxy.writes().len(), refused.count()), (2, 0));
}

#[tokio::test]
async fn an_agent_counts_its_runs_by_their_outcome() {
    let scene = Scene::new(&[]).await;
    let agent = scene.agent_with_metrics("a");
    let counts = async |succeeded, failed| {
        let lines = [
            format!("outcome=\"succeeded\"}} {succeeded}\n"),
            format!("outcome=\"failed\"}} {failed}\n"),
        ];
        answer(&agent, "/metrics", 200, &["kube_tasks_agent_runs_total{", &lines[0], &lines[1]])
            .await
    };
    counts(0, 0).await;
    scene.submit("good", counted("good", "true")).await;
    counts(1, 0).await;
    scene.submit("bad", counted("bad", "exit 3")).await;
    counts(1, 1).await;
}
