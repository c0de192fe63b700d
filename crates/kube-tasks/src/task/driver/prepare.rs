//! Has the commands check a task and fix its plan.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use kube_tasks_core::format;
use kube_tasks_core::ledger::{
    JobPlan, Ledger, Member, Plan, Roster, Run, Scope, TargetId, TargetKey,
};
use kube_tasks_core::planner::selection::{self, Candidate};
use kube_tasks_core::planner::{Notice, Proposal, Ranking, Refusal};
use kube_tasks_core::spec::{Amount, Brakes, Rerun, Rules};
use kube_tasks_core::workload::Replacement;

use super::engine::Engine;
use super::task_handle::TaskHandle;
use super::zones::{self, Zones};
use super::{disruption_budgets, ownership, preflight};
use crate::error::Kind;
use crate::runtime::{panics, timeout};
use crate::task::packed_pod::PackedPod;
use crate::task::selection::Needy;
use crate::task::target_snapshot::live_target;
use crate::{
    Context, Error, PodFilter, Reason, Result, SelectedPods, Task, TaskJob, TaskObject, Work,
};

pub(super) struct Preparer {
    key: TargetKey,
    jobs: Arc<[TaskJob]>,
    rules: Rules,
    rerun: Option<Rerun>,
}

/// What an earlier task left undone.
struct Leftovers<'a> {
    rerun: &'a Rerun,
    run: Run,
    /// It was a rerun itself, whose plan leaves out the jobs that had nothing left.
    partial: bool,
}

impl Preparer {
    pub fn new<T: Task>(task: &TaskHandle<T>) -> Option<Self> {
        Some(Self {
            key: task.parsed.key.clone()?,
            jobs: task.parsed.jobs.clone(),
            rules: task.state.policy.clone().ok()?,
            rerun: task.state.brakes.rerun.clone(),
        })
    }

    /// Plans from the cache, unless that is behind the target or would fail the task. `None` if no
    /// pod needs the work.
    pub async fn prepare<T: Task>(
        &self,
        engine: &Engine<T>,
        cx: Context<T>,
        timeout: Duration,
    ) -> Result<Option<Proposal>> {
        let live = live_target(&cx.target_api, &self.key).await.map_err(Error::retryable)?;
        let cached = cx.target().meta();
        let Some(live) = live.filter(|live| live.metadata.uid == cached.uid) else {
            return Err(Error::retryable("the target has just been deleted"));
        };
        let leftovers = match &self.rerun {
            Some(rerun) => Some(self.leftovers(engine, &cx, rerun).await?),
            None => None,
        };
        if live.metadata.generation == cached.generation {
            match self.plan(engine, &cx, leftovers.as_ref(), timeout).await {
                Err(error) if error.kind == Kind::Terminal => {}
                result => return result,
            }
        }
        let (snapshot, _) =
            cx.snapshot.reread(&cx.target_api, &self.key).await.map_err(Error::retryable)?;
        self.plan(
            engine,
            &Context { snapshot: Arc::new(snapshot), ..cx },
            leftovers.as_ref(),
            timeout,
        )
        .await
    }

