//! The connection to a cluster.

use std::net::IpAddr;

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;

use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::flags::Globals;
use crate::kubectl::output::terminal::{self, Line, Stream};

/// What must be unchanged for a write to apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precondition {
    SameAnnotation,
    /// A fast task is written too often for this to hold.
    SameObject,
}

pub struct Session {
    pub client: Client,
    pub flags: Globals,
    server: String,
}

impl Session {
    pub async fn connect(flags: &Globals) -> Result<Self> {
        let mut config = configure(flags).await.map_err(|cause| {
            Failure::new(format!("no usable kubeconfig: {cause}; see --kubeconfig and --context"))
        })?;
        if let Some(namespace) = &flags.namespace {
            config.default_namespace.clone_from(namespace);
        }
        if flags.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&flags.impersonate);
            config.auth_info.impersonate_groups = Some(flags.as_group.clone());
        }
        // Like kubectl, and unlike kube, keep loopback away from the environment's proxy.
        let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        let loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let ambient =
            ["HTTPS_PROXY", "https_proxy"].map(|name| std::env::var(name).ok()?.parse().ok());
        if loopback && ambient.contains(&config.proxy_url) {
            config.proxy_url = None;
        }
        // The client would repeat a create, and so could make two tasks.
        config.default_retry = false;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Self { client: Client::try_from(config)?, flags: flags.clone(), server })
    }

    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::default_namespaced_with(self.client.clone(), kind)
    }

    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.flags.request_timeout, request).await {
            Ok(result) => result.map_err(|error| self.explain(error)),
            Err(_) => {
                fail(format!("{} did not answer in time; see --request-timeout", self.server))
            }
        }
    }

    pub fn explain(&self, error: kube::Error) -> Failure {
        Failure::of_api(error, &self.server)
    }

    /// Sets or removes an annotation, unless it has changed since `object` was read.
    pub async fn annotate(
        &self,
        kind: &ApiResource,
        object: &DynamicObject,
        (key, value): (&str, Option<&str>),
        precondition: Precondition,
    ) -> Result<Option<DynamicObject>> {
        let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
        let guarded = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": object.uid()},
            {"op": "test", "path": path, "value": object.annotations().get(key)},
            {"op": if value.is_some() { "add" } else { "remove" }, "path": path, "value": value},
        ]));
        let version = object.resource_version();
        // A JSON patch cannot add to a map that is absent.
        let (patch, outdated) = match guarded {
            Ok(guarded)
                if precondition == Precondition::SameAnnotation
                    && !object.annotations().is_empty() =>
            {
                (Patch::Json(guarded), 422)
            }
            _ => {
                let metadata = json!({"resourceVersion": version, "annotations": {key: value}});
                (Patch::Merge(json!({ "metadata": metadata })), 409)
            }
        };
        let (api, name) = (self.api(kind), object.name_any());
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
        match self.call(api.patch(&name, &params, &patch)).await {
            Err(failure) if failure.code == Some(outdated) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Where text for people goes: `-o` keeps stdout for itself.
    pub fn prose(&self) -> Stream {
        if self.flags.output.is_some() { Stream::Err } else { Stream::Out }
    }

    pub fn say(&self, text: impl Into<String>) {
        self.prose().line(Line::default().plain(text));
    }

    /// Prints `object` if `-o` asks for that.
    pub fn show(&self, object: &DynamicObject) -> Result<()> {
        self.flags.output.map_or(Ok(()), |format| terminal::object(format, object))
    }
}

pub const FIELD_MANAGER: &str = "kubectl-task";

async fn configure(flags: &Globals) -> Result<Config> {
    let Globals { context, cluster, user, .. } = flags.clone();
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let chosen = flags.kubeconfig.is_some()
        || listed.is_some()
        || [&context, &cluster, &user].iter().any(|it| it.is_some());
    let present = listed.iter().flat_map(std::env::split_paths).filter(|path| path.exists());
    let file = match (&flags.kubeconfig, &present.collect::<Vec<_>>()[..]) {
        (Some(path), _) => Kubeconfig::read_from(path),
        (None, []) => Kubeconfig::read(),
        // Like kubectl, and unlike kube, pass over the files that are missing.
        (None, paths) => paths
            .iter()
            .try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?)),
    };
    let options = KubeConfigOptions { context, cluster, user };
    match file {
        Ok(file) => Ok(Config::from_custom_kubeconfig(file, &options).await?),
        Err(error) if chosen => Err(error.into()),
        Err(error) => Config::incluster().map_err(|_| error.into()),
    }
}
