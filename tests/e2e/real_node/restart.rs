use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ObjectList, WatchEvent};
use kube::{Api, ResourceExt};
use kube_tasks::Restart;
use kube_tasks::http::PodHttp;
use kube_tasks_testkit::{Binary, Fault, Namespace, RealNode, eventually};
use serde_json::{Value, json};

use super::Scene;
use crate::harness::Operator;

pub const MEMBERS: [&str; 3] = ["db-0", "db-1", "db-2"];

pub async fn loses_no_write(node: &RealNode) -> Result<()> {
    let (scene, data) = (Scene::on(node.cluster()).await, node.cluster().dir().join("members"));
    install(node, &scene.namespace, &data).await?;
    let pods = scene.namespace.api::<Pod>();
    let before = pods.list(&Default::default()).await?;
    let http = PodHttp::builder().port("client").timeout(Duration::from_secs(2)).build()?;
    let (written, downs) = (RefCell::default(), Cell::new(0));

    let restart = async {
        let operator = scene.run(Restart::new().work());
        kill_once_evicted(&scene, &operator, &before.items[1]);
        scene.submit("t", json!({})).await;
        eventually("the kill", || async { operator.is_dead().then_some(()) }).await?;
        let written_at_kill = Vec::len(&written.borrow());
        scene.proxy.pass_all();
        let _operator = scene.run(Restart::new().work());
        scene.succeeded("t").await;
        assert!(0 < written_at_kill && written_at_kill < Vec::len(&written.borrow()));
        eventually("the watch to see three returns", || async { (downs.get() >= 3).then_some(()) })
            .await
    };
    tokio::select! {
        result = restart => result?,
        result = watch_members(&pods, &before, &downs) => result?,
        // Members keep their addresses, so the old pods still lead to them.
        () = write(&http, &before.items, &written) => {}
    }

    let written = written.into_inner();
    eprintln!("{} writes were acknowledged", written.len());
    assert_eq!(downs.get(), 3);
    for old in &before {
        let pod = pods.get(&old.name_any()).await?;
        assert!(is_up(&pod) && pod.uid() != old.uid());
        assert_eq!(
            std::fs::read_to_string(data.join(pod.name_any() + ".starts"))?,
            "start\n".repeat(2)
        );
        let keys = eventually("a member's keys", || async { keys(&http, &pod).await.ok() }).await?;
        assert!(written.iter().all(|key| keys.contains(key)), "{} lost a write", pod.name_any());
    }
    Ok(())
}

pub async fn install(node: &RealNode, namespace: &Namespace, data: &Path) -> Result<()> {
    let mut peers = Vec::new();
    for name in MEMBERS {
        peers.push(format!("{name}=http://{}:2380", node.reserve_address(namespace, name)?));
    }
    let script = format!(
        "echo start >>/data/$HOSTNAME.starts; exec etcd --name=$HOSTNAME --data-dir=/data/$HOSTNAME \
         --listen-client-urls=http://$IP:2379 --advertise-client-urls=http://$IP:2379 \
         --listen-peer-urls=http://$IP:2380 --initial-advertise-peer-urls=http://$IP:2380 \
         --initial-cluster={}",
        peers.join(",")
    );
    let address = json!({"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
    let health = json!({"path": "/health", "port": "client"});
    // An election on a busy machine must not make the other members look down.
    let probe = json!({"httpGet": health, "periodSeconds": 1, "failureThreshold": 10});
    let set = namespace.stateful_set("db", 3).label("fleet", "db").port("client", 2379);
    set.container("image", node.import_image("etcd", &[Binary::Etcd.path().await?]).await?)
        .container("command", ["sh", "-c", &script])
        .container("env", [address])
        .container("readinessProbe", probe)
        .host_path(data, "/data")
        .create()
        .await?;
    let budget = serde_json::from_value(json!({
        "metadata": {"name": "db"},
        "spec": {"minAvailable": 2, "selector": {"matchLabels": {"fleet": "db"}}},
    }))?;
    namespace.api::<PodDisruptionBudget>().create(&Default::default(), &budget).await?;
    Ok(())
}

/// The worst moment: the eviction has happened, and the operator never hears so.
fn kill_once_evicted(scene: &Scene<'_>, operator: &Operator, victim: &Pod) {
    let (pods, operator, victim) = (scene.namespace.api::<Pod>(), operator.clone(), victim.clone());
    scene.proxy.intercept(move |request| {
        if request.subresource.as_deref() != Some("eviction") {
            return Fault::pass();
        }
        let (pods, operator, victim) = (pods.clone(), operator.clone(), victim.clone());
        Fault::pass().after(async move {
            let live = pods.get_opt(&victim.name_any()).await.unwrap();
            if live.is_none_or(|live| live.uid() != victim.uid() || !is_up(&live)) {
                operator.kill();
            }
        })
    });
}

fn is_up(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none()
        && conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Sees every change since `before`, counts the outages that have ended, and fails if two overlap.
async fn watch_members(pods: &Api<Pod>, before: &ObjectList<Pod>, downs: &Cell<u32>) -> Result<()> {
    assert!(before.iter().all(is_up));
    let version = before.metadata.resource_version.as_deref().context("no version")?;
    let mut events = pods.watch(&Default::default(), version).await?.boxed();
    let mut down = BTreeSet::new();
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) if is_up(&pod) => {
                downs.set(downs.get() + u32::from(down.remove(&pod.name_any())));
            }
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) | WatchEvent::Deleted(pod) => {
                down.insert(pod.name_any());
                assert!(down.len() < 2, "{down:?} are down together");
            }
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(error) => bail!("the watch failed: {error:?}"),
        }
    }
    bail!("the watch ended")
}

/// Writes to each member in turn, for ever, and notes the keys that were acknowledged.
pub async fn write(http: &PodHttp, members: &[Pod], written: &RefCell<Vec<String>>) {
    let mut pace = tokio::time::interval(Duration::from_millis(20));
    for (number, member) in members.iter().cycle().enumerate() {
        pace.tick().await;
        // Eight digits are valid base64, as etcd wants.
        let key = format!("{number:08}");
        let reply = http.post(member, "/v3/kv/put").json(&json!({"key": key})).send().await;
        if reply.is_ok_and(|reply| reply.status().is_success()) {
            written.borrow_mut().push(key);
        }
    }
}

pub async fn keys(http: &PodHttp, member: &Pod) -> Result<BTreeSet<String>> {
    let all = json!({"key": "AA==", "range_end": "AA==", "keys_only": true});
    let reply = http.post(member, "/v3/kv/range").json(&all).send().await?;
    let reply: Value = reply.error_for_status()?.json()?;
    let pairs = reply["kvs"].as_array().into_iter().flatten();
    Ok(pairs.filter_map(|pair| pair["key"].as_str().map(str::to_owned)).collect())
}
