//! The Lease that holds the claim on one workload or target.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use kube_tasks_core::claim::{Claim, LEFT_LABEL, LEFT_PREFIX, Left};
use kube_tasks_core::workload::split_name;
use serde_json::{Map, Value, json};
use tokio::sync::Notify;

use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{Caches, NotReady, Subscription};
use crate::runtime::object::{as_seen, at_version_of, merge};
use crate::runtime::own_writes::is_newer;
use crate::runtime::timeout;
use crate::store::AnnotationStore;
use crate::{Error, Result, names};

const KEY: &str = "kube-tasks.io/claim";
const CLAIM: AnnotationStore<Claim> = AnnotationStore::new(KEY);

pub(super) struct ClaimLease {
    api: Api<DynamicObject>,
    pub name: String,
    /// Without one, the last holder deletes the Lease.
    owner: Option<OwnerReference>,
    watch: Subscription<DynamicObject>,
    /// The Lease as last read or written, which the cache may not have yet.
    lease: Option<ObjectMeta>,
    loaded: bool,
    /// Only a live read can tell what is stored.
    pub in_doubt: bool,
    pub claim: Claim,
    /// Why the stored claim cannot be read. It is then left alone.
    pub unreadable: Option<String>,
}

impl ClaimLease {
    pub fn new(
        api: Api<DynamicObject>,
        caches: &Caches<DynamicObject>,
        uid: &str,
        owner: Option<OwnerReference>,
        wake: &Arc<Notify>,
    ) -> Self {
        let name = format!("kube-tasks-{uid}");
        let watch = caches.subscribe_to(api.clone(), &name, wake);
        // The cache may be filled already, and then tells nobody.
        wake.notify_one();
        let (lease, claim, unreadable) = Default::default();
        Self { api, name, owner, watch, lease, loaded: false, in_doubt: false, claim, unreadable }
    }

    pub fn is_loading(&self) -> bool {
        !self.loaded && self.unreadable.is_none()
    }

    pub fn version(&self) -> &str {
        self.lease.as_ref().and_then(|lease| lease.resource_version.as_deref()).unwrap_or_default()
    }

    pub async fn refresh(&mut self, backoff: &mut Backoff) {
        self.in_doubt |= self.watch.take_relist() && self.lease.is_some();
        if self.watch.take_change() {
            match (self.watch.get(&self.name), &self.lease) {
                (Err(NotReady::Loading), _) => {}
                (Err(NotReady::Failed(error)), _) => self.unreadable = Some(error),
                (Ok(Some(seen)), Some(known)) if !is_newer(&seen.metadata, known) => {}
                // Deleted, or created by us a moment ago.
                (Ok(None), Some(_)) => self.in_doubt = true,
                (Ok(seen), _) => self.adopt(seen.map(|lease| lease.metadata.clone())),
            }
        }
        while self.in_doubt && backoff.is_due() {
            match timeout::api(self.api.get_metadata_opt(&self.name)).await {
                Ok(live) => self.adopt(live.map(|lease| lease.metadata)),
                Err(error) => backoff.fail("read the claim", &error),
            }
        }
    }

    fn adopt(&mut self, lease: Option<ObjectMeta>) {
        match lease.as_ref().map_or(Ok(Claim::default()), read) {
            Ok(claim) => {
                self.claim = claim;
                self.unreadable = None;
            }
            Err(error) => {
                let advice = "delete it, and it is made anew";
                self.unreadable = Some(format!("Lease {}: {error}; {advice}", self.name));
            }
        }
        self.lease = lease;
        self.loaded = true;
        self.in_doubt = false;
    }

