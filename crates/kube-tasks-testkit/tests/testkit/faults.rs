use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use kube_tasks_testkit::{Binary, Cluster, Fault, Namespace, Process, Proxy, Verb, eventually};
use serde_json::json;
use tokio::sync::mpsc;

/// ConfigMaps of a new namespace, both directly and through a proxy with no retries.
pub struct Fixture {
    pub namespace: Namespace,
    pub proxy: Proxy,
    pub direct: Api<ConfigMap>,
    pub proxied: Api<ConfigMap>,
}

impl Fixture {
    pub async fn new() -> Result<Self> {
        let cluster = Cluster::shared().await?;
        let (namespace, proxy) = (cluster.namespace("proxy").await?, cluster.proxy().await?);
        let mut config = proxy.config();
        config.default_retry = false;
        let proxied = Api::namespaced(Client::try_from(config)?, namespace.name());
        Ok(Self { direct: namespace.api(), namespace, proxy, proxied })
    }
}

pub async fn create(api: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    api.create(&PostParams::default(), &ConfigMap { metadata, ..ConfigMap::default() }).await
}

#[tokio::test]
async fn requests_are_recorded() -> Result<()> {
    let Fixture { namespace, proxy, proxied, .. } = Fixture::new().await?;
    let created = create(&proxied, "a").await?;
    proxied.replace("a", &PostParams::default(), &created).await?;
    proxied.patch("a", &PatchParams::default(), &Patch::Merge(json!({"data": {"k": "v"}}))).await?;
    proxied.list(&ListParams::default()).await?;
    proxied.delete("a", &DeleteParams::default()).await?;
    proxied.get_opt("a").await?;

    let requests = proxy.requests();
    let seen: Vec<_> =
        requests.iter().map(|r| (r.verb, r.name.as_deref(), r.code.unwrap_or(0))).collect();
    let a = Some("a");
    use Verb::{Create, Delete, Get, List, Update};
    assert_eq!(
        seen,
        [
            (Create, a, 201),
            (Update, a, 200),
            (Verb::Patch, a, 200),
            (List, None, 200),
            (Delete, a, 200),
            (Get, a, 404)
        ]
    );
    assert!(requests.iter().all(|r| r.resource == "configmaps" && r.namespace.as_deref() == Some(namespace.name())));
    assert_eq!(requests[2].body["data"]["k"], "v");
    assert_eq!(proxy.writes().len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_refused_write_is_not_applied() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    for (code, reason) in [(409, "Conflict"), (429, "TooManyRequests"), (500, "InternalError")] {
        proxy.intercept(move |_| Fault::refuse(code));
        let refused = create(&proxied, "a").await;
        assert!(
            matches!(refused, Err(kube::Error::Api(status)) if status.code == code && status.reason == reason)
        );
    }
    assert_eq!(direct.get_opt("a").await?, None);
    proxy.pass_all();
    create(&proxied, "a").await?;
    Ok(())
}

#[tokio::test]
async fn a_cut_and_a_lost_reply_differ_only_in_effect() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    proxy.intercept(|request| {
        if request.name.as_deref() == Some("cut") { Fault::cut() } else { Fault::lose_reply() }
    });
    for (name, applied) in [("cut", false), ("lost", true)] {
        let failed = create(&proxied, name).await;
        assert!(matches!(failed, Err(kube::Error::Service(_))), "{failed:?}");
        assert_eq!(direct.get_opt(name).await?.is_some(), applied);
    }
    assert_eq!(
        proxy.writes().iter().map(|write| write.code).collect::<Vec<_>>(),
        [None, Some(201)]
    );
    Ok(())
}

#[tokio::test]
async fn hooks_run_on_either_side_of_the_write() -> Result<()> {
    let Fixture { proxy, direct, proxied, .. } = Fixture::new().await?;
    let (report, mut exists) = mpsc::unbounded_channel();
    proxy.intercept(move |_| {
        let look = || {
            let (direct, report) = (direct.clone(), report.clone());
            async move { report.send(direct.get("a").await.is_ok()).unwrap() }
        };
        Fault::pass().before(look()).after(look())
    });
    create(&proxied, "a").await?;
    assert_eq!((exists.try_recv()?, exists.try_recv()?), (false, true));
    Ok(())
}

#[tokio::test]
async fn a_write_goes_on_after_a_hook_kills_its_sender() -> Result<()> {
    let Fixture { namespace, proxy, direct, .. } = Fixture::new().await?;
    let sender = Arc::new(tokio::sync::SetOnce::<Process>::new());
    let victim = sender.clone();
    proxy.intercept(move |request| {
        let victim = victim.clone();
        let kill = async move { assert!(victim.wait().await.kill().is_ok()) };
        if request.is_write() { Fault::pass().before(kill) } else { Fault::pass() }
    });
    let log = tempfile::NamedTempFile::new()?;
    let mut kubectl = proxy.command(Binary::Kubectl.path().await?);
    sender.set(Process::spawn(
        kubectl.args(["create", "configmap", "a", "-n", namespace.name()]),
        &log,
    )?)?;

    eventually("the write", || async { direct.get("a").await.ok() }).await?;
    assert_eq!(sender.wait().await.wait().await?.code(), None);
    Ok(())
}

#[tokio::test]
async fn a_dropped_proxy_stops_serving() -> Result<()> {
    let Fixture { proxy, proxied, .. } = Fixture::new().await?;
    create(&proxied, "a").await?;
    drop(proxy);
    let error = eventually("the proxy to stop", || async { proxied.get("a").await.err() }).await?;
    assert!(matches!(error, kube::Error::Service(_)), "{error:?}");
    Ok(())
}
