//! An `http` step is over only when its answer is.

use kube_tasks::Phase;
use kube_tasks_testkit::eventually;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::scene::Scene;
use crate::harness::{outputs, waits_for};

/// Submits `t` with one POST for each pod, and returns the first connection with its request read.
async fn first_request(scene: &Scene, repeatable: bool, attempt: &str) -> (TcpListener, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let http = json!({"port": listener.local_addr().unwrap().port(), "method": "POST"});
    let jobs = json!([{"http": http, "repeatable": repeatable}]);
    let timeouts = json!({"attempt": attempt, "grace": "10m"});
    scene.submit("t", json!({"jobs": jobs, "timeouts": timeouts, "retryDelay": "1ms"})).await;
    let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
    while !lines.next_line().await.unwrap().unwrap().is_empty() {}
    (listener, lines.into_inner().into_inner())
}

fn assert_no_other_request(listener: TcpListener) {
    assert!(listener.into_std().unwrap().accept().is_err(), "a second request came");
}

#[tokio::test]
async fn a_long_answer_that_breaks_is_an_unknown_outcome_whose_tail_is_kept() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let (listener, mut stream) = first_request(&scene, false, "1h").await;
    let progress = "x".repeat(2 << 20) + "table 7 of 9";
    let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    let answer = format!("{head}{:x}\r\n{progress}\r\n", progress.len());
    drop(stream.write_all(answer.as_bytes()).await);
    drop(stream);

    let judged = scene.until("t", |it| it.counts.is_some_and(|it| it.unknown + it.succeeded > 0));
    assert_eq!(judged.await.counts.unwrap().unknown, 1);
    let tail = || async {
        let kept = outputs(&scene.namespace, "").await.remove("0.db-0.stdout");
        kept.filter(|kept| kept.ends_with("xtable 7 of 9"))
    };
    assert!(eventually("the answer's tail", tail).await.unwrap().len() <= 1 << 20);
    assert_no_other_request(listener);
}

#[tokio::test]
async fn an_overdue_request_is_heard_out_and_not_sent_again() {
    let scene = Scene::new(1, &[]).await;
    let _operator = scene.operator();
    let (listener, mut stream) = first_request(&scene, true, "1s").await;
    tokio::select! {
        _ = scene.until("t", |status| waits_for(status, "AttemptOverdue")) => {}
        _ = listener.accept() => panic!("a second request came"),
    }
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
    scene.ends("t", Phase::Succeeded).await;
    assert_no_other_request(listener);
}
