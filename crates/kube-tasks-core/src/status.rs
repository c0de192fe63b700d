//! How progress appears in a task's status.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::conditions::{self, Draft};
use crate::ledger::Gap;
use crate::{Counts, Phase, PodProgress, PodState, Progress, format};

/// The type of the condition that says what a task waits for.
const WAITING: &str = "Waiting";
/// The conditions by which Flux and other users of kstatus see that a resource is busy, or has failed.
const RECONCILING: &str = "Reconciling";
pub(crate) const STALLED: &str = "Stalled";
/// The type of the condition that holds the ledger's number, and how its message starts.
const ADMITTED: (&str, &str) = ("Admitted", "kube-tasks ledger write ");
/// How many pods [`TaskStatus`] lists.
const LISTED_PODS: usize = 60;
const LISTED_SHARDS: usize = 100;

/// The part of a task's status that the engine writes.
///
/// A new CRD uses [`TaskStatus`]. An existing one implements this for its own status type. The
/// engine reads the stored status, calls [`update`](Self::update), and writes what changed under
/// the task's resourceVersion, so fields and conditions that the type leaves alone are kept.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
/// use kube_tasks::{Progress, Recalled, Status, conditions};
///
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// #[serde(default)]
/// struct ChoreStatus {
///     finished: Option<Time>,
///     conditions: Vec<Condition>,
/// }
///
/// impl Status for ChoreStatus {
///     fn update(&mut self, progress: &Progress<'_>) {
///         self.finished = progress.conclusion().map(|end| Time(end.at));
///         progress.set_admitted_condition(&mut self.conditions);
///         progress.set_conditions(&mut self.conditions);
///     }
///
///     fn recall(&self) -> Recalled {
///         let succeeded = conditions::is_true(&self.conditions, conditions::COMPLETE);
///         match &self.finished {
///             Some(at) => Recalled::ended(at.0, succeeded),
///             None => Recalled::admitted(&self.conditions).unwrap_or(Recalled::Fresh),
///         }
///     }
/// }
/// ```
pub trait Status: Default + Serialize + DeserializeOwned + Send + 'static {
    /// Brings this status up to date. Equal progress must give an equal status.
    fn update(&mut self, progress: &Progress<'_>);

    /// Reads back whether the task has started or ended. `kubectl replace` erases the ledger but
    /// keeps the status, so this is what stops the task from starting over.
    fn recall(&self) -> Recalled;

    /// For a CRD that another controller may serve too: the fields that show progress, if any do.
    /// When another controller changes them, the engine leaves the task alone, or stops it if it
    /// has started.
    #[doc(alias = "progress_fields")]
    fn footprint(&self) -> Option<serde_json::Value> {
        None
    }
}

/// What a stored status proves about its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias = "StoredState")]
pub enum Recalled {
    /// The task has not started.
    Fresh,
    /// Another controller has started the task. If its footprint is then unchanged for 12 seconds,
    /// the task is taken over, without the first job's before hook.
    #[non_exhaustive]
    Foreign {
        /// When it started, which the engine keeps as the task's start.
        started: Timestamp,
    },
    /// The task has started. No handler with an effect is called before status says so.
    #[non_exhaustive]
    Started {
        /// The last [`Progress::sequence`], or 0 if the schema has no room for it, in which case
        /// a ledger that is rolled back while the operator is down goes unnoticed.
        sequence: u64,
    },
    /// The task is over.
    #[non_exhaustive]
    Ended {
        /// When it ended, for its TTL.
        at: Timestamp,
        /// Whether it succeeded, for the choice of TTL.
        succeeded: bool,
    },
}

impl Recalled {
    /// Makes [`Foreign`](Self::Foreign).
    pub fn foreign(started: Timestamp) -> Self {
        Self::Foreign { started }
    }

    /// Makes [`Started`](Self::Started).
    pub fn started(sequence: u64) -> Self {
        Self::Started { sequence }
    }

    /// Makes [`Ended`](Self::Ended).
    pub fn ended(at: Timestamp, succeeded: bool) -> Self {
        Self::Ended { at, succeeded }
    }

    /// [`Started`](Self::Started), if [`Progress::set_admitted_condition`] has marked `list`.
    pub fn admitted(list: &[Condition]) -> Option<Self> {
        let sequence = conditions::find(list, ADMITTED.0)?.message.trim_start_matches(ADMITTED.1);
        Some(Self::Started { sequence: sequence.parse().unwrap_or(0) })
    }
}

