//! What the reconciler, the driver and the run of a drain know of each owner.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ApiResource;
use kube_tasks_core::drain::{LastRun, Memory, Standing};
use tokio::sync::Notify;

use super::Hold;
use crate::Result;
use crate::runs::DesiredRun;
use crate::runtime::lock::lock;

/// An owner's namespace and name.
pub(crate) type Key = (String, String);

#[derive(Default)]
pub(crate) struct Owners {
    by_key: Mutex<HashMap<Key, Arc<Owner>>>,
    /// Those that the driver has yet to take up.
    arrivals: Mutex<Vec<Arc<Owner>>>,
    arrived: Notify,
}

pub(crate) struct Owner {
    pub key: Key,
    pub kind: ApiResource,
    pub reference: OwnerReference,
    pub wish: Mutex<Wish>,
    pub memory: Mutex<Memory>,
    pub standing: Mutex<Option<Standing>>,
    pub wake: Arc<Notify>,
}

#[derive(Clone)]
pub(crate) struct Wish {
    pub hold: Hold,
    pub generation: Option<i64>,
    pub runs: Arc<dyn OwnRuns>,
}

/// The runs of one owner, whatever its kind.
#[async_trait]
pub(crate) trait OwnRuns: Send + Sync {
    /// The latest run for a drain, and the names of all runs by their UIDs.
    async fn look(&self) -> Result<(Option<LastRun>, BTreeMap<String, String>)>;
    async fn ask_for(&self, run: DesiredRun) -> Result<()>;
    /// Has the owner reconciled.
    fn announce(&self);
}

impl Owners {
    pub fn get(&self, key: &Key) -> Option<Arc<Owner>> {
        lock(&self.by_key).get(key).cloned()
    }

    /// Returns where the owner stands.
    pub fn put(
        &self,
        key: Key,
        kind: ApiResource,
        reference: OwnerReference,
        wish: Wish,
    ) -> Option<Standing> {
        let mut all = lock(&self.by_key);
        if let Some(owner) = all.get(&key).filter(|it| it.reference.uid == reference.uid) {
            let mut known = lock(&owner.wish);
            if known.generation <= wish.generation {
                if wish.hold.differs_from(&known.hold) {
                    owner.wake.notify_one();
                }
                *known = wish;
            }
            return lock(&owner.standing).clone();
        }
        let (wish, (memory, standing, wake)) = (Mutex::new(wish), Default::default());
        let owner =
            Arc::new(Owner { key: key.clone(), kind, reference, wish, memory, standing, wake });
        all.insert(key, owner.clone());
        lock(&self.arrivals).push(owner);
        self.arrived.notify_one();
        None
    }

    pub async fn arrivals(&self) -> Vec<Arc<Owner>> {
        self.arrived.notified().await;
        std::mem::take(&mut lock(&self.arrivals))
    }

    pub fn remove(&self, owner: &Arc<Owner>) {
        let mut all = lock(&self.by_key);
        if all.get(&owner.key).is_some_and(|known| Arc::ptr_eq(known, owner)) {
            all.remove(&owner.key);
        }
    }
}
