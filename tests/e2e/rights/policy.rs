//! To create a task, a person needs the rights that it uses.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::site::{Site, User, refused, schedule, task};
use crate::harness::printed_crds;
use crate::podtask::scene::{PROGRAM, get};

const CREATE: [&str; 2] = ["create podtasks", "create podtaskschedules"];
const ON_PODS: [&str; 5] = [
    "create pods/exec",
    "get,create,update,patch,delete pods/proxy",
    "create pods/eviction",
    "delete pods",
    "create jobs",
];

/// The work as a task and as a schedule.
fn both(spec: &Value) -> [DynamicObject; 2] {
    [task("t", spec.clone()), schedule("s", spec.clone())]
}

#[tokio::test]
async fn a_request_to_a_pod_needs_the_right_to_send_it() {
    let site = Site::new(1, &[], &[]).await;
    let _operator = site.operator();
    let erase = json!({"jobs": [{"http": {"port": "admin", "method": "post", "path": "/v3/kv/deleterange"}}]});
    let reader = site.user("reader", &[CREATE[0], "get pods/proxy"]).await;
    refused(reader.create(&task("erase", erase.clone())).await, "create pods/proxy");
    reader.create(&task("read", json!({"jobs": [get("/read")]}))).await.unwrap();
    site.ends("read", Phase::Succeeded).await;
    assert_eq!(site.web.lines(), ["GET /read"]);

    let writer = site.user("writer", &[CREATE[1], "create pods/proxy"]).await;
    let mut often = schedule("s", erase);
    often.data["spec"]["schedule"] = json!("* * * * * *");
    writer.create(&often).await.unwrap();
    let sent = || async { site.web.lines().into_iter().find(|it| it.starts_with("POST /v3")) };
    eventually("the schedule's task", sent).await.unwrap();
}

#[tokio::test]
async fn an_installation_can_lend_its_rights() {
    let site = Site::new(1, &[], &["--lend-rights"]).await;
    let _operator = site.operator();
    let user = site.user("user", &CREATE).await;
    user.create(&task("t", json!({"jobs": [get("/a")]}))).await.unwrap();
    site.ends("t", Phase::Succeeded).await;
}

#[tokio::test]
async fn the_policy_holds_only_where_its_operator_serves() {
    let (_site, cluster) = (Site::new(0, &[], &[]).await, Cluster::shared().await.unwrap());
    let elsewhere = cluster.namespace("elsewhere").await.unwrap();
    let user = User::new(&elsewhere, "user", &CREATE).await;
    user.try_out(&task("t", json!({"jobs": [get("/a")]}))).await.unwrap();
}

#[tokio::test]
async fn each_method_and_each_deletion_needs_its_own_verb() {
    let site = Site::new(0, &[], &[]).await;
    let user = site.user("user", &[CREATE[0], CREATE[1], "create pods/eviction"]).await;
    let request = |method: &str| json!({"http": {"port": 80, "method": method}});
    for (job, right) in [
        (request("Get"), "get pods/proxy"),
        (request("POST"), "create pods/proxy"),
        (request("put"), "update pods/proxy"),
        (request("PATCH"), "patch pods/proxy"),
        (request("DELETE"), "delete pods/proxy"),
        (json!({"restart": {"outdated": true}}), "delete pods"),
        (json!({"steps": [{"restart": {}}], "repair": true}), "delete pods"),
        (json!({"restart": {}, "ignoreDisruptionBudgets": true}), "delete pods"),
    ] {
        for object in both(&json!({"jobs": [{"restart": {}}, job]})) {
            refused(user.try_out(&object).await, right);
        }
    }
    let plain = json!({"jobs": [{"restart": {"outdated": false}, "repair": false}]});
    user.try_out(&task("t", plain)).await.unwrap();
}

#[tokio::test]
async fn the_largest_task_is_checked_to_its_last_secret() {
    let site = Site::new(0, &[], &[]).await;
    let using = |count: usize| {
        let read = |n| json!({"exec": {"command": ["cat"], "stdinFrom": {"secret": format!("s{n}"), "key": "k"}}});
        let job = |n| json!({"steps": vec![read(0); 16], "finally": vec![read(n % count); 16]});
        let mut jobs: Vec<_> = (0..93).map(job).collect();
        let methods = ["GET", "POST", "PUT", "PATCH", "DELETE"];
        jobs.extend(methods.map(|method| json!({"http": {"port": 80, "method": method}})));
        jobs.extend([json!({"restart": {"outdated": true}}), json!({"job": {"template": {}}})]);
        task("t", json!({ "jobs": jobs }))
    };
    let with =
        async |name, secrets| site.user(name, &[&CREATE[..], &ON_PODS, &[secrets]].concat()).await;
    let nine = with("nine", "get secrets s0 s1 s2 s3 s4 s5 s6 s7 s8").await;
    nine.try_out(&using(9)).await.unwrap();
    refused(nine.try_out(&using(10)).await, "get secrets named s9");
    let eleven = with("eleven", "get secrets s0 s1 s2 s3 s4 s5 s6 s7 s8 s9 s10").await;
    eleven.try_out(&using(10)).await.unwrap();
    refused(eleven.try_out(&using(11)).await, "more than 10");
    with("all", "get secrets").await.try_out(&using(50)).await.unwrap();
}

