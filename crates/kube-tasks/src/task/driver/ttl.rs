//! Looks after finished tasks: shows their edits as seen, and deletes them when their TTL has passed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, ResourceExt};
use kube_tasks_core::spec::Rules;
use kube_tasks_core::time::after;
use serde_json::Value;
use tokio::sync::mpsc;

use super::engine::Engine;
use super::parsed_spec;
use super::status_writer::late_generation;
use crate::runtime::clock::{now, sleep_towards};
use crate::runtime::object::as_seen;
use crate::runtime::{status, timeout};
use crate::{Policy, Result, Task};

/// How often a deletion is looked at again that another task has yet to prepare for.
const AWAITED: Duration = Duration::from_secs(1);
const AFTER_AN_ERROR: Duration = Duration::from_secs(10);

/// A task's UID, and what is to be done about it from now on.
type Update = (Arc<str>, Option<Box<Expiry>>);

pub(super) struct TtlQueue {
    sender: mpsc::UnboundedSender<Update>,
    /// By watch, what a list under way has shown. The rest of it may have a task that waits for those.
    listed: HashMap<usize, Vec<Update>>,
}

/// All that is kept of a finished task.
struct Expiry {
    namespace: String,
    name: String,
    version: Option<String>,
    delete_at: Option<Timestamp>,
    /// The patch that its status needs.
    status: Option<Value>,
}

impl TtlQueue {
    pub fn begin_list(&mut self, source: usize) {
        self.listed.insert(source, Vec::new());
    }

    pub fn end_list(&mut self, source: usize) {
        for update in self.listed.remove(&source).unwrap_or_default() {
            _ = self.sender.send(update);
        }
    }

    pub fn consider<T: Task>(
        &mut self,
        source: usize,
        task: &DynamicObject,
        ended: Timestamp,
        succeeded: bool,
    ) {
        let delete_at = parsed_spec::policy_of::<T>(task).and_then(|policy| {
            // The task may have failed on another field of its policy.
            let mut retention = Policy::default();
            retention.ttl_after_finished = policy.ttl_after_finished;
            retention.ttl_after_failed = policy.ttl_after_failed;
            Rules::new(&retention).ok()?.expiry(ended, succeeded)
        });
        let (uid, status) = (task.uid().unwrap_or_default(), late_generation(task));
        if task.metadata.deletion_timestamp.is_some() || (delete_at.is_none() && status.is_none()) {
            return self.forget(&uid);
        }
        let (namespace, name) = (task.namespace().unwrap_or_default(), task.name_any());
        let expiry =
            Expiry { namespace, name, version: task.resource_version(), delete_at, status };
        let update = (uid.into(), Some(Box::new(expiry)));
        match self.listed.get_mut(&source) {
            Some(listed) => listed.push(update),
            // The receiver lives until a shutdown.
            None => _ = self.sender.send(update),
        }
    }

    pub fn forget(&mut self, uid: &str) {
        _ = self.sender.send((uid.into(), None));
    }
}

pub(super) fn channel<T: Task>(engine: Arc<Engine<T>>) -> (TtlQueue, impl Future<Output = ()>) {
    let (sender, updates) = mpsc::unbounded_channel();
    (TtlQueue { sender, listed: HashMap::new() }, serve(engine, updates))
}

/// The finished tasks, and when each is looked at next.
#[derive(Default)]
struct Agenda {
    tasks: HashMap<Arc<str>, (Timestamp, Box<Expiry>)>,
    by_time: BTreeSet<(Timestamp, Arc<str>)>,
}

impl Agenda {
    fn add(&mut self, at: Timestamp, uid: Arc<str>, task: Box<Expiry>) {
        self.by_time.insert((at, uid.clone()));
        self.tasks.insert(uid, (at, task));
    }

    fn take(&mut self, uid: &Arc<str>) -> Option<Box<Expiry>> {
        let (at, task) = self.tasks.remove(uid)?;
        self.by_time.remove(&(at, uid.clone()));
        Some(task)
    }
}

async fn serve<T: Task>(engine: Arc<Engine<T>>, mut updates: mpsc::UnboundedReceiver<Update>) {
    let mut agenda = Agenda::default();
    loop {
        let next = agenda.by_time.first().cloned();
        tokio::select! {
            biased;
            () = engine.environment.shutting_down() => return,
            update = updates.recv() => {
                let Some((uid, task)) = update else { return };
                agenda.take(&uid);
                if let Some(task) = task {
                    let due = task.delete_at.filter(|_| task.status.is_none());
                    agenda.add(due.unwrap_or_else(now), uid, task);
                }
                continue;
            }
            () = sleep_towards(next.as_ref().map(|(at, _)| *at)) => {}
        }
        if let Some((_, uid)) = next.filter(|(at, _)| *at <= now())
            && let Some(mut task) = agenda.take(&uid)
        {
            let again = look_after(&engine, &uid, &mut task).await.unwrap_or_else(|error| {
                let name = format!("{}/{}", task.namespace, task.name);
                tracing::warn!(
                    task = name,
                    error = error.to_string(),
                    "cannot look after a finished task"
                );
                Some(after(now(), AFTER_AN_ERROR))
            });
            if let Some(at) = again {
                agenda.add(at, uid, task);
            }
        }
    }
}

/// Returns when to look at the task again.
async fn look_after<T: Task>(
    engine: &Engine<T>,
    uid: &str,
    task: &mut Expiry,
) -> Result<Option<Timestamp>> {
    let (api, name) = (engine.tasks(&task.namespace), Some(task.name.clone()));
    let seen = ObjectMeta {
        name,
        uid: Some(uid.into()),
        resource_version: task.version.clone(),
        ..Default::default()
    };
    let has_expired = task.delete_at.is_some_and(|at| at <= now());
    if has_expired && !engine.directory.borrow().is_awaited(&task.namespace, &task.name) {
        timeout::api(delete(&api, &task.name, &seen)).await?;
        return Ok(None);
    }
    if let Some(patch) = task.status.clone() {
        // Whether it is written or loses to an edit, the watch brings the next version.
        timeout::api_unless(&[404, 409], status::write(&api, &seen, patch)).await?;
        task.status = None;
    }
    Ok(if has_expired { Some(after(now(), AWAITED)) } else { task.delete_at })
}

/// An edit, perhaps to the TTL, voids the deletion. The watch then brings the newer version.
async fn delete(api: &Api<DynamicObject>, name: &str, seen: &ObjectMeta) -> kube::Result<()> {
    let is_edited = async || {
        let live = api.get_metadata_opt(name).await;
        live.is_ok_and(|live| {
            live.and_then(|live| live.resource_version()) != seen.resource_version
        })
    };
    match api.delete_opt(name, &as_seen(seen)).await {
        Err(kube::Error::Api(status)) if status.is_conflict() && is_edited().await => Ok(()),
        result => result.map(drop),
    }
}
