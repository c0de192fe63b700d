//! What the owners' reconcilers have asked for. Many people may write Leases, so a Lease proves nothing.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::run::{Run, RunSpec};
use crate::annotations::{POLICY, RERUN_FAILED, RERUN_UNFINISHED};
use crate::{TargetRef, Task, TaskJob};

/// How long after its start the engine waits in silence for the reconciler's first word.
const PATIENCE: Duration = Duration::from_secs(5);
const UNASKED: &str = "its owner's reconciler has not asked for what this Lease says; \
    nothing starts until it does";

/// By the namespace and the name of the Lease, for the runs that have not ended.
type Table = HashMap<(String, String), RunSpec>;

#[derive(Clone, Default)]
pub(crate) struct Wishes {
    table: watch::Sender<Table>,
    patient_until: Arc<OnceLock<Instant>>,
}

/// The work that an owner wants now.
pub(crate) struct Wanted {
    /// The Lease has the key under which it is wanted.
    pub has_key: bool,
    pub target: TargetRef,
    pub jobs: Vec<TaskJob>,
}

fn place(lease: &DynamicObject) -> (String, String) {
    (lease.namespace().unwrap_or_default(), lease.name_any())
}

impl Wishes {
    pub(super) fn set(&self, namespace: &str, lease: &str, wish: &RunSpec) {
        self.table.send_if_modified(|all| {
            let old = all.insert((namespace.to_owned(), lease.to_owned()), wish.clone());
            old.is_none_or(|old| !old.is_wish_of(wish))
        });
    }

    pub(super) fn forget(&self, namespace: &str, lease: &str) {
        self.table.send_if_modified(|all| {
            all.remove(&(namespace.to_owned(), lease.to_owned()));
            false
        });
    }

    /// It changes with each new wish.
    pub fn subscribe(&self) -> watch::Receiver<impl Sized + use<>> {
        self.table.subscribe()
    }

    /// After a restart, the engine sees a run before the reconciler has come to its owner.
    pub async fn await_first_word(&self, lease: &DynamicObject) {
        let until = *self.patient_until.get_or_init(|| Instant::now() + PATIENCE);
        let (mut table, place) = (self.table.subscribe(), place(lease));
        _ = timeout_at(until, table.wait_for(|all| all.contains_key(&place))).await;
    }

    /// Why nothing may start for what the Lease says.
    pub fn objection(&self, lease: &DynamicObject) -> Option<String> {
        let (table, spec) = (self.table.borrow(), RunSpec::deserialize(&lease.data["spec"]));
        let both = table.get(&place(lease)).zip(spec.ok());
        (!both.is_some_and(|(wish, spec)| wish.is_wish_of(&spec))).then(|| UNASKED.to_owned())
    }

    /// An annotation that would change the run behind its owner's back.
    pub fn overrides(lease: &DynamicObject) -> Option<String> {
        let mut keys = [POLICY, RERUN_FAILED, RERUN_UNFINISHED].into_iter();
        let key = keys.find(|&key| lease.annotations().contains_key(key))?;
        Some(format!("only its owner says what a run does; remove the annotation {key}"))
    }

    pub fn wanted(&self, lease: &DynamicObject) -> Option<Wanted> {
        let wish = self.table.borrow().get(&place(lease))?.clone();
        let has_key = lease.data["spec"]["key"] == wish.key;
        let run: Run = Run::of(wish);
        Some(Wanted { has_key, target: run.target(), jobs: run.jobs() })
    }
}
