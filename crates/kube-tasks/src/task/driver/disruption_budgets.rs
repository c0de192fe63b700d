//! Has the user's own PodDisruptionBudgets count the pods that a task has out.
//!
//! An eviction enters its pod in the budget's `disruptedPods` by a conditional write, and so do we.
//! The controller then counts that pod as down for two minutes, or until it is deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ObjectMeta, Patch};

use kube::{Api, ResourceExt};
use kube_tasks_core::format;
use kube_tasks_core::time::after;
use serde_json::json;

use super::drains::budgets::{self, covers};
use super::engine::Engine;
use crate::runtime::backoff::Backoff;
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::object::{at_version_of, controller_of};
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::{Error, Result, Task};

const RENEWAL: Duration = Duration::from_secs(30);
const CONFLICTS: usize = 5;
/// The controller usually counts a pod again within these looks, which spares the next a refusal.
const LOOKS: (usize, Duration) = (20, Duration::from_millis(50));

/// The budgets of a namespace, as one task meets them.
pub(super) struct Budgets {
    api: Api<PodDisruptionBudget>,
    /// The UID of the run's owner, if that may hold its pods against drains.
    holder: Option<String>,
}

impl Budgets {
    pub fn new<T: Task>(engine: &Engine<T>, task: &ObjectMeta, namespace: &str) -> Self {
        let owner = controller_of(task).filter(|_| engine.controller.drains.is_some());
        let api = Api::namespaced(engine.client.clone(), namespace);
        Self { api, holder: owner.map(|owner| owner.uid.clone()) }
    }

    /// Whether it is the owner's own, which its runs close and then pass.
    fn is_passed(&self, budget: &PodDisruptionBudget) -> bool {
        self.holder.as_ref().is_some_and(|uid| budgets::is_of(budget, uid))
    }

    /// Whether only budgets that the run passes have the pod.
    pub async fn are_passed(&self, pod: &PackedPod) -> Result<bool> {
        if self.holder.is_none() {
            return Ok(false);
        }
        let all = timeout::api(self.api.list(&Default::default())).await?;
        let covering = Vec::from_iter(all.iter().filter(|budget| covers(budget, pod)));
        Ok(!covering.is_empty() && covering.iter().all(|budget| self.is_passed(budget)))
    }

    /// Those of `pods` that another owner holds against drains, each with the name of its budget.
    pub async fn held(&self, pods: &[Arc<PackedPod>]) -> Result<BTreeMap<String, String>> {
        let listed = timeout::api_unless(&[403], self.api.list(&budgets::for_drains())).await?;
        let mut all = listed.map(|list| list.items).unwrap_or_default();
        all.retain(|budget| budgets::is_for_held_pods(budget) && !self.is_passed(budget));
        let holder = |pod: &Arc<PackedPod>| {
            Some((pod.name_any(), all.iter().find(|budget| covers(budget, pod))?.name_any()))
        };
        Ok(pods.iter().filter_map(holder).collect())
    }

    /// Stops evictions in the shards of `pods`, or with `None` in all.
    pub async fn close(
        &self,
        pods: Option<&[Arc<PackedPod>]>,
        is_ready: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let Some(owner) = &self.holder else { return Ok(()) };
        budgets::close(&self.api, owner, pods, is_ready).await
    }
}

/// The entries of one task. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Entries(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    by_pod: BTreeMap<String, Entry>,
    /// The budgets that have just been given a pod back, each with its version then.
    released: BTreeMap<String, Option<String>>,
    backoff: Backoff,
    has_warned: bool,
}

#[derive(Clone)]
struct Entry {
    uid: Option<String>,
    /// With other labels, the pod may be in other budgets.
    labels: BTreeMap<String, String>,
    budgets: BTreeSet<String>,
    /// They could all spare it.
    has_room: bool,
    written: Timestamp,
}

impl Entry {
    fn new(pod: &PackedPod) -> Self {
        let (uid, labels) = (pod.metadata.uid.clone(), pod.labels().clone());
        Self { uid, labels, budgets: BTreeSet::new(), has_room: false, written: now() }
    }

