//! Deletes finished tasks when their TTL has passed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use kube_tasks_core::spec::Rules;
use kube_tasks_core::time::after;
use tokio::sync::mpsc;

use super::engine::Engine;
use super::parsed_spec;
use crate::runtime::clock::{now, sleep_towards};
use crate::runtime::timeout;
use crate::{Policy, Task};

const RETRY: Duration = Duration::from_secs(10);

pub(super) struct TtlQueue(mpsc::UnboundedSender<(String, Option<Expiry>)>);

struct Expiry {
    at: Timestamp,
    namespace: String,
    name: String,
    /// An edit, perhaps to the TTL, voids the deletion.
    version: Option<String>,
}

impl TtlQueue {
    pub fn consider<T: Task>(&self, object: &DynamicObject, ended: Timestamp, succeeded: bool) {
        let at = parsed_spec::policy_of::<T>(object).and_then(|policy| {
            // The task may have failed on another field of its policy.
            let mut retention = Policy::default();
            retention.ttl_after_finished = policy.ttl_after_finished;
            retention.ttl_after_failed = policy.ttl_after_failed;
            Rules::new(&retention).ok()?.expiry(ended, succeeded)
        });
        let at = at.filter(|_| object.metadata.deletion_timestamp.is_none());
        let expiry = at.map(|at| Expiry {
            at,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            version: object.resource_version(),
        });
        // The receiver lives as long as the controller does.
        let _ = self.0.send((object.uid().unwrap_or_default(), expiry));
    }

    pub fn forget(&self, uid: String) {
        let _ = self.0.send((uid, None));
    }
}

pub(super) fn channel<T: Task>(engine: Arc<Engine<T>>) -> (TtlQueue, impl Future<Output = ()>) {
    let (sender, mut updates) = mpsc::unbounded_channel();
    let expiring = async move {
        let mut agenda = Agenda::default();
        loop {
            tokio::select! {
                biased;
                update = updates.recv() => match update {
                    Some((uid, expiry)) => agenda.set(uid, expiry),
                    None => return,
                },
                () = sleep_towards(agenda.by_time.first().map(|(at, _)| *at)) => {
                    if let Some((uid, expiry)) = agenda.pop_due() {
                        let retry = !delete(&engine, &uid, &expiry).await;
                        agenda.set(uid, retry.then(|| Expiry { at: after(now(), RETRY), ..expiry }));
                    }
                }
            }
        }
    };
    (TtlQueue(sender), expiring)
}

#[derive(Default)]
struct Agenda {
    by_uid: HashMap<String, Expiry>,
    by_time: BTreeSet<(Timestamp, String)>,
}

impl Agenda {
    fn set(&mut self, uid: String, expiry: Option<Expiry>) {
        if let Some(old) = self.by_uid.remove(&uid) {
            self.by_time.remove(&(old.at, uid.clone()));
        }
        if let Some(expiry) = expiry {
            self.by_time.insert((expiry.at, uid.clone()));
            self.by_uid.insert(uid, expiry);
        }
    }

    fn pop_due(&mut self) -> Option<(String, Expiry)> {
        self.by_time.first().filter(|(at, _)| *at <= now())?;
        self.by_uid.remove_entry(&self.by_time.pop_first()?.1)
    }
}

/// Returns whether the matter is settled.
async fn delete<T: Task>(engine: &Engine<T>, uid: &str, expiry: &Expiry) -> bool {
    let (uid, resource_version) = (Some(uid.to_owned()), expiry.version.clone());
    let params = DeleteParams::background().preconditions(Preconditions { uid, resource_version });
    let api = engine.tasks(&expiry.namespace);
    let deleted = timeout::api(async {
        match api.delete_opt(&expiry.name, &params).await {
            // The watch brings the newer version.
            Err(kube::Error::Api(status))
                if status.is_conflict() && is_edited(&api, expiry).await =>
            {
                Ok(())
            }
            result => result.map(drop),
        }
    });
    let warn = |error: &_| tracing::warn!(%error, expiry.name, "cannot delete an expired task");
    deleted.await.inspect_err(warn).is_ok()
}

async fn is_edited(api: &kube::Api<DynamicObject>, expiry: &Expiry) -> bool {
    let live = api.get_metadata_opt(&expiry.name).await;
    live.is_ok_and(|live| live.and_then(|task| task.resource_version()) != expiry.version)
}
