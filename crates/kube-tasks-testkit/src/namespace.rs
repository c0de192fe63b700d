use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde_json::json;

use crate::node::{Kubelet, StartUp};
use crate::proxy::lock;
use crate::{DaemonSetBuilder, DeploymentBuilder, Error, Result, SimulatedPod, StatefulSetBuilder};

/// One test's namespace. It lasts as long as its cluster.
#[derive(Clone)]
pub struct Namespace {
    client: Client,
    pub(crate) kubelet: Option<Arc<Kubelet>>,
}

impl Namespace {
    pub(crate) async fn create(
        mut config: Config,
        prefix: &str,
        kubelet: Option<Arc<Kubelet>>,
    ) -> Result<Self> {
        let metadata =
            ObjectMeta { generate_name: Some(format!("{prefix}-")), ..ObjectMeta::default() };
        let namespace = v1::Namespace { metadata, ..v1::Namespace::default() };
        let created = Api::all(Client::try_from(config.clone())?)
            .create(&PostParams::default(), &namespace)
            .await?;
        config.default_namespace = created.name_any();
        Ok(Self { client: Client::try_from(config)?, kubelet })
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        self.client.default_namespace()
    }

    /// An administrator's client whose default namespace is this one.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The objects of one kind in this namespace.
    pub fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType: Default>,
    {
        Api::default_namespaced(self.client())
    }

    /// Steers what the simulated node does with the pods of this name.
    pub fn pod(&self, name: &str) -> SimulatedPod {
        SimulatedPod::new(self.kubelet.clone(), self.name(), name)
    }

    /// Like [`SimulatedPod::start_up_time`], for the later pods that have this label. A time that
    /// is given for a pod's name comes first.
    pub fn start_up_time(&self, key: &str, value: &str, time: Duration) -> Result<()> {
        let (namespace, label) = (self.name().to_owned(), (key.to_owned(), value.to_owned()));
        let kubelet = self.kubelet.as_ref().ok_or(Error::NoNode)?;
        lock(&kubelet.start_ups).push(StartUp { namespace, label, time });
        Ok(())
    }

    /// Describes a StatefulSet whose pods start in parallel and have the label `app=<name>`.
    pub fn stateful_set(&self, name: &str, replicas: u16) -> StatefulSetBuilder {
        let spec =
            json!({"replicas": replicas, "serviceName": name, "podManagementPolicy": "Parallel"});
        StatefulSetBuilder::new(self, name, spec)
    }

    /// Describes a Deployment with Kubernetes' defaults, whose pods have the label `app=<name>`.
    pub fn deployment(&self, name: &str, replicas: u16) -> DeploymentBuilder {
        DeploymentBuilder::new(self, name, json!({"replicas": replicas}))
    }

    /// Describes a DaemonSet with Kubernetes' defaults, whose pods have the label `app=<name>`.
    pub fn daemon_set(&self, name: &str) -> DaemonSetBuilder {
        DaemonSetBuilder::new(self, name, json!({}))
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name()).finish()
    }
}
