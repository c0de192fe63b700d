//! Which pods a job covers and in what order, with errors that list the valid choices.

use std::collections::{BTreeMap, BTreeSet};

use super::call::Refusal;
use crate::ledger::{Impact, JobPlan, Member, PlannedWorkload, Roster, Scope};
use crate::pods::Pods;
use crate::{PodFilter, format, limits, order, selector};

/// A member of the target.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    /// Empty if it has none.
    pub zone: &'a str,
    /// Empty if it has none, or the job has no shards.
    pub shard: &'a str,
    pub exists: bool,
    pub has_node: bool,
    /// It has the labels of the job's `pods.selector`, if there is one.
    pub is_matched: bool,
    /// It has those of the job's `pods.last`.
    pub is_last: bool,
}

fn choices<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.into_iter().filter(|name| !name.is_empty()).collect();
    names.sort_by(|a, b| order::natural(a, b));
    names.dedup();
    format::list(names)
}

/// Tells whether a pod passes the filter.
pub fn passes(filter: &PodFilter) -> impl Fn(&Candidate<'_>) -> bool {
    let (names, zones) = (set_of(&filter.names), set_of(&filter.zones));
    move |pod| {
        pod.is_matched
            && names.iter().all(|names| names.contains(pod.name))
            && zones.iter().all(|zones| zones.contains(pod.zone))
    }
}

fn set_of(list: &Option<Vec<String>>) -> Option<BTreeSet<&str>> {
    Some(list.as_ref()?.iter().map(String::as_str).collect())
}

/// The pods that pass the filter. A name or a zone that does not exist is an error.
pub(super) fn filter<'a>(
    all: &[Candidate<'a>],
    filter: &PodFilter,
) -> Result<Vec<Candidate<'a>>, Refusal> {
    if all.is_empty() {
        return Err(Refusal::of_cluster("the target has no pods"));
    }
    let (names, zones) = (set_of(&filter.names), set_of(&filter.zones));
    let is_named = |name| names.iter().all(|names| names.contains(name));
    let unplaced =
        all.iter().find(|pod| !pod.has_node && pod.zone.is_empty() && is_named(pod.name));
    if let Some(pod) = unplaced.filter(|_| zones.is_some()) {
        let message = format!("pods.zones: {} has no node yet, so its zone is not known", pod.name);
        return Err(Refusal::for_now(message));
    }
    let require = |what: &str, wanted: &Option<BTreeSet<&str>>, known: BTreeSet<&str>| {
        let unknown = wanted.iter().flatten().find(|it| !known.contains(**it));
        unknown.map_or(Ok(()), |unknown| {
            let known = choices(known);
            Err(Refusal::of_cluster(format!("{what} {unknown} does not exist; there are {known}")))
        })
    };
    require("pods.names: pod", &names, all.iter().map(|pod| pod.name).collect())?;
    let known_zones = all.iter().map(|pod| pod.zone).filter(|zone| !zone.is_empty());
    require("pods.zones: the zone or rack", &zones, known_zones.collect())
        .map_err(|refusal| Refusal { lacks_zone: true, ..refusal })?;
    let pods: Vec<_> = all.iter().copied().filter(passes(filter)).collect();
    if pods.is_empty() {
        let known = choices(all.iter().map(|pod| pod.name));
        return Err(Refusal::of_cluster(format!(
            "pods: the filter matches no pod; there are {known}"
        )));
    }
    Ok(pods)
}

