//! The client of a node's Management API.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube_tasks::http::{PodHttp, Port, Tls};
use kube_tasks::{Context, Error, Result};
use serde::Deserialize;

use crate::crd::CassandraTask;

/// A node lists every node of its cluster with all its tokens, which can take 6 kB each.
const LARGEST_RING: usize = 32 << 20;

pub async fn connect(cx: &Context<CassandraTask>) -> Result<PodHttp> {
    let port = Port::named("mgmt-api-http").in_container("cassandra").or(8080);
    let mut http = PodHttp::builder().port(port);
    let auth = &cx.target().spec.management_api_auth;
    if let Some(manual) = &auth.manual {
        if auth.insecure.is_some() {
            return Err(Error::terminal("managementApiAuth has both insecure and manual"));
        }
        let secret = cx.api::<Secret>().get(&manual.client_secret_name).await?;
        // Nodes are dialled by IP, which their certificates do not name.
        http = http.tls(Tls::from_secret(&secret)?.any_name());
    }
    Ok(http.build()?)
}

pub async fn has_feature(http: &PodHttp, pod: &Pod, feature: &str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Features {
        features: Option<Vec<String>>,
    }
    let reply = http.get(pod, "/api/v0/metadata/versions/features").send().await?;
    if reply.status() == 404 {
        return Ok(false);
    }
    let listed: Features = reply.error_for_status()?.json()?;
    Ok(listed.features.iter().flatten().any(|listed| listed == feature))
}

/// Whether the node has told its cluster that it is shutting down. Its pod stays Ready, and it
/// reports jobs as completed that it has not done. A node that does not list itself cannot tell.
pub async fn is_drained(http: &PodHttp, pod: &Pod) -> Result<bool> {
    #[derive(Deserialize)]
    struct Ring {
        entity: Vec<Endpoint>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
    struct Endpoint {
        is_local: Option<String>,
        endpoint_ip: Option<String>,
        status: Option<String>,
        status_with_port: Option<String>,
    }
    let request = http.get(pod, "/api/v0/metadata/endpoints").max_response_bytes(LARGEST_RING);
    let reply = request.send().await?;
    if reply.status() == 404 {
        return Ok(false);
    }
    let ring: Ring = reply.error_for_status()?.json()?;
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref());
    // Servers before v0.1.69 do not mark their own entry.
    let own = ring.entity.into_iter().find(|node| match &node.is_local {
        Some(is_local) => is_local == "true",
        None => node.endpoint_ip.as_ref() == ip,
    });
    let status = own.and_then(|node| node.status_with_port.or(node.status));
    Ok(status.is_some_and(|status| status.starts_with("shutdown")))
}