    async fn plan<T: Task>(
        &self,
        engine: &Engine<T>,
        cx: &Context<T>,
        leftovers: Option<&Leftovers<'_>>,
        timeout: Duration,
    ) -> Result<Option<Proposal>> {
        let pods: Vec<_> = cx.snapshot.members().collect();
        let zones = engine.node_zones.of(&cx.client, &pods, cx.zone_label()).await;
        let zones = zones.map_err(Error::retryable)?;
        let (mut jobs, mut evicted, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        let mut renamed = BTreeSet::new();
        for (index, spec) in self.jobs.iter().enumerate() {
            let planned = async {
                let (mut job, work, mut members) =
                    self.plan_job(engine, cx, spec, &zones, timeout).await?;
                if let Some(leftovers) = leftovers {
                    leftovers.narrow(&job.name, &mut members)?;
                }
                let view = cx.snapshot.view();
                if job.is_disruptive() && self.key.is_selector() {
                    members
                        .iter()
                        .try_for_each(|pod| SelectedPods::require_workload(&view, &pod.name))?;
                }
                job.renames =
                    selection::renames(&view, &job, &members, &mut renamed).map_err(refused)?;
                if self.rules.dry_run && job.live_order && !members.is_empty() {
                    warnings.push(preview_order(cx, &job, &work, &mut members, timeout).await);
                }
                if self.rules.dry_run && job.is_disruptive() && !work.ignores_disruption_budgets() {
                    // A budget has room again once the new pod has come first.
                    let surges = |name: &str| {
                        let replacement =
                            view.family(name).map(|it| it.workload.kind.replacement());
                        job.renames && matches!(replacement, Some(Replacement::NewFirst { .. }))
                    };
                    let pods = members.iter().filter(|pod| !surges(&pod.name));
                    evicted.extend(pods.filter_map(|pod| cx.snapshot.member(&pod.name)));
                }
                Ok((job, members))
            };
            let (job, members) =
                planned.await.map_err(|e: Error| e.context(format!("jobs[{index}]")))?;
            if !members.is_empty() {
                jobs.push((job, Roster::new(members)));
            }
        }
        if let Some(Leftovers { rerun, .. }) = leftovers.filter(|_| jobs.is_empty()) {
            return Err(Error::terminal(format!("task {} left no pod to run again", rerun.task)));
        }
        if jobs.is_empty() {
            return Ok(None);
        }
        let target = TargetId { key: self.key.clone(), uid: cx.target().uid().unwrap_or_default() };
        let workloads = selection::workloads(&cx.snapshot.view(), &jobs);
        let plan =
            Plan::new(target, workloads, self.rules.exclusive, jobs).map_err(Error::terminal)?;

        let (rules, mut blockers) = (&self.rules, Vec::new());
        let serial = [rules.max_in_flight, rules.max_unavailable] == [Amount::Count(1); 2];
        if zones.forbidden && rules.one_zone && !serial {
            warnings.push(Notice::warning("ZonesUnknown", zones::UNKNOWN));
        }
        if !evicted.is_empty() {
            match disruption_budgets::refusals(cx.api(), &evicted).await {
                Ok(refusals) => blockers = refusals,
                Err(error) => {
                    let message = format!("PodDisruptionBudgets were not checked: {error}");
                    warnings.push(Notice::warning(Reason::ApiError, message));
                }
            }
        }
        let cycle = ownership::owns(&cx.client, cx.task().meta(), cx.target().meta());
        let owned = rules.owned_by_target
            && !rules.dry_run
            && !self.key.is_selector()
            && !cycle.await.map_err(Error::retryable)?;
        Ok(Some(Proposal { plan: Arc::new(plan), owned, warnings, blockers }))
    }

    async fn plan_job<T: Task>(
        &self,
        engine: &Engine<T>,
        cx: &Context<T>,
        spec: &TaskJob,
        zones: &Zones,
        timeout: Duration,
    ) -> Result<(JobPlan, Work, Vec<Member>)> {
        let command = engine.controller.commands.get(&spec.command)?;
        timeout::within(timeout, command.validate(cx, &spec.args)).await?;
        let work = timeout::within(timeout, command.work(cx, &spec.args)).await?;
        let (plan, last) = (work.plan()?, spec.pods.as_ref().and_then(|pods| pods.last.clone()));
        if let Some(Err(error)) = last.clone().map(Selector::try_from) {
            return Err(Error::terminal(error).context("pods.last"));
        }
        let job = JobPlan {
            name: spec.name.clone().unwrap_or_default(),
            command: spec.command.clone(),
            args: spec.args.clone(),
            retry: self.rules.retry(plan.retry.clone()),
            live_order: plan.live_order || last.is_some(),
            last: last.map(|last| serde_json::json!(last)),
            approval: spec.approval == Some(true),
            ..plan
        };
        if job.scope == Scope::Target {
            if spec.pods.is_some() {
                return Err(Error::terminal("pods: the command runs once, not on pods"));
            }
            let target = Member { name: self.key.name.clone(), group: "".into() };
            return Ok((job, work, vec![target]));
        }

        let needy =
            timeout::within(timeout, work.needy_pods(&cx.client, cx.attempt_target())).await?;
        if needy.as_ref().is_some_and(Needy::is_empty) {
            return Ok((job, work, Vec::new()));
        }
        if let Some(name) =
            needy.iter().flat_map(|it| &it.pods).find(|name| cx.snapshot.member(name).is_none())
        {
            return Err(Error::retryable(format!(
                "the operator's watch has yet to show pod {name}"
            )));
        }
        let all: Vec<_> = cx.snapshot.members().map(|pod| zones.candidate(pod)).collect();
        let mut pods = filter(cx, &all, spec.pods.as_ref(), zones)?;
        panics::catch(|| command.select(cx, &spec.args, &mut pods)).map_err(Error::terminal)??;
        if pods.is_empty() {
            return Err(refused(selection::nothing_matches(&all, "the command's arguments match")));
        }
        if let Some(mut needy) = needy {
            pods.iter().find_map(|pod| needy.unfit.remove(pod.name())).map_or(Ok(()), Err)?;
            pods.retain(|pod| needy.pods.contains(pod.name()));
        }
        let pods: Vec<_> = pods.iter().map(|pod| zones.candidate(pod)).collect();
        let mut names = selection::default_order(&pods).map_err(refused)?;
        if let Some(given) =
            spec.pods.as_ref().filter(|it| it.in_given_order).and_then(|it| it.names.as_ref())
        {
            names.sort_by_cached_key(|name| given.iter().position(|it| it == name));
        }
        timeout::within(timeout, command.order(cx, &spec.args, &mut names)).await?;
        let mut members = selection::by_pod(&pods, &names).map_err(refused)?;
        if job.scope == Scope::Set {
            members = selection::by_set(&cx.snapshot.view(), &members).map_err(refused)?;
        }
        Ok((job, work, members))
    }

    async fn leftovers<'a, T: Task>(
        &self,
        engine: &Engine<T>,
        cx: &Context<T>,
        rerun: &'a Rerun,
    ) -> Result<Leftovers<'a>> {
        let refuse =
            |why: &str| Error::terminal(format!("cannot rerun task {}: {why}", rerun.task));
        let api = engine.tasks(&cx.task().namespace().unwrap_or_default());
        let earlier =
            timeout::api(api.get_metadata_opt(&rerun.task)).await.map_err(Error::retryable)?;
        let metadata = earlier.ok_or_else(|| refuse("it does not exist"))?.metadata;
        let task =
            TaskObject { client: &engine.client, api: &api, metadata: &metadata, history: None };
        let record =
            timeout::within(timeout::API_TIMEOUT, engine.controller.store.load(&task)).await?;
        let record = record.ok_or_else(|| refuse("it has no ledger"))?;
        let ledger = Ledger::decode(&record.bytes).map_err(|error| refuse(&error.to_string()))?;
        if ledger.end.is_none() {
            return Err(refuse("it has not ended"));
        }
        let run = ledger.run.ok_or_else(|| refuse("it never started"))?;
        if run.plan.target.key != self.key {
            return Err(refuse("it had another target"));
        }
        let partial = Brakes::new(&metadata.annotations.unwrap_or_default()).rerun.is_some();
        Ok(Leftovers { rerun, run, partial })
    }
}

