//! Whether a plan has only the work that was asked for.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{JobPlan, Plan, Roster, TargetKey};
use crate::TaskJob;

impl Plan {
    /// The part of it that could not have come of `jobs`, which have their names. It may lack jobs, as
    /// a rerun does.
    pub fn departure_from(&self, target: &TargetKey, jobs: &[TaskJob]) -> Option<String> {
        if self.target.key != *target {
            return Some("its target".to_owned());
        }
        let (mut later, mut current) = (jobs.iter(), None);
        for (job, pods) in self.jobs() {
            let is_named = |asked: &&TaskJob| asked.name.as_deref() == Some(job.origin());
            current =
                if job.repeats == 0 { later.find(is_named) } else { current.filter(is_named) };
            if !current.is_some_and(|asked| conforms(job, pods, asked)) {
                return Some(format!("the job {}", job.name));
            }
        }
        None
    }

    /// Its target and what its jobs do, which neither progress nor a roll's passes change.
    pub fn work(&self) -> Value {
        let mut work: Vec<_> =
            self.jobs().map(|(job, _)| json!([job.origin(), job.command, job.args])).collect();
        work.dedup();
        let stops = self.jobs().filter(|(job, _)| job.approval).map(|(job, _)| &job.name);
        let TargetKey { kind, namespace, name, .. } = &self.target.key;
        json!([kind, namespace, name, work, Vec::from_iter(stops)])
    }
}

fn conforms(job: &JobPlan, pods: &Roster, asked: &TaskJob) -> bool {
    let names = asked.pods.as_ref().and_then(|pods| pods.names.as_ref());
    let names = names.filter(|names| !names.is_empty()).map(BTreeSet::from_iter);
    let is_named =
        |names: BTreeSet<&String>| pods.members().iter().all(|pod| names.contains(&pod.name));
    // A later pass has no approval of its own, and may take the successor of a named pod.
    let is_as_narrow = job.repeats > 0
        || (job.approval == (asked.approval == Some(true)) && names.is_none_or(is_named));
    (&job.command, &job.args) == (&asked.command, &asked.args) && is_as_narrow
}