    pub async fn store(&mut self, claim: &Claim) -> Result<()> {
        let mut claim = claim.clone();
        let orphans = self.inherit(&mut claim).await?;
        let claim = &claim;
        match self.write(claim).await {
            Ok(lease) if self.owner.is_none() && claim.is_empty() => self.discard(lease).await,
            Ok(lease) => self.adopt(Some(lease)),
            Err(error) => {
                self.in_doubt = true;
                self.claim.doubt(claim);
                return Err(error);
            }
        }
        for (lease, key) in orphans {
            // A record that stays behind holds nothing, and `put-back` removes it.
            let patch = json!({"metadata": {"annotations": {key: null}}});
            _ = timeout::api(merge(&self.api, &lease, patch)).await;
        }
        (self.claim == *claim)
            .then_some(())
            .ok_or_else(|| Error::terminal("the claim did not stick"))
    }

    /// A StatefulSet that was deleted without its pods has left its Lease behind too. Adds the records
    /// of this set's pods to its first claim, and returns the Lease and the key of each.
    async fn inherit(&self, claim: &mut Claim) -> Result<Vec<(String, String)>> {
        let set = self.owner.as_ref().filter(|it| self.lease.is_none() && it.kind == "StatefulSet");
        let Some(set) = set else { return Ok(Vec::new()) };
        let labelled = ListParams::default().labels(LEFT_LABEL);
        let mut found = Vec::new();
        for lease in timeout::api(self.api.list_metadata(&labelled)).await? {
            for (key, left) in Left::all_in(lease.annotations()) {
                let is_ours = split_name(&left.pod).is_some_and(|(name, _)| name == set.name);
                if is_ours && lease.owner_references().is_empty() {
                    found.push((lease.name_any(), key.to_owned()));
                    claim.left.insert(left.pod.clone(), left);
                }
            }
        }
        Ok(found)
    }

    /// An empty Lease that stays does no harm, so this is tried once.
    async fn discard(&mut self, lease: ObjectMeta) {
        let deleted = timeout::api(self.api.delete(&self.name, &as_seen(&lease))).await;
        self.adopt(deleted.is_err().then_some(lease));
    }

    async fn write(&self, claim: &Claim) -> Result<ObjectMeta> {
        let stored = self.lease.iter().filter_map(|lease| lease.annotations.as_ref());
        let removed = stored
            .flat_map(Left::all_in)
            .filter(|(_, left)| claim.left.get(&left.pod) != Some(left));
        let mut annotations: Map<_, _> =
            removed.map(|(key, _)| (key.to_owned(), Value::Null)).collect();
        for left in claim.left.values().filter(|left| self.claim.left.get(&left.pod) != Some(left))
        {
            let key = format!("{LEFT_PREFIX}{}", names::label_value(&left.pod));
            annotations.insert(key, json!(left).to_string().into());
        }
        annotations.insert(KEY.to_owned(), CLAIM.encode(claim)?.into());
        let labels = json!({LEFT_LABEL: (!claim.left.is_empty()).then_some("true")});
        let changes = json!({"metadata": {"annotations": annotations, "labels": labels}});
        if let Some(lease) = &self.lease {
            return timeout::api(merge(&self.api, &self.name, at_version_of(lease, changes))).await;
        }
        let mut lease = DynamicObject::new(&self.name, &ApiResource::erase::<Lease>(&()));
        lease.metadata.owner_references = self.owner.clone().map(|owner| vec![owner]);
        let mut lease = json!(lease.data(json!({"spec": {}})));
        json_patch::merge(&mut lease, &changes);
        let lease = serde_json::from_value(lease)?;
        Ok(timeout::api(self.api.create(&Default::default(), &lease)).await?.metadata)
    }
}

fn read(lease: &ObjectMeta) -> Result<Claim> {
    let left = lease.annotations.iter().flat_map(Left::all_in);
    let left = left.map(|(_, left)| (left.pod.clone(), left)).collect();
    Ok(Claim { left, ..CLAIM.read(lease)?.unwrap_or_default() })
}

#[test]
fn stored_records_still_open() {
    crate::store::golden::assert_opens(&CLAIM, "kube-tasks.io/claim", "claim");
}
