//! A successor is known by its identity, and not by comparing two machines' clocks.

use std::path::Path;

use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::podtask::scene::Scene;
use crate::podtask::story::{has_ended, throughout};

const FAKETIME: &str = "/usr/lib/x86_64-linux-gnu/faketime/libfaketimeMT.so.1";

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_evicted_pods_successor_is_awaited_although_the_operators_clock_is_ahead() {
    restart_three_minutes_ahead(1).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_successor_that_comes_first_is_awaited_although_the_operators_clock_is_ahead() {
    restart_three_minutes_ahead(0).await;
}

async fn restart_three_minutes_ahead(may_be_down: usize) {
    // The loader would only warn, and the test would pass with a true clock.
    assert!(Path::new(FAKETIME).exists(), "{FAKETIME} is missing");
    let scene = Scene::empty(&[]).await;
    let spec = json!({"strategy": {"rollingUpdate": {"maxUnavailable": may_be_down}}});
    let web = scene.workload("Deployment", "web", 3).spec(spec).gated().create().await;
    let _operator = scene.installed.spawn_with(|command| {
        command.env("LD_PRELOAD", FAKETIME).env("FAKETIME", "+3m");
        command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    });
    scene.start("t", web.restart()).await;
    web.until_new(1).await;
    throughout(3, async || {
        let status = scene.until("t", |_| true).await;
        assert!(!has_ended(&status), "{}", json!(status));
        assert_eq!(web.serving().await.len(), 3 - may_be_down);
    })
    .await;

    let ended = || async {
        web.let_in().await;
        has_ended(&scene.until("t", |_| true).await).then_some(())
    };
    eventually("the task's end", ended).await.unwrap();
    assert_eq!(scene.ends("t", Phase::Succeeded).await, "3 succeeded");
    assert!(web.until_up(3).await.iter().all(|pod| !web.first.contains(pod)));
}
