//! Which pods a job covers, with errors that list the valid choices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use kube_tasks_core::ledger::Member;
use kube_tasks_core::{format, order};

use super::zones::Zones;
use crate::task::packed_pod::PackedPod;
use crate::{Context, Error, PodFilter, Result, Task};

fn choices<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names: Vec<&str> = names.into_iter().filter(|name| !name.is_empty()).collect();
    names.sort_by(|a, b| order::natural(a, b));
    names.dedup();
    format::list(names)
}

pub(super) fn nothing_matches<T: Task>(cx: &Context<T>, what: &str) -> Error {
    Error::terminal(format!(
        "{what} no pod; there are {}",
        choices(cx.site.members().map(PackedPod::name))
    ))
}

/// The target's pods that pass `filter`. A name or a zone that does not exist is an error.
pub(super) fn filter<'a, T: Task>(
    cx: &'a Context<T>,
    filter: Option<&PodFilter>,
    zones: &'a Zones,
) -> Result<Vec<&'a PackedPod>> {
    let mut pods: Vec<_> = cx.site.members().collect();
    if pods.is_empty() {
        return Err(Error::terminal(format!("the target has no pods ({})", cx.site.selector)));
    }
    let Some(filter) = filter else { return Ok(pods) };
    let named =
        |pod: &PackedPod| filter.names.iter().all(|names| names.iter().any(|n| n == pod.name()));
    let unplaced = |pod: &&&PackedPod| pod.node.is_none() && zones.of(pod).is_empty() && named(pod);
    if let Some(pod) = filter.zones.as_ref().and_then(|_| pods.iter().find(unplaced)) {
        let why = format!("pods.zones: {} has no node yet, so its zone is not known", pod.name());
        return Err(Error::retryable(why));
    }
    let mut keep = |field: &str,
                    noun: &str,
                    wanted: &Option<Vec<String>>,
                    of: &dyn Fn(&'a PackedPod) -> &'a str| {
        let Some(wanted) = wanted else { return Ok(()) };
        let wanted: BTreeSet<&str> = wanted.iter().map(String::as_str).collect();
        let known: BTreeSet<&str> = cx.site.members().map(of).collect();
        if let Some(unknown) = wanted.difference(&known).next() {
            let known = choices(known.iter().copied());
            return Err(Error::terminal(format!(
                "pods.{field}: {noun} {unknown} does not exist; there are {known}"
            )));
        }
        pods.retain(|pod| wanted.contains(of(pod)));
        Ok(())
    };
    keep("names", "pod", &filter.names, &PackedPod::name)?;
    keep("zones", "the zone or rack", &filter.zones, &|pod| zones.of(pod)).map_err(|error| {
        if zones.forbidden { error.context("nodes may not be read") } else { error }
    })?;
    if let Some(selector) = filter.selector.clone() {
        let selector = Selector::try_from(selector);
        let selector = selector.map_err(|error| Error::terminal(error).context("pods.selector"))?;
        pods.retain(|pod| selector.matches(pod.labels()));
    }
    if pods.is_empty() {
        return Err(nothing_matches(cx, "pods: the filter matches"));
    }
    Ok(pods)
}

/// Groups `pods` by StatefulSet, each set where its first pod stood and in the order of a rollout.
pub(super) fn by_set<T: Task>(cx: &Context<T>, pods: &[String]) -> Result<Vec<Member>> {
    let selected: BTreeSet<&str> = pods.iter().map(String::as_str).collect();
    let mut sets: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for pod in cx.site.members().map(PackedPod::name) {
        cx.site.set_of(pod).into_iter().for_each(|set| sets.entry(set).or_default().push(pod));
    }
    let mut members = Vec::new();
    for pod in pods.iter().map(String::as_str) {
        let Some(set) = cx.site.set_of(pod) else {
            return Err(Error::terminal(format!("pod {pod} does not belong to a StatefulSet")));
        };
        let Some(mut siblings) = sets.remove(set) else { continue };
        if let Some(left_out) = siblings.iter().find(|sibling| !selected.contains(*sibling)) {
            let why =
                format!("a rollout restarts all of StatefulSet {set}, but {left_out} is left out");
            return Err(Error::terminal(why));
        }
        siblings.sort_by(|a, b| order::natural(b, a));
        let group: Arc<str> = set.into();
        members
            .extend(siblings.iter().map(|&pod| Member { name: pod.into(), group: group.clone() }));
    }
    Ok(members)
}
