//! No silent waiting: calls time out, deadlines survive, and trouble stays within its task.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::http::PodHttp;
use kube_tasks::{Attempt, Controller, Outcome, PodExecutor, Result, Work, async_trait};
use kube_tasks_testkit::Fault;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::harness::{Receiver, Scene};

/// Submits to the receiver, and polls a real socket.
struct OverHttp(Receiver, PodHttp);

#[async_trait]
impl PodExecutor for OverHttp {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.begin(&pod.name_any(), attempt.key());
        Ok(Outcome::Running(Handle::new("job-1")))
    }

    async fn poll(&self, pod: &Pod, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.1.get(pod, "/jobs").segment(handle.id()).send().await?.error_for_status()?;
        Ok(Outcome::Succeeded)
    }
}

/// Answers every request with `status`, or with nothing at all.
async fn serve(listener: TcpListener, status: Option<u16>) {
    let mut silent = Vec::new();
    while let Ok((mut socket, _)) = listener.accept().await {
        let _ = socket.read(&mut [0; 1024]).await;
        if let Some(status) = status {
            let head = format!("HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: 6");
            let _ = socket.write_all(format!("{head}\r\n\r\nforgot").as_bytes()).await;
        } else {
            silent.push(socket);
        }
    }
}

#[tokio::test]
async fn polls_that_never_work_end_at_the_deadline_with_their_cause_and_no_second_copy() {
    let cases = [(Some(500), "500"), (Some(404), "404"), (None, "no answer within 500ms")];
    let check = async |(status, cause): (Option<u16>, &str)| {
        let scene = Scene::new(2).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let http = PodHttp::builder().port(listener.local_addr().unwrap().port()).build().unwrap();
        tokio::spawn(serve(listener, status));
        let _operator =
            scene.run(Work::per_pod(OverHttp(scene.receiver.clone(), http)).repeatable());
        scene
            .submit("t", json!({"timeouts": {"call": "500ms", "attempt": "3s", "grace": "2s"}}))
            .await;

        let message = scene.failed("t", "WorkFailed").await;
        assert!(message.contains("timed out") && message.contains(cause), "{message}");
        assert!(scene.event("t", "PollFailing").await.note.unwrap().contains(cause));
        assert_eq!(scene.receiver.started(), ["db-0"]);
    };
    futures::future::join_all(cases.map(check)).await;
}

#[tokio::test]
async fn an_attempt_that_timed_out_keeps_its_slot_until_it_is_seen_to_end() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0"]);
    let _operator =
        scene.run(scene.receiver.blocking().attempt_timeout(Duration::from_millis(500)));
    scene.submit("t", json!({"stopAfterFailures": 0, "timeouts": {"grace": "1h"}})).await;
    assert!(scene.until_waiting("t", "AttemptOverdue").await.contains("db-0 timed out"));
    assert_eq!(scene.receiver.started(), ["db-0"]);

    scene.receiver.release("db-0");
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.peak(), 1);
}

#[tokio::test]
async fn deadlines_and_the_start_of_a_wait_survive_a_restart() {
    let scene = Scene::new(2).await;
    scene.namespace.pod("db-1").hold_unready().await.unwrap();
    let operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({})).await;
    scene.until_waiting("t", "PodNotReady").await;
    let before = scene.until("t", |status| {
        status
            .waiting
            .as_ref()
            .is_some_and(|wait| wait.since.0.as_second() + 2 < jiff::Timestamp::now().as_second())
    });
    let before = before.await;
    operator.kill();

    let _operator = scene.run(scene.receiver.polled());
    scene.patch("t", json!({"spec": {"priority": 1}})).await;
    let after = scene.until("t", |status| status.observed_generation == Some(2)).await;
    assert_eq!(after.waiting, before.waiting);

    scene.patch("t", json!({"spec": {"timeouts": {"task": "2s"}}})).await;
    assert!(scene.failed("t", "DeadlineExceeded").await.contains("1 succeeded, 1 not started"));
}

#[tokio::test]
async fn a_handler_that_hangs_or_panics_affects_only_its_own_task() {
    let scene = Scene::new(1).await;
    let hang = |_: Pod, _: Attempt| std::future::pending::<Result<()>>();
    async fn explode(_: Pod, _: Attempt) -> kube_tasks::Result<()> {
        panic!("boom")
    }
    let controller = Controller::new().command("hang", Work::per_pod(hang));
    let controller = controller.command("explode", Work::per_pod(explode));
    let _operator = scene.start(controller.command("work", scene.receiver.blocking()));
    for name in ["hang", "explode", "work"] {
        scene
            .submit(name, json!({"concurrencyPolicy": "Allow", "jobs": [{"command": name}]}))
            .await;
    }

    scene.succeeded("work").await;
    assert!(scene.until_waiting("explode", "OutcomeUnknown").await.contains("panicked: boom"));
    assert_eq!(scene.status("hang").await.phase, Some(kube_tasks::Phase::Running));
}

#[tokio::test]
async fn a_missing_permission_shows_in_status() {
    for (resource, is_write) in [("pods", false), ("leases", true)] {
        let scene = Scene::new(1).await;
        scene.proxy.intercept(move |request| {
            let denied = request.resource == resource && request.is_write() == is_write;
            if denied { Fault::refuse(403) } else { Fault::pass() }
        });
        let _operator = scene.run(scene.receiver.polled());
        scene.submit("t", json!({})).await;
        let message = scene.until_waiting("t", "ApiError").await;
        assert!(message.contains(if is_write { "claim the target" } else { "/pods" }), "{message}");

        scene.proxy.pass_all();
        scene.succeeded("t").await;
    }
}
