//! The claims on a target and on each of its workloads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use kube_tasks_core::claim::{Claims, TaskId};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::ClaimView;
use kube_tasks_core::pods::Pods;
use kube_tasks_core::time::after;
use kube_tasks_core::view;
use kube_tasks_core::workload::{BARE, Workload};
use tokio::sync::Notify;

use super::claim_lease::ClaimLease;
use super::engine::{Engine, FINALIZER, live_task};
use super::metadata_writer::owner_reference;
use crate::Task;
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::Caches;
use crate::runtime::clock::now;

/// How often a holder that another operator drives is looked up, while a task waits for it.
const VERIFY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct ClaimKeeper {
    api: Api<DynamicObject>,
    wake: Arc<Notify>,
    /// The UID of the target.
    target: String,
    /// By the UID of what they claim.
    leases: BTreeMap<String, ClaimLease>,
    backoff: Backoff,
    next_verification: HashMap<String, Timestamp>,
    pub view: ClaimView,
}

impl ClaimKeeper {
    pub fn new(engine: &Engine<impl Task>, key: &TargetKey, uid: &str, wake: &Arc<Notify>) -> Self {
        let resource = ApiResource::erase::<Lease>(&());
        let api = Api::namespaced_with(engine.client.clone(), &key.namespace, &resource);
        let owner = (!key.is_selector()).then(|| owner_reference(key, uid));
        let own = ClaimLease::new(api.clone(), &engine.objects, uid, owner, wake);
        Self {
            api,
            wake: wake.clone(),
            target: uid.to_owned(),
            leases: [(uid.to_owned(), own)].into(),
            backoff: Backoff::default(),
            next_verification: HashMap::new(),
            view: ClaimView::default(),
        }
    }

    pub fn is_of(&self, target: &str) -> bool {
        self.target == target
    }

    /// Has a claim for each of these workloads. That of a former one stays while it lists a task that
    /// holds the target, since a controller of no known kind is seen only through its pods.
    pub fn cover(&mut self, caches: &Caches<DynamicObject>, pods: &Pods) {
        let mut wanted = BTreeSet::from([self.target.clone()]);
        for Workload { id, .. } in pods.workloads.values() {
            let owner = || (id.uid != BARE).then(|| id.owner_reference());
            let new = || ClaimLease::new(self.api.clone(), caches, &id.uid, owner(), &self.wake);
            self.leases.entry(id.uid.clone()).or_insert_with(new);
            wanted.insert(id.uid.clone());
        }
        let own = self.leases.get(&self.target).into_iter().flat_map(|it| &it.claim.holders);
        let tasks: BTreeSet<String> = own.map(|holder| holder.task.uid.clone()).collect();
        self.leases.retain(|uid, lease| {
            wanted.contains(uid) || tasks.iter().any(|task| lease.claim.holder(task).is_some())
        });
        if self.leases.keys().ne(self.view.claims.0.keys()) {
            self.update_view();
        }
    }

    pub fn is_loading(&self) -> bool {
        self.leases.values().any(ClaimLease::is_loading)
    }

    /// The pods of the workloads that tasks have left out.
    pub fn left_pods(&self) -> impl Iterator<Item = String> {
        let own = self.view.claims.left().filter(|(uid, _)| *uid != BARE);
        own.map(|(_, left)| left.pod.clone())
    }

    /// Whether a task that is gone still has a pod.
    pub fn has_orphans(&self) -> bool {
        let mut holders = self.view.claims.entries();
        holders.any(|holder| !holder.pods.is_empty() && self.view.gone.contains(&holder.task.uid))
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).into_iter().chain(self.next_verification.values().copied()).min()
    }

    pub async fn refresh(&mut self) {
        for lease in self.leases.values_mut() {
            lease.refresh(&mut self.backoff).await;
        }
        self.update_view();
    }

    /// Has the next refresh read them past the watch.
    pub fn doubt(&mut self) {
        self.leases.values_mut().for_each(|lease| lease.in_doubt = true);
    }

    fn update_view(&mut self) {
        let (leases, view) = (|| self.leases.values(), &mut self.view);
        view.claims.0 =
            self.leases.iter().map(|(uid, it)| (uid.clone(), it.claim.clone())).collect();
        view.version = leases().map(ClaimLease::version).collect::<Vec<_>>().join(",");
        view.in_doubt = leases().any(|lease| lease.in_doubt);
        view.unreadable = leases().find_map(|lease| lease.unreadable.clone());
        view.error = self.backoff.error();
    }

    /// Stores the planner's wish, if it has one, in its order and until a write fails. Returns whether
    /// a write was tried.
    pub async fn store(&mut self, claims: Option<Claims>) -> bool {
        let Some(Claims(claims)) = claims else {
            if !self.view.in_doubt {
                self.backoff.reset();
            }
            return false;
        };
        if self.view.in_doubt || !self.backoff.is_due() {
            return false;
        }
        let mut written = Ok(());
        for (uid, claim) in &claims {
            let changed = self.leases.get_mut(uid).filter(|lease| lease.claim != *claim);
            if let Some(lease) = changed.filter(|_| written.is_ok()) {
                written = lease.store(claim).await;
            }
        }
        self.backoff.note("write the claim", &written);
        self.update_view();
        true
    }

    /// Looks up holders that this worker does not drive. Returns whether that told anything new.
    pub async fn verify(&mut self, holders: Vec<TaskId>) -> bool {
        self.next_verification.retain(|uid, _| holders.iter().any(|holder| holder.uid == *uid));
        let known = (self.view.gone.len(), self.view.unverified.clone());
        self.view.unverified.retain(|uid, _| self.next_verification.contains_key(uid));
        for holder in holders {
            if self.next_verification.get(&holder.uid).is_some_and(|&next| next > now()) {
                continue;
            }
            self.next_verification.insert(holder.uid.clone(), after(now(), VERIFY_INTERVAL));
            self.view.unverified.remove(&holder.uid);
            match live_task(self.api.clone().into_client(), &holder).await {
                Ok(Some(task)) if !is_over(&task) => {}
                Ok(_) => drop(self.view.gone.insert(holder.uid)),
                Err(error) => {
                    let listing =
                        self.leases.values().filter(|it| it.claim.holder(&holder.uid).is_some());
                    let leases = kube_tasks_core::format::list(listing.map(|lease| &lease.name));
                    let advice = format!("if it is gone, remove it from the Lease {leases}");
                    self.view.unverified.insert(holder.uid, format!("{advice}: {error}"));
                }
            }
        }
        let is_news =
            self.view.gone.len() > known.0 || self.view.unverified.keys().ne(known.1.keys());
        // A departed task matters only while the claim names it.
        self.view
            .gone
            .retain(|uid| self.view.claims.entries().any(|holder| holder.task.uid == *uid));
        is_news
    }
}

/// Whether a task of any kind has ended and has been let go by its operator.
fn is_over(task: &DynamicObject) -> bool {
    !FINALIZER.is_on(&task.metadata) && view::end_conditions(&task.data["status"]).next().is_some()
}
