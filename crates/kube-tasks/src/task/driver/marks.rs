//! Proves the cache of pods current. Events come in order, so once the watch has delivered our mark
//! on one pod, it has delivered all that happened before.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use kube_tasks_core::mark::{self, KEY, Mark};
use kube_tasks_core::planner::TaskState;
use kube_tasks_core::time::after;
use serde_json::{Value, json};

use crate::Result;
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::Subscription;
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::own_writes::is_older;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;

/// After this long without our mark, the watch counts as lagging and the pods are listed.
const WATCH_PATIENCE: Duration = Duration::from_secs(1);
/// A mark that takes longer would outlast the checks that it is a part of.
const WRITE_PATIENCE: Duration = Duration::from_secs(3);
/// How long marks are done without after one was slow, and after one was refused.
const AFTER_DELAY: Duration = Duration::from_mins(1);
const AFTER_REFUSAL: Duration = Duration::from_mins(10);
const AT_ONCE: usize = 16;

/// The marks of one task. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Marks(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The UID of each pod that may have one, by name.
    marked: BTreeMap<String, String>,
    refused_until: Timestamp,
    has_adopted: bool,
    removal: Backoff,
}

/// Who marks, and where.
pub(super) struct Marker {
    pub api: Api<PackedPod>,
    pub pods: Arc<Subscription<PackedPod>>,
    pub task: String,
    pub marks: Marks,
}

impl Marks {
    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        lock(&self.0).removal.wake(began)
    }
}

impl Marker {
    /// All pods, if the cache can be shown to be current by a mark on `pod`.
    pub async fn current_pods(&self, pod: &PackedPod) -> Result<Option<Vec<Arc<PackedPod>>>> {
        let is_taken = Mark::on(&pod.metadata).is_some_and(|other| other.bars(&self.task, now()));
        let is_wanted = !is_taken && lock(&self.marks.0).refused_until <= now();
        let Some(uid) = pod.metadata.uid.as_ref().filter(|_| is_wanted) else { return Ok(None) };
        // It may be stored even if no reply comes.
        lock(&self.marks.0).marked.insert(pod.name().to_owned(), uid.clone());
        let text = mark::text(&self.task, &crate::runtime::nonce());
        let writing =
            tokio::time::timeout(WRITE_PATIENCE, self.patch(pod.name(), uid, text.into()));
        let written = match writing.await.map_err(|_| AFTER_DELAY) {
            Ok(Ok(Ok(written))) => written,
            Ok(Ok(Err(404 | 409))) => return Ok(None),
            Ok(Err(error)) => return Err(error),
            refused => {
                tracing::info!("pods cannot be marked, so they are listed for a while instead");
                let mut state = lock(&self.marks.0);
                if refused.is_ok() {
                    state.marked.remove(pod.name());
                }
                state.refused_until = after(now(), refused.err().unwrap_or(AFTER_REFUSAL));
                return Ok(None);
            }
        };
        let delivered = self.pods.until(pod.name(), |seen| {
            seen.metadata.uid == written.uid
                && !is_older(&seen.metadata, &written)
                && mark::is_on(&seen.metadata)
        });
        let is_current = tokio::time::timeout(WATCH_PATIENCE, delivered).await.is_ok();
        Ok(self.pods.list().ok().filter(|_| is_current))
    }

    /// The inner error is the status code of a refusal.
    async fn patch(&self, name: &str, uid: &str, text: Value) -> Result<Result<ObjectMeta, u16>> {
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {KEY: text}}}));
        timeout::api(async {
            match self.api.patch_metadata(name, &Default::default(), &patch).await {
                // The pod of this name is another by now.
                Err(kube::Error::Api(status)) if status.message.contains("metadata.uid") => {
                    Ok(Err(409))
                }
                Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
                    Ok(Err(status.code))
                }
                // A webhook that is down must not stop what works without marks.
                Err(kube::Error::Api(status)) if status.message.contains("webhook") => {
                    Ok(Err(status.code))
                }
                reply => reply.map(|pod| Ok(pod.metadata)),
            }
        })
        .await
    }

    /// Removes the marks that have served. One stays while its pod is out, since a restart takes it
    /// away for nothing. Returns whether a removal has failed and is due again at once.
    pub async fn tend(&self, task: &TaskState) -> bool {
        let run = task.run().filter(|_| task.ledger().is_some_and(|ledger| ledger.end.is_none()));
        let out: BTreeSet<&str> = run.into_iter().flat_map(|run| run.out_pods()).collect();
        let stale: Vec<_> = {
            let mut state = lock(&self.marks.0);
            self.adopt(&mut state);
            if task.memory.awaits_reading() || !state.removal.is_due() {
                return false;
            }
            state.marked.extract_if(.., |name, _| !out.contains(name.as_str())).collect()
        };
        let remove = async |(name, uid): (String, String)| {
            let stays = |pod: &PackedPod| {
                pod.metadata.uid.as_ref() == Some(&uid) && pod.metadata.deletion_timestamp.is_none()
            };
            self.pods.get(&name).ok().flatten().filter(|pod| stays(pod))?;
            let error = self.patch(&name, &uid, Value::Null).await.err()?;
            Some((name, uid, error))
        };
        let failures: Vec<_> =
            stream::iter(stale).map(remove).buffer_unordered(AT_ONCE).collect().await;
        let (mut state, mut last) = (lock(&self.marks.0), Ok(()));
        for (name, uid, error) in failures.into_iter().flatten() {
            state.marked.insert(name, uid);
            last = Err(error);
        }
        state.removal.note("remove a mark", &last);
        last.is_err() && state.removal.is_due()
    }

    /// Takes over the marks that an earlier process has left.
    fn adopt(&self, state: &mut State) {
        let Some(pods) = (!state.has_adopted).then(|| self.pods.list().ok()).flatten() else {
            return;
        };
        state.has_adopted = true;
        for pod in pods.iter().filter(|pod| mark::is_by(&pod.metadata, &self.task)) {
            state.marked.insert(pod.name().to_owned(), pod.uid().unwrap_or_default());
        }
    }
}
