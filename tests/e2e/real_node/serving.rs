//! PodTasks on real servers, which a checker calls all the while.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::future::{join_all, ready};
use futures::stream::FuturesUnordered;
use kube_tasks::Phase;
use kube_tasks::http::PodHttp;
use kube_tasks_testkit::{RealNode, eventually};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use super::restart::{MEMBERS, install, keys, write};
use crate::podtask::scene::Scene;

/// Runs `story`, and checks every 20 ms.
async fn checking(story: impl Future<Output = ()>, check: impl AsyncFn()) {
    let checks = async {
        let mut pace = tokio::time::interval(Duration::from_millis(20));
        loop {
            pace.tick().await;
            check().await;
        }
    };
    tokio::select! {
        () = story => {}
        () = checks => {}
    }
}

/// A container that listens on port 8080, but only after `seconds`.
fn slow_server(seconds: u32) -> Value {
    let script = format!("trap 'exit 0' TERM; sleep {seconds}; httpd -f -p 8080 & wait");
    let ports = json!([{"name": "admin", "containerPort": 8080}]);
    json!({"image": RealNode::BUSYBOX, "command": ["sh", "-c", script], "ports": ports})
}

/// The address of a pod that has gone answers nothing, not even with a refusal. A busy server may
/// drop the first packet, which is sent again after a second.
async fn listens(address: Ipv4Addr) -> bool {
    let connect = TcpStream::connect((address, 8080));
    matches!(tokio::time::timeout(Duration::from_secs(4), connect).await, Ok(Ok(_)))
}

async fn any_listens(addresses: impl IntoIterator<Item = Ipv4Addr>) -> bool {
    FuturesUnordered::from_iter(addresses.into_iter().map(listens)).any(ready).await
}

pub async fn etcd_keeps_its_quorum(node: &RealNode) -> Result<()> {
    let scene = Scene::on(node.cluster(), &["--allow-exec"]).await;
    let data = node.cluster().dir().join("members");
    install(node, &scene.namespace, &data).await?;
    let mut members = Vec::new();
    for name in MEMBERS {
        members.push(scene.pods().get(name).await?);
    }
    let http = PodHttp::builder().port("client").timeout(Duration::from_secs(5)).build()?;
    let starts = |name| std::fs::read_to_string(data.join(format!("{name}.starts"))).unwrap();
    let written = RefCell::default();

    let _operator = scene.operator();
    let story = async {
        let kill = json!({"exec": {"command": ["kill", "1"]}, "disruptive": true});
        scene.submit("t", json!({ "jobs": [kill] })).await;
        for name in MEMBERS {
            let before = Vec::len(&written.borrow());
            let is_back = || async {
                (starts(name) == "start\nstart\n" && Vec::len(&written.borrow()) > before)
                    .then_some(())
            };
            eventually(&format!("{name} to start again, and a write"), is_back).await.unwrap();
        }
        scene.ends("t", Phase::Succeeded).await;
    };
    // A member answers only once it has joined the others.
    let has_quorum = async || {
        let answers = join_all(members.iter().map(|it| http.get(it, "/version").send())).await;
        let errors = Vec::from_iter(answers.into_iter().filter_map(Result::err));
        assert!(errors.len() < 2, "the quorum is lost: {errors:?}");
    };
    tokio::select! {
        () = checking(story, has_quorum) => {}
        () = write(&http, &members, &written) => {}
    }

    let written = written.into_inner();
    for (name, member) in MEMBERS.into_iter().zip(&members) {
        let keys =
            eventually("a member's keys", || async { keys(&http, member).await.ok() }).await?;
        assert!(written.iter().all(|key| keys.contains(key)), "{name} lost a write");
        assert_eq!(starts(name), "start\nstart\n");
    }
    Ok(())
}

pub async fn slow_pods_with_no_probe_settle(node: &RealNode) -> Result<()> {
    let scene = Scene::on(node.cluster(), &[]).await;
    let addresses =
        ["db-0", "db-1"].map(|pod| node.reserve_address(&scene.namespace, pod).unwrap());
    let db = scene.workload("StatefulSet", "db", 2).container(slow_server(12));
    let db = db.container(json!({"readinessProbe": null})).create_as_it_is().await;
    let serving = async || join_all(addresses.map(listens)).await;
    eventually("both servers", || async { (serving().await == [true; 2]).then_some(()) }).await?;

    let _operator = scene.operator();
    let story = async {
        let old = scene.uids().await;
        scene.submit("t", db.restart()).await;
        for name in ["db-0", "db-1"] {
            scene
                .until_pod(name, "be replaced", |it| it.metadata.uid.as_ref() != old.get(name))
                .await;
            scene.waits("t", "Settling", name).await;
        }
        scene.ends("t", Phase::Succeeded).await;
    };
    checking(story, async || assert!(any_listens(addresses).await, "no pod serves")).await;
    assert_eq!(serving().await, [true; 2]);
    Ok(())
}

pub async fn a_single_replica_has_no_gap(node: &RealNode) -> Result<()> {
    let scene = Scene::on(node.cluster(), &[]).await;
    let web = scene.workload("Deployment", "web", 1).container(slow_server(3));
    let web = web.container(json!({"readinessProbe": {"failureThreshold": 5}}));
    let web = web.create_as_it_is().await;

    let _operator = scene.operator();
    let story = async {
        scene.run("t", web.restart(), Phase::Succeeded).await;
        assert_ne!(web.until_up(1).await, web.first);
    };
    // As a Service would: any pod that has the labels, is Ready and is not going.
    let one_serves = async || {
        let pods = web.pods().await;
        let ready = pods.iter().filter(|pod| kube_tasks::pods::is_ready(pod));
        let addresses = ready.filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok());
        assert!(any_listens(addresses).await, "no pod serves");
    };
    checking(story, one_serves).await;
    Ok(())
}

pub async fn a_budget_counts_a_pod_in_a_command(node: &RealNode) -> Result<()> {
    let scene = Scene::on(node.cluster(), &["--allow-exec"]).await;
    let data = node.cluster().dir().join("commands");
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 1, "timeoutSeconds": 5});
    let db = scene.namespace.stateful_set("db", 3).container("readinessProbe", probe);
    db.host_path(&data, "/data").create().await?;
    scene.add_budget("db", json!({"maxUnavailable": 1})).await;

    let _operator = scene.operator();
    let script = "cd /data; touch $HOSTNAME; until [ -e go ]; do sleep 0.2; done";
    let job = json!({"exec": {"command": ["sh", "-c", script]}, "disruptive": true});
    scene.start("t", json!({ "jobs": [job] })).await;
    eventually("the command", || async { data.join("db-0").exists().then_some(()) }).await?;
    assert_eq!(scene.try_eviction(node.cluster(), "db-1").await, 429);

    std::fs::write(data.join("go"), "")?;
    scene.ends("t", Phase::Succeeded).await;
    let has_room =
        || async { (scene.try_eviction(node.cluster(), "db-1").await == 201).then_some(()) };
    Ok(eventually("room in the budget", has_room).await?)
}
