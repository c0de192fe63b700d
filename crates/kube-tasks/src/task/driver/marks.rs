//! Marks the pods that a task disrupts.
//!
//! A mark tells tasks on other targets. It also proves the cache current: events come in order, so
//! once the watch has delivered our mark, it has delivered all that happened before.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, Client};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::ledger::TargetId;
use kube_tasks_core::mark::{KEY, LIFETIME, Mark};
use kube_tasks_core::planner::TaskState;
use kube_tasks_core::time::after;
use kube_tasks_core::view;
use serde_json::{Value, json};

use crate::runtime::cache::Subscription;
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::object::by_name;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::{Error, Result};

/// After this long without our mark, the watch counts as lagging and the pods are listed.
const WATCH_PATIENCE: Duration = Duration::from_secs(1);
/// Marks that take longer would outlast the checks that they are a part of.
const WRITE_PATIENCE: Duration = Duration::from_secs(3);
const RENEWAL: Duration = Duration::from_mins(1);
/// No start can follow from a reading that is older.
const READING_LIFE: Duration = Duration::from_secs(6);
/// How long a refusal to mark is believed.
const REFUSAL_LIFE: Duration = Duration::from_mins(10);
const AT_ONCE: usize = 16;

/// The marks of one task. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Marks(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    held: BTreeMap<String, Held>,
    refused_until: Timestamp,
    has_adopted: bool,
}

#[derive(Clone)]
struct Held {
    uid: String,
    text: String,
    written: Timestamp,
    /// Until when it stays without work on its pod. Of two tasks that have run into each other's
    /// marks, the one whose mark stays longer goes first.
    reserved_until: Timestamp,
}

/// Who marks, and where.
pub(super) struct Marker {
    api: Api<PackedPod>,
    pods: Arc<Subscription<PackedPod>>,
    mark: Mark,
    marks: Marks,
}

enum Marked {
    With(String),
    /// Another task has the pod, or it is gone.
    Not,
    Refused,
}

impl Marks {
    pub fn marker(
        &self,
        client: &Client,
        task: &TaskId,
        target: &TargetId,
        pods: Arc<Subscription<PackedPod>>,
    ) -> Marker {
        let by = format!("{} {}", task.kind, task.name);
        let mark = Mark { by, task: task.uid.clone(), target: target.uid.clone(), until: now() };
        let api = Api::namespaced(client.clone(), &target.key.namespace);
        Marker { api, pods, mark, marks: self.clone() }
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        let state = lock(&self.0);
        let times = state.held.values().flat_map(|held| {
            [held.reserved_until, after(held.written, READING_LIFE), after(held.written, RENEWAL)]
        });
        times.filter(|&at| at > began).min()
    }
}

fn path() -> String {
    format!("/metadata/annotations/{}", KEY.replace('/', "~1"))
}

impl Marker {
    /// Marks the pods called `names`. Returns those that are marked, or `None` if marks are refused, and
    /// all pods if the cache has been shown to be current.
    pub async fn mark(
        &self,
        names: Vec<String>,
    ) -> Result<(Option<BTreeSet<String>>, Option<Vec<Arc<PackedPod>>>)> {
        if lock(&self.marks.0).refused_until > now() {
            return Ok((None, None));
        }
        let writes =
            stream::iter(names).map(async |name| Ok::<_, Error>((self.put(&name).await?, name)));
        let writes = writes.buffer_unordered(AT_ONCE).try_collect::<Vec<_>>();
        let Ok(results) = tokio::time::timeout(WRITE_PATIENCE, writes).await else {
            tracing::info!("pods are slow to mark, so they are listed for a while instead");
            lock(&self.marks.0).refused_until = after(now(), RENEWAL);
            return Ok((None, None));
        };
        let mut texts = BTreeMap::new();
        for (result, name) in results? {
            match result {
                Marked::With(text) => _ = texts.insert(name, text),
                Marked::Not => {}
                Marked::Refused => return Ok((None, None)),
            }
        }
        let delivered = async {
            for (name, text) in &texts {
                self.pods.until(name, |pod| Mark::text(&pod.metadata) == Some(text)).await;
            }
        };
        let is_current =
            !texts.is_empty() && tokio::time::timeout(WATCH_PATIENCE, delivered).await.is_ok();
        Ok((
            Some(texts.keys().cloned().collect()),
            is_current.then(|| self.pods.list().ok()).flatten(),
        ))
    }

    async fn put(&self, name: &str) -> Result<Marked> {
        if let Ok(Some(cached)) = self.pods.get(name)
            && let Some(marked) = self.put_on(&cached).await?
        {
            return Ok(marked);
        }
        let Some(live) = timeout::api(self.api.list(&by_name(name))).await?.items.pop() else {
            return Ok(Marked::Not);
        };
        // An admission policy answers as a test that has failed does.
        Ok(self.put_on(&live).await?.unwrap_or(Marked::Refused))
    }