/// A ready-made status, to use as it is or to flatten into that of a new CRD.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = crate::well_known::unobserved_status()))]
#[non_exhaustive]
pub struct TaskStatus {
    /// Where the task is in its life.
    pub phase: Option<Phase>,
    /// Finished pods over planned pods, such as 12/300. While a step on the whole target counts its own
    /// units, it is those.
    pub progress: Option<String>,
    /// The current job, or the last that was begun.
    pub job: Option<String>,
    /// What the task waits for.
    pub waiting: Option<WaitStatus>,
    /// When the task was admitted.
    pub start_time: Option<Time>,
    /// When the task ended, well or not.
    pub completion_time: Option<Time>,
    /// Pods by state, over all jobs.
    pub counts: Option<Counts>,
    /// Up to 60 pods that need attention, are in flight, are deferred or were skipped, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<TaskPodStatus>,
    /// Up to 100 shards. If there are more, those with a message or with pods in flight come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardStatus>,
    /// What the task's steps and hooks have stored for the whole task. Text is shown as it is, and
    /// anything else as JSON.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
    /// Running, Waiting and Reconciling, and at the end either Complete, or Failed and Stalled.
    /// OutputTruncated names the pods whose output was cut or lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The generation of the task that this status is about.
    pub observed_generation: Option<i64>,
    /// The last write of the ledger that this status has seen.
    pub ledger_sequence: Option<i64>,
}

/// What a task waits for.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct WaitStatus {
    /// The kind of wait.
    pub reason: String,
    /// The particulars.
    pub message: String,
    /// When this kind of wait began.
    pub since: Time,
    /// When it ends or times out, if that is known.
    pub until: Option<Time>,
}

/// One pod's work in one job.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskPodStatus {
    /// The pod, or the target for a job that runs once.
    pub name: String,
    /// The job.
    pub job: String,
    /// Where the work stands.
    pub state: PodState,
    /// How often the work was started.
    pub attempts: Option<u32>,
    /// The last error, or why the pod was skipped or is deferred.
    pub message: Option<String>,
    /// The step that is in flight, or in which the work failed.
    pub step: Option<String>,
    /// The command has put the pod off for now.
    pub deferred: Option<bool>,
    /// The pod's cleanup was given up, so a person has to undo what was prepared.
    pub cleanup_owed: Option<bool>,
    /// How far its step says that it has come, such as 131/256.
    pub progress: Option<String>,
}

/// One shard of a task.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ShardStatus {
    /// The value of its pods' label.
    pub name: String,
    /// Its pods in the current job, by state.
    pub counts: Counts,
    /// Why a pod of it has failed, or what its next pod waits for.
    pub message: Option<String>,
    /// What steps have stored for the shard. Text is shown as it is, and anything else as JSON.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, String>,
}

impl Status for TaskStatus {
    fn update(&mut self, progress: &Progress<'_>) {
        self.phase = Some(progress.phase());
        self.observed_generation = progress.generation();
        self.ledger_sequence = progress.sequence().map(|n| i64::try_from(n).unwrap_or(i64::MAX));
        self.completion_time = progress.conclusion().map(|end| Time(end.at));
        self.waiting = progress.wait().map(|wait| WaitStatus {
            reason: wait.reason.to_string(),
            message: wait.message.clone(),
            since: Time(wait.since),
            until: wait.until.map(Time),
        });
        // Without a ledger, the last that was known stays on show.
        if let Some(counts) = progress.counts() {
            let ended = counts.succeeded + counts.failed + counts.skipped;
            self.progress = Some(format!("{ended}/{}", counts.total));
            self.counts = Some(counts);
            self.job = progress.job().map(str::to_owned);
            self.start_time = progress.started().map(Time);
            self.pods = notable_pods(progress);
            if progress.jobs().iter().any(|job| job.current && !job.on_pods) {
                let own = self.pods.iter().find_map(|pod| pod.progress.clone());
                self.progress = own.or(self.progress.take());
            }
            self.shards = notable_shards(progress);
            // Without shards, the whole target is one.
            let stored = progress.run.iter().map(|run| &run.values);
            let values = stored.flat_map(|it| [Some(&it.task), it.shards.get("")]);
            self.values = crate::progress::shown(values.flatten().flatten());
        }
        progress.set_conditions(&mut self.conditions);
        progress.set_health_conditions(&mut self.conditions);
    }

    fn recall(&self) -> Recalled {
        match (&self.completion_time, self.ledger_sequence) {
            (Some(end), _) => {
                let succeeded = matches!(self.phase, Some(Phase::Succeeded | Phase::Planned));
                Recalled::Ended { at: end.0, succeeded }
            }
            (None, Some(n)) => Recalled::Started { sequence: u64::try_from(n).unwrap_or(0) },
            (None, None) => Recalled::Fresh,
        }
    }
}

fn notable_shards(progress: &Progress<'_>) -> Vec<ShardStatus> {
    let mut shards = progress.shards();
    if shards.len() > LISTED_SHARDS {
        shards.sort_by_key(|shard| (shard.message.is_none(), shard.counts.active == 0));
    }
    shards.truncate(LISTED_SHARDS);
    shards
}

