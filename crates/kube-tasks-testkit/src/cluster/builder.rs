use super::control_plane::{ControlPlane, Programs};
use crate::endpoint::ensure_tls_provider;
use crate::node::Node;
use crate::{Binary, Cluster, Result};

/// The options of a [`Cluster`]. By default it has only etcd and the API server.
///
/// ```no_run
/// # async fn example() -> kube_tasks_testkit::Result<()> {
/// use kube_tasks_testkit::Cluster;
///
/// let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
/// cluster.restart_api_server().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    controller_manager: bool,
    node: bool,
}

impl ClusterBuilder {
    /// Also runs the real StatefulSet, Job, disruption, TTL and garbage-collection controllers.
    pub fn controller_manager(mut self, on: bool) -> Self {
        self.controller_manager = on;
        self
    }

    /// Also simulates a node, which takes every unbound pod. See [`SimulatedPod`](crate::SimulatedPod).
    /// Services then get no endpoints, since those cannot be loopback addresses.
    pub fn node(mut self, on: bool) -> Self {
        self.node = on;
        self
    }

    /// Starts the cluster and waits until it is ready.
    pub async fn start(self) -> Result<Cluster> {
        ensure_tls_provider();
        let controller_manager = async {
            if self.controller_manager {
                Binary::ControllerManager.path().await.map(Some)
            } else {
                Ok(None)
            }
        };
        let (etcd, api_server, controller_manager, kubectl) = tokio::try_join!(
            Binary::Etcd.path(),
            Binary::ApiServer.path(),
            controller_manager,
            Binary::Kubectl.path()
        )?;
        let programs = Programs { etcd, api_server, controller_manager, simulated_pods: self.node };
        let plane = ControlPlane::start(&programs).await?;
        let node =
            if self.node { Some(Node::start(plane.admin.config.clone()).await?) } else { None };
        Ok(Cluster { node, plane, kubectl, crds: Default::default() })
    }
}
