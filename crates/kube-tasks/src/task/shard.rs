//! Which pods a gate or a step sees as its shard.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_tasks_core::ledger::{JobPlan, Roster};

#[derive(Clone, Debug)]
pub(crate) struct Shard {
    label: String,
    pub name: String,
    /// The pods that the plan has in it.
    planned: BTreeSet<String>,
}

impl Shard {
    pub fn new(label: &str, name: &str) -> Self {
        Self { label: label.to_owned(), name: name.to_owned(), planned: BTreeSet::new() }
    }

    /// `None` if the job has no shards.
    pub fn planned(job: &JobPlan, roster: &Roster, name: &str) -> Option<Self> {
        let shard = Self::new(job.shard_label.as_ref()?, name);
        let own = roster.members().iter().filter(|member| *member.shard == *name);
        Some(Self { planned: own.map(|member| member.name.clone()).collect(), ..shard })
    }

    fn value<'a>(&self, pod: &'a ObjectMeta) -> Option<&'a String> {
        pod.labels.as_ref()?.get(&self.label)
    }
}

/// Tells which of `all` are in the shard. A pod that lacks the label may be of any.
///
/// The work follows the plan, so a planned pod that was relabelled brings its new shard along.
/// Otherwise a gate would open without having seen that pod or its peers.
pub(crate) fn membership<'s>(
    shard: Option<&'s Shard>,
    all: &mut dyn Iterator<Item = &ObjectMeta>,
) -> impl Fn(&ObjectMeta) -> bool + use<'s> {
    let known = shard.map(|shard| {
        let own = all.filter(|pod| pod.name.as_ref().is_some_and(|it| shard.planned.contains(it)));
        let values = own.filter_map(|pod| shard.value(pod).cloned()).chain([shard.name.clone()]);
        (shard, BTreeSet::from_iter(values))
    });
    move |pod| {
        known.as_ref().is_none_or(|(shard, values)| {
            shard.value(pod).is_none_or(|value| values.contains(value))
        })
    }
}
