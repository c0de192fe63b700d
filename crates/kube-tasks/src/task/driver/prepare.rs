//! Asks the commands and the cluster all that a [`Draft`] of the task's plan needs to know.

use crate::task::shard::Shard;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};
use kube_tasks_core::ledger::{Goal, JobPlan, Ledger, Member, Roster, Scope, TargetId, TargetKey};
use kube_tasks_core::planner::draft::{Draft, Leftovers, RollFilter};
use kube_tasks_core::planner::selection::{self, Candidate};
use kube_tasks_core::planner::{Blame, Notice, Outdated, Proposal, Ranking, Refusal};
use kube_tasks_core::spec::{Amount, Brakes, Rules};
use kube_tasks_core::workload::Replacement;
use kube_tasks_core::{format, limits};
use serde::Deserialize;

use super::caller::{Assignment, Caller};
use super::ranking::Ranker;
use super::task_handle::TaskHandle;
use super::zones::{self, Zones};
use super::{disruption_budgets, feasibility, history_writer, ownership};
use crate::error::ErrorKind;
use crate::runtime::{panics, timeout};
use crate::spec::PodFilter;
use crate::status::Reason;
use crate::store::TaskObject;
use crate::task::target_snapshot::live_target;
use crate::{Context, Error, Result, Task, TaskJob, Work};

/// What stays free in a task's annotations, for its brakes.
const SPARE_BYTES: usize = 4096;
const FRESH: Duration = Duration::from_secs(5);

pub(super) struct Preparer {
    key: TargetKey,
    jobs: Arc<[TaskJob]>,
    rules: Rules,
    brakes: Brakes,
    /// The bytes that the ledger's store has for it.
    room: usize,
    /// When its snapshot was taken. In a burst it may wait for its turn.
    asked: Instant,
}

/// A handler's terminal error is its word on the spec.
pub(super) fn refusal(error: Error) -> Refusal {
    match error.kind {
        ErrorKind::Terminal if error.is_of_cluster => Refusal::of_cluster(error),
        ErrorKind::Terminal => Refusal::of_spec(error),
        _ => Refusal::for_now(error),
    }
}

impl Preparer {
    pub fn new<T: Task>(task: &TaskHandle<T>) -> Option<Self> {
        let taken = history_writer::bytes_of_others(task) + SPARE_BYTES;
        let left = limits::ANNOTATION_BYTES.saturating_sub(taken);
        Some(Self {
            key: task.parsed.key.clone()?,
            asked: Instant::now(),
            jobs: task.parsed.jobs.clone(),
            rules: task.state.policy.clone().ok()?,
            brakes: task.state.brakes.clone(),
            room: if task.engine.controller.has_annotation_store { left } else { usize::MAX },
        })
    }

    /// Plans from the cache, unless that is behind the target or would fail the task. `None` if no
    /// pod needs the work.
    pub async fn prepare<T: Task>(
        &self,
        mut caller: Caller<T>,
    ) -> Result<Option<Proposal>, Refusal> {
        let cx = caller.cx.clone();
        let live = live_target(&cx.target_api, &self.key).await.map_err(Refusal::for_now)?;
        let cached = cx.target().meta();
        let Some(live) = live.filter(|live| live.metadata.uid == cached.uid) else {
            return Err(Refusal::for_now("the target has just been deleted"));
        };
        let leftovers = self.leftovers(&caller).await?;
        if live.metadata.generation == cached.generation && self.asked.elapsed() < FRESH {
            match self.plan(&caller, leftovers.as_ref()).await {
                Err(refusal) if refusal.blame != Blame::Moment => {}
                result => return result,
            }
        }
        let (snapshot, _) =
            cx.snapshot.reread(&cx.target_api, &self.key).await.map_err(Refusal::for_now)?;
        caller.cx.snapshot = Arc::new(snapshot);
        self.plan(&caller, leftovers.as_ref()).await
    }

