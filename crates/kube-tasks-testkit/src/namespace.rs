use std::fmt;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Config, Resource, ResourceExt};

use crate::node::Kubelet;
use crate::{Result, SimulatedPod, StatefulSetBuilder};

/// One test's namespace. It lasts as long as its cluster.
#[derive(Clone)]
pub struct Namespace {
    client: Client,
    kubelet: Option<Arc<Kubelet>>,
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

    /// Describes a StatefulSet whose pods start in parallel and have the label `app=<name>`.
    pub fn stateful_set(&self, name: &str, replicas: u16) -> StatefulSetBuilder {
        StatefulSetBuilder::new(self.api(), name, replicas)
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name()).finish()
    }
}
