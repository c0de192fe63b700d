//! Which pods have ended, and whose output is therefore whole.

use std::collections::{BTreeMap, VecDeque};

use kube_tasks::status::PodState;
use kube_tasks_core::ledger::Part;

use crate::kubectl::cluster::outputs::Output;
use crate::kubectl::snapshot::TaskSnapshot;

/// The pods that had ended at one write of the ledger.
#[derive(Clone)]
pub struct EndedPods {
    sequence: Option<u64>,
    /// By job and name. Of an earlier job with many skips, the ledger no longer tells which they were.
    pub pods: BTreeMap<(usize, String), Option<PodState>>,
}

impl EndedPods {
    pub fn of(task: &TaskSnapshot) -> Option<Self> {
        let (run, progress) = (task.run.as_ref()?, task.progress());
        let (mut pods, noted) = (BTreeMap::new(), kube_tasks_core::view::earlier_pods(&progress));
        for (index, ((job, roster), tally)) in run.plan.jobs().zip(&run.finished).enumerate() {
            let noted = noted.iter().filter(|(name, _)| *name == job.name).map(|(_, pod)| pod);
            let skips = noted.clone().filter(|pod| pod.state == PodState::Skipped).count();
            let usual = (skips == tally.skipped as usize).then_some(PodState::Succeeded);
            pods.extend(roster.members().iter().map(|pod| ((index, pod.name.clone()), usual)));
            pods.extend(noted.map(|pod| ((index, pod.name.to_owned()), Some(pod.state))));
        }
        // A pod that waits for a person may yet be run again.
        let has_ended = |pod: &kube_tasks::status::PodProgress<'_>| {
            pod.since.is_none() && pod.state != PodState::Pending
        };
        let current =
            progress.pods().into_iter().filter(|pod| run.part != Part::Before && has_ended(pod));
        pods.extend(current.map(|pod| ((run.job(), pod.name.to_owned()), Some(pod.state))));
        Some(Self { sequence: progress.sequence(), pods })
    }

    /// The operator saves the output before it writes status.
    pub fn is_saved_by(&self, task: &TaskSnapshot) -> bool {
        task.settled || task.object.data["status"]["ledgerSequence"].as_u64() >= self.sequence
    }

    pub fn contains(&self, output: &Output) -> bool {
        self.pods.contains_key(&(output.index, output.pod.clone()))
    }
}

#[derive(Default)]
pub struct Transcript {
    unsaved: VecDeque<EndedPods>,
    latest: usize,
}

impl Transcript {
    /// Returns the pods whose output is whole, if they are more than before.
    pub fn observe(&mut self, task: &TaskSnapshot) -> Option<EndedPods> {
        if let Some(ended) = EndedPods::of(task).filter(|ended| ended.pods.len() != self.latest) {
            self.latest = ended.pods.len();
            self.unsaved.push_back(ended);
        }
        std::iter::from_fn(|| self.unsaved.pop_front_if(|ended| ended.is_saved_by(task))).last()
    }
}
