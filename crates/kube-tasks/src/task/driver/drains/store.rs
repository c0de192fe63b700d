//! Writes an owner's budgets and its pods' labels, in an order that never allows an eviction too many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::budgets::{EVICTABLE, min_available, released_until};
use crate::Result;
use crate::drains::relocate::RELEASED;
use crate::runtime::clock::now;
use crate::runtime::object::{edit, exactly, merge};
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

pub(super) struct Store {
    budgets: Api<PodDisruptionBudget>,
    pods: Api<PackedPod>,
}

impl Store {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            budgets: Api::namespaced(client.clone(), namespace),
            pods: Api::namespaced(client.clone(), namespace),
        }
    }

    /// `free` names the pods that are to have the label. A cache that is behind ends the writes that rely on
    /// it, and its news brings another pass.
    pub async fn write(
        &self,
        (stored, wanted): (&[Arc<PodDisruptionBudget>], Vec<PodDisruptionBudget>),
        (pods, free): (&[Arc<PackedPod>], &BTreeSet<String>),
    ) -> Result<()> {
        let mut stored: BTreeMap<String, &PodDisruptionBudget> =
            stored.iter().map(|it| (it.name_any(), &**it)).collect();
        let (mut tighter, mut looser) = (Vec::new(), Vec::new());
        for budget in wanted {
            match stored.remove(&budget.name_any()) {
                Some(old) if *old == budget => {}
                Some(old) if min_available(old) > min_available(&budget) => looser.push(budget),
                _ => tighter.push(budget),
            }
        }
        let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let changed =
            staying.filter(|pod| pod.labels().contains_key(EVICTABLE) != free.contains(pod.name()));
        let (freed, held): (Vec<_>, Vec<_>) = changed.partition(|pod| free.contains(pod.name()));

        // A budget that is no longer wanted may have the pods of a new one.
        for (name, old) in stored {
            let only = exactly(old.uid());
            timeout::api_unless(&[404, 409], self.budgets.delete(&name, &only)).await?;
        }
        // The run removes this label itself, unless it has crashed.
        for pod in pods.iter().filter(|pod| released_until(pod).is_some_and(|until| until <= now()))
        {
            let patch = json!({"metadata": {"labels": {RELEASED: null}}});
            edit(&self.pods, &pod.metadata, patch).await?;
        }
        let mut is_current = true;
        for pod in held {
            let patch = json!({"metadata": {"labels": {EVICTABLE: null}}});
            timeout::api_unless(&[404], merge(&self.pods, pod.name(), patch)).await?;
        }
        for budget in &tighter {
            is_current &= self.put(budget).await?;
        }
        if !is_current {
            return Ok(());
        }
        for pod in freed {
            let patch = json!({"metadata": {"labels": {EVICTABLE: "true"}}});
            edit(&self.pods, &pod.metadata, patch).await?;
        }
        for budget in &looser {
            self.put(budget).await?;
        }
        Ok(())
    }

    /// Returns `false` if it has changed since it was seen.
    async fn put(&self, budget: &PodDisruptionBudget) -> Result<bool> {
        let (name, params) = (budget.name_any(), Default::default());
        let written = match budget.metadata.uid {
            Some(_) => {
                timeout::api_unless(&[404, 409], self.budgets.replace(&name, &params, budget)).await
            }
            None => timeout::api_unless(&[409], self.budgets.create(&params, budget)).await,
        };
        Ok(written
            .map_err(|error| error.context(format!("cannot write PodDisruptionBudget {name}")))?
            .is_some())
    }
}
