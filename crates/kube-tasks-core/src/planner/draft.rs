//! Makes a task's plan, job by job, from what its commands say and what the target has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::call::{Blame, Refusal};
use super::selection::{self, Candidate};
use crate::ledger::{
    Goal, Impact, JobPlan, Ledger, Member, Plan, Role, Roster, Run, Scope, TargetId, TargetKey,
};
use crate::pods::Pods;
use crate::spec::{Rerun, Rules};
use crate::{PodFilter, TaskJob, selector};

/// A plan that is being made.
pub struct Draft<'a> {
    target: TargetId,
    pods: &'a Pods,
    rules: &'a Rules,
    leftovers: Option<&'a Leftovers>,
    jobs: Vec<(JobPlan, Roster)>,
    /// The pods whose names are gone after the jobs so far.
    renamed: BTreeSet<String>,
}

/// What work that picks its own pods has found.
#[derive(Clone, Debug)]
pub struct Needy {
    pub goal: Goal,
    /// The pods that need the work now.
    pub pods: BTreeSet<String>,
    /// The pods that cannot have it, each with the reason. That matters only if the job covers them.
    pub unfit: BTreeMap<String, String>,
}

/// The pods that a roll is for, as its plan stores that.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RollFilter {
    #[serde(flatten)]
    pub pods: PodFilter,
    /// Those of the daemons that it names, whose successors have other names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub nodes: BTreeSet<String>,
}

/// What an earlier task left undone.
#[derive(Debug)]
pub struct Leftovers {
    rerun: Rerun,
    run: Run,
    /// It was a rerun itself, whose plan leaves out the jobs that had nothing left.
    partial: bool,
}

/// On how many of a job's pods a step has to look possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feasible {
    OnNone,
    OnSome,
    OnAll,
}

impl Leftovers {
    /// `ledger` is that of the task which `rerun` names.
    pub fn new(
        rerun: &Rerun,
        ledger: Ledger,
        target: &TargetKey,
        partial: bool,
    ) -> Result<Self, Refusal> {
        if ledger.end.is_none() {
            return Err(Refusal::of_cluster("it has not ended"));
        }
        let run = ledger.run.ok_or_else(|| Refusal::of_spec("it never started"))?;
        if run.plan.target.key != *target {
            return Err(Refusal::of_spec("it had another target"));
        }
        Ok(Self { rerun: rerun.clone(), run, partial })
    }

    /// Keeps the members that the job called `name` left undone.
    fn narrow(&self, name: &str, members: &mut Vec<Member>) -> Result<(), Refusal> {
        let left = self.run.leftovers(name, self.rerun.include_unreached);
        let Some(mut left) = left.or(self.partial.then(Default::default)) else {
            return Err(Refusal::of_spec(format!("task {} had no job {name}", self.rerun.task)));
        };
        // The one member of work on the target may have had another name.
        let is_once =
            self.run.plan.jobs().any(|(it, _)| it.name == name && it.scope == Scope::Target);
        members.retain(|member| left.remove(member.name.as_str()) || (is_once && !left.is_empty()));
        Ok(())
    }
}

impl<'a> Draft<'a> {
    pub fn new(
        target: TargetId,
        pods: &'a Pods,
        rules: &'a Rules,
        leftovers: Option<&'a Leftovers>,
    ) -> Self {
        Self { target, pods, rules, leftovers, jobs: Vec::new(), renamed: BTreeSet::new() }
    }

    /// The job that `spec` asks for, whose command has given `work`.
    pub fn job(&self, spec: &TaskJob, mut work: JobPlan) -> Result<JobPlan, Refusal> {
        if work.scope == Scope::Target && spec.pods.is_some() {
            return Err(Refusal::of_spec("pods: the command runs once, not on pods"));
        }
        for step in &mut work.steps {
            step.retry = step.retry.take().map(|own| self.rules.retry(own));
        }
        let last = spec.pods.as_ref().and_then(|pods| pods.last.as_ref());
        let label = self.rules.shard_label.as_deref().or(work.shard_label.as_deref());
        let label = label.filter(|_| work.scope == Scope::Pod).map(crate::spec::shard_label);
        Ok(JobPlan {
            shard_label: label.transpose().map_err(Refusal::of_spec)?,
            name: spec.name.clone().unwrap_or_default(),
            command: spec.command.clone(),
            args: spec.args.clone(),
            retry: self.rules.retry(work.retry.clone()),
            live_order: work.live_order || last.is_some(),
            last: last.map(|last| json!(last)),
            approval: spec.approval == Some(true),
            ..work
        })
    }

