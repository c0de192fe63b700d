//! The client of a node's Management API.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube_tasks::http::{PodHttp, Port, Tls};
use kube_tasks::{Context, Error, Result};
use serde::Deserialize;

use crate::crd::CassandraTask;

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

pub async fn has_feature(http: PodHttp, pod: Pod, feature: &str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Features {
        features: Option<Vec<String>>,
    }
    let reply = http.get(&pod, "/api/v0/metadata/versions/features").send().await?;
    if reply.status() == 404 {
        return Ok(false);
    }
    let listed: Features = reply.error_for_status()?.json()?;
    Ok(listed.features.iter().flatten().any(|listed| listed == feature))
}
