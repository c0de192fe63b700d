//! Remembers that a Job's pod has done its work, in case somebody deletes it between two polls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ObjectList, WatchEvent, WatchParams};
use kube_tasks_core::jobs::{has_exited_undisturbed, is_active};

use crate::runtime::lock::lock;
use crate::runtime::timeout;

/// The API server replays the past at once, so this only bounds a replay that has nothing to show.
const REPLAY_SECONDS: u32 = 2;

/// By the label selector of an attempt's pods. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Witness(Arc<Mutex<HashMap<String, Sight>>>);

enum Sight {
    /// The version of the last list that had the pod, or else of the first.
    Before(String),
    Exited(Box<Pod>),
}

impl Witness {
    pub fn note(&self, selector: &str, pods: &ObjectList<Pod>) {
        let mut sights = lock(&self.0);
        let sight = match pods.iter().find(|pod| has_exited_undisturbed(pod)) {
            Some(pod) => Sight::Exited(Box::new(pod.clone())),
            None if sights.contains_key(selector) && !pods.iter().any(is_active) => return,
            None => Sight::Before(pods.metadata.resource_version.clone().unwrap_or_default()),
        };
        sights.insert(selector.to_owned(), sight);
    }

    pub fn forget(&self, selector: &str) {
        lock(&self.0).remove(selector);
    }

    /// The pod as it was when it had exited by itself, if it ever was so.
    pub async fn recall(&self, api: &Api<Pod>, selector: &str) -> Option<Pod> {
        let version = match lock(&self.0).get(selector)? {
            Sight::Exited(pod) => return Some(Pod::clone(pod)),
            Sight::Before(version) => version.clone(),
        };
        let replay = async {
            let params = WatchParams::default().labels(selector).timeout(REPLAY_SECONDS);
            let mut events = std::pin::pin!(api.watch(&params, &version).await?);
            while let Some(event) = events.try_next().await? {
                if let WatchEvent::Added(pod) | WatchEvent::Modified(pod) = event
                    && has_exited_undisturbed(&pod)
                {
                    return Ok(Some(pod));
                }
            }
            Ok(None)
        };
        timeout::api(replay).await.ok()?
    }
}
