//! The Lease that holds a target's claim.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Preconditions};
use kube::{Api, Client};
use kube_tasks_core::claim::{Claim, TaskId};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::ClaimView;
use kube_tasks_core::time::after;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::engine::{FINALIZER, api_resource};
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{Caches, NotReady, Subscription};
use crate::runtime::clock::now;
use crate::runtime::object::{by_name, is_newer};
use crate::runtime::timeout;
use crate::{AnnotationStore, Result, conditions};

const CLAIM: AnnotationStore<Claim> = AnnotationStore::new("kube-tasks.io/claim");
/// How often a holder that another operator drives is looked up, while a task waits for it.
const VERIFY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct ClaimKeeper {
    api: Api<DynamicObject>,
    name: String,
    watch: Subscription<DynamicObject>,
    /// The Lease as last read or written, which the cache may not have yet.
    lease: Option<ObjectMeta>,
    loaded: bool,
    /// Only a live read can tell what is stored.
    in_doubt: bool,
    backoff: Backoff,
    next_verification: HashMap<String, Timestamp>,
    /// Its target is an object, which owns the Lease. Otherwise the last holder deletes that.
    is_owned: bool,
    pub target: OwnerReference,
    pub view: ClaimView,
}

impl ClaimKeeper {
    pub fn new(
        client: &Client,
        caches: &Caches<DynamicObject>,
        key: &TargetKey,
        uid: &str,
        wake: &Arc<Notify>,
    ) -> Self {
        let resource = ApiResource::erase::<Lease>(&());
        let api = Api::namespaced_with(client.clone(), &key.namespace, &resource);
        let name = format!("kube-tasks-{uid}");
        let wanted = Some(name.clone());
        Self {
            watch: caches.subscribe_within(api.clone(), &by_name(&name), wake, move |lease| {
                lease.metadata.name == wanted
            }),
            api,
            name,
            target: super::metadata_writer::owner_reference(key, uid),
            is_owned: !key.is_selector(),
            lease: None,
            loaded: false,
            in_doubt: false,
            backoff: Backoff::default(),
            next_verification: HashMap::new(),
            view: ClaimView::default(),
        }
    }

    pub fn is_loading(&self) -> bool {
        !self.loaded && self.view.unreadable.is_none()
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).into_iter().chain(self.next_verification.values().copied()).min()
    }

    pub async fn refresh(&mut self) {
        self.in_doubt |= self.watch.take_relist() && self.lease.is_some();
        if self.watch.take_change() {
            match (self.watch.get(&self.name), &self.lease) {
                (Err(NotReady::Loading), _) => {}
                (Err(NotReady::Failed(error)), _) => self.view.unreadable = Some(error),
                (Ok(Some(seen)), Some(known)) if !is_newer(&seen.metadata, known) => {}
                // Deleted, or created by us a moment ago.
                (Ok(None), Some(_)) => self.in_doubt = true,
                (Ok(seen), _) => self.adopt(seen.map(|lease| lease.metadata.clone())),
            }
        }
        while self.in_doubt && self.backoff.is_due() {
            match timeout::api(self.api.get_metadata_opt(&self.name)).await {
                Ok(live) => self.adopt(live.map(|lease| lease.metadata)),
                Err(error) => self.backoff.fail("read the claim", &error),
            }
        }
        self.view.error = self.backoff.error();
    }

    fn adopt(&mut self, lease: Option<ObjectMeta>) {
        match lease.as_ref().map_or(Ok(None), |lease| CLAIM.read(lease)) {
            Ok(claim) => {
                (self.view.claim, self.view.unreadable) = (claim.unwrap_or_default(), None)
            }
            Err(error) => {
                let advice = "delete it, and it is made anew";
                self.view.unreadable = Some(format!("Lease {}: {error}; {advice}", self.name));
            }
        }
        self.view.version =
            lease.as_ref().and_then(|l| l.resource_version.clone()).unwrap_or_default();
        (self.lease, self.loaded, self.in_doubt) = (lease, true, false);
    }

    /// Stores the planner's wish, if it has one. Returns whether a write was tried.
    pub async fn store(&mut self, claim: Option<Claim>) -> bool {
        let Some(claim) = claim else {
            if !self.in_doubt {
                self.backoff.reset();
            }
            return false;
        };
        if self.in_doubt || !self.backoff.is_due() {
            return false;
        }
        let written = self.write(&claim).await;
        self.backoff.note("write the claim", &written);
        match written {
            Ok(lease) if !self.is_owned && claim.holders.is_empty() => self.discard(lease).await,
            Ok(lease) => self.adopt(Some(lease)),
            Err(_) => self.doubt(&claim),
        }
        true
    }

    /// An empty Lease that stays does no harm, so this is tried once.
    async fn discard(&mut self, lease: ObjectMeta) {
        let (uid, resource_version) = (lease.uid.clone(), lease.resource_version.clone());
        let unchanged =
            DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        let deleted = timeout::api(self.api.delete(&self.name, &unchanged)).await;
        self.adopt(deleted.is_err().then_some(lease));
    }

    /// Until a read tells whether `attempted` is stored, counts only on what holds either way.
    fn doubt(&mut self, attempted: &Claim) {
        self.in_doubt = true;
        self.view.claim.holders.retain_mut(|holder| {
            let Some(kept) = attempted.holder(&holder.task.uid) else { return false };
            holder.pods.retain(|pod| kept.pods.contains(pod));
            true
        });
    }

    async fn write(&self, claim: &Claim) -> Result<ObjectMeta> {
        if let Some(lease) = &self.lease {
            return Ok(CLAIM.write(&self.api, lease, claim).await?);
        }
        let mut lease = DynamicObject::new(&self.name, &ApiResource::erase::<Lease>(&()));
        lease.data = json!({ "spec": {} });
        lease.metadata.owner_references = self.is_owned.then(|| vec![self.target.clone()]);
        CLAIM.attach(&mut lease.metadata, claim)?;
        Ok(timeout::api(self.api.create(&Default::default(), &lease)).await?.metadata)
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
            let resource = api_resource(&holder.api_version, &holder.kind, &holder.plural);
            let client = self.api.clone().into_client();
            let api = Api::<DynamicObject>::namespaced_with(client, &holder.namespace, &resource);
            self.view.unverified.remove(&holder.uid);
            match timeout::api(api.get_opt(&holder.name)).await {
                Ok(Some(task))
                    if task.metadata.uid.as_ref() == Some(&holder.uid) && !is_over(&task) => {}
                Ok(_) => drop(self.view.gone.insert(holder.uid)),
                Err(error) => {
                    let advice = format!("if it is gone, remove it from the Lease {}", self.name);
                    self.view.unverified.insert(holder.uid, format!("{advice}: {error}"));
                }
            }
        }
        let is_news =
            self.view.gone.len() > known.0 || self.view.unverified.keys().ne(known.1.keys());
        // A departed task matters only while the claim names it.
        self.view.gone.retain(|uid| self.view.claim.holder(uid).is_some());
        is_news
    }
}

/// Whether a task of any kind has ended and has been let go by its operator.
fn is_over(task: &DynamicObject) -> bool {
    let list = task.data.pointer("/status/conditions").and_then(Value::as_array);
    let ends = |condition: &Value| {
        condition["status"] == "True"
            && [conditions::COMPLETE, conditions::FAILED]
                .iter()
                .any(|end| condition["type"] == *end)
    };
    !FINALIZER.is_on(&task.metadata) && list.into_iter().flatten().any(ends)
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&CLAIM, "kube-tasks.io/claim", "claim");
}
