//! The sizes of controllers of no known kind, from their scale subresources.

use std::collections::HashMap;
use std::sync::Mutex;

use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client};
use kube_tasks_core::pods::Pods;
use kube_tasks_core::workload::{Workload, WorkloadId};

use super::discovery::discover;
use crate::Result;
use crate::runtime::lock::lock;
use crate::runtime::timeout;

/// By API version and kind, the resource if it has a scale.
#[derive(Default)]
pub(super) struct Scales(Mutex<HashMap<(String, String), Option<ApiResource>>>);

impl Scales {
    /// Gives each workload its size that has none, if it tells one and the target does not.
    pub async fn fill_in(&self, client: &Client, namespace: &str, pods: &mut Pods) -> Result<()> {
        let is_unsized = |it: &&mut Workload| it.kind.size().is_none() && !it.id.is_built_in();
        let asks = pods.expected.is_none();
        for workload in pods.workloads.values_mut().filter(is_unsized) {
            if asks && workload.id != WorkloadId::bare() {
                let size = self.size(client, namespace, &workload.id).await?;
                workload.kind = Workload::other(workload.id.clone(), size).kind;
            }
        }
        Ok(())
    }

    async fn size(
        &self,
        client: &Client,
        namespace: &str,
        id: &WorkloadId,
    ) -> Result<Option<usize>> {
        let Some(resource) = self.resource(client, id).await? else { return Ok(None) };
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        // A custom resource whose spec lacks the field answers with an internal error.
        let scale = timeout::api_unless(&[403, 404, 500], api.get_scale(&id.name)).await?;
        let scale = scale.filter(|scale| scale.metadata.uid.as_ref() == Some(&id.uid));
        Ok(scale.and_then(|scale| scale.spec?.replicas.unwrap_or(0).try_into().ok()))
    }

    async fn resource(&self, client: &Client, id: &WorkloadId) -> Result<Option<ApiResource>> {
        let key = (id.api_version.clone(), id.kind.clone());
        if let Some(known) = lock(&self.0).get(&key) {
            return Ok(known.clone());
        }
        let discovery = discover(client, &id.api_version, &id.kind);
        let found = timeout::api_unless(&[403, 404], discovery).await?.flatten();
        let resource =
            found.filter(|(_, can)| can.subresources.iter().any(|(it, _)| it.plural == "scale"));
        let resource = resource.map(|(resource, _)| resource);
        lock(&self.0).insert(key, resource.clone());
        Ok(resource)
    }
}
