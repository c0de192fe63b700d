use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, PostParams};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use kube_tasks_testkit::{Cluster, Error, eventually};
use serde_json::{from_value, json};

#[test]
fn the_shared_cluster_outlives_each_runtime() -> Result<()> {
    let test = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let namespace = Cluster::shared().await?.namespace("shared").await?;
            namespace.stateful_set("db", 1).create().await?;
            namespace.pod("db-0").hold_unready().await?;
            anyhow::Ok(namespace.name().to_owned())
        })
    };
    assert_ne!(test()?, test()?);
    Ok(())
}

#[tokio::test]
async fn a_crd_installed_concurrently_is_known_to_kubectl() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let crd: CustomResourceDefinition = from_value(json!({
        "metadata": {"name": "widgets.testkit.example"},
        "spec": {
            "group": "testkit.example",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }))?;
    futures::future::try_join_all((0..8).map(|_| cluster.install_crd(crd.clone()))).await?;

    let home = tempfile::tempdir()?;
    let output =
        cluster.kubectl().args(["get", "widgets"]).env("HOME", home.path()).output().await?;
    assert!(output.status.success(), "{output:?}");
    assert_eq!(home.path().read_dir()?.count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_service_account_may_do_only_what_is_bound() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let namespace = cluster.namespace("rbac").await?;
    let path = cluster.service_account_kubeconfig(namespace.name(), "operator").await?;
    let mut config = Config::try_from(Kubeconfig::read_from(path)?)?;
    config.proxy_url = None;
    let client = Client::try_from(config)?;

    let role: Role = from_value(json!({
        "metadata": {"name": "pods"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}],
    }))?;
    let binding: RoleBinding = from_value(json!({
        "metadata": {"name": "pods"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "pods"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": namespace.name()}],
    }))?;
    namespace.api().create(&PostParams::default(), &role).await?;
    namespace.api().create(&PostParams::default(), &binding).await?;

    let pods = Api::<Pod>::default_namespaced(client.clone());
    eventually("the role to apply", || async { pods.list(&ListParams::default()).await.ok() })
        .await?;
    let refused = Api::<ConfigMap>::default_namespaced(client).list(&ListParams::default()).await;
    assert!(matches!(refused, Err(kube::Error::Api(status)) if status.code == 403));
    Ok(())
}

#[tokio::test]
async fn an_owned_cluster_survives_a_restart_and_goes_when_dropped() -> Result<()> {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
    let namespace = cluster.namespace("restart").await?;
    let before = namespace.stateful_set("before", 1).create().await?;

    cluster.restart_api_server().await?;
    let log = std::fs::read_to_string(cluster.dir().join("kube-apiserver.log"))?;
    assert_eq!(log.matches("Serving securely").count(), 2);
    let sets = namespace.api::<k8s_openapi::api::apps::v1::StatefulSet>();
    assert_eq!(sets.get("before").await?.metadata.uid, before.metadata.uid);
    namespace.stateful_set("after", 1).create().await?;

    let dir = cluster.dir().to_owned();
    drop(cluster);
    assert!(!dir.exists());
    assert!(sets.get("before").await.is_err());
    Ok(())
}

#[tokio::test]
async fn steering_a_pod_needs_a_node() -> Result<()> {
    let cluster = Cluster::builder().start().await?;
    let refused = cluster.namespace("bare").await?.pod("db-0").hold_unready().await;
    assert!(matches!(refused, Err(Error::NoNode { .. })), "{refused:?}");
    Ok(())
}
