//! An SRE's day with a real etcd, whose pods have no label for their role.

use std::cell::{Cell, RefCell};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube_tasks::http::PodHttp;
use kube_tasks_testkit::{RealNode, Signal, eventually};
use serde_json::{Value, json};

use super::site::Site;
use crate::kubectl::plugin::{Said, has_row};
use crate::real_node::restart::{MEMBERS, install, keys};

const TOOLS: &str = r#"
ask() { wget -qO- --post-data "$2" "http://$IP:2379/v3/$1"; }
field() { grep -o "\"$1\":\"[0-9]*\"" | cut -d'"' -f4; }
status=$(ask maintenance/status {}) || exit 2
me=$(echo "$status" | field member_id)
leads() { [ "$(echo "$status" | field leader)" = "$me" ]; }
"#;

const HAND_OVER: &str = r#". /data/tools
echo $HOSTNAME >>/data/order
leads || exit 0
heir=$(ask cluster/member/list {} | field ID | grep -v $me | head -1)
ask maintenance/transfer-leadership "{\"targetID\":\"$heir\"}" && echo $HOSTNAME >>/data/hand-overs"#;

const BACK_UP: &str = r#"echo $HOSTNAME >>/data/backups; echo copying
until [ -e /data/go ]; do sleep 0.2; done
. /data/tools; ask maintenance/snapshot {} >/data/$HOSTNAME.db && echo $HOSTNAME.db"#;

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_queries_restarts_and_backs_up_etcd() -> Result<()> {
    RealNode::run(async |node| {
        let site = Site::new(node).await;
        install(node, &site.scene.namespace, &site.data).await?;
        std::fs::write(site.data.join("tools"), TOOLS)?;
        let operator = site.scene.operator();
        restarts_the_leader_last(&site).await?;
        operator.kill()?;
        backs_up_one_follower(&site).await
    })
    .await
}

/// The leader and the term, from all pods' answers through `jq`.
async fn leader(site: &Site<'_>) -> Result<(String, u64)> {
    let mut query =
        site.command("run sts/db --read-only -o jsonl", r#". /data/tools; echo "$status""#);
    let mut query = query.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut jq = std::process::Command::new("jq");
    let filter = "map(.status = (.stdout | fromjson)) | {pods: map(.pod), codes: map(.exitCode)} + \
                  (.[] | select(.status.leader == .status.header.member_id) | {leader: .pod, term: .status.raftTerm})";
    jq.args(["-s", filter]).stdin(query.stdout.take().unwrap());
    let answer: Value = serde_json::from_str(&Said::by(jq).await.out)?;
    assert!(query.wait()?.success());
    assert_eq!((&answer["pods"], &answer["codes"]), (&json!(MEMBERS), &json!([0, 0, 0])));
    Ok((answer["leader"].as_str().unwrap().to_owned(), answer["term"].as_str().unwrap().parse()?))
}

/// Writes as etcd's own client does, which tries the next member if one does not answer.
async fn write(
    http: &PodHttp,
    members: &[Pod],
    written: &RefCell<Vec<String>>,
    failed: &Cell<u32>,
) {
    let mut pace = tokio::time::interval(Duration::from_millis(20));
    'keys: for number in 0.. {
        pace.tick().await;
        let key = format!("{number:08}");
        for member in members.iter().cycle().skip(number % 3).take(3) {
            let reply = http.post(member, "/v3/kv/put").json(&json!({"key": key})).send().await;
            if reply.is_ok_and(|reply| reply.status().is_success()) {
                written.borrow_mut().push(key);
                continue 'keys;
            }
        }
        failed.set(failed.get() + 1);
    }
}

