//! The driver's part in a plan: it shows the real [`Draft`] the pods, and finds the outdated ones.

use std::sync::Arc;

use super::cluster::{TARGET, set_of, shard_of};
use super::driver::OUTAGE;
use super::world::World;
use crate::ledger::{Goal, Impact, JobPlan, Scope, TargetId, TargetKey};
use crate::planner::draft::{Draft, Needy};
use crate::planner::selection::{self, Candidate};
use crate::planner::{Outdated, Preflight, PreflightCall, Proposal, Refusal, Verdict};
use crate::pods::{PodView, Pods, Standing};
use crate::{PodFilter, TaskJob, selector};

fn members(view: &Pods) -> Vec<String> {
    let is_member = |(name, pod): &(&String, &PodView)| {
        pod.standing != Standing::Stray || view.wanted_by(name).is_some()
    };
    view.by_name.iter().filter(is_member).map(|it| it.0.clone()).collect()
}

fn candidates<'a>(job: &JobPlan, names: &'a [String]) -> Vec<Candidate<'a>> {
    let pods = names.iter().map(|name| Candidate {
        name,
        zone: set_of(name),
        shard: shard_of(job.shard_label.as_deref(), name),
        exists: true,
        has_node: true,
        is_matched: true,
        is_last: false,
    });
    pods.collect()
}

impl World {
    fn target(&self, operator: usize) -> TargetId {
        let (api_version, kind, name) = if self.selects && self.only[operator].is_none() {
            (format!("{}/v1", selector::GROUP), selector::KIND, "app=db,tier in (a,b)")
        } else {
            ("apps/v1".to_owned(), "StatefulSet", TARGET)
        };
        let key = TargetKey {
            api_version,
            kind: kind.to_owned(),
            plural: kind.to_lowercase() + "s",
            namespace: "default".to_owned(),
            name: name.to_owned(),
        };
        TargetId { key, uid: self.target_uid(operator).unwrap_or_default() }
    }

    /// Whether the pod exists, and is of the task's target.
    pub fn targets(&self, task: usize, pod: &str) -> bool {
        let only = self.only[self.tasks[task].operator].as_deref();
        let is_selected = |labelled| only.map_or(labelled, |only| only == set_of(pod));
        self.cluster.pods.get(pod).is_some_and(|pod| is_selected(pod.labelled))
    }

    /// It is new after each change of a template, even one that is reverted.
    fn revision(&self, task: usize) -> String {
        let only = self.only[self.tasks[task].operator].as_deref();
        let sets = self.cluster.sets.iter().filter(|(name, _)| only.is_none_or(|it| it == *name));
        sets.map(|(_, set)| format!("{:?}", set.template)).collect()
    }

    /// `None` if no pod needs the work.
    pub fn prepare(&self, number: usize) -> Result<Option<Proposal>, Refusal> {
        let gone = || Refusal::for_now("the target has just been deleted");
        let view = self.live_pods(number).ok_or_else(gone)?;
        let (wanted, task) = (members(&view), &self.tasks[number]);
        // As in the driver, an edit may have spoiled the policy since the call was planned.
        let rules = task.state.policy.as_ref().map_err(Refusal::for_now)?;
        if task.jobs.is_empty() {
            return Err(Refusal::of_spec("jobs: the list is empty"));
        }
        let mut draft = Draft::new(self.target(task.operator), &view, rules, None);
        for (index, name) in task.jobs.iter().enumerate() {
            let unknown =
                || Refusal::of_spec(format!("jobs[{index}].command: {name} is not known"));
            let command = self.commands.get(name).ok_or_else(unknown)?;
            command.refusal.clone().map_or(Ok(()), Err)?;
            let mut job = draft.job(&TaskJob::new(name).named(name), command.job.clone())?;
            job.approval = command.job.approval;
            job.args = command.job.args.clone();
            for step in job.steps.iter_mut().filter(|_| job.scope != Scope::Pod) {
                step.impact = step.impact.min(Impact::Disrupts);
            }
            let mut pods = candidates(&job, command.only.as_ref().unwrap_or(&wanted));
            if job.scope != Scope::Target {
                let can_roll = |pod: &str| !command.rolls || self.cluster.can_roll(pod);
                let behind = wanted.iter().filter(|it| self.cluster.is_behind(it));
                let needy = command.rolls.then(|| Needy {
                    goal: Goal::Revision(self.revision(number)),
                    pods: behind.clone().filter(|it| can_roll(it)).cloned().collect(),
                    unfit: Default::default(),
                });
                let count = pods.len();
                pods.retain(|pod| can_roll(pod.name));
                if command.rolls && pods.is_empty() && behind.count() > 0 {
                    return Err(Refusal::of_cluster("no pod can be rolled"));
                }
                let is_narrowed = command.only.is_some() || pods.len() < count;
                pods = draft.choose(&mut job, &PodFilter::default(), &pods, needy)?;
                job.narrowed |= is_narrowed;
            }
            if command.descending {
                pods.chunk_by_mut(|a, b| a.shard == b.shard).for_each(<[_]>::reverse);
            }
            let members = draft.members(&mut job, &pods)?;
            draft.add(job, members);
        }
        let plan = draft.finish(usize::MAX)?.map(Arc::new);
        Ok(plan.map(|plan| Proposal {
            plan,
            is_partial: false,
            owned: true,
            warnings: vec![],
            blockers: vec![],
        }))
    }

    pub fn find_outdated(&mut self, task: usize, asked: &PreflightCall) -> Preflight {
        let job = asked.plan.job(asked.job).unwrap().0;
        self.command(&job.command).questions.push(asked.clone());
        let Some(view) = self.live_pods(task).filter(|_| self.outage_until <= self.now) else {
            return Preflight::new(Verdict::Error(OUTAGE.into()), self.now);
        };
        let mut names = members(&view);
        names.retain(|name| self.cluster.is_behind(name));
        let mut pods = candidates(job, &names);
        selection::sort(job, &mut pods).unwrap();
        let pods = selection::by_pod(&pods);
        let outdated = Some(Arc::new(Outdated { revision: self.revision(task), pods }));
        Preflight { outdated, ..Preflight::new(Verdict::Open, self.now) }
    }
}
