//! One sync of one owner: plans, stores the record and takes the steps, until nothing is left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube_tasks_core::jobs::{self, JobAction, Plan, Record, Stage};
use kube_tasks_core::planner::Verdict;

use super::engine::{DELAYS, HOOK_TIMEOUT};
use super::memory::{FailedStep, Memory};
use super::observed::Observed;
use super::record::{self, RECORD};
use super::steps::{Effect, Subject, is_ours};
use super::{JobContext, JobOwner, JobReport};
use crate::runtime::backoff::Backoff;
use crate::runtime::own_writes::LAG;
use crate::runtime::{panics, timeout};
use crate::store::StoreError;
use crate::{Error, Result};

const ROUNDS: usize = 10;
const REQUESTS_AT_ONCE: usize = 8;
/// A gate may depend on what no watch shows, and a caller may watch nothing.
const WHILE_BUSY: Duration = Duration::from_secs(10);
const AFTER_CONFLICT: Duration = Duration::from_millis(500);

struct Pass<'a, O, D> {
    owner: &'a O,
    reference: OwnerReference,
    context: &'a JobContext<D>,
    memory: &'a mut Memory,
    observed: Observed,
    /// The record as it is stored.
    record: Record,
    /// The owner lacks `record`, which came from the spare, a restore or an earlier release.
    is_unstored: bool,
    report: JobReport,
    /// Names that this sync has looked up live.
    verified: BTreeSet<String>,
    gate_asked: bool,
    /// Whether this sync has made sure that the owner is current.
    fenced: bool,
}

/// The report, and whether the sync stopped early because `owner` is out of date.
pub(super) async fn sync<O: JobOwner<D>, D: Send + Sync + 'static>(
    owner: &O,
    context: &JobContext<D>,
    memory: &mut Memory,
) -> (JobReport, bool) {
    let metadata = memory.owner(owner.meta());
    let reference = owner.controller_owner_ref(&()).unwrap_or_default();
    let place = format!("{}/{}", context.namespace(), reference.name);
    let mut pass = Pass {
        owner,
        record: Record { owner: reference.uid.clone(), place, ..Record::default() },
        is_unstored: false,
        reference: OwnerReference { block_owner_deletion: Some(true), ..reference },
        context,
        report: JobReport { owner: metadata.clone(), ..JobReport::default() },
        memory,
        observed: Observed::default(),
        verified: BTreeSet::new(),
        gate_asked: false,
        fenced: false,
    };
    let outcome = pass.run().await;
    let Pass { mut report, memory, .. } = pass;
    let stale = matches!(outcome, Ok(false));
    if let Err(error) = outcome {
        report.error = Some(error.to_string());
    }
    if let Some(error) = &report.error {
        context.warn("SyncFailed", error);
        memory.backoff.count(error);
        context.sync_after(memory.backoff.remaining());
    } else {
        memory.backoff.reset();
    }
    if stale {
        memory.written = None;
        context.sync_after(AFTER_CONFLICT);
    }
    if report.jobs.iter().any(|job| !job.state.is_final()) {
        context.sync_after(WHILE_BUSY);
    }
    report.requeue_after = context.requeue_after();
    (report, stale)
}

impl<O: JobOwner<D>, D: Send + Sync + 'static> Pass<'_, O, D> {
    /// Says whether the owner was current.
    async fn run(&mut self) -> Result<bool> {
        self.load().await?;
        let current = self.converge().await;
        // Planned afresh, so that it shows only what is stored or seen.
        let plan = self.plan().await?;
        let statuses = jobs::statuses(&plan, &self.observed.snapshot);
        self.report.jobs = self.observed.views(statuses, self.memory);
        self.report.gate = self.observed.snapshot.gate.clone();
        if let Some(at) = plan.wake {
            self.context.sync_at(at);
        }
        current
    }

    async fn load(&mut self) -> Result<()> {
        let (owner, context) = (self.owner, self.context);
        if self.reference.uid.is_empty() {
            return Err(Error::terminal("the owner has no UID; it must come from the API server"));
        }
        self.load_record().await?;
        self.observed.jobs = self.memory.jobs().await?;
        self.observed.jobs.retain(|_, job| is_ours(job, &self.reference));
        let unwatched = self.observed.unwatched_pods(context).await?;
        self.observed.set_pods([self.memory.pods().await?, unwatched].concat());
        self.observed.set_swept_pods(self.memory.swept_pods());
        self.observed.explain_missing_pods(self.memory, context).await;
        self.observed.snapshot.policy = panics::catch(|| owner.policy(context))?;
        match timeout::within(HOOK_TIMEOUT, async { owner.jobs(context).await }).await {
            Ok(desired) => self.observed.desire(desired, context.namespace()),
            Err(error) => self.report.error = Some(error.to_string()),
        }
        let failed = &mut self.memory.failed_steps;
        failed.retain(|name, step| step.desired == self.observed.fingerprint(name));
        Ok(())
    }