    fn is_due(&self, pod: &PackedPod) -> bool {
        after(self.written, RENEWAL) <= now() || self.labels != *pod.labels()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    /// The pod is entered only if every budget can spare it.
    Needed,
    Needless,
}

/// A field of the budget's status. Some are optional only in later versions of the API.
fn count(budget: &PodDisruptionBudget, field: &str) -> i64 {
    json!(budget.status)[field].as_i64().unwrap_or(0)
}

pub(super) fn lists(budget: &PodDisruptionBudget, pod: &str) -> bool {
    budget.status.iter().flat_map(|status| &status.disrupted_pods).any(|it| it.contains_key(pod))
}

fn has_room(budget: &PodDisruptionBudget, pod: &str) -> bool {
    let is_current = Some(count(budget, "observedGeneration")) >= budget.metadata.generation;
    if lists(budget, pod) {
        return is_current && count(budget, "currentHealthy") >= count(budget, "desiredHealthy");
    }
    is_current && count(budget, "disruptionsAllowed") > 0
}

/// Why the budgets would hold some of `pods` now, for a dry run.
pub(super) async fn refusals(all: Budgets, pods: &[&PackedPod]) -> Result<Vec<String>> {
    let mut budgets = timeout::api(all.api.list(&Default::default())).await?.items;
    budgets.retain(|budget| !all.is_passed(budget));
    let mut refusals = Vec::new();
    for pod in pods {
        let covering: Vec<_> = budgets.iter().filter(|budget| covers(budget, pod)).collect();
        let names = format::list(covering.iter().map(|budget| budget.name_any()));
        let refusal = match covering[..] {
            [] => continue,
            // Whether a pod that is down may go depends on more than this number.
            [_] if pod.health.ready_since.is_none() => continue,
            [only] if has_room(only, pod.name()) => continue,
            [_] => format!("PodDisruptionBudget {names} allows no eviction"),
            _ => format!("no pod can be evicted that has several PodDisruptionBudgets: {names}"),
        };
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
    Ok(refusals)
}

impl Entries {
    /// Whether some budget counts this very pod as down by our hand.
    pub fn has(&self, pod: &PackedPod) -> bool {
        let state = lock(&self.0);
        let entry = state.by_pod.get(pod.name());
        entry.is_some_and(|entry| entry.uid == pod.metadata.uid && !entry.budgets.is_empty())
    }

    /// The same, and its budgets could spare it.
    pub fn has_room_for(&self, pod: &PackedPod) -> bool {
        self.has(pod) && lock(&self.0).by_pod.get(pod.name()).is_some_and(|entry| entry.has_room)
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        let state = lock(&self.0);
        let renewals = state.by_pod.values().map(|entry| after(entry.written, RENEWAL));
        renewals.filter(|&at| at >= began).chain(state.backoff.wake(began)).min()
    }

    /// Enters the pod in its budgets. Returns the refusal of one that has no room.
    pub async fn enter(
        &self,
        all: &Budgets,
        pod: &PackedPod,
        room: Room,
    ) -> Result<Option<String>> {
        for _ in 0..CONFLICTS {
            let listed = timeout::api_unless(&[403], all.api.list(&Default::default())).await?;
            let Some(mut budgets) = listed.map(|list| list.items) else {
                return Ok(self.go_without("list"));
            };
            budgets.retain(|budget| covers(budget, pod) && !all.is_passed(budget));
            let full = budgets.iter().find(|it| !has_room(it, pod.name()));
            let needs_room = room == Room::Needed && pod.health.ready_since.is_some();
            if let Some(full) = full.filter(|_| needs_room) {
                let (healthy, needed) =
                    (count(full, "currentHealthy"), count(full, "desiredHealthy"));
                let name = full.name_any();
                return Ok(Some(format!(
                    "PodDisruptionBudget {name} has no room: it needs {needed} healthy pods, and has {healthy}"
                )));
            }
            // They may be stored even if no reply comes.
            self.note(pod, &budgets, full.is_none());
            match write_entries(&all.api, &budgets, pod).await? {
                None => return Ok(None),
                Some(403) => {
                    if let Some(entry) = lock(&self.0).by_pod.get_mut(pod.name()) {
                        entry.budgets.clear();
                    }
                    return Ok(self.go_without("patch the status of"));
                }
                Some(_) => {}
            }
        }
        Err(Error::no_effect("the PodDisruptionBudget keeps changing"))
    }

    /// The budgets that the pod has left stay in its entry, to be given it back with the others.
    fn note(&self, pod: &PackedPod, budgets: &[PodDisruptionBudget], has_room: bool) {
        let mut state = lock(&self.0);
        let earlier = state.by_pod.remove(pod.name()).into_iter().flat_map(|it| it.budgets);
        let has_room = has_room && !budgets.is_empty();
        let budgets = budgets.iter().map(ResourceExt::name_any).chain(earlier).collect();
        state.by_pod.insert(pod.name().to_owned(), Entry { budgets, has_room, ..Entry::new(pod) });
    }

    fn go_without(&self, right: &str) -> Option<String> {
        if !std::mem::replace(&mut lock(&self.0).has_warned, true) {
            tracing::warn!(
                "the operator may not {right} PodDisruptionBudgets, so a node drain does not wait for \
                 the pods that a task has out; apply its manifests again"
            );
        }
        None
    }

    /// Gives the controller a moment to count the pods that have just been released.
    pub async fn await_recount(&self, all: &Budgets) {
        let released = std::mem::take(&mut lock(&self.0).released);
        for (name, version) in released {
            for _ in 0..LOOKS.0 {
                let params = crate::runtime::object::by_name(&name);
                let Ok(found) = timeout::api(all.api.list(&params)).await else { return };
                if found.iter().all(|budget| budget.resource_version() != version) {
                    break;
                }
                tokio::time::sleep(LOOKS.1).await;
            }
        }
    }

    /// Renews the entries of the pods that are `out`, and removes the others. One that is only about
    /// to be disrupted, which its flag says, is entered by its attempt if there is room.
    pub async fn tend(&self, all: &Budgets, out: &[(Arc<PackedPod>, bool)]) {
        let (stale, due): (Vec<_>, Vec<_>) = {
            let state = lock(&self.0);
            if !state.backoff.is_due() {
                return;
            }
            let is_out = |name: &str| out.iter().any(|(pod, _)| pod.name() == name);
            let is_due = |(pod, is_disrupted): &&(Arc<PackedPod>, bool)| {
                let entry = state.by_pod.get(pod.name()).filter(|it| it.uid == pod.metadata.uid);
                let stays = pod.metadata.uid.is_some() && pod.metadata.deletion_timestamp.is_none();
                stays && entry.map_or(*is_disrupted, |entry| entry.is_due(pod))
            };
            let stale = state.by_pod.iter().filter(|(name, _)| !is_out(name));
            (
                stale.map(|(name, it)| (name.clone(), it.clone())).collect(),
                out.iter().filter(is_due).collect(),
            )
        };
        let tending = async {
            for (name, entry) in stale {
                self.release(all, &name, entry).await?;
            }
            for (pod, _) in due {
                // A refusal to list is believed until the renewal.
                let entry = Entry::new(pod);
                self.enter(all, pod, Room::Needless).await?;
                let mut state = lock(&self.0);
                let known = state.by_pod.entry(pod.name().to_owned()).or_insert(entry.clone());
                if known.written < entry.written {
                    *known = entry;
                }
            }
            Ok(())
        };
        let result = tending.await;
        lock(&self.0).backoff.note("update a PodDisruptionBudget", &result);
    }

    async fn release(&self, all: &Budgets, pod: &str, entry: Entry) -> Result<()> {
        let patch = Patch::Merge(json!({"status": {"disruptedPods": {pod: null}}}));
        for name in entry.budgets {
            let params = Default::default();
            let budget =
                timeout::api_unless(&[403, 404], all.api.patch_status(&name, &params, &patch))
                    .await?;
            if let Some(budget) = budget.filter(|budget| !has_room(budget, pod)) {
                lock(&self.0).released.insert(name, budget.resource_version());
            }
        }
        lock(&self.0).by_pod.remove(pod);
        Ok(())
    }
}

/// Returns the status code of a conflict or a refusal.
async fn write_entries(
    api: &Api<PodDisruptionBudget>,
    budgets: &[PodDisruptionBudget],
    pod: &PackedPod,
) -> Result<Option<u16>> {
    for budget in budgets {
        let spent = !lists(budget, pod.name()) && pod.health.ready_since.is_some();
        let allowed = (count(budget, "disruptionsAllowed") - i64::from(spent)).max(0);
        let status = json!({"disruptionsAllowed": allowed, "disruptedPods": {pod.name(): format::time(now())}});
        let patch = Patch::Merge(at_version_of(&budget.metadata, json!({"status": status})));
        let refusal = timeout::api(async {
            match api.patch_status(&budget.name_any(), &Default::default(), &patch).await {
                Err(kube::Error::Api(status)) if [403, 404, 409].contains(&status.code) => {
                    Ok(Some(status.code))
                }
                reply => reply.map(|_| None),
            }
        });
        if let Some(code) = refusal.await? {
            return Ok(Some(code));
        }
    }
    Ok(None)
}