    /// The pods of `job`, in their order.
    pub fn choose<'p>(
        &self,
        job: &mut JobPlan,
        filter: &PodFilter,
        all: &[Candidate<'p>],
        needy: Option<Needy>,
    ) -> Result<Vec<Candidate<'p>>, Refusal> {
        // A job before it may yet change the template.
        let may_grow = |it: &Needy| matches!(it.goal, Goal::Revision(_)) && !self.jobs.is_empty();
        let is_needless = |it: &Needy| it.pods.is_empty() && it.unfit.is_empty();
        if needy.as_ref().is_some_and(|it| is_needless(it) && (all.is_empty() || !may_grow(it))) {
            return Ok(Vec::new());
        }
        let known: BTreeSet<&str> = all.iter().map(|pod| pod.name).collect();
        if let Some(name) = needy.iter().flat_map(|it| &it.pods).find(|it| !known.contains(&***it))
        {
            return Err(Refusal::for_now(format!(
                "the operator's watch has yet to show pod {name}"
            )));
        }
        let mut pods = selection::filter(all, filter).map_err(|it| self.unless_in_flux(it))?;
        self.require_last(filter, all)?;
        let own = PodFilter { last: None, in_given_order: false, ..filter.clone() };
        let is_filtered = own != PodFilter::default();
        job.narrowed = is_filtered || job.conditional;
        if let Some(needy) = needy {
            if let Some(why) = pods.iter().find_map(|pod| needy.unfit.get(pod.name)) {
                return Err(Refusal::of_cluster(why));
            }
            if pods.iter().any(|pod| needy.pods.contains(pod.name)) || !may_grow(&needy) {
                pods.retain(|pod| needy.pods.contains(pod.name));
            }
            job.goal = Some(needy.goal);
            job.filter = self.roll_filter(job, own).filter(|_| is_filtered);
        }
        selection::sort(job, &mut pods)?;
        let wants_every_shard = job.one_pod && job.goal.is_none() && self.leftovers.is_none();
        if wants_every_shard && let Some(label) = &job.shard_label {
            job.empty_shards = selection::empty_shards(label, filter, all, &pods);
        }
        if let Some(given) = filter.names.as_ref().filter(|_| filter.in_given_order) {
            let places: HashMap<&str, usize> = given.iter().map(String::as_str).zip(0..).collect();
            for shard in pods.chunk_by_mut(|a, b| a.shard == b.shard) {
                shard.sort_by_key(|pod| places.get(pod.name));
            }
        }
        Ok(pods)
    }

    fn roll_filter(&self, job: &JobPlan, pods: PodFilter) -> Option<serde_json::Value> {
        let renamed = pods.names.iter().flatten().filter(|name| self.pods.is_generated(name));
        let nodes = renamed.filter_map(|name| self.pods.by_name.get(name)?.node.clone()).collect();
        matches!(job.goal, Some(Goal::Revision(_))).then(|| json!(RollFilter { pods, nodes }))
    }

    /// The pod that the job is after may be the one that is on its way.
    fn unless_in_flux(&self, refusal: Refusal) -> Refusal {
        let is_leaving = self.pods.by_name.values().any(|pod| pod.is_leaving());
        let in_flux = is_leaving || self.pods.missing_count(&[]) > 0;
        if in_flux { Refusal { blame: Blame::Moment, ..refusal } } else { refusal }
    }

    /// While a pod is down its labels may be on their way to another, so the job waits for them.
    fn require_last(&self, filter: &PodFilter, all: &[Candidate<'_>]) -> Result<(), Refusal> {
        let is_plausible = |pod: &Candidate<'_>| pod.is_last || !self.pods.is_ready(pod.name);
        let unmatched = filter.last.as_ref().filter(|_| !all.iter().any(is_plausible));
        let Some(last) = unmatched else { return Ok(()) };
        let labels = selector::text(last).map_err(Refusal::of_spec)?;
        Err(Refusal::of_cluster(format!("pods.last: no pod has the labels {labels}")))
    }

    /// Where a step of `job` has to look possible, judged by the pods as they are now. It need not if
    /// its failure has had no effect before it, or if the pods may have another template by then.
    pub fn feasible(&self, job: &JobPlan, step: usize) -> Feasible {
        let is_first = self.jobs.is_empty() && step == 0 && !job.has_cleanup();
        if is_first { Feasible::OnNone } else { self.reach(job, step) }
    }

    /// The same for a step whose failure would come after its effect on other pods.
    pub fn reach(&self, job: &JobPlan, step: usize) -> Feasible {
        let is_behind = |(name, pod): (&String, _)| {
            self.pods.family(name).is_some_and(|it| it.workload.kind.is_behind(pod))
        };
        let renews =
            matches!(job.goal, Some(Goal::Revision(_))) || self.pods.by_name.iter().any(is_behind);
        let is_work = job.steps.get(step).is_some_and(|step| step.role == Role::Work);
        let has_replaced = (0..step).any(|earlier| job.impact(earlier) >= Impact::Restarts);
        let may_change = |(earlier, _): &(JobPlan, Roster)| {
            earlier.scope != Scope::Pod || earlier.replaces_from(0)
        };
        if job.scope != Scope::Pod
            || (renews && is_work && has_replaced)
            || self.jobs.iter().any(may_change)
        {
            Feasible::OnNone
        } else if job.one_pod || job.steps.iter().any(|step| step.guarded) {
            Feasible::OnSome
        } else {
            Feasible::OnAll
        }
    }

    /// The members of `job`, from the `pods` that were chosen for it.
    pub fn members(
        &mut self,
        job: &mut JobPlan,
        pods: &[Candidate<'_>],
    ) -> Result<Vec<Member>, Refusal> {
        let mut members = match job.scope {
            Scope::Pod => selection::by_pod(pods),
            Scope::Set => selection::by_set(self.pods, pods)?,
            Scope::Target => {
                vec![Member::new(self.target.key.subject(), "")]
            }
        };
        if let Some(leftovers) = self.leftovers {
            leftovers.narrow(&job.name, &mut members)?;
            let names = Some(members.iter().map(|pod| pod.name.clone()).collect());
            job.filter = self.roll_filter(job, PodFilter { names, ..PodFilter::default() });
            job.narrowed = true;
        }
        if job.is_disruptive() && self.target.key.is_selector() {
            members.iter().try_for_each(|pod| self.require_workload(&pod.name))?;
        }
        job.renames = selection::renames(self.pods, job, &members, &mut self.renamed)?;
        Ok(members)
    }

    /// The missing pods, the rollout and the freeze of a workload that the selector does not match
    /// would not hold the disruption of its pod.
    fn require_workload(&self, name: &str) -> Result<(), Refusal> {
        let workload = self.pods.family(name).map(|family| family.workload);
        if workload.is_some_and(|it| it.id.is_built_in() && it.kind.size().is_none()) {
            return Err(Refusal::of_cluster(format!(
                "pod {name} has the target's labels, but its workload's template does not; \
                 target the workload or labels of its template, and narrow the job with a selector"
            )));
        }
        Ok(())
    }

    /// A job without members is left out.
    pub fn add(&mut self, job: JobPlan, members: Vec<Member>) {
        if !members.is_empty() {
            self.jobs.push((job, Roster::new(members)));
        }
    }

    /// `None` if no pod needs the work. The ledger may take `room` bytes.
    pub fn finish(self, room: usize) -> Result<Option<Plan>, Refusal> {
        match self.leftovers.filter(|_| self.jobs.is_empty()) {
            Some(Leftovers { rerun, .. }) => {
                Err(Refusal::of_cluster(format!("task {} left no pod to run again", rerun.task)))
            }
            None if self.jobs.is_empty() => Ok(None),
            None => {
                let workloads = selection::workloads(self.pods, &self.jobs);
                let plan = Plan::new(self.target, workloads, self.rules.exclusive, self.jobs, room);
                plan.map(Some).map_err(Refusal::of_spec)
            }
        }
    }
}