/// The fields that only say where, when or how carefully an action runs.
const INERT: &str = "target after canary concurrencyPolicy dryRun maxInFlight maxUnavailable \
    notBefore ownedByTarget pauseBetweenPods priority retries retryDelay settle stopAfterFailures \
    timeouts ttlAfterFailed ttlAfterFinished windows zoneLabel zonePolicy pool shardLabel \
    name names zones selector last one readOnly result \
    approval repair ignoreDisruptionBudgets repeatable disruptive discardOutput";
/// The fields that hold actions.
const PLACES: [&str; 7] = ["jobs", "steps", "finally", "gate", "pods", "lastIf", "onlyIf"];

/// The least value that `schema` takes, with the fields of `path` in it.
fn sample(schema: &Value, path: &[&str]) -> Value {
    let entries = &schema["additionalProperties"];
    match schema["type"].as_str() {
        Some("array") => json!([sample(&schema["items"], path)]),
        Some("object") if entries.is_object() => json!({"x": sample(entries, path)}),
        Some("object") => {
            let field = |name: &str, rest| (name.into(), sample(&schema["properties"][name], rest));
            let required = schema["required"].as_array().into_iter().flatten();
            let mut fields: serde_json::Map<_, _> =
                required.map(|name| field(name.as_str().unwrap(), &[])).collect();
            fields.extend(path.split_first().map(|(name, rest)| field(name, rest)));
            // The CRD's own rules.
            if fields.contains_key("finally") || fields.get("pods").is_some_and(Value::is_object) {
                fields.insert("restart".into(), json!({}));
            }
            if fields.contains_key("tls") {
                fields.insert("scheme".into(), json!("HTTPS"));
            }
            fields.into()
        }
        _ => json!("x"),
    }
}

/// The path of each field that is not known to be inert, and of each reference to a Secret in it.
fn acting<'a>(schema: &'a Value, path: &[&'a str], found: &mut Vec<Vec<&'a str>>) {
    let inner = [&schema["items"], &schema["additionalProperties"]];
    let schema = inner.into_iter().find(|it| it.is_object()).unwrap_or(schema);
    let is_in_action = path.iter().any(|name| !PLACES.contains(name));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        if !is_in_action
            && (INERT.split_whitespace().any(|it| it == name)
                || (path, &**name) == (&["gate"], "pods"))
        {
            continue;
        }
        let path = [path, &[name]].concat();
        if name.to_lowercase().contains("secret") || !(is_in_action || PLACES.contains(&&**name)) {
            found.push(path.clone());
        }
        acting(field, &path, found);
    }
}

#[tokio::test]
async fn every_field_of_the_crd_that_can_act_has_a_rule() {
    let (site, cluster) = (Site::new(0, &[], &[]).await, Cluster::shared().await.unwrap());
    let crds = json!(printed_crds(cluster, PROGRAM));
    let crd = crds.as_array().unwrap().iter().find(|it| it["spec"]["names"]["kind"] == "PodTask");
    let schema = &crd.unwrap()["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let (schema, mut paths) = (&schema["properties"]["spec"], Vec::new());
    acting(schema, &[], &mut paths);
    // The CRD refuses it.
    paths.retain(|path| !path.ends_with(&["finally", "restart"]));

    let nothing = site.user("nothing", &CREATE).await;
    let pods = site.user("pods", &[&CREATE[..], &ON_PODS].concat()).await;
    let all = site.user("all", &[&CREATE[..], &ON_PODS, &["get secrets x"]].concat()).await;
    let mut named = BTreeSet::new();
    for path in &paths {
        let mut spec = sample(schema, path);
        if path[0] == "gate" {
            spec["jobs"] = json!([{"restart": {}}]);
        }
        let action = path.iter().find(|name| !PLACES.contains(name)).unwrap();
        let (user, right) = match (*action, path.last() == Some(action)) {
            (_, false) => (&pods, "get secrets named x"),
            ("exec", _) => (&nothing, "create pods/exec"),
            ("http", _) => (&nothing, "get pods/proxy"),
            ("restart", _) => (&nothing, "create pods/eviction"),
            ("job", _) => (&nothing, "create jobs"),
            _ => panic!("{path:?} needs a rule in the policy, or a place among the inert fields"),
        };
        for object in both(&spec) {
            refused(user.try_out(&object).await, right);
            all.try_out(&object).await.unwrap();
        }
        named.insert(right);
    }
    assert_eq!(named.len(), 5, "{paths:?}");
}