/// By shard and zone, then in natural order. Where the job has shards, each pod must be in one.
pub fn sort(job: &JobPlan, pods: &mut [Candidate<'_>]) -> Result<(), Refusal> {
    let stray = pods.iter().filter(|pod| pod.shard.is_empty()).max_by_key(|pod| pod.exists);
    if let Some((label, pod)) = job.shard_label.as_ref().zip(stray) {
        return Err(if pod.exists {
            Refusal::of_cluster(format!(
                "shardLabel: pod {} has no label {label}; label it, or leave it out of the job",
                pod.name
            ))
        } else {
            Refusal::for_now(format!(
                "shardLabel: pod {} is missing, and its template has no label {label}",
                pod.name
            ))
        });
    }
    if pods.len() > limits::PODS {
        return Err(Refusal::of_cluster(format!("a job may have at most {} pods", limits::PODS)));
    }
    pods.sort_by(|a, b| {
        order::natural(a.shard, b.shard)
            .then_with(|| order::natural(a.zone, b.zone))
            .then_with(|| order::natural(a.name, b.name))
    });
    Ok(())
}

/// The shards of which `filter` has left no pod, unless it picks its shards on purpose.
pub(super) fn empty_shards(
    label: &str,
    filter: &PodFilter,
    all: &[Candidate<'_>],
    chosen: &[Candidate<'_>],
) -> Vec<String> {
    let mut terms = filter.selector.iter().cloned().flat_map(selector::requirements);
    if filter.names.is_some() || terms.any(|term| term.key == label) {
        return Vec::new();
    }
    let mut empty: BTreeSet<&str> =
        all.iter().map(|pod| pod.shard).filter(|shard| !shard.is_empty()).collect();
    chosen.iter().for_each(|pod| _ = empty.remove(pod.shard));
    empty.into_iter().map(str::to_owned).collect()
}

/// The roster of `pods`, grouped by shard and zone.
pub fn by_pod(pods: &[Candidate<'_>]) -> Vec<Member> {
    pods.iter()
        .map(|pod| Member { shard: pod.shard.into(), ..Member::new(pod.name, pod.zone) })
        .collect()
}

/// Groups `selected` by StatefulSet, each set where its first pod stood and in the order of a rollout.
pub(super) fn by_set(all: &Pods, selected: &[Candidate<'_>]) -> Result<Vec<Member>, Refusal> {
    let names: BTreeSet<&str> = selected.iter().map(|pod| pod.name).collect();
    let mut sets: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for pod in all.by_name.keys() {
        if let Some(set) = all.wanted_by(pod) {
            sets.entry(&set.name).or_default().push(pod);
        }
    }
    let mut members = Vec::new();
    for Candidate { name: pod, .. } in selected {
        let stray = || Refusal::of_cluster(format!("pod {pod} does not belong to a StatefulSet"));
        let set = all.wanted_by(pod).ok_or_else(stray)?.name.as_str();
        let Some(mut siblings) = sets.remove(set) else { continue };
        if let Some(left_out) = siblings.iter().find(|sibling| !names.contains(*sibling)) {
            let why =
                format!("a rollout restarts all of StatefulSet {set}, but {left_out} is left out");
            return Err(Refusal::of_cluster(why));
        }
        siblings.sort_by(|a, b| order::natural(b, a));

        members.extend(siblings.iter().map(|&pod| Member::new(pod, set)));
    }
    Ok(members)
}

/// What a plan has to remember of the target's workloads.
pub(super) fn workloads(pods: &Pods, jobs: &[(JobPlan, Roster)]) -> Vec<PlannedWorkload> {
    let on_pods = jobs.iter().filter(|(job, _)| job.scope != Scope::Target);
    let members = on_pods.flat_map(|(_, roster)| roster.members());
    let bound: BTreeSet<&String> =
        members.filter_map(|pod| pods.by_name.get(&pod.name)?.workload.as_ref()).collect();
    let mut sizes: BTreeMap<&String, usize> = BTreeMap::new();
    let staying = pods.by_name.values().filter(|pod| !pod.has_left());
    for uid in staying.filter_map(|pod| pod.workload.as_ref()) {
        *sizes.entry(uid).or_default() += 1;
    }
    let planned = pods.workloads.iter().map(|(uid, workload)| PlannedWorkload {
        id: workload.id.clone(),
        size: sizes.get(uid).copied().filter(|_| workload.kind.size().is_none()),
        bound: bound.contains(uid),
        renames: workload.renames(),
    });
    planned.filter(|workload| workload.bound || workload.size.is_some()).collect()
}

/// Whether `job` gives pods other names. Refuses a restart that their workload's strategy forbids,
/// and work on a pod after its restart, here or in a job that has added it to `renamed`.
pub(super) fn renames(
    pods: &Pods,
    job: &JobPlan,
    members: &[Member],
    renamed: &mut BTreeSet<String>,
) -> Result<bool, Refusal> {
    let refuse = |pod: &str| {
        let cure = "make the restart the last step, and do the rest in a second task";
        Err(Refusal::of_spec(format!(
            "pod {pod} comes back from its restart under another name; {cure}"
        )))
    };
    let names = members.iter().map(|pod| &pod.name).filter(|_| job.scope == Scope::Pod);
    if let Some(pod) = names.clone().find(|&pod| renamed.contains(pod)) {
        return refuse(pod);
    }
    let generated = names.filter(|pod| job.replaces_from(0) && pods.is_generated(pod));
    let generated: Vec<_> = generated.collect();
    let earlier = job.steps.iter().take(job.work_steps().saturating_sub(1));
    let replaces_early = earlier.map(|step| step.impact).max() >= Some(Impact::Restarts);
    if let Some(pod) = generated.first().filter(|_| replaces_early) {
        return refuse(pod);
    }
    if let Some(why) = generated.iter().find_map(|pod| pods.family(pod)?.workload.refusal()) {
        return Err(Refusal::of_cluster(why));
    }
    renamed.extend(generated.iter().copied().cloned());
    Ok(!generated.is_empty())
}
