//! An owner's PodDisruptionBudgets: a closed one for its held pods, and one for the free pods of each shard.
//!
//! One label parts them, so no pod is ever in two, and a pod changes its budget in one write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use kube_tasks_core::drain::{CLOSED, Decision, Memory};
use kube_tasks_core::time::after;
use serde_json::json;

use crate::drains::Roles;
use crate::drains::owners::Owner;
use crate::drains::relocate::RELEASED;
use crate::runtime::clock::now;
use crate::runtime::object::controller_of;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::{Error, Result, names};

pub(super) const EVICTABLE: &str = "kube-tasks.io/evictable";
const OWNER: &str = "kube-tasks.io/drains-of";
const OWNER_KIND: &str = "kube-tasks.io/drains-of-kind";
const SHARD: &str = "kube-tasks.io/shard";
const CLOSED_AT: &str = "kube-tasks.io/closed-at";
const HELD_SINCE: &str = "kube-tasks.io/held-since";
const MOVES: &str = "kube-tasks.io/moves";
/// By then a run has its pod in the claim, or its checks have expired.
const CLOSING: Duration = Duration::from_secs(6);

pub(in crate::task::driver) fn covers(budget: &PodDisruptionBudget, pod: &PackedPod) -> bool {
    covered(budget, &[pod]).is_some()
}

/// The first of `pods` that the budget selects.
pub(super) fn covered<'p>(
    budget: &PodDisruptionBudget,
    pods: &[&'p PackedPod],
) -> Option<&'p PackedPod> {
    let selector = Selector::try_from(budget.spec.as_ref()?.selector.clone()?).ok()?;
    pods.iter().copied().find(|pod| selector.matches(pod.labels()))
}

pub(in crate::task::driver) fn is_of(budget: &PodDisruptionBudget, owner_uid: &str) -> bool {
    is_for_drains(budget) && controller_of(&budget.metadata).is_some_and(|it| it.uid == owner_uid)
}

pub(super) fn is_for_drains(budget: &PodDisruptionBudget) -> bool {
    budget.labels().contains_key(OWNER)
}

pub(in crate::task::driver) fn for_drains() -> ListParams {
    ListParams::default().labels(OWNER)
}

pub(in crate::task::driver) fn is_for_held_pods(budget: &PodDisruptionBudget) -> bool {
    is_for_drains(budget) && !budget.annotations().contains_key(SHARD)
}

/// Whether it is for an owner of this name, of whatever kind.
pub(super) fn is_for_name(budget: &PodDisruptionBudget, owner: &str) -> bool {
    budget.labels().get(OWNER).is_some_and(|it| *it == names::label_value(owner))
}

/// These also find the budgets that were restored from a backup, or that an earlier namesake has left.
pub(super) fn labels(owner: &Owner) -> BTreeMap<String, String> {
    let kind = format!("{}.{}", owner.kind.plural, owner.kind.group);
    let labels = [(OWNER, &*owner.key.1), (OWNER_KIND, kind.trim_end_matches('.'))];
    labels.map(|(key, value)| (key.to_owned(), names::label_value(value))).into()
}

pub(super) fn min_available(budget: &PodDisruptionBudget) -> Option<i32> {
    match budget.spec.as_ref()?.min_available.as_ref()? {
        IntOrString::Int(count) => Some(*count),
        IntOrString::String(_) => None,
    }
}

/// The shard that a run has closed, and until when its claim may not say so yet.
pub(super) fn closing(budget: &PodDisruptionBudget) -> Option<(&String, Timestamp)> {
    let at = budget.annotations().get(CLOSED_AT)?.parse::<Timestamp>().ok();
    // One from the future would close the shard for good.
    let at = at.filter(|&at| at < after(now(), CLOSING)).unwrap_or_default();
    Some((budget.annotations().get(SHARD)?, after(at, CLOSING)))
}

