//! Has a job's choosers rank its pending pods.

use crate::task::chooser::Setting;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kube::{Client, ResourceExt};
use kube_tasks_core::ledger::{JobPlan, Roster};
use kube_tasks_core::planner::Deferral;
use serde::Deserialize;

use crate::choosers::Chooser;
use crate::task::shard::{self, Shard};
use crate::task::target_snapshot::TargetSnapshot;
use crate::{Candidates, Error, Result, Target, Work, choosers};

/// A job, and the reading of its pods that its choosers are shown.
pub(super) struct Ranker<'a, G> {
    pub client: &'a Client,
    pub snapshot: &'a TargetSnapshot<G>,
    pub work: &'a Work,
    pub job: &'a JobPlan,
    pub roster: &'a Roster,
}

impl<G: Target> Ranker<'_, G> {
    /// The job's `pods.last` comes first, so that its pods go after those that the command puts last.
    pub async fn rank(
        &self,
        pending: &[usize],
        in_flight: &[usize],
        shard: Option<&Shard>,
        next: Option<usize>,
    ) -> Result<Vec<(usize, Option<Deferral>)>> {
        let Self { client, snapshot, work, job, roster } = *self;
        let pod = |&at: &usize| Some((at, snapshot.pod(&roster.members().get(at)?.name)));
        let in_flight = in_flight.iter().filter_map(pod).map(|(_, pod)| pod).collect();
        let is_in = shard::membership(shard, &mut snapshot.members().map(|pod| &pod.metadata));
        let members = snapshot.members().filter(|pod| is_in(&pod.metadata));
        let shard = Vec::from_iter(members.map(|pod| snapshot.pod(pod.name())));
        let setting = Setting { client: client.clone(), shard, next };
        let (mut pods, mut unseen) =
            (Candidates::new(pending.iter().filter_map(pod), in_flight, setting), None);
        if let Some(last) = &job.last {
            let selector = Selector::try_from(LabelSelector::deserialize(last)?);
            let selector = selector.map_err(|error| Error::terminal(error).context("pods.last"))?;
            // Any pod may be about to get the labels.
            if !pods.setting.shard.iter().any(|pod| selector.matches(pod.labels())) {
                let why = format!("no pod has the labels {selector} of pods.last");
                unseen = Some(Deferral::Last(why));
            }
            pods = choosers::last(selector).choose(pods).await?;
        }
        let ranked = work.rank(pods).await?.pending.into_iter();
        Ok(ranked.map(|pod| (pod.position, pod.deferral().or(unseen.clone()))).collect())
    }
}