    async fn load_record(&mut self) -> Result<()> {
        let stored = RECORD.read(&self.report.owner)?;
        let own = stored.as_ref().filter(|record| record.owner == self.reference.uid);
        let mut spare = None;
        if self.memory.spare != Some(own.map_or(0, |record| record.sequence)) {
            spare = record::read_spare(&self.context.api(), &self.reference).await?;
            self.memory.spare = Some(spare.as_ref().map_or(0, |spare| spare.sequence));
        }
        let blank = self.record.clone();
        self.record = blank.clone().resume(stored.clone(), spare).ok_or_else(|| {
            let key = record::KEY;
            Error::terminal(format!(
                "annotation {key} was copied from another object; remove it to run the Jobs anew"
            ))
        })?;
        self.is_unstored = self.record != stored.unwrap_or(blank);
        Ok(())
    }

    async fn converge(&mut self) -> Result<bool> {
        let started = Timestamp::now();
        let is_due = |memory: &Memory, name: &String| {
            memory.failed_steps.get(name).and_then(|it| it.backoff.retry_at()) <= Some(started)
        };
        self.recheck_lagging().await;
        self.seek_predecessors().await;
        for _ in 0..ROUNDS {
            // A Job that the cache lacks is not taken for gone before the API server says so.
            let unsure = self.missing().into_iter().filter(|name| !self.verified.contains(name));
            let looks = unsure.filter(|name| is_due(self.memory, name)).map(|name| (name, None));
            self.take(looks.collect()).await;

            let Plan { record, mut steps, wake, .. } = self.plan().await?;
            let Observed { snapshot, manifests, jobs, .. } = &self.observed;
            self.memory.failed_steps.retain(|name, step| {
                // A refusal is still the last word on a Job whose next try waits for its turn.
                let refused =
                    step.refused && manifests.contains_key(name) && !jobs.contains_key(name);
                let pending = steps.contains_key(name) || snapshot.unsure.contains(name);
                step.backoff.retry_at() > Some(started) || pending || refused
            });
            steps.retain(|name, _| is_due(self.memory, name));
            let must_fence = !steps.is_empty() && !self.fenced;
            let is_new = record != self.record || self.is_unstored;
            let is_current = if is_new {
                self.commit(record).await?
            } else {
                !must_fence || self.fence().await?
            };
            if !is_current {
                return Ok(false);
            }
            self.keep_spare().await?;
            if steps.is_empty() {
                // It may have passed by the next plan, which would then ask for no sync.
                if let Some(at) = wake {
                    self.context.sync_at(at);
                }
                let failed = self.memory.failed_steps.values();
                let retries = failed.filter_map(|step| step.backoff.wake(started));
                retries.for_each(|at| self.context.sync_at(at));
                return Ok(true);
            }
            self.take(steps.into_iter().map(|(name, step)| (name, Some(step))).collect()).await;
        }
        self.context.sync_after(AFTER_CONFLICT);
        Ok(true)
    }

    /// Reads the Jobs about which the cache and our memory have disagreed for too long.
    async fn recheck_lagging(&mut self) {
        let ahead = std::mem::take(&mut self.memory.ahead_of_cache);
        if !ahead.is_empty() {
            self.context.sync_after(LAG);
        }
        let lasting = ahead.into_iter().filter(|(_, reply)| !reply.is_recent());
        self.take(lasting.map(|(name, _)| (name, None)).collect()).await;
    }

    /// Looks once for a Job that another controller made under each new name. It must be adopted
    /// even while the gate or the cap holds ours back, or its run would be repeated.
    async fn seek_predecessors(&mut self) {
        let Observed { manifests, jobs, .. } = &self.observed;
        self.memory.sought.retain(|name| manifests.contains_key(name));
        let is_known = |name: &String| {
            jobs.contains_key(name)
                || self.memory.sought.contains(name)
                || self.memory.failed_steps.get(name).is_some_and(|it| !it.backoff.is_due())
                || self.record.runs.iter().any(|run| run.name == *name)
        };
        let new = manifests.keys().filter(|name| !is_known(name));
        self.take(new.map(|name| (name.clone(), None)).collect()).await;
        self.memory.sought.extend(self.verified.iter().cloned());
    }

    /// The names of unsettled runs whose Job is not in view, unless its creation was refused.
    fn missing(&self) -> Vec<String> {
        let refused = |name| self.memory.failed_steps.get(name).is_some_and(|step| step.refused);
        (self.record.runs.iter())
            .filter(|run| run.stage != Stage::Reported && self.observed.job_of(run).is_none())
            .filter(|run| !(run.stage == Stage::Intended && refused(&run.name)))
            .map(|run| run.name.clone())
            .collect()
    }