/// Until when a run has taken the pod out of all budgets.
pub(super) fn released_until(pod: &PackedPod) -> Option<Timestamp> {
    let seconds = pod.labels().get(RELEASED)?.parse().unwrap_or_default();
    let until = Timestamp::from_second(seconds)
        .ok()
        .filter(|&it| it < after(now(), Duration::from_mins(1)));
    Some(until.unwrap_or_default())
}

/// Takes over what an earlier process has kept on the budgets.
pub(super) fn recall(own: &[Arc<PodDisruptionBudget>], memory: &mut Memory) {
    let find = |key: &str| own.iter().find_map(|budget| budget.annotations().get(key));
    memory.since =
        find(HELD_SINCE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    if let Some(record) = find(MOVES) {
        memory.moves.recall(record);
    }
}

/// Closes the budgets for the shards of `pods`, so that a reading which follows stays true.
pub(in crate::task::driver) async fn close(
    api: &Api<PodDisruptionBudget>,
    owner_uid: &str,
    pods: Option<&[Arc<PackedPod>]>,
    is_up: impl Fn(&str) -> bool,
) -> Result<()> {
    for budget in timeout::api(api.list(&for_drains())).await? {
        let Some(shard) = budget.annotations().get(SHARD).filter(|_| is_of(&budget, owner_uid))
        else {
            continue;
        };
        let label = shard_label(&budget).filter(|_| !shard.is_empty());
        let may_be_of = |pod: &Arc<PackedPod>| {
            label.and_then(|key| pod.labels().get(key)).is_none_or(|it| it == shard)
        };
        if pods.is_some_and(|pods| !pods.iter().any(may_be_of)) {
            continue;
        }
        let patch = json!({
            "metadata": {"annotations": {CLOSED_AT: now()}},
            "spec": {"minAvailable": CLOSED, "unhealthyPodEvictionPolicy": null},
        });
        let (patch, params) = (kube::api::Patch::Merge(patch), Default::default());
        let closed =
            timeout::api_unless(&[404], api.patch(&budget.name_any(), &params, &patch)).await?;
        let admitted = closed.and_then(|it| it.status?.disrupted_pods).unwrap_or_default();
        if let Some(pod) = admitted.keys().find(|pod| is_up(pod)) {
            return Err(Error::no_effect(format!("the eviction of {pod} has just been allowed")));
        }
    }
    Ok(())
}

fn shard_label(budget: &PodDisruptionBudget) -> Option<&String> {
    Some(&budget.spec.as_ref()?.selector.as_ref()?.match_expressions.as_ref()?.last()?.key)
}

/// How one owner's pods are sorted into budgets.
pub(super) struct Layout<'a> {
    pub owner: &'a Owner,
    pub selector: &'a Selector,
    pub roles: &'a Roles,
    pub shard_label: Option<&'a str>,
    /// The owner's budgets, as they are stored, in the order of their names.
    pub own: &'a [Arc<PodDisruptionBudget>],
    /// The budgets of the namespace that are not the owner's.
    pub foreign: &'a [Arc<PodDisruptionBudget>],
}

