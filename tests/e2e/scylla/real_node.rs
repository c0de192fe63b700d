//! The Job's own container, behind a real scheduler.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node as KubeNode, Secret};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::node::{CONFIG, LIST, Node, STOP, cleanup};
use super::scene::{PROGRAM, PROGRESSING, Scene, manifest};

/// The node's own address on the pods' bridge.
const BRIDGE: &str = "10.244.0.1";

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_runs_the_cleanup_on_a_tainted_node() -> Result<()> {
    RealNode::run(async |real| {
        let nodes = Api::<KubeNode>::all(real.cluster().client()?);
        let name = nodes.list(&Default::default()).await?.items[0].name_any();
        let taint = json!({"spec": {"taints": [{"key": "scylla", "effect": "NoSchedule"}]}});
        nodes.patch(&name, &Default::default(), &Patch::Merge(taint)).await?;
        let tolerant = json!({"tolerations": [{"key": "scylla", "operator": "Exists"}]});
        let scene = Scene::on(real.cluster(), manifest("db", 1, tolerant)).await;
        let intolerant = Scene::on(real.cluster(), manifest("db", 1, json!({}))).await;
        let secret = json!({"metadata": {"name": "db-auth-token"}, "stringData": {"auth-token.yaml": CONFIG}});
        scene.namespace.api::<Secret>().create(&Default::default(), &serde_json::from_value(secret)?).await?;

        // There is no DNS.
        let host = format!("{}.{}.svc", scene.service(0), scene.namespace.name());
        let script = format!("echo {BRIDGE} {host} >>/etc/hosts; EXAMPLE={PROGRAM} exec example \"$@\"");
        let entrypoint = ["sh", "-c", &script, "sh"];
        let image = real.import_program("scylla", env!("CARGO_BIN_EXE_example"), &entrypoint).await?;
        let node = Node::start(BRIDGE, &["system", "shop"]).await;
        let _operators = [&scene, &intolerant].map(|scene| {
            scene.installed.spawn_with(|command| {
                command.args(["--job-image", &image]);
            })
        });
        tokio::join!(scene.dirty(0), intolerant.dirty(0));

        scene.until_cleaned(0, "new").await;
        assert_eq!(node.calls(), [STOP, LIST, &cleanup("system"), &cleanup("shop")]);
        scene.until_jobs(&[]).await;
        intolerant.until(PROGRESSING, "untolerated taint").await;
        Ok(())
    })
    .await
}