    async fn plan(&mut self) -> Result<Plan> {
        self.observed.examine_ends(self.context).await?;
        self.observed.refresh(self.memory, self.missing(), &self.verified);
        let plan = jobs::plan(&self.record, &self.observed.snapshot);
        if !plan.passes_gate || std::mem::replace(&mut self.gate_asked, true) {
            return Ok(plan);
        }
        self.observed.snapshot.gate = self.ask_gate().await;
        Ok(jobs::plan(&self.record, &self.observed.snapshot))
    }

    async fn ask_gate(&mut self) -> Option<String> {
        if self.report.owner.deletion_timestamp.is_some() {
            return Some("the owner is being deleted".to_owned());
        }
        match timeout::within(HOOK_TIMEOUT, async { self.owner.gate(self.context).await }).await {
            Ok(crate::Gate(Verdict::Closed(why))) => Some(why),
            Ok(_) => None,
            Err(error) => {
                self.report.error = Some(error.context("the gate failed").to_string());
                self.report.error.clone()
            }
        }
    }

    /// Says whether the owner is current.
    async fn fence(&mut self) -> Result<bool> {
        let (api, seen) = (self.context.api::<O>(), &self.report.owner);
        let live = timeout::api(api.get_metadata_opt(&self.reference.name)).await?;
        self.fenced =
            live.is_some_and(|live| live.metadata.resource_version == seen.resource_version);
        Ok(self.fenced)
    }

    /// Stores the record, and says whether the owner is current.
    async fn commit(&mut self, mut record: Record) -> Result<bool> {
        let (api, seen) = (self.context.api::<O>(), &self.report.owner);
        record.sequence = record.sequence.saturating_add(1);
        // After an unclear reply nothing is done, and the next sync goes by what it reads.
        let stored = match RECORD.swap(&api, seen, Some(&RECORD.encode(&record)?), None).await {
            Ok(stored) => ObjectMeta { managed_fields: None, ..stored },
            Err(StoreError::Conflict | StoreError::Gone) => return Ok(false),
            Err(error) => return Err(Error::from(error).context("cannot store the record of Jobs")),
        };
        self.memory.note_write(seen, &stored);
        self.report.owner = stored;
        self.memory.reported.clear();
        self.record = record;
        self.fenced = true;
        self.is_unstored = false;
        Ok(true)
    }

    /// Brings the spare up to date, before a step can remove the Job that shows a result.
    async fn keep_spare(&mut self) -> Result<()> {
        let sequence = Some(self.record.sequence);
        // Nothing starts for an owner that is being deleted, and its namespace may take no Lease.
        if self.memory.spare < sequence && self.report.owner.deletion_timestamp.is_none() {
            record::write_spare(&self.context.api(), &self.reference, &self.record).await?;
            self.memory.spare = sequence;
        }
        Ok(())
    }

    /// Takes each step, or looks at the Job where there is none.
    async fn take(&mut self, steps: BTreeMap<String, Option<JobAction>>) {
        let mut calls = Vec::new();
        for (name, step) in &steps {
            let subject = Subject {
                owner: self.owner,
                reference: &self.reference,
                context: self.context,
                observed: &self.observed,
                name,
                manifest: self.observed.manifests.get(name),
                live: self.observed.jobs.get(name),
            };
            let call = async move { (name, step.is_some(), subject.take(step.as_ref()).await) };
            calls.push(call.boxed());
        }
        let effects = futures::stream::iter(calls).buffer_unordered(REQUESTS_AT_ONCE);
        for (name, was_step, effect) in effects.collect::<Vec<_>>().boxed().await {
            if was_step && !matches!(effect, Effect::Failed(_) | Effect::Refused(_)) {
                self.memory.failed_steps.remove(name);
            }
            self.absorb(name.clone(), effect);
        }
    }

    fn absorb(&mut self, name: String, effect: Effect) {
        let refused = matches!(effect, Effect::Refused(_));
        match effect {
            Effect::Job(Some(mut job)) => {
                job.metadata.managed_fields = None;
                let job = Arc::new(*job);
                self.memory.note(job.clone());
                self.verified.insert(name.clone());
                self.observed.jobs.insert(name, job);
            }
            Effect::Job(None) => {
                if let Some(job) = self.observed.jobs.remove(&name) {
                    self.memory.note(job);
                }
                self.memory.note_absent(&name);
                self.verified.insert(name);
            }
            Effect::Reported(run) => {
                self.memory.reported.insert((name, run.key, run.attempt));
            }
            Effect::Failed(error) | Effect::Refused(error) => {
                tracing::warn!(job = name, "{}", crate::text::one_line(&error.to_string()));
                // A run whose name another Job has taken has no Job of its own.
                if refused && !self.observed.jobs.contains_key(&name) {
                    self.verified.insert(name.clone());
                } else {
                    self.verified.remove(&name);
                }
                let earlier = self.memory.failed_steps.remove(&name);
                let mut backoff = earlier.map_or(Backoff::new(DELAYS), |step| step.backoff);
                backoff.count(&error);
                let desired = self.observed.fingerprint(&name);
                self.memory.failed_steps.insert(name, FailedStep { backoff, refused, desired });
            }
        }
    }
}