    /// `None` if the pod or its mark is not as `pod` has it.
    async fn put_on(&self, pod: &PackedPod) -> Result<Option<Marked>> {
        let (metadata, written) = (&pod.metadata, now());
        if Mark::on(metadata).is_some_and(|other| other.bars(&self.mark.target, written)) {
            return Ok(Some(Marked::Not));
        }
        let text = json!(Mark { until: after(written, LIFETIME), ..self.mark.clone() }).to_string();
        // A JSON patch cannot add to a map that is absent.
        let (path, old, new) = match metadata.annotations {
            Some(_) => (path(), json!(Mark::text(metadata)), json!(text)),
            None => ("/metadata/annotations".to_owned(), Value::Null, json!({KEY: text})),
        };
        let uid = metadata.uid.clone().unwrap_or_default();
        let jitter = Duration::from_millis(RandomState::new().hash_one(&text) % 1000);
        let held = Held {
            uid: uid.clone(),
            text: text.clone(),
            written,
            reserved_until: after(written, jitter),
        };
        // It may be stored even if no reply comes.
        let before = lock(&self.marks.0).held.insert(pod.name().to_owned(), held);
        let add = json!({"op": "add", "path": path, "value": new});
        let code = self
            .patch(pod.name(), &uid, json!({"op": "test", "path": path, "value": old}), add)
            .await?;
        let Some(code) = code else { return Ok(Some(Marked::With(text))) };
        let mut state = lock(&self.marks.0);
        state.held.remove(pod.name());
        state.held.extend(before.map(|held| (pod.name().to_owned(), held)));
        if [404, 409, 422].contains(&code) {
            return Ok(None);
        }
        state.refused_until = after(now(), REFUSAL_LIFE);
        tracing::info!("pods may not be marked, so they are listed before each disruption");
        Ok(Some(Marked::Refused))
    }

    /// Returns the status code of a refusal.
    async fn patch(&self, name: &str, uid: &str, test: Value, edit: Value) -> Result<Option<u16>> {
        let same_pod = json!({"op": "test", "path": "/metadata/uid", "value": uid});
        let patch = Patch::<()>::Json(serde_json::from_value(json!([same_pod, test, edit]))?);
        timeout::api(async {
            match self.api.patch_metadata(name, &Default::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
                    Ok(Some(status.code))
                }
                // A webhook that is down must not stop what worked without marks.
                Err(kube::Error::Api(status)) if status.message.contains("webhook") => {
                    Ok(Some(status.code))
                }
                reply => reply.map(|_| None),
            }
        })
        .await
    }

    /// Renews the marks of the pods that the stored ledger keeps down, and removes the others. What
    /// fails here is made good by the next renewal, or by the mark's end.
    pub async fn tend(&self, task: &TaskState) {
        let (now, has_ended) = (now(), task.ledger().is_none_or(|ledger| ledger.end.is_some()));
        let run = task.run().filter(|_| !has_ended);
        let down: BTreeMap<_, _> = run.into_iter().flat_map(view::disrupted_pods).collect();
        let present = |name: &str| {
            self.pods.get(name).ok().flatten().filter(|it| it.metadata.deletion_timestamp.is_none())
        };
        let (stale, due): (Vec<_>, Vec<_>) = {
            let mut state = lock(&self.marks.0);
            self.adopt(&mut state);
            let has_run = |name: &str, held: &mut Held| {
                if down.contains_key(name) {
                    held.reserved_until = Timestamp::MIN;
                }
                held.reserved_until == Timestamp::MIN
            };
            let is_stale = |name: &String, held: &mut Held| {
                let unused = after(held.written, READING_LIFE) <= now
                    || (held.reserved_until <= now && !task.memory.awaits_reading());
                (has_run(name, held) || unused || has_ended) && !down.contains_key(&**name)
            };
            let stale = state.held.extract_if(.., is_stale).collect();
            let is_due = |(&name, &only): (&&str, &Option<&str>)| {
                let uid = present(name)?.metadata.uid.clone()?;
                let fresh = state
                    .held
                    .get(name)
                    .is_some_and(|it| it.uid == uid && after(it.written, RENEWAL) > now);
                (!fresh && only.is_none_or(|only| only == uid) && state.refused_until <= now)
                    .then(|| (name.to_owned(), uid))
            };
            (stale, down.iter().filter_map(is_due).collect())
        };
        let renew = async |(name, uid): (String, String)| {
            if !matches!(self.put(&name).await, Ok(Marked::With(_))) {
                // Not again before the next renewal.
                let held =
                    Held { uid, text: String::new(), written: now, reserved_until: Timestamp::MIN };
                lock(&self.marks.0)
                    .held
                    .entry(name)
                    .and_modify(|it| it.written = now)
                    .or_insert(held);
            }
        };
        let remove = async |(name, held): (String, Held)| {
            if present(&name).is_some_and(|pod| pod.metadata.uid.as_ref() == Some(&held.uid)) {
                let (test, remove) = (
                    json!({"op": "test", "path": path(), "value": held.text}),
                    json!({"op": "remove", "path": path()}),
                );
                _ = self.patch(&name, &held.uid, test, remove).await;
            }
        };
        stream::iter(due).for_each_concurrent(AT_ONCE, renew).await;
        stream::iter(stale).for_each_concurrent(AT_ONCE, remove).await;
    }

    /// Takes over the marks that an earlier process has left.
    fn adopt(&self, state: &mut State) {
        let Some(pods) = (!state.has_adopted).then(|| self.pods.list().ok()).flatten() else {
            return;
        };
        state.has_adopted = true;
        for pod in pods
            .iter()
            .filter(|pod| Mark::on(&pod.metadata).is_some_and(|it| it.task == self.mark.task))
        {
            let (uid, text) = (pod.metadata.uid.clone(), Mark::text(&pod.metadata).cloned());
            let (uid, text, long_ago) =
                (uid.unwrap_or_default(), text.unwrap_or_default(), Timestamp::MIN);
            state.held.entry(pod.name().to_owned()).or_insert(Held {
                uid,
                text,
                written: long_ago,
                reserved_until: long_ago,
            });
        }
    }
}