/// For a dry run: puts `members` into the order of this moment, and says that it is no more than that.
async fn preview_order<T: Task>(
    cx: &Context<T>,
    job: &JobPlan,
    work: &Work,
    members: &mut Vec<Member>,
    timeout: Duration,
) -> Notice {
    let (roster, all) = (Roster::new(members.clone()), Vec::from_iter(0..members.len()));
    let pods = preflight::candidates(&cx.snapshot, &roster, &all, &[]);
    let remark = match timeout::within(timeout, preflight::rank(work, job, pods)).await {
        Err(error) => format!("that fails now: {error}"),
        Ok(Ranking { order, deferred }) => {
            let member = |&at: &usize| roster.members().get(at);
            *members = order.iter().chain(deferred.keys()).filter_map(member).cloned().collect();
            let deferred = deferred
                .iter()
                .filter_map(|(at, why)| Some(format!("{} ({why})", member(at)?.name)));
            format!("its order may change, and deferred now are {}", format::list(deferred))
        }
    };
    Notice::normal(Reason::DryRun, format!("job {} chooses each next pod live; {remark}", job.name))
}

fn refused(Refusal { message, retry }: Refusal) -> Error {
    if retry { Error::retryable(message) } else { Error::terminal(message) }
}

/// The target's pods that pass `filter`. Labels are matched here, since only kube has selectors.
fn filter<'a, T: Task>(
    cx: &'a Context<T>,
    all: &[Candidate<'_>],
    filter: Option<&PodFilter>,
    zones: &Zones,
) -> Result<Vec<&'a PackedPod>> {
    if all.is_empty() {
        return Err(Error::terminal(format!("the target has no pods ({})", cx.snapshot.selector)));
    }
    let Some(filter) = filter else { return Ok(cx.snapshot.members().collect()) };
    let passed = selection::filter(all, filter).map_err(|refusal| {
        let blind = zones.forbidden && !refusal.retry && refusal.message.starts_with("pods.zones");
        if blind { refused(refusal).context("nodes may not be read") } else { refused(refusal) }
    })?;
    let mut pods: Vec<_> = passed.iter().filter_map(|pod| cx.snapshot.member(pod.name)).collect();
    if let Some(selector) = filter.selector.clone() {
        let selector = Selector::try_from(selector);
        let selector = selector.map_err(|error| Error::terminal(error).context("pods.selector"))?;
        pods.retain(|pod| selector.matches(pod.labels()));
    }
    if pods.is_empty() {
        return Err(refused(selection::nothing_matches(all, "pods: the filter matches")));
    }
    Ok(pods)
}

impl Leftovers<'_> {
    /// Keeps the members that the job called `name` left undone.
    fn narrow(&self, name: &str, members: &mut Vec<Member>) -> Result<()> {
        let left = self.run.leftovers(name, self.rerun.include_unreached);
        let Some(mut left) = left.or(self.partial.then(Default::default)) else {
            return Err(Error::terminal(format!("task {} had no job {name}", self.rerun.task)));
        };
        members.retain(|member| left.remove(member.name.as_str()));
        Ok(())
    }
}
