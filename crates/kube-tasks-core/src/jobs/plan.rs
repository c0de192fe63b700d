//! Brings the record up to date, and picks the next step for each name.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Ending, Execution, JobOutcome, OnChange, Record, Seen, Snapshot, Stage, admission};

/// The record must be stored before any step is taken.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub record: Record,
    pub steps: BTreeMap<String, JobAction>,
    /// Whether a closed gate would change this plan.
    pub passes_gate: bool,
    /// Names for which the record has no room.
    pub overflow: BTreeSet<String>,
    pub wake: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobAction {
    /// Creates the Job of this attempt.
    Create { attempt: u32 },
    /// Applies the mutable fields.
    Update,
    /// Calls the owner's hook.
    Report(Execution),
    /// Removes our finalizer, sets the TTL, and suspends a Job that has ended.
    Release { ttl: Option<i32> },
    /// Deletes the Job and its pods.
    Delete,
}

pub fn plan(record: &Record, snapshot: &Snapshot) -> Plan {
    let mut plan = Plan { record: record.clone(), ..Plan::default() };
    recover(&mut plan.record, snapshot);
    plan.record.runs.retain_mut(|run| observe(run, snapshot));
    for (name, job) in &snapshot.jobs {
        if let Some(step) = plan.next_action(name, job, snapshot) {
            plan.steps.insert(name.clone(), step);
        }
    }
    for run in plan.record.runs.iter().filter(|run| run.stage == Stage::Ended) {
        plan.steps.entry(run.name.clone()).or_insert_with(|| JobAction::Report(run.clone()));
    }
    admission::admit(&mut plan, snapshot);
    plan.record.trim(snapshot.policy.remember, |run| snapshot.has_retired(run));

    let policy = &snapshot.policy;
    let retries = (snapshot.wanted.iter())
        .filter_map(|wanted| plan.record.find(&wanted.name, &wanted.key)?.retry_at(wanted, policy));
    let deadlines = snapshot.jobs.values().filter_map(|job| Some(job.start_deadline(policy)?.0));
    let sidecars = snapshot.jobs.values().filter_map(Seen::sidecar_deadline);
    plan.wake = retries.chain(deadlines).chain(sidecars).filter(|at| *at > snapshot.now).min();
    plan
}

/// Enters the Jobs that the record lacks, because they were adopted or it was erased.
fn recover(record: &mut Record, snapshot: &Snapshot) {
    for (name, job) in snapshot.jobs.iter().filter(|(_, job)| !job.is_discarded()) {
        if record.find(name, &job.key).is_none_or(|run| run.attempt < job.attempt) {
            let zone = snapshot.wanted(name).map_or("", |wanted| &wanted.zone);
            record.put(Execution::new(name, &job.key, job.attempt, zone, Stage::Started));
        }
    }
}

/// Moves a run on by what became of its Job, and says whether to keep it.
fn observe(run: &mut Execution, snapshot: &Snapshot) -> bool {
    let lost = |reason, message| Ending::new(JobOutcome::Unknown, reason, message, snapshot.now);
    let end = match (run.stage, snapshot.job_of(run)) {
        (Stage::Ended | Stage::Reported, _) => {
            if snapshot.reported.contains(&(run.name.clone(), run.key.clone(), run.attempt)) {
                run.stage = Stage::Reported;
            }
            return true;
        }
        (_, None) if snapshot.unsure.contains(&run.name) => return true,
        // Had it been created, the finalizer would have kept it.
        (Stage::Intended, None) => return snapshot.wants(run),
        (Stage::Stopping, None) => return false,
        (Stage::Started, None) => {
            Some(lost("Vanished", "the Job vanished before its end was seen"))
        }
        // A pod that we stop may exit with 0, which proves nothing.
        (Stage::Stopping, Some(job)) if job.terminating => return true,
        (_, Some(job)) if job.work_end.is_some() => job.work_end.clone(),
        (_, Some(job)) if job.end.is_some() => job.end.clone(),
        (_, Some(job)) if job.terminating => {
            Some(lost("Deleted", "the Job was deleted before it ended"))
        }
        (_, Some(job)) => (job.start_deadline(&snapshot.policy))
            .filter(|(deadline, _)| *deadline <= snapshot.now)
            .map(|(_, obstacle)| {
                let message = format!("{}: {}", obstacle.reason, obstacle.message);
                Ending::new(JobOutcome::Failed, "StartTimeout", &message, snapshot.now)
            }),
    };
    run.stage = if end.is_some() { Stage::Ended } else { Stage::Started };
    run.end = end;
    true
}

impl Plan {
    /// The next step for a Job that exists.
    fn next_action(&mut self, name: &str, job: &Seen, snapshot: &Snapshot) -> Option<JobAction> {
        let run = self.record.runs.iter_mut().find(|run| run.name == name && run.is_of(job));
        let wanted = snapshot.wanted(name);
        let same_key = wanted.filter(|wanted| wanted.key == job.key);
        let (open, undecided) = (snapshot.gate.is_none(), snapshot.is_undecided(name));
        match run {
            Some(run) if run.stage == Stage::Started => {
                let outdated = same_key.is_none_or(|wanted| job.differs_from(wanted));
                let on_change = snapshot.policy.on_change;
                // Nothing would resume a paused Job whose key is no longer desired.
                let abandoned = same_key.is_none() && job.paused;
                let replace = outdated && open && (on_change == OnChange::Replace || abandoned);
                if !undecided && (wanted.is_none() || replace) {
                    self.passes_gate |= wanted.is_some();
                    run.stage = Stage::Stopping;
                    return Some(JobAction::Delete);
                }
                let rejected = outdated && on_change == OnChange::Reject;
                (same_key?.settings != job.settings && !rejected).then_some(JobAction::Update)
            }
            // Its run is over, so it must not start after all, nor a sidecar keep it for ever.
            _ if job.end.is_none() && !job.terminating => {
                (job.sidecar_deadline() <= Some(snapshot.now)).then_some(JobAction::Delete)
            }
            Some(run) if run.stage == Stage::Ended => None,
            _ if job.held => {
                Some(JobAction::Release { ttl: same_key.and_then(|wanted| wanted.ttl) })
            }
            _ if job.terminating || undecided => None,
            run => {
                let (Some(run), Some(wanted)) = (run, same_key) else {
                    return Some(JobAction::Delete);
                };
                if open && snapshot.is_retry_due(run, wanted) {
                    self.passes_gate = true;
                    return Some(JobAction::Delete);
                }
                let ttl = wanted.ttl;
                (ttl.is_some() && ttl != job.ttl).then_some(JobAction::Release { ttl })
            }
        }
    }
}
