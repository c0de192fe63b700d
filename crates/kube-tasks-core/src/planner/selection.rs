//! Which pods a job covers and in what order, with errors that list the valid choices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::call::Refusal;
use crate::ledger::{Impact, JobPlan, Member, PlannedWorkload, Roster, Scope};
use crate::pods::Pods;
use crate::{PodFilter, format, limits, order};

/// A member of the target.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    /// Empty if it has none.
    pub zone: &'a str,
    pub has_node: bool,
}

fn invalid(message: String) -> Refusal {
    Refusal { message, retry: false }
}

fn choices<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.into_iter().filter(|name| !name.is_empty()).collect();
    names.sort_by(|a, b| order::natural(a, b));
    names.dedup();
    format::list(names)
}

/// The refusal for a job of whose pods `what` has left none.
pub fn nothing_matches(all: &[Candidate<'_>], what: &str) -> Refusal {
    invalid(format!("{what} no pod; there are {}", choices(all.iter().map(|pod| pod.name))))
}

/// The pods that pass the filter's names and zones. One that does not exist is an error.
pub fn filter<'a>(
    all: &[Candidate<'a>],
    filter: &PodFilter,
) -> Result<Vec<Candidate<'a>>, Refusal> {
    let is_named = |name| filter.names.iter().all(|names| names.iter().any(|it| it == name));
    let unplaced =
        all.iter().find(|pod| !pod.has_node && pod.zone.is_empty() && is_named(pod.name));
    if let Some(pod) = unplaced.filter(|_| filter.zones.is_some()) {
        let message = format!("pods.zones: {} has no node yet, so its zone is not known", pod.name);
        return Err(Refusal { message, retry: true });
    }
    let mut pods = all.to_vec();
    let keep =
        |pods: &mut Vec<_>, what: &str, wanted: &Vec<String>, of: fn(&Candidate<'a>) -> &'a str| {
            let wanted: BTreeSet<&str> = wanted.iter().map(String::as_str).collect();
            let known: BTreeSet<&str> = all.iter().map(of).collect();
            if let Some(unknown) = wanted.difference(&known).next() {
                let known = choices(known.iter().copied());
                return Err(invalid(format!("{what} {unknown} does not exist; there are {known}")));
            }
            pods.retain(|pod| wanted.contains(of(pod)));
            Ok(())
        };
    if let Some(names) = &filter.names {
        keep(&mut pods, "pods.names: pod", names, |pod| pod.name)?;
    }
    if let Some(zones) = &filter.zones {
        keep(&mut pods, "pods.zones: the zone or rack", zones, |pod| pod.zone)?;
    }
    Ok(pods)
}

/// The names of `pods` by zone, then in natural order.
pub fn default_order(pods: &[Candidate<'_>]) -> Result<Vec<String>, Refusal> {
    if pods.len() > limits::PODS {
        return Err(invalid(format!("a job may have at most {} pods", limits::PODS)));
    }
    let mut pods = pods.to_vec();
    pods.sort_by(|a, b| {
        order::natural(a.zone, b.zone).then_with(|| order::natural(a.name, b.name))
    });
    Ok(pods.iter().map(|pod| pod.name.to_owned()).collect())
}

/// The roster of `pods` in the order that a command has put their `names` in.
pub fn by_pod(pods: &[Candidate<'_>], names: &[String]) -> Result<Vec<Member>, Refusal> {
    let mut zones: BTreeMap<_, _> = pods.iter().map(|pod| (pod.name, pod.zone)).collect();
    let member = |name: &String| {
        let changed =
            || invalid(format!("the command's order repeats or invents the pod {name:?}"));
        Ok(Member {
            name: name.clone(),
            group: zones.remove(name.as_str()).ok_or_else(changed)?.into(),
        })
    };
    names.iter().map(member).collect()
}

/// Groups `selected` by StatefulSet, each set where its first pod stood and in the order of a rollout.
pub fn by_set(all: &Pods, selected: &[Member]) -> Result<Vec<Member>, Refusal> {
    let names: BTreeSet<&str> = selected.iter().map(|pod| pod.name.as_str()).collect();
    let mut sets: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for pod in all.by_name.keys() {
        all.wanted_by(pod).into_iter().for_each(|set| sets.entry(&set.name).or_default().push(pod));
    }
    let mut members = Vec::new();
    for Member { name: pod, .. } in selected {
        let stray = || invalid(format!("pod {pod} does not belong to a StatefulSet"));
        let set = all.wanted_by(pod).ok_or_else(stray)?.name.as_str();
        let Some(mut siblings) = sets.remove(set) else { continue };
        if let Some(left_out) = siblings.iter().find(|sibling| !names.contains(*sibling)) {
            let why =
                format!("a rollout restarts all of StatefulSet {set}, but {left_out} is left out");
            return Err(invalid(why));
        }
        siblings.sort_by(|a, b| order::natural(b, a));
        let group: Arc<str> = set.into();
        members
            .extend(siblings.iter().map(|&pod| Member { name: pod.into(), group: group.clone() }));
    }
    Ok(members)
}

/// What a plan has to remember of the target's workloads.
pub fn workloads(pods: &Pods, jobs: &[(JobPlan, Roster)]) -> Vec<PlannedWorkload> {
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
pub fn renames(
    pods: &Pods,
    job: &JobPlan,
    members: &[Member],
    renamed: &mut BTreeSet<String>,
) -> Result<bool, Refusal> {
    let refuse = |pod: &str| {
        let cure = "make the restart the last step, and do the rest in a second task";
        Err(invalid(format!("pod {pod} comes back from its restart under another name; {cure}")))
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
        return Err(invalid(why));
    }
    renamed.extend(generated.iter().copied().cloned());
    Ok(!generated.is_empty())
}