async fn restarts_the_leader_last(site: &Site<'_>) -> Result<()> {
    // In the planned order it would go last anyway.
    if leader(site).await?.0 == "db-2" {
        assert_eq!(site.run("run pod/db-2", HAND_OVER).await.code, 0);
        ["order", "hand-overs"].into_iter().for_each(|file| site.touch(file));
    }
    let ((first, term), pods) = (leader(site).await?, site.scene.namespace.api::<Pod>());
    let members = pods.list(&kube::api::ListParams::default().labels("fleet=db")).await?.items;
    let http = PodHttp::builder().port("client").timeout(Duration::from_secs(2)).build()?;
    let (written, failed) = (RefCell::default(), Cell::new(0));
    let mut restart = site.plugin.command("run sts/db --restart --last-if");
    restart.args([". /data/tools; leads", "--", "sh", "-c", HAND_OVER]);
    let said = tokio::select! {
        said = Said::by(restart) => said,
        () = write(&http, &members, &written, &failed) => unreachable!(),
    };

    assert_eq!(said.code, 0, "{said:#?}");
    let order = MEMBERS.into_iter().filter(|pod| *pod != first).chain([&*first]);
    assert_eq!(Vec::from_iter(site.noted("order").lines()), Vec::from_iter(order));
    assert_eq!((site.noted("hand-overs"), leader(site).await?.1), (format!("{first}\n"), term + 1));
    let written = written.into_inner();
    assert!(failed.get() == 0 && written.len() > 10, "{failed:?} failed of {}", written.len());
    for old in &members {
        let pod = pods.get(&old.name_any()).await?;
        let keys = eventually("a member's keys", || async { keys(&http, &pod).await.ok() }).await?;
        assert!(pod.uid() != old.uid() && written.iter().all(|key| keys.contains(key)));
    }
    Ok(())
}

async fn backs_up_one_follower(site: &Site<'_>) -> Result<()> {
    let operator = site.scene.operator();
    let (leader, _) = leader(site).await?;
    let follower = json!({"exec": {"command": ["sh", "-c", ". /data/tools; ! leads"]}});
    let job = json!({
        "pods": {"onlyIf": follower, "one": true},
        "exec": {"command": ["sh", "-c", BACK_UP], "durable": true},
        "result": true,
    });
    let template = json!({"target": {"kind": "StatefulSet", "name": "db"}, "jobs": [job]});
    let kind =
        ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTaskSchedule"));
    let api =
        kube::Api::<DynamicObject>::default_namespaced_with(site.scene.namespace.client(), &kind);
    let spec = json!({"spec": {"schedule": "@every 2s", "template": template}});
    api.create(&Default::default(), &DynamicObject::new("nightly", &kind).data(spec)).await?;

    let pod = site.until_noted("backups").await.trim().to_owned();
    operator.kill()?;
    api.patch("nightly", &Default::default(), &Patch::Merge(json!({"spec": {"suspend": true}})))
        .await?;
    let operator = site.scene.operator();
    let is_followed =
        || async { site.plugin.ask("logs nightly").await.out.contains("copying").then_some(()) };
    eventually("the output so far", is_followed).await?;
    // An upgrade, during which the command ends.
    operator.signal(Signal::Term)?;
    assert!(operator.wait().await?.success());
    site.touch("go");
    site.until_noted(&format!("{pod}.db")).await;
    let _operator = site.scene.operator();

    let status = || async {
        Some(api.get("nightly").await.unwrap().data["status"].take())
            .filter(|it| it["lastResult"].is_object())
    };
    let status = eventually("the result", status).await?;
    let name = format!("{pod}.db");
    assert_eq!(
        [&status["lastResult"]["outcome"], &status["lastResult"]["output"]],
        ["Succeeded", &name]
    );
    assert!(status["lastSuccessTime"].is_string() && pod != leader);
    assert_eq!(site.noted("backups"), format!("{pod}\n"));
    assert_eq!(site.plugin.ok("logs nightly --raw").await, format!("copying\n{name}\n"));
    has_row(&site.plugin.ok("describe nightly").await, &format!("Its output: {name}"));
    Ok(())
}
