use std::time::Duration;

use super::server::{Reply, Server, closed_port, reply};
use super::{assert_sent, assert_unsent};
use crate::http::{ErrorKind, UrlHttp};

#[tokio::test]
async fn a_url_is_sent_as_it_stands_and_can_be_extended() {
    let (server, http) = (Server::start([reply(200, "ok")]).await, UrlHttp::new());
    let base = format!("http://localhost:{}", server.address.port());
    for (request, line) in [
        (http.get(&base), "GET / "),
        (http.get(format!("{base}?a=b")), "GET /?a=b "),
        (http.get(format!("{base}/a%2Fb//c/?x=%20&y#part")), "GET /a%2Fb//c/?x=%20&y "),
        (http.post(&base).segment("a b").query("k", 1), "POST /a%20b?k=1 "),
        (http.post(format!("{base}/v1?x=1")).segment("a").query("k", 1), "POST /v1/a?x=1&k=1 "),
    ] {
        assert_eq!(request.send().await.unwrap().text().unwrap(), "ok");
        let received = server.requests().pop().unwrap();
        assert!(received.starts_with(line), "{received}");
        assert!(received.contains("host: localhost:"), "{received}");
    }
}

#[tokio::test]
async fn an_unusable_url_is_refused_without_being_quoted() {
    let (server, http) = (Server::start([reply(200, "ok")]).await, UrlHttp::new());
    let address = server.address;
    for (url, cause) in [
        (String::new(), "unusable"),
        ("/path?hunter2".to_owned(), "http:// or https://"),
        (format!("ftp://{address}/"), "http:// or https://"),
        (format!("http://me:hunter2@{address}/"), "user name"),
        (format!("http://{address}/a b?hunter2"), "unusable"),
        (format!("https://{address}/?hunter2"), "no TLS settings"),
    ] {
        let text = assert_unsent(http.get(&url).send().await, ErrorKind::Invalid);
        assert!(text.contains(cause) && !text.contains("hunter2"), "{url}: {text}");
    }
    assert_unsent(http.get(format!("http://{address}")).port(1).send().await, ErrorKind::Invalid);
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn failures_say_whether_the_request_may_have_arrived() {
    let (http, (_socket, closed)) = (UrlHttp::new(), closed_port());
    let refused = http.post(format!("http://{closed}/a?hunter2")).send().await;
    let text = assert_unsent(refused, ErrorKind::Connect);
    assert!(text.starts_with(&format!("POST http://{closed}/a: cannot connect")), "{text}");

    let server = Server::start([Reply::Hang("")]).await;
    let request = http.post(format!("http://{}", server.address));
    assert_sent(request.timeout(Duration::from_secs(1)).send().await, ErrorKind::Timeout);
}
