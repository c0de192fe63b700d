//! What a real node cannot be made to do, or only slowly.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, Config, ResourceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use super::ending::redact;
use super::{Exec, ExecOutput, connect};
use crate::Result;
use crate::error::ErrorKind;

const HOUR: Duration = Duration::from_hours(1);
const IDLE_LIMIT: Duration = Duration::from_secs(20);

fn pod() -> Pod {
    let pod = json!({
        "metadata": {"name": "db-0", "namespace": "test"},
        "spec": {"containers": [{"name": "a"}, {"name": "b"}], "initContainers": [{"name": "c"}]},
    });
    serde_json::from_value(pod).unwrap()
}

async fn run(client: &Client) -> Result<ExecOutput> {
    Exec::new(["login", "hunter2"]).run(client, &pod(), HOUR).await
}

/// A runtime that is silent for `silence` behind an idle limit, and then sends `status`. It is all
/// in memory, because a paused clock would jump while bytes are in a socket.
fn runtime(silence: Duration, status: Value) -> Client {
    let connect = move |request: http::Request<kube::client::Body>| {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::spawn(serve(far, silence, status.clone()));
        async move {
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(near)).await?;
            tokio::spawn(connection.with_upgrades());
            let (mut head, body) = request.into_parts();
            head.headers.insert("host", "runtime".parse().unwrap());
            sender.send_request(http::Request::from_parts(head, body)).await
        }
    };
    Client::new(tower::service_fn(connect), "test")
}

async fn serve(stream: DuplexStream, silence: Duration, status: Value) {
    #[allow(clippy::result_large_err, reason = "tungstenite chooses the type")]
    let agree = |request: &Request, mut response: Response| {
        let protocol = &request.headers()["sec-websocket-protocol"];
        response.headers_mut().insert("sec-websocket-protocol", protocol.clone());
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(stream, agree).await.unwrap();
    // Kubernetes' server answers a ping without counting it as a sign of life.
    let mut messages = (&mut socket).filter(|it| ready(!matches!(it, Ok(Message::Ping(_)))));
    let until_idle =
        async { while let Ok(Some(_)) = timeout(IDLE_LIMIT, messages.next()).await {} };
    if timeout(silence, until_idle).await.is_err() && !status.is_null() {
        socket.send(Message::binary(format!("\x03{status}"))).await.unwrap();
        // Unlike TCP, a closed pipe would fail a ping that crosses the status.
        while let Some(Ok(_)) = socket.next().await {}
    }
}

fn exited(code: &str) -> Value {
    let causes = json!([{"reason": "ExitCode", "message": code}]);
    json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}})
}

#[tokio::test(start_paused = true)]
async fn half_an_hour_of_silence_outlasts_an_idle_limit_of_twenty_seconds() {
    let (start, silence) = (Instant::now(), Duration::from_mins(30));
    assert_eq!(run(&runtime(silence, exited("3"))).await.unwrap().code, 3);
    assert!(start.elapsed() >= silence);
}

#[tokio::test(start_paused = true)]
async fn an_end_with_no_exit_code_is_unknown() {
    let lost = json!({"status": "Failure", "message": "lost hunter2"});
    for status in [Value::Null, json!({}), json!("garbage"), exited("0"), exited("x"), lost] {
        let error = run(&runtime(Duration::ZERO, status.clone())).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unknown, "{status}");
        assert!(!error.to_string().contains("hunter2"));
    }
    assert_eq!(run(&runtime(2 * HOUR, exited("3"))).await.unwrap_err().kind, ErrorKind::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_program_that_runc_or_crun_cannot_start_is_named() {
    for (cause, why) in [
        (
            r#"exec failed: unable to start container process: exec: "login": executable file not found in $PATH"#,
            "not found",
        ),
        (
            r#"exec failed: unable to start container process: exec: "login": permission denied"#,
            "not executable",
        ),
        ("executable file `login` not found in $PATH: No such file or directory", "not found"),
        ("open executable: Operation not permitted", "not executable"),
    ] {
        let message =
            format!("failed to start exec \"1\": OCI runtime exec failed: {cause}: unknown");
        let error = run(&runtime(Duration::ZERO, json!({"message": message}))).await.unwrap_err();
        let expected = format!("the program \"login\" is {why} in the container");
        assert_eq!((error.kind, error.to_string()), (ErrorKind::Terminal, expected));
    }
}

async fn loopback() -> (TcpListener, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
    assert!(config.default_retry);
    (listener, config.try_into().unwrap())
}

async fn refuse(listener: TcpListener, code: u16, body: &str, requests: Arc<AtomicUsize>) {
    while let Ok((stream, _)) = listener.accept().await {
        let mut lines = BufReader::new(stream).lines();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        requests.fetch_add(1, Ordering::SeqCst);
        let reply = format!("HTTP/1.1 {code} No\r\nconnection: close\r\n\r\n{body}");
        lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
    }
}

#[tokio::test]
async fn a_refused_upgrade_is_sent_once_and_retryable_only_if_nothing_started() {
    for (code, body, kind) in [
        (403, "hunter2 is denied", ErrorKind::Terminal),
        (404, "pod does not exist", ErrorKind::NoEffect),
        (429, "", ErrorKind::NoEffect),
        (500, "error dialing backend: refused", ErrorKind::NoEffect),
        (500, "container not found (\"a\")", ErrorKind::NoEffect),
        (500, "unexpected EOF", ErrorKind::Unknown),
        (503, "upstream reset", ErrorKind::Unknown),
        (504, "", ErrorKind::Unknown),
    ] {
        let ((listener, client), requests) = (loopback().await, Arc::default());
        tokio::spawn(refuse(listener, code, body, Arc::clone(&requests)));
        let error = run(&client).await.unwrap_err();
        assert_eq!((error.kind, requests.load(Ordering::SeqCst)), (kind, 1), "{code} {body}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_connection_that_was_never_made_is_retryable() {
    // Bound, so that the port stays ours, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let config = Config::new(format!("http://{}", socket.local_addr().unwrap()).parse().unwrap());
    assert_eq!(run(&config.try_into().unwrap()).await.unwrap_err().kind, ErrorKind::NoEffect);
}

#[tokio::test]
async fn an_unanswered_upgrade_times_out_as_unknown() {
    let (_listener, client) = loopback().await;
    let error = Exec::new(["true"]).run(&client, &pod(), Duration::from_millis(50)).await;
    assert_eq!(error.unwrap_err().kind, ErrorKind::Unknown);
}

#[test]
fn the_container_is_the_named_one_or_the_default_or_the_first() {
    let mut pod = pod();
    assert_eq!(connect::choose_container(&pod, None).unwrap(), "a");
    pod.annotations_mut().insert("kubectl.kubernetes.io/default-container".into(), "b".into());
    assert_eq!(connect::choose_container(&pod, None).unwrap(), "b");
    assert_eq!(connect::choose_container(&pod, Some("c")).unwrap(), "c");
    let error = connect::choose_container(&pod, Some("d")).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Terminal);
    assert_eq!(error.to_string(), "the pod has no container \"d\", only a, b, c");
}

#[test]
fn arguments_stay_out_of_text() {
    let exec = Exec::new(["/bin/login", "--password=hunter\"2é"]);
    assert!(!format!("{exec:?}").contains("hunter"));
    let quoted = r#"exec: "/bin/login" hunter\"2é: not found"#;
    assert_eq!(redact(quoted, &exec.argv), r#"exec: "/*/*" *\"*: not found"#);
    assert_eq!(redact("GET /exec?command=%3Dhunter", &exec.argv), "GET /exec?");
}
