use std::time::Duration;

use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::server::{Reply, Server, closed_port, pod_at, reply};
use super::{assert_sent, assert_unsent};
use crate::http::{ErrorKind, Method, PodHttp, StatusCode};

const HALF_AN_ANSWER: &str = "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf";

fn client() -> PodHttp {
    PodHttp::builder().port("admin").build().unwrap()
}

#[tokio::test]
async fn sends_every_part_and_reads_json() {
    let server = Server::start([reply(202, r#"{"id":7}"#)]).await;
    let http = PodHttp::builder().port("admin").header("x-a", "old").header("x-b", "kept");
    let (http, pod) = (http.bearer_token("token\n").build().unwrap(), server.pod());

    // Spawned, since a handler's future must be `Send`.
    let call = tokio::spawn(async move {
        let request = http.post(&pod, "v1/ops").segment("a/b c").query("k&", "é=+#").query("n", 2);
        request.header("X-A", "new").json(&json!({"full": true})).send().await
    });
    let response = call.await.unwrap().unwrap().error_for_status().unwrap();
    assert_eq!(response.json::<Value>().unwrap(), json!({"id": 7}));
    assert_sent(response.json::<u32>(), ErrorKind::Decode);

    let request = &server.requests()[0];
    let lines: Vec<_> = request.lines().collect();
    assert_eq!(lines[0], "POST /v1/ops/a%2Fb%20c?k%26=%C3%A9%3D%2B%23&n=2 HTTP/1.1");
    for line in [
        "x-a: new",
        "x-b: kept",
        "authorization: Bearer token",
        "content-type: application/json",
        r#"{"full":true}"#,
    ] {
        assert!(lines.contains(&line), "{line} in {request}");
    }
    assert!(!request.contains("old"));
}

#[tokio::test]
async fn reaches_an_ipv6_pod() {
    let Ok(listener) = TcpListener::bind("[::1]:0").await else {
        return eprintln!("skipped: no IPv6 loopback");
    };
    let server = Server::on(listener, None, [reply(200, "six")]);
    assert_eq!(client().get(&server.pod(), "").send().await.unwrap().text().unwrap(), "six");
}

#[tokio::test]
async fn clones_reuse_one_connection() {
    let (server, http) = (Server::start([reply(200, "ok")]).await, client());
    for _ in 0..5 {
        http.clone().post(&server.pod(), "/").send().await.unwrap();
    }
    assert_eq!((server.requests().len(), server.connections()), (5, 1));
    assert!(server.requests()[0].contains("content-length: 0\r\n"));
}

#[tokio::test]
async fn connections_are_kept_to_the_latest_pods_only() {
    let (first, http) = (Server::start([reply(200, "")]).await, client());
    let mut others = Vec::new();
    let room = crate::http::direct::ADDRESSES;
    for (pods_between, connections) in [(0, 1), (room - 1, 1), (room, 2)] {
        for _ in 0..pods_between {
            let other = Server::start([reply(200, "")]).await;
            http.get(&other.pod(), "/").send().await.unwrap();
            others.push(other);
        }
        http.get(&first.pod(), "/").send().await.unwrap();
        assert_eq!(first.connections(), connections);
    }
}

#[tokio::test]
async fn a_failure_is_sent_once_and_quoted_briefly() {
    for code in [404, 429, 500, 503, 504] {
        let server = Server::start([reply(code, &"busy ".repeat(9000))]).await;
        let response = client().post(&server.pod(), "/op").send().await.unwrap();
        let error = response.error_for_status().unwrap_err();
        assert_eq!(error.status().map(|status| status.as_u16()), Some(code));

        let text = assert_sent::<()>(Err(error), ErrorKind::Status);
        assert!(text.starts_with(&format!("POST /op on pod db-0: {code} ")), "{text}");
        assert!(text.contains(": “busy busy") && text.ends_with("...”") && text.len() < 600);
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let moved = "HTTP/1.1 307 X\r\nlocation: /new\r\ncontent-length: 0\r\n\r\n";
    let server = Server::start([Reply::Raw(moved.into())]).await;
    let response = client().post(&server.pod(), "/old").send().await.unwrap();
    assert_eq!(response.headers()["location"], "/new");
    let status = response.error_for_status().unwrap_err().status();
    assert_eq!((status, server.requests().len()), (Some(StatusCode::TEMPORARY_REDIRECT), 1));
}

#[tokio::test]
async fn a_cut_on_a_reused_connection_is_not_retried() {
    for method in [Method::GET, Method::POST] {
        for written in ["", HALF_AN_ANSWER] {
            let server = Server::start([reply(200, ""), Reply::Cut(written), reply(200, "")]).await;
            let (http, pod) = (client(), server.pod());
            http.get(&pod, "/").send().await.unwrap();
            let result = http.request(method.clone(), &pod, "/").send().await;
            assert_sent(result, ErrorKind::Interrupted);
            assert_eq!((server.requests().len(), server.connections()), (2, 1));
        }
    }
}

#[tokio::test]
async fn the_timeout_covers_the_head_and_the_body() {
    for written in ["", HALF_AN_ANSWER] {
        let server = Server::start([Reply::Hang(written)]).await;
        let (http, pod) = (client(), server.pod());
        let result = http.post(&pod, "/").timeout(Duration::from_millis(500)).send().await;
        assert!(assert_sent(result, ErrorKind::Timeout).ends_with("within 500ms"));
    }
}

#[tokio::test]
async fn a_request_may_outlast_the_timeout_of_its_client() {
    let server = Server::start([reply(200, "")]).await;
    let http = PodHttp::builder().port("admin").timeout(Duration::ZERO).build().unwrap();
    assert!(http.get(&server.pod(), "/").timeout(Duration::MAX).send().await.is_ok());
}

#[tokio::test]
async fn a_body_over_the_limit_keeps_its_status() {
    let server = Server::start([reply(200, &"x".repeat(2 << 20)), reply(200, "12345")]).await;
    let (http, pod) = (client(), server.pod());
    let response = http.get(&pod, "/").send().await.unwrap().error_for_status().unwrap();
    assert!(assert_sent(response.text(), ErrorKind::TooLarge).ends_with("1048576 bytes"));

    let exact = http.get(&pod, "/").max_response_bytes(5).send().await.unwrap();
    assert_eq!(exact.bytes().unwrap(), b"12345");
    let over = http.get(&pod, "/").max_response_bytes(4).send().await.unwrap();
    assert_sent(over.json::<u32>(), ErrorKind::TooLarge);
}

#[tokio::test]
async fn a_body_over_the_limit_is_not_taken_for_the_end() {
    let server = Server::start([Reply::Cut(HALF_AN_ANSWER), Reply::Endless]).await;
    let (http, pod) = (client(), server.pod());
    assert_sent(http.post(&pod, "/").max_response_bytes(1).send().await, ErrorKind::Interrupted);
    let endless = http.post(&pod, "/").max_response_bytes(1).timeout(Duration::from_millis(300));
    assert_sent(endless.send().await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_refused_connection_surely_did_not_arrive() {
    let (_socket, address) = closed_port();
    let result = client().post(&pod_at(address), "/").send().await;
    assert!(assert_unsent(result, ErrorKind::Connect).contains("refused"));
}

#[tokio::test]
async fn an_unusable_pod_or_request_sends_nothing() {
    let (server, http) = (Server::start([reply(200, "")]).await, client());
    for (phase, ip) in [("Pending", ""), ("Running", "localhost"), ("Failed", "127.0.0.1")] {
        let mut pod = server.pod();
        pod.status = serde_json::from_value(json!({"phase": phase, "podIP": ip})).unwrap();
        assert_unsent(http.post(&pod, "/").send().await, ErrorKind::NoAddress);
    }
    let pod = server.pod();
    assert_unsent(http.post(&pod, "/").port("other").send().await, ErrorKind::NoPort);
    for request in [
        http.post(&pod, "/a/../b"),
        http.post(&pod, "/a").segment(""),
        http.post(&pod, "/").query("long", "x".repeat(70_000)),
        http.post(&pod, "/").header("x-a", "1\r\nx-b: 2"),
        http.post(&pod, "/").header("Content-Length", "0").body("more"),
        http.post(&pod, "/").bearer_token("\n"),
        http.post(&pod, "/").json(&std::collections::BTreeMap::from([((1, 2), 3)])),
        http.request(Method::CONNECT, &pod, "/"),
    ] {
        assert_unsent(request.send().await, ErrorKind::Invalid);
    }
    assert_unsent(PodHttp::builder().build(), ErrorKind::Invalid);
    assert_eq!(server.connections(), 0);
}
