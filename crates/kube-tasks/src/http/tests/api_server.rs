//! The proxy route against a real API server. It does not proxy to loopback, so these cover what
//! it answers by itself.

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::api::PostParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube_tasks_testkit::{Cluster, Namespace};

use super::assert_unsent;
use super::server::{Server, reply};
use crate::http::{Error, ErrorKind, PodHttp, Response};

async fn pod_for(server: &Server) -> (Namespace, Pod) {
    let namespace = Cluster::shared().await.unwrap().namespace("http").await.unwrap();
    namespace.stateful_set("db", 1).port("admin", server.address.port()).create().await.unwrap();
    let pod = namespace.pod("db-0").ready().await.unwrap();
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_deref());
    assert_eq!(ip, Some("127.0.0.1"));
    (namespace, pod)
}

async fn post(client: kube::Client, pod: &Pod) -> Result<Response, Error> {
    PodHttp::builder().port("admin").via_api_server(client).build()?.post(pod, "/op").send().await
}

#[tokio::test]
async fn a_loopback_pod_is_reached_by_its_ip_but_not_by_the_proxy() {
    let server = Server::start([reply(200, "")]).await;
    let (namespace, pod) = pod_for(&server).await;
    let text = assert_unsent(post(namespace.client(), &pod).await, ErrorKind::Proxy);
    assert!(text.ends_with("address not allowed"), "{text}");
    assert_eq!(server.connections(), 0);

    PodHttp::builder().port("admin").build().unwrap().post(&pod, "/op").send().await.unwrap();
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn a_missing_pod_surely_got_nothing() {
    let server = Server::start([reply(200, "")]).await;
    let (namespace, mut pod) = pod_for(&server).await;
    pod.metadata.name = Some("db-9".into());
    let text = assert_unsent(post(namespace.client(), &pod).await, ErrorKind::Proxy);
    assert!(text.contains("404"), "{text}");
}

#[tokio::test]
async fn a_forbidden_request_surely_did_not_arrive() {
    let server = Server::start([reply(200, "")]).await;
    let (namespace, pod) = pod_for(&server).await;
    let mut account = ServiceAccount::default();
    account.metadata.name = Some("nobody".into());
    namespace.api().create(&PostParams::default(), &account).await.unwrap();

    let cluster = Cluster::shared().await.unwrap();
    let path = cluster.service_account_kubeconfig(namespace.name(), "nobody").await.unwrap();
    let (kubeconfig, options) =
        (Kubeconfig::read_from(path).unwrap(), KubeConfigOptions::default());
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
    config.proxy_url = None;
    let text = assert_unsent(post(config.try_into().unwrap(), &pod).await, ErrorKind::Proxy);
    assert!(text.contains("403"), "{text}");
}
