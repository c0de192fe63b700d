//! Deployments, DaemonSets, and the nodes that their pods go to.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube_tasks_testkit::{Cluster, Namespace, SimulatedNode, eventually};
use serde_json::{Value, json};

async fn pods(namespace: &Namespace, labels: &str) -> Result<Vec<Value>> {
    let list = namespace.api::<Pod>().list(&ListParams::default().labels(labels)).await?;
    Ok(list.iter().map(|pod| json!(pod)).collect())
}

async fn nodes(namespace: &Namespace, labels: &str) -> Result<Vec<String>> {
    let pods = pods(namespace, labels).await?;
    let nodes = pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str());
    let mut nodes: Vec<_> = nodes.map(str::to_owned).collect();
    nodes.sort();
    Ok(nodes)
}

#[tokio::test]
async fn a_deployment_has_its_strategy_and_a_probe_and_its_pod_can_leave_a_selector() -> Result<()>
{
    let namespace = Cluster::shared().await?.namespace("workloads").await?;
    let web = namespace.deployment("web", 2).pod_label("traffic", "on").create().await?;
    assert_eq!(json!(web)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], "25%");
    let old = namespace.deployment("old", 1).recreate().create().await?;
    assert_eq!(json!(old)["spec"]["strategy"]["type"], "Recreate");

    let first = pods(&namespace, "traffic=on").await?.remove(0);
    assert_eq!(first["spec"]["containers"][0]["readinessProbe"]["failureThreshold"], 1);
    let name = first["metadata"]["name"].as_str().unwrap();
    namespace.pod(name).set_label("traffic", None).await?;
    assert_eq!(pods(&namespace, "app=web,traffic=on").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn nodes_have_their_own_daemons_taints_and_clocks() -> Result<()> {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
    let namespace = cluster.namespace("nodes").await?;
    let (first, second) = (cluster.node(SimulatedNode::FIRST).await?, cluster.node("b").await?);
    second.shift_clock(3600);
    namespace.daemon_set("agent").create().await?;
    let both = || async { nodes(&namespace, "app=agent").await.ok().filter(|it| it.len() == 2) };
    assert_eq!(eventually("both daemons", both).await?, ["b", "testkit"]);

    first.taint("busy").await?;
    namespace.deployment("web", 1).create().await?;
    let web = pods(&namespace, "app=web").await?.remove(0);
    let started: Timestamp = web["status"]["startTime"].as_str().unwrap().parse()?;
    assert!(
        web["spec"]["nodeName"] == "b" && started.as_second() > Timestamp::now().as_second() + 3000
    );

    second.taint("busy").await?;
    let tolerations = json!([{"key": "busy", "operator": "Exists"}]);
    namespace.deployment("tough", 1).pod_spec("tolerations", tolerations).create().await?;
    let lift = async {
        let refused = || async {
            let pod = pods(&namespace, "app=db").await.ok()?.pop()?;
            (pod["status"]["conditions"][0]["reason"] == "Unschedulable").then_some(())
        };
        eventually("a pod that no node takes", refused).await?;
        second.untaint("busy").await
    };
    tokio::try_join!(namespace.stateful_set("db", 1).create(), lift)?;
    assert_eq!(nodes(&namespace, "app=db").await?, ["b"]);
    Ok(())
}
