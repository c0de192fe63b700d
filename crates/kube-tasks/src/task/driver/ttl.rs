//! Looks after finished tasks: shows their edits as seen, and deletes them when their TTL has passed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DynamicObject, Object, ObjectMeta};
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use kube_tasks_core::spec::Rules;
use kube_tasks_core::time::between;
use serde_json::Value;
use tokio::sync::{mpsc, watch};

use super::engine::Engine;
use super::parsed_spec;
use super::status_writer::late_generation;
use crate::error::StdError;
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::clock::{LONGEST_SLEEP, now};
use crate::runtime::object::as_seen;
use crate::runtime::reconcile::{self, Action, Change, Reconciler};
use crate::runtime::{status, timeout};
use crate::{Policy, Result, Task};

/// How often a deletion is looked at again that another task has yet to prepare for.
const AWAITED: Duration = Duration::from_secs(1);

pub(super) struct TtlQueue {
    sender: mpsc::UnboundedSender<Change<Expiry>>,
    /// By watch, what a list under way has shown. The rest of it may have a task that waits for those.
    listed: HashMap<usize, Vec<Event<Expiry>>>,
}

/// All that is kept of a finished task: its identity and version, when to delete it, and the patch
/// that its status needs.
type Expiry = Object<Option<Timestamp>, Value>;

impl TtlQueue {
    pub fn begin_list(&mut self, source: usize) {
        self.listed.insert(source, Vec::new());
    }

    pub fn end_list(&mut self, source: usize) {
        for event in self.listed.remove(&source).unwrap_or_default() {
            _ = self.sender.send(Ok(event));
        }
    }

    pub fn consider<T: Task>(
        &mut self,
        source: usize,
        object: &DynamicObject,
        ended: Timestamp,
        succeeded: bool,
    ) {
        let at = parsed_spec::policy_of::<T>(object).and_then(|policy| {
            // The task may have failed on another field of its policy.
            let mut retention = Policy::default();
            retention.ttl_after_finished = policy.ttl_after_finished;
            retention.ttl_after_failed = policy.ttl_after_failed;
            Rules::new(&retention).ok()?.expiry(ended, succeeded)
        });
        match object.metadata.deletion_timestamp {
            None => self.send(source, object, at, late_generation(object)),
            Some(_) => self.forget(source, object),
        }
    }

    pub fn forget(&mut self, source: usize, object: &DynamicObject) {
        self.send(source, object, None, None);
    }

    fn send(
        &mut self,
        source: usize,
        task: &DynamicObject,
        at: Option<Timestamp>,
        status: Option<Value>,
    ) {
        let (name, namespace) = (task.metadata.name.clone(), task.namespace());
        let (uid, resource_version) = (task.uid(), task.resource_version());
        let metadata = ObjectMeta { name, namespace, uid, resource_version, ..Default::default() };
        let event = if at.is_some() || status.is_some() { Event::Apply } else { Event::Delete };
        let expiry = Expiry { types: None, metadata, spec: at, status };
        match (self.listed.get_mut(&source), event(expiry)) {
            (Some(listed), event @ Event::Apply(_)) => listed.push(event),
            // The receiver lives until a shutdown.
            (_, event) => _ = self.sender.send(Ok(event)),
        }
    }
}

pub(super) fn channel<T: Task>(
    engine: Arc<Engine<T>>,
) -> (TtlQueue, impl Future<Output = Result<(), StdError>>) {
    let (sender, mut updates) = mpsc::unbounded_channel();
    let updates = futures::stream::poll_fn(move |context| updates.poll_recv(context));
    let expiring = async move {
        let new = |expiry| Expiring { engine: engine.clone(), expiry };
        reconcile::run(&engine.environment, [updates], new).await
    };
    (TtlQueue { sender, listed: HashMap::new() }, expiring)
}

struct Expiring<T: Task> {
    engine: Arc<Engine<T>>,
    expiry: watch::Receiver<Expiry>,
}

impl<T: Task> Reconciler for Expiring<T> {
    const DOING: &str = "look after a finished task";
    const DELAYS: Delays = Delays::constant(Duration::from_secs(10));
    const AT_ONCE: usize = 1;

    async fn reconcile(&mut self, _: &mut Backoff) -> Result<Action> {
        let task = self.expiry.borrow().clone();
        let namespace = task.namespace().unwrap_or_default();
        let api = self.engine.tasks(&namespace);
        let is_awaited = || self.engine.directory.borrow().is_awaited(&namespace, &task.name_any());
        match (task.spec, task.status.clone()) {
            (Some(at), None) if at <= now() && is_awaited() => return Ok(Action::Requeue(AWAITED)),
            (Some(at), _) if at <= now() && !is_awaited() => {
                timeout::api(delete(&api, &task)).await?
            }
            // Whether it is written or loses to an edit, the watch brings the next version.
            (_, Some(patch)) => {
                timeout::api_unless(&[404, 409], status::write(&api, &task.metadata, patch))
                    .await?;
                return Ok(Action::Requeue(LONGEST_SLEEP));
            }
            (Some(at), None) => return Ok(Action::Requeue(between(now(), at).min(LONGEST_SLEEP))),
            (None, None) => {}
        }
        Ok(Action::Forget)
    }
}

/// An edit, perhaps to the TTL, voids the deletion. The watch then brings the newer version.
async fn delete(api: &Api<DynamicObject>, task: &Expiry) -> kube::Result<()> {
    let (name, version) = (task.name_any(), task.resource_version());
    let is_edited = async || {
        let live = api.get_metadata_opt(&name).await;
        live.is_ok_and(|live| live.and_then(|live| live.resource_version()) != version)
    };

    match api.delete_opt(&name, &as_seen(&task.metadata)).await {
        Err(kube::Error::Api(status)) if status.is_conflict() && is_edited().await => Ok(()),
        result => result.map(drop),
    }
}
