//! The typed name of a value that a task stores.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::ledger::{Lifetime, ValuePlan, Values};

/// Names a small value that a step or a hook stores in the task's ledger, for later steps, cleanup,
/// hooks, jobs and status to read.
///
/// The work declares each key with `Work::stores`, so that admission can reserve its room. Whoever
/// can read the task can read its values, so keep secrets out of them.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::ValueKey;
///
/// const WEIGHT: ValueKey<u32> = ValueKey::per_pod("weight");
/// const CHECKSUM: ValueKey<String> = ValueKey::per_pod("checksum").kept();
/// const BACKUP_URL: ValueKey<String> = ValueKey::per_task("backupUrl").max_bytes(512);
/// ```
///
/// A value is stored in the same write as the result of the call that set it. So a crash during a
/// step loses the value, and the step may run again on a pod that it has already changed. To
/// remember a setting that you are about to change, read it in a step of its own. Likewise, record
/// the result of a change in a later step, from live state. After `start_over` that step runs
/// again, so have it keep a value that is already there.
///
/// Kept values need room for every pod, so admission refuses large ones on a large job.
#[derive(educe::Educe)]
#[educe(Clone(bound(false)))]
pub struct ValueKey<T> {
    name: &'static str,
    lifetime: Lifetime,
    max_bytes: usize,
    value: PhantomData<fn() -> T>,
}

impl<T> ValueKey<T> {
    /// Each pod has a value of its own, which is dropped when the pod and its cleanup have ended.
    /// A name has 1 to 63 letters, digits, dashes, dots and underscores.
    pub const fn per_pod(name: &'static str) -> Self {
        Self { name, lifetime: Lifetime::Pod, max_bytes: 128, value: PhantomData }
    }

    /// The task has one value, which the last step or hook to set it decides. It is never dropped.
    pub const fn per_task(name: &'static str) -> Self {
        Self { lifetime: Lifetime::Task, ..Self::per_pod(name) }
    }

    /// Each shard has one value, which the last step on one of its pods to set it decides. It is never
    /// dropped, and status shows it with its shard.
    pub const fn per_shard(name: &'static str) -> Self {
        Self { lifetime: Lifetime::Shard, ..Self::per_pod(name) }
    }

    /// Keeps each pod's value after the pod has ended. That takes room for every pod of the job.
    #[must_use]
    pub const fn kept(mut self) -> Self {
        if let Lifetime::Pod = self.lifetime {
            self.lifetime = Lifetime::Kept;
        }
        self
    }

    /// How long the value may be as JSON. The default is 128 bytes, and the most is 4,096.
    #[must_use]
    pub const fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }
}

impl<T> Copy for ValueKey<T> {}

impl<T> fmt::Debug for ValueKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ValueKey").field(&self.name).finish()
    }
}

pub fn plan<T>(key: ValueKey<T>) -> ValuePlan {
    ValuePlan { name: key.name.to_owned(), lifetime: key.lifetime, max_bytes: key.max_bytes }
}

pub fn read<T: DeserializeOwned>(
    values: &Values,
    key: ValueKey<T>,
    pod: Option<&str>,
) -> Result<Option<T>, String> {
    let value = values.get(&plan(key), pod).map(serde_json::from_str).transpose();
    value.map_err(|error| format!("the stored value {} has another type: {error}", key.name))
}