impl Layout<'_> {
    /// The label that parts the pods, and whether those that have it are free.
    fn mark(&self) -> (&str, &str, bool) {
        match self.roles {
            Roles::Label(key, value) => (key, value, false),
            Roles::Asked(_) => (EVICTABLE, "true", true),
        }
    }

    pub fn is_free(&self, pod: &PackedPod) -> bool {
        let (key, value, frees) = self.mark();
        pod.labels().get(key).is_some_and(|it| it == value) == frees
    }

    pub fn shard_of(&self, pod: &PackedPod) -> Option<String> {
        let labelled = |key| Some(pod.label(key)).filter(|shard| !shard.is_empty());
        self.shard_label.map_or(Some(""), labelled).map(str::to_owned)
    }

    /// The closed budget comes first.
    pub fn budgets(
        &self,
        decision: &Decision,
        closing: &BTreeSet<String>,
        Memory { since, moves, .. }: &Memory,
    ) -> Result<Vec<PodDisruptionBudget>> {
        let since = (!since.is_empty()).then(|| json!(since).to_string());
        let mut held = self.budget("held", None, CLOSED)?;
        annotate(&mut held, HELD_SINCE, since);
        annotate(&mut held, MOVES, moves.record());
        let mut all = vec![held];
        for (shard, room) in &decision.shards {
            let suffix = if shard.is_empty() { "free".to_owned() } else { format!("free-{shard}") };
            let mut budget = self.budget(&suffix, Some(shard), room.min_available)?;
            annotate(&mut budget, SHARD, Some(shard.clone()));
            if !closing.contains(shard) {
                annotate(&mut budget, CLOSED_AT, None);
            }
            all.push(budget);
        }
        Ok(all)
    }

    fn stored(&self, name: &str) -> Option<&PodDisruptionBudget> {
        let at = self.own.binary_search_by_key(&Some(name), |it| it.metadata.name.as_deref());
        self.own.get(at.ok()?).map(Arc::as_ref)
    }

    /// It has the owner's kind too if it would otherwise be taken, as by an owner of another kind.
    fn name(&self, suffix: &str) -> Result<String> {
        let (owner, kind) = (&self.owner.key.1, self.owner.kind.kind.to_lowercase());
        let names = [format!("{owner}-drain-{suffix}"), format!("{owner}-{kind}-drain-{suffix}")]
            .map(|name| names::object(&name));
        let is_vacant =
            |name: &&String| !self.foreign.iter().any(|it| it.metadata.name.as_ref() == Some(name));
        let own = names.iter().find(|name| self.stored(name).is_some());
        own.or_else(|| names.iter().find(is_vacant)).cloned().ok_or_else(|| {
            let names = names.join(" and ");
            Error::no_effect(format!("other PodDisruptionBudgets have the names {names}"))
        })
    }

    fn budget(
        &self,
        suffix: &str,
        shard: Option<&str>,
        min_available: usize,
    ) -> Result<PodDisruptionBudget> {
        let require = |key: &str, value: &str, has: bool| LabelSelectorRequirement {
            key: key.to_owned(),
            operator: if has { "In" } else { "NotIn" }.to_owned(),
            values: Some(vec![value.to_owned()]),
        };
        let ((key, value, frees), mut selector) =
            (self.mark(), LabelSelector::from(self.selector.clone()));
        let requirements = selector.match_expressions.get_or_insert_default();
        requirements.push(LabelSelectorRequirement {
            key: RELEASED.to_owned(),
            operator: "DoesNotExist".to_owned(),
            values: None,
        });
        requirements.push(require(key, value, shard.is_some() == frees));
        requirements
            .extend(self.shard_label.zip(shard).map(|(key, shard)| require(key, shard, true)));
        selector.match_labels.take_if(|labels| labels.is_empty());
        // A free pod that is not Ready is down already. Kubernetes would keep it if `minAvailable` is 0.
        let unhealthy = (min_available < CLOSED).then_some("AlwaysAllow");
        let spec = json!({"selector": selector, "minAvailable": min_available, "unhealthyPodEvictionPolicy": unhealthy});

        let name = self.name(suffix)?;
        let mut budget = self.stored(&name).cloned().unwrap_or_default();
        budget.metadata.name = Some(name);
        budget.metadata.owner_references = Some(vec![self.owner.reference.clone()]);
        budget.labels_mut().extend(labels(self.owner));
        budget.spec = Some(serde_json::from_value(spec)?);
        Ok(budget)
    }
}

fn annotate(budget: &mut PodDisruptionBudget, key: &str, value: Option<String>) {
    let mut all = budget.metadata.annotations.take().unwrap_or_default();
    all.remove(key);
    all.extend(value.map(|value| (key.to_owned(), value)));
    budget.metadata.annotations = Some(all).filter(|all| !all.is_empty());
}
