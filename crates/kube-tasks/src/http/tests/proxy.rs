//! The proxy route, with a real `kube::Client` and a stand-in for the API server. The real one
//! does not proxy to loopback.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;

use super::server::{Reply, Server, closed_port, pod_at, reply};
use super::{assert_sent, assert_unsent, install_provider};
use crate::http::{ErrorKind, Method, PodHttp, PodHttpBuilder, StatusCode, Tls};

fn kube_client(api_server: SocketAddr) -> kube::Client {
    install_provider();
    let mut config = kube::Config::new(format!("http://{api_server}").parse().unwrap());
    config.default_retry = true;
    // No CAs, rather than the system's, which a build machine may lack.
    config.root_cert = Some(Vec::new());
    config.try_into().unwrap()
}

fn via(api_server: SocketAddr) -> PodHttpBuilder {
    PodHttp::builder().port(8080).via_api_server(kube_client(api_server))
}

fn failure(code: u16, message: &str) -> Reply {
    let status = json!({"kind": "Status", "apiVersion": "v1", "message": message, "code": code});
    reply(code, &status.to_string())
}

#[tokio::test]
async fn the_path_stays_under_the_pods_prefix() {
    let server = Server::start([reply(200, "ok")]).await;
    let (http, pod) = (via(server.address).build().unwrap(), server.pod());
    let response = http.post(&pod, "/%2e%2e/@?#").query("k", "a&b").json(&[1]).send().await;
    assert_eq!(response.unwrap().text().unwrap(), "ok");
    let https = via(server.address).tls(Tls::insecure()).build().unwrap();
    https.get(&pod, "").send().await.unwrap();

    let [post, get] = server.requests().try_into().unwrap();
    let pods = "/api/v1/namespaces/ns/pods";
    let path = "http:db-0:8080/proxy/%252e%252e/%40%3F%23?k=a%26b";
    assert!(post.starts_with(&format!("POST {pods}/{path} ")), "{post}");
    assert!(post.ends_with("\r\n\r\n[1]"), "{post}");
    assert!(get.starts_with(&format!("GET {pods}/https:db-0:8080/proxy/ ")), "{get}");
    assert!(!get.contains("transfer-encoding"), "{get}");
}

#[tokio::test]
async fn kube_does_not_repeat_a_request_that_it_otherwise_would() {
    for code in [429, 503, 504] {
        let replies = [reply(code, "busy"), reply(200, "")];
        let control = Server::start(replies.clone()).await;
        let plain = http::Request::post("/").body(Vec::new().into()).unwrap();
        kube_client(control.address).send(plain).await.unwrap();
        assert_eq!(control.requests().len(), 2);

        for (method, body) in [(Method::POST, "body"), (Method::POST, ""), (Method::GET, "")] {
            let server = Server::start(replies.clone()).await;
            let http = via(server.address).build().unwrap();
            let response = http
                .request(method, &server.pod(), "/")
                .max_response_bytes(0)
                .body(body)
                .send()
                .await;
            let status = response.unwrap().error_for_status().unwrap_err().status();
            assert_eq!((status, server.requests().len()), (StatusCode::from_u16(code).ok(), 1));
        }
    }
}

#[tokio::test]
async fn the_api_servers_failures_are_not_the_pods() {
    let dial =
        "error trying to reach service: dial tcp 127.0.0.1:8080: connect: connection refused";
    for (method, code, message, may_have_arrived) in [
        (Method::POST, 503, dial, false),
        (Method::GET, 503, dial, true),
        (Method::POST, 503, "error trying to reach service: EOF", true),
        (Method::POST, 404, r#"pods "db-0" not found"#, false),
        (Method::POST, 404, r#"secrets "db-0" not found"#, true),
        (Method::POST, 403, "a pod's own call was forbidden", true),
    ] {
        let server = Server::start([failure(code, message)]).await;
        let http = via(server.address).build().unwrap();
        let error = http.request(method, &server.pod(), "/").send().await.unwrap_err();
        assert_eq!((error.kind(), error.status()), (ErrorKind::Proxy, None));
        assert_eq!(error.may_have_arrived(), may_have_arrived, "{error}");
        assert!(error.to_string().trim_end_matches('”').ends_with(message));
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn only_a_failure_to_connect_surely_did_not_arrive() {
    let (_socket, address) = closed_port();
    let result = via(address).build().unwrap().post(&pod_at(address), "/").send().await;
    assert_unsent(result, ErrorKind::Connect);

    let server = Server::start([Reply::Cut(""), Reply::Hang("")]).await;
    let (http, pod) = (via(server.address).build().unwrap(), server.pod());
    assert_sent(http.post(&pod, "/").send().await, ErrorKind::Interrupted);
    assert_eq!(server.requests().len(), 1);
    let hung = http.post(&pod, "/").timeout(Duration::from_millis(100));
    assert_sent(hung.send().await, ErrorKind::Timeout);
}

#[tokio::test]
async fn a_body_over_the_limit_is_not_taken_for_the_end() {
    let server =
        Server::start([Reply::Cut("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf")]).await;
    let http = via(server.address).build().unwrap();
    assert_sent(
        http.post(&server.pod(), "/").max_response_bytes(1).send().await,
        ErrorKind::Interrupted,
    );
}

#[tokio::test]
async fn what_the_proxy_cannot_honour_is_refused() {
    let server = Server::start([reply(200, "")]).await;
    for builder in [
        via(server.address).bearer_token("token"),
        via(server.address).tls(Tls::with_ca("pem")),
        via(server.address).tls(Tls::insecure().identity("pem", "pem")),
    ] {
        assert_unsent(builder.build(), ErrorKind::Invalid);
    }

    let (http, pod) = (via(server.address).build().unwrap(), server.pod());
    let (mut misnamed, mut misplaced) = (pod.clone(), pod.clone());
    misnamed.metadata.name = Some("db-0/../db-1".into());
    misplaced.metadata.namespace = Some("..".into());
    for request in [
        http.post(&pod, "/../../db-1/proxy"),
        http.post(&pod, "/").segment("a/b"),
        http.post(&pod, "/").bearer_token("token"),
        http.post(&pod, "/").header("Impersonate-User", "someone"),
        http.post(&pod, "/").header("Idempotency-Key", "1"),
        http.post(&misnamed, "/"),
        http.post(&misplaced, "/"),
    ] {
        assert_unsent(request.send().await, ErrorKind::Invalid);
    }
    assert_eq!(server.connections(), 0);
}