    async fn plan<T: Task>(
        &self,
        caller: &Caller<T>,
        leftovers: Option<&Leftovers>,
    ) -> Result<Option<Proposal>, Refusal> {
        let (cx, rules, view) = (&caller.cx, &self.rules, caller.cx.snapshot.view());
        let zones = zones_of(caller, cx).await.map_err(Refusal::for_now)?;
        let target = TargetId { key: self.key.clone(), uid: cx.target().uid().unwrap_or_default() };
        let mut draft = Draft::new(target, &view, rules, leftovers);
        let (mut evicted, mut warnings, mut blockers) = (Vec::new(), Vec::new(), Vec::new());
        for (index, spec) in self.jobs.iter().enumerate() {
            let planned = self.plan_job(caller, &mut draft, spec, &zones).await;
            let (job, work, mut members) =
                planned.map_err(|it| it.context(format!("jobs[{index}]")))?;
            if rules.dry_run && job.live_order && !members.is_empty() {
                warnings.push(preview_order(caller, &job, &work, &mut members).await);
            }
            if rules.dry_run && job.is_disruptive() && !work.ignores_disruption_budgets() {
                // A budget has room again once the new pod has come first.
                let surges = |name: &str| {
                    let replacement = view.family(name).map(|it| it.workload.kind.replacement());
                    job.renames && matches!(replacement, Some(Replacement::NewFirst { .. }))
                };
                let pods = members.iter().filter(|pod| !surges(&pod.name));
                evicted.extend(pods.filter_map(|pod| cx.snapshot.member(&pod.name)));
            }
            draft.add(job, members);
        }
        let Some(plan) = draft.finish(self.room)? else { return Ok(None) };

        let serial = [rules.max_in_flight, rules.max_unavailable] == [Amount::Count(1); 2];
        if zones.forbidden && rules.one_zone && !serial {
            warnings.push(Notice::warning("ZonesUnknown", zones::UNKNOWN));
        }
        if !evicted.is_empty() {
            match disruption_budgets::refusals(caller.budgets(), &evicted).await {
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
            && !cycle.await.map_err(Refusal::for_now)?;
        let is_partial = plan.jobs().count() < self.jobs.len();
        Ok(Some(Proposal { plan: Arc::new(plan), is_partial, owned, warnings, blockers }))
    }

    async fn plan_job<T: Task>(
        &self,
        Caller { engine, cx, timeout, .. }: &Caller<T>,
        draft: &mut Draft<'_>,
        spec: &TaskJob,
        zones: &Zones,
    ) -> Result<(JobPlan, Work, Vec<Member>), Refusal> {
        let (command, args) =
            (engine.controller.commands.get(&spec.command).map_err(refusal)?, &spec.args);
        timeout::within(*timeout, command.validate(cx, args)).await.map_err(refusal)?;
        let work = timeout::within(*timeout, command.work(cx, args)).await.map_err(refusal)?;
        let mut job = draft.job(spec, work.plan().map_err(refusal)?)?;
        job.no_hooks = !command.has_hooks();
        let mut pods = Vec::new();
        if job.scope != Scope::Target {
            let needy = timeout::within(*timeout, work.needy_pods(&cx.client, cx.attempt_target()));
            let (needy, filter) =
                (needy.await.map_err(refusal)?, spec.pods.clone().unwrap_or_default());
            let all = candidates(cx, &job, &filter, zones).map_err(refusal)?;
            pods = draft
                .choose(&mut job, &filter, &all, needy)
                .map_err(|it| explain(it, cx, zones))?;
        }
        let members = draft.members(&mut job, &pods)?;
        let asked =
            Vec::from_iter(members.iter().filter(|it| !self.brakes.skip.contains(&it.name)));
        panics::catch(|| feasibility::validate(cx, draft, (&job, &work), &asked))
            .map_err(Refusal::of_spec)??;
        feasibility::check(cx, draft, (&job, &work), &asked).await?;
        Ok((job, work, members))
    }

    async fn leftovers<T: Task>(&self, caller: &Caller<T>) -> Result<Option<Leftovers>, Refusal> {
        let (Some(rerun), engine) = (&self.brakes.rerun, &caller.engine) else { return Ok(None) };
        let api = engine.tasks(&caller.cx.task().namespace().unwrap_or_default());
        let reading = async {
            let earlier = timeout::api(api.get_metadata_opt(&rerun.task)).await;
            let earlier = earlier.map_err(Refusal::for_now)?;
            let metadata = earlier.ok_or_else(|| Refusal::of_spec("it does not exist"))?.metadata;
            let client = &engine.client;
            let task = TaskObject { client, api: &api, metadata: &metadata, history: None };
            let record = timeout::within(timeout::API_TIMEOUT, engine.controller.store.load(&task));
            let record = record.await.map_err(refusal)?;
            let record = record.ok_or_else(|| Refusal::of_cluster("it has no ledger"))?;
            let ledger = Ledger::decode(&record.bytes).map_err(Refusal::of_spec)?;
            let partial = Brakes::new(&metadata.annotations.unwrap_or_default()).rerun.is_some();
            Leftovers::new(rerun, ledger, &self.key, partial)
        };
        let doing = format!("cannot rerun task {}", rerun.task);
        reading.await.map(Some).map_err(|it| it.context(doing))
    }
}

/// The pods that the roll at `assignment` would take if it began now.
pub(super) async fn outdated<T: Task>(
    caller: &Caller<T>,
    key: &TargetKey,
    assignment: Assignment<'_>,
) -> Result<Outdated> {
    let (cx, work) = (&caller.cx, caller.work(assignment).await?);
    let needy = timeout::within(caller.timeout, work.needy_pods(&cx.client, cx.attempt_target()));
    let needy = needy.await?.map(|needy| (needy.goal, needy.pods));
    let Some((Goal::Revision(revision), needy)) = needy else {
        return Err(Error::terminal("since an upgrade, the command is no roll"));
    };
    if needy.is_empty() {
        return Ok(Outdated { revision, pods: Vec::new() });
    }
    let (snapshot, _) = cx.snapshot.reread(&cx.target_api, key).await?;
    let cx = &Context { snapshot: Arc::new(snapshot), ..cx.clone() };
    let stored = assignment.job.filter.as_ref().map(RollFilter::deserialize).transpose()?;
    let RollFilter { pods: filter, nodes } = stored.unwrap_or_default();
    let zones = zones_of(caller, cx).await?;
    let mut pods = candidates(cx, assignment.job, &filter, &zones)?;
    let passes = selection::passes(&filter);
    let is_heir = |pod: &Candidate<'_>| {
        let node = cx.snapshot.member(pod.name).and_then(|it| it.node.as_deref());
        node.is_some_and(|node| nodes.contains(node))
    };
    pods.retain(|pod| needy.contains(pod.name) && (passes(pod) || is_heir(pod)));
    selection::sort(assignment.job, &mut pods)
        .map_err(|refusal| Error::terminal(refusal.message))?;
    Ok(Outdated { revision, pods: selection::by_pod(&pods) })
}

async fn zones_of<T: Task>(caller: &Caller<T>, cx: &Context<T>) -> Result<Zones> {
    let pods: Vec<_> = cx.snapshot.members().collect();
    caller.engine.node_zones.of(&cx.client, &pods, cx.zone_label()).await
}

/// The target's pods. Labels are matched here, since only kube has selectors.
fn candidates<'a, T: Task>(
    cx: &'a Context<T>,
    job: &JobPlan,
    filter: &PodFilter,
    zones: &'a Zones,
) -> Result<Vec<Candidate<'a>>> {
    let parse = |labels: &Option<LabelSelector>| {
        labels.clone().map(Selector::try_from).transpose().map_err(Error::terminal)
    };
    let (selector, last) = (parse(&filter.selector)?, parse(&filter.last)?);
    let pods = cx.snapshot.members().map(|pod| Candidate {
        name: pod.name(),
        zone: zones.of(pod),
        shard: job.shard_label.as_ref().map_or("", |label| pod.label(label)),
        exists: pod.metadata.uid.is_some(),
        has_node: pod.node.is_some(),
        is_matched: selector.iter().all(|it| it.matches(pod.labels())),
        is_last: last.iter().any(|it| it.matches(pod.labels())),
    });
    Ok(pods.collect())
}

