//! The stand-in answers as three real nodes of Cassandra 5.0.9 did.
//!
//! The recording supplies when each job ended, and the faults that came from outside. The stand-in
//! has to work out every answer.

use std::collections::HashMap;
use std::time::Duration;

use kube_tasks::http::{Response, UrlHttp};
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::Node;
use serde::Deserialize;
use serde_json::{Value, json};

use super::upstream::fixtures;

#[derive(Debug, Deserialize)]
struct Exchange {
    case: String,
    node: usize,
    method: String,
    path: String,
    request_content_type: Option<String>,
    body: Option<String>,
    status: u16,
    response_content_type: Option<String>,
    response_body: String,
}

/// Does to a node what was done to the real one before the request on this line.
fn disturb(node: &Node, line: usize) {
    let fail = |why| node.fail_jobs(1, &format!("java.lang.RuntimeException: {why}"));
    match line {
        49 | 262 | 268 | 329 | 340 => node.set_down(true),
        50 | 266 | 270 | 313 | 333 => node.restart(),
        274 => node.wipe(),
        282 | 295 => fail("a person stopped the compaction"),
        302 | 304 => fail("another node is moving"),
        322 => {
            node.wipe();
            fail("a stream broke");
        }
        // A compaction that outlasts the server's patience.
        334 => {
            node.hold();
            node.set_patience(Duration::from_millis(200));
        }
        _ => {}
    }
}

/// Lets a job run for as long as the real one did.
fn pace(node: &Node, real: &Exchange) {
    let job = serde_json::from_str::<Value>(&real.response_body).unwrap_or_default();
    let blocks = real.method == "POST" && real.status == 200 && !real.path.ends_with("/drain");
    if real.status == 202 {
        node.hold();
    } else if blocks || job["status"].as_str().is_some_and(|status| status != "WAITING") {
        node.release();
    }
}

async fn send(node: &Node, real: &Exchange, path: &str) -> Response {
    let (http, url) = (UrlHttp::new(), format!("http://{}{path}", node.address()));
    let mut request = if real.method == "POST" { http.post(url) } else { http.get(url) };
    if let Some(kind) = &real.request_content_type {
        request = request.header("content-type", kind);
    }
    if let Some(body) = &real.body {
        request = request.body(body.as_str());
    }
    let end_drain = async {
        if path.ends_with("/drain") {
            eventually("the drain", || async { node.is_drained().then_some(()) }).await.unwrap();
            node.release();
        }
    };
    tokio::join!(request.send(), end_drain).0.unwrap()
}

/// The members and types of a value. A list has the shape of its first item.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().map(|(key, it)| (key.clone(), shape(it))).collect()
        }
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::String(_) => "string".into(),
        Value::Number(_) => "number".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Null => Value::Null,
    }
}

/// The shape of an answer, and the values that a client acts on.
fn gist(body: &str) -> Value {
    let Ok(mut body @ Value::Object(_)) = serde_json::from_str(body) else {
        let is_id = body.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        return json!({"id": is_id, "ok": body == "OK", "empty": body.is_empty()});
    };
    if let Some(Value::Array(nodes)) = body.get_mut("entity") {
        nodes.retain(|node| node["IS_LOCAL"] == "true");
    }
    if let Some(Value::Array(features)) = body.get_mut("features") {
        features.sort_by_key(Value::to_string);
    }
    let before = |text: &Value, mark| Some(text.as_str()?.split(mark).next()?.to_owned());
    json!({
        "shape": shape(&body),
        "features": body["features"],
        "job": [body["type"], body["status"], body["end_time"] == "0"],
        "exception": before(&body["error"], ':'),
        "state": before(&body["entity"][0]["STATUS_WITH_PORT"], ','),
    })
}

#[tokio::test]
#[ignore = "needs upstream's files in UPSTREAM_FIXTURES"]
async fn upstream_recording_is_answered_alike_by_the_stand_in() {
    let file =
        fixtures().expect("UPSTREAM_FIXTURES is not set").join("management-api.recorded.jsonl");
    let text = std::fs::read_to_string(file).unwrap();
    assert_eq!(text.lines().count(), 340, "`disturb` goes by the lines of another recording");
    let mut nodes = Vec::new();
    for (datacenter, peers) in
        [("dc1", [-i64::MAX, 1000]), ("dc1", [0, 1000]), ("dc2", [-i64::MAX, 0])]
    {
        let node = Node::listen(String::new(), 0, None).await.unwrap();
        node.set_datacenter(datacenter);
        node.add_peers(peers);
        nodes.push(node);
    }

    let (mut our_ids, mut differences) = (HashMap::<String, String>::new(), Vec::new());
    for (line, real) in (1..).zip(text.lines()) {
        let real: Exchange = serde_json::from_str(real).unwrap();
        let node = &nodes[real.node - 1];
        disturb(node, line);
        pace(node, &real);
        let known = real.path.split_once("job_id=").and_then(|(_, id)| our_ids.get_key_value(id));
        let path =
            known.map_or(real.path.clone(), |(theirs, ours)| real.path.replace(theirs, ours));
        let reply = send(node, &real, &path).await;

        let kind = reply.headers().get("content-type").map(|kind| kind.to_str().unwrap());
        let body = reply.text().unwrap();
        let ours = json!([reply.status().as_u16(), kind, gist(&body)]);
        let theirs = json!([real.status, real.response_content_type, gist(&real.response_body)]);
        if ours != theirs {
            differences.push(format!("line {line} ({}): {ours}, not {theirs}", real.case));
        }
        if real.status == 202 {
            our_ids.insert(real.response_body, body);
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
