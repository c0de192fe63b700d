mod builder;
mod commands;
mod component;
mod control_plane;
mod crd;
mod credentials;
mod ports;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;
use tokio::sync::OnceCell;

pub use self::builder::ClusterBuilder;
pub(crate) use self::component::Component;
use self::control_plane::ControlPlane;
pub(crate) use self::credentials::SERVICE_IP;
pub use self::ports::{free_addresses, free_ports};
use crate::node::Node;
use crate::proxy::lock;
use crate::{Error, Namespace, Proxy, Result, SimulatedNode, background};

/// A real control plane on loopback ports, with RBAC on.
///
/// Its processes and files go when it is dropped, or else when this process ends.
#[derive(Debug)]
#[must_use = "dropping it stops it"]
pub struct Cluster {
    node: Option<Node>,
    plane: ControlPlane,
    kubectl: PathBuf,
    /// As last installed, by name.
    crds: Mutex<HashMap<String, CustomResourceDefinition>>,
}

impl Cluster {
    /// Configures a cluster of your own.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// The one cluster that this process's tests share, with controller manager and simulated node.
    /// Each test should take a [`namespace`](Self::namespace).
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        background::run(
            SHARED.get_or_try_init(|| Self::builder().controller_manager(true).node(true).start()),
        )
        .await
    }

    /// A new administrator's client, which works for as long as the caller's runtime does.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::try_from(self.config())?)
    }

    /// The administrator's client configuration.
    pub fn config(&self) -> Config {
        self.plane.admin.config.clone()
    }

    /// The administrator's kubeconfig file.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.admin.kubeconfig
    }

    /// The directory of the components' logs. Files that you put here are removed with the cluster.
    pub fn dir(&self) -> &Path {
        self.plane.dir()
    }

    /// A command for `program`, with `KUBECONFIG` set to this cluster and no HTTP proxy variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> std::process::Command {
        self.plane.admin.command(program)
    }

    /// A `kubectl` command for this cluster, which leaves `~/.kube` alone.
    pub fn kubectl(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::from(self.command(&self.kubectl));
        command.kill_on_drop(true);
        command
    }

    /// Creates a namespace with a unique name that starts with `prefix`.
    pub async fn namespace(&self, prefix: &str) -> Result<Namespace> {
        Namespace::create(self.config(), prefix, self.node.as_ref().map(Node::kubelet)).await
    }

    /// The simulated node of this name, which is added if it is new. Every DaemonSet gets a pod on
    /// it, so use a cluster of your own.
    pub async fn node(&self, name: &str) -> Result<SimulatedNode> {
        SimulatedNode::register(self.node.as_ref().ok_or(Error::NoNode)?.kubelet(), name).await
    }

    /// Creates or updates a CRD, and waits until it is served. Every test may install the same one:
    /// only the first makes requests, so a CRD that a test deletes does not come back.
    pub async fn install_crd(&self, crd: CustomResourceDefinition) -> Result<()> {
        if lock(&self.crds).get(&crd.name_any()) != Some(&crd) {
            crd::install(self.client()?, &crd).await?;
            lock(&self.crds).insert(crd.name_any(), crd);
        }
        Ok(())
    }

    /// Writes a kubeconfig for a service account, which is created if it is missing. The account may
    /// do only what you bind to it, and the token lasts a day.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client()?, namespace);
        let account = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
        accounts.patch(name, &PatchParams::apply("kube-tasks-testkit"), &account).await?;
        let request = json!({"spec": {"expirationSeconds": 24 * 60 * 60}});
        let reply: TokenRequest =
            accounts.create_subresource("token", name, &PostParams::default(), &request).await?;
        let token = serde_json::to_value(reply.status).map_err(Error::credentials)?;
        let token = token["token"]
            .as_str()
            .ok_or_else(|| Error::credentials("the API server issued no token"))?;
        Ok(self.plane.endpoint(token, namespace)?.kubeconfig)
    }

    /// Starts a new fault proxy in front of the API server.
    pub async fn proxy(&self) -> Result<Proxy> {
        Proxy::start(self.config(), self.plane.admin_token(), self.dir()).await
    }

    /// Kills the API server, starts it again on the same port, and waits until it is ready.
    /// On the shared cluster this would disturb other tests, so use one of your own.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.plane.restart_api_server().await
    }

    /// Restarts the API server so that it gives pods their tokens, and returns its port.
    pub(crate) async fn mount_tokens(&self) -> Result<u16> {
        self.plane.mounts_tokens.store(true, Ordering::Relaxed);
        self.restart_api_server().await?;
        Ok(self.plane.api_port)
    }

    /// Where its etcd listens. Through that, a test can store objects just as an earlier release left
    /// them, with their UIDs.
    pub fn etcd_url(&self) -> String {
        format!("http://127.0.0.1:{}", self.plane.etcd_port)
    }

    /// Keeps a copy of all that the cluster stores, in place of any earlier one. It restarts etcd
    /// and the API server, so use a cluster of your own.
    pub async fn back_up_etcd(&self) -> Result<()> {
        self.plane.back_up_etcd().await
    }

    /// Takes the cluster back to its [backup](Self::back_up_etcd), resourceVersions included, as a
    /// plain restore of an etcd snapshot does. Clients and the controller manager live on.
    pub async fn restore_etcd(&self) -> Result<()> {
        self.plane.restore_etcd().await
    }
}