/// Adds what only the driver knows.
fn explain<T: Task>(refusal: Refusal, cx: &Context<T>, zones: &Zones) -> Refusal {
    if cx.snapshot.members().next().is_none() {
        Refusal { message: format!("{} ({})", refusal.message, cx.snapshot.selector), ..refusal }
    } else if zones.forbidden && refusal.lacks_zone {
        refusal.context("nodes may not be read")
    } else {
        refusal
    }
}

/// For a dry run: puts `members` into the order of this moment, and says that it is no more than that.
async fn preview_order<T: Task>(
    Caller { cx, timeout, .. }: &Caller<T>,
    job: &JobPlan,
    work: &Work,
    members: &mut Vec<Member>,
) -> Notice {
    let roster = Roster::new(members.clone());
    let ranker = Ranker { client: &cx.client, snapshot: &cx.snapshot, work, job, roster: &roster };
    let ranking = async {
        let mut ranked = Vec::new();
        for shard in roster.shards() {
            let all = Vec::from_iter(shard.clone());
            let name = roster.members().get(shard.start).map_or("", |first| &first.shard);
            let shard = Shard::planned(job, &roster, name);
            ranked.extend(ranker.rank(&all, &[], shard.as_ref(), None).await?);
        }
        Ok(ranked)
    };
    let remark = match timeout::within(*timeout, ranking).await {
        Err(error) => format!("that fails now: {error}"),
        Ok(ranked) => {
            let Ranking { mut order, deferred } = Ranking::new(ranked, &[]);
            let member = |&at: &usize| roster.members().get(at);
            order.extend(deferred.keys());
            order.sort_by_key(|&at| roster.shard_at(at));
            *members = order.iter().filter_map(member).cloned().collect();
            let deferred = deferred
                .iter()
                .filter_map(|(at, why)| Some(format!("{} ({why})", member(at)?.name)));
            format!("its order may change, and deferred now are {}", format::list(deferred))
        }
    };
    Notice::normal(Reason::DryRun, format!("job {} chooses each next pod live; {remark}", job.name))
}