fn notable_pods(progress: &Progress<'_>) -> Vec<TaskPodStatus> {
    let rank = |pod: &PodProgress<'_>| match pod.state {
        _ if pod.cleanup_owed => Some(0),
        PodState::Unknown => Some(0),
        PodState::Failed if pod.message.is_some() => Some(1),
        _ if pod.since.is_some() => Some(2),
        PodState::Failed => Some(3),
        _ if pod.deferred => Some(4),
        _ => pod.message.map(|_| 5),
    };
    let job = progress.job().unwrap_or_default();
    let mut pods = crate::progress::earlier_pods(progress);
    pods.extend(
        progress.pods().into_iter().filter(|pod| rank(pod).is_some()).map(|pod| (job, pod)),
    );
    pods.sort_by_key(|(_, pod)| rank(pod));
    let listed = pods.into_iter().take(LISTED_PODS).map(|(job, pod)| TaskPodStatus {
        name: pod.name.to_owned(),
        job: job.to_owned(),
        state: pod.state,
        attempts: (pod.attempts > 0).then_some(pod.attempts),
        message: pod.message.map(str::to_owned),
        step: pod.step.map(str::to_owned),
        deferred: pod.deferred.then_some(true),
        cleanup_owed: pod.cleanup_owed.then_some(true),
        progress: pod.units.map(|(done, all)| format!("{done}/{all}")),
    });
    listed.collect()
}

impl Progress<'_> {
    /// Sets the default conditions and leaves all others alone: `Running`, `Waiting` while the
    /// task waits, `OutputTruncated` once output was cut or lost, and at its end exactly one of
    /// `Complete` and `Failed`.
    pub fn set_conditions(&self, list: &mut Vec<Condition>) {
        let (phase, now) = (self.phase(), self.now());
        let observed = |draft: Draft| draft.observed_generation(self.generation());
        let running = matches!(phase, Phase::Running | Phase::Stopping);
        let draft = Draft::new(conditions::RUNNING, running, format!("{phase:?}"));
        conditions::set(list, observed(draft), now);
        self.set_waiting_condition(list);
        if let Some(draft) = self.truncation() {
            conditions::set(list, observed(draft), now);
        }
        if let Some(end) = self.conclusion() {
            let draft = match phase {
                Phase::Succeeded | Phase::Planned => Draft::complete(end.reason.to_string()),
                _ => Draft::failed(end.reason.to_string()),
            };
            conditions::finish(list, observed(draft.message(end.message)), end.at);
        }
    }

    fn truncation(&self) -> Option<Draft> {
        let run = self.run.filter(|run| !run.gaps.is_empty())?;
        let kinds =
            [(Gap::Lost, "could not all be read or stored"), (Gap::Cut, "was cut to its end")];
        let parts = kinds.into_iter().filter_map(|(kind, fate)| {
            let gaps = run.gaps.iter().take(format::LISTED).filter(|(.., gap)| *gap == kind);
            let pods = Vec::from_iter(gaps.filter_map(|&(job, at, _)| run.pod_name(job, at)));
            (!pods.is_empty()).then(|| format!("the output of {} {fate}", format::list(pods)))
        });
        let more = (run.gaps.len() > format::LISTED).then(|| "other pods have gaps too".to_owned());
        let is_lost = run.gaps.iter().any(|(.., gap)| *gap == Gap::Lost);
        let draft =
            Draft::new(conditions::OUTPUT_TRUNCATED, true, if is_lost { "Lost" } else { "Cut" });
        Some(draft.message(Vec::from_iter(parts.chain(more)).join("; ")))
    }

    /// Sets the conditions that GitOps tools read: `Reconciling` until the task ends, and `Stalled`
    /// if it has failed or was cancelled.
    pub fn set_health_conditions(&self, list: &mut Vec<Condition>) {
        let (draft, at) = match self.conclusion() {
            None => {
                let draft = Draft::new(RECONCILING, true, format!("{:?}", self.phase()));
                (draft.message(self.wait().map_or("", |wait| &wait.message)), self.now())
            }
            Some(end) => {
                conditions::remove(list, RECONCILING);
                if matches!(self.phase(), Phase::Succeeded | Phase::Planned) {
                    return;
                }
                (Draft::new(STALLED, true, end.reason.to_string()).message(end.message), end.at)
            }
        };
        conditions::set(list, draft.observed_generation(self.generation()), at);
    }

    /// Sets the condition `Admitted` once the task has started, for a schema with no other room for
    /// the [`sequence`](Self::sequence). [`Recalled::admitted`] reads it back.
    pub fn set_admitted_condition(&self, list: &mut Vec<Condition>) {
        if let Some(sequence) = self.sequence() {
            let draft = Draft::new(ADMITTED.0, true, ADMITTED.0);
            conditions::set(list, draft.message(format!("{}{sequence}", ADMITTED.1)), self.now());
        }
    }

    /// Sets the condition `Waiting` while the task waits, and removes it otherwise. Its transition
    /// time is when this kind of wait began.
    pub fn set_waiting_condition(&self, list: &mut Vec<Condition>) {
        let reason = self.wait().map(|wait| wait.reason.to_string());
        if conditions::find(list, WAITING).map(|old| &old.reason) != reason.as_ref() {
            conditions::remove(list, WAITING);
        }
        if let Some((wait, reason)) = self.wait().zip(reason) {
            let draft = Draft::new(WAITING, true, reason).message(&wait.message);
            conditions::set(list, draft.observed_generation(self.generation()), wait.since);
        }
    }
}
