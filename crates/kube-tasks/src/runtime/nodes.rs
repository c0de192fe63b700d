//! The one watch on nodes that all controllers of a process share.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ObjectMeta;
use kube::{Api, Resource};
use serde::Deserialize;
use tokio::sync::Notify;

use super::cache::{Caches, NotReady, Subscription};
use super::lock::lock;
use crate::Environment;

/// The taint that Kubernetes gives a node which is cordoned.
pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";
const LOADING_PATIENCE: Duration = Duration::from_secs(10);

/// All that is kept of a node. The API server cannot send taints without the rest.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Node)]
#[serde(from = "Sent")]
pub(crate) struct NodeTaints {
    metadata: ObjectMeta,
    keys: Vec<String>,
}

#[derive(Deserialize)]
struct Sent {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: k8s_openapi::api::core::v1::NodeSpec,
}

impl From<Sent> for NodeTaints {
    fn from(Sent { metadata, spec }: Sent) -> Self {
        let ObjectMeta { name, resource_version, .. } = metadata;
        let cordon = (spec.unschedulable == Some(true)).then(|| CORDON.to_owned());
        let keys = spec.taints.into_iter().flatten().map(|taint| taint.key).chain(cordon).collect();
        Self { metadata: ObjectMeta { name, resource_version, ..ObjectMeta::default() }, keys }
    }
}

/// It is started by its first user, and ends with its last.
#[derive(Clone, Default)]
pub(crate) struct SharedWatch(Arc<Mutex<Weak<Caches<NodeTaints>>>>);

/// Which nodes are being drained, by one controller's signs.
pub(crate) struct Nodes {
    caches: Arc<Caches<NodeTaints>>,
    api: Api<NodeTaints>,
    signs: Arc<[String]>,
    all: Subscription<NodeTaints>,
    loaded: Arc<Notify>,
}

impl Nodes {
    pub fn watch(environment: &Environment, signs: Arc<[String]>) -> Self {
        let mut shared = lock(&environment.nodes.0);
        let caches = shared.upgrade().unwrap_or_else(|| Arc::new(Caches::new(environment.clone())));
        *shared = Arc::downgrade(&caches);
        let (api, loaded) = (Api::all(environment.client().clone()), Arc::default());
        let all = caches.subscribe(api.clone(), &Default::default(), &loaded, |_| false);
        Self { caches, api, signs, all, loaded }
    }

    /// Waits a little for the first list, or for its failure.
    pub async fn load(&self) {
        if matches!(self.check(), Err(NotReady::Loading)) {
            _ = tokio::time::timeout(LOADING_PATIENCE, self.loaded.notified()).await;
        }
    }

    pub fn check(&self) -> Result<(), NotReady> {
        self.all.get("").map(drop)
    }

    pub fn is_draining(&self, node: &str) -> bool {
        self.all.get(node).ok().flatten().is_some_and(|node| has_sign(&node, &self.signs))
    }

    /// The pod's node, if that is being drained.
    pub fn draining<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        pod.spec.as_ref()?.node_name.as_deref().filter(|node| self.is_draining(node))
    }

    /// Notifies `wake` of each node that `matters`, and that has a sign or has just lost it.
    pub fn subscribe(
        &self,
        wake: &Arc<Notify>,
        matters: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Subscription<NodeTaints> {
        let signs = self.signs.clone();
        self.caches.subscribe_loosely(self.api.clone(), wake, move |node| {
            has_sign(node, &signs) && node.metadata.name.as_deref().is_some_and(&matters)
        })
    }
}

fn has_sign(node: &NodeTaints, signs: &[String]) -> bool {
    node.keys.iter().any(|key| signs.contains(key))
}
