//! Has a job's choosers rank its pending pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use kube_tasks_core::ledger::{JobPlan, Roster};
use kube_tasks_core::planner::Deferral;
use serde::Deserialize;

use crate::choosers::Chooser;
use crate::task::shard::{self, Shard};
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Candidates, Error, Result, Target, Work, choosers};

/// The job's `pods.last` comes first, so that its pods go after those that the command puts last.
pub(super) async fn rank<G: Target>(
    work: &Work,
    job: &JobPlan,
    snapshot: &TargetSnapshot<G>,
    roster: &Roster,
    (pending, in_flight): (&[usize], &[usize]),
    shard: Option<&Shard>,
) -> Result<Vec<(usize, Option<Deferral>)>> {
    let pod = |&at: &usize| Some((at, snapshot.pod(&roster.members().get(at)?.name)));
    let in_flight = in_flight.iter().filter_map(pod).map(|(_, pod)| pod).collect();
    let (mut pods, mut unseen) = (Candidates::new(pending.iter().filter_map(pod), in_flight), None);
    if let Some(last) = &job.last {
        let selector = Selector::try_from(LabelSelector::deserialize(last)?);
        let selector = selector.map_err(|error| Error::terminal(error).context("pods.last"))?;
        let is_in = shard::membership(shard, &mut snapshot.members().map(|pod| &pod.metadata));
        // Any pod may be about to get the labels.
        if !snapshot.members().any(|pod| selector.matches(pod.labels()) && is_in(&pod.metadata)) {
            unseen = Some(Deferral::Last(format!("no pod has the labels {selector} of pods.last")));
        }
        pods = choosers::last(selector).choose(pods).await?;
    }
    let ranked = work.rank(pods).await?.pending.into_iter();
    Ok(ranked.map(|pod| (pod.position, pod.deferral().or(unseen.clone()))).collect())
}
