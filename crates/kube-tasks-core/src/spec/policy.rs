use std::convert::identity;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Window;
use crate::format::duration;

/// When, how fast and how carefully a task runs.
///
/// Durations are text such as `90s`, `1h30m` or `7d`. Edits take effect during the run, except to
/// `concurrencyPolicy`, `zoneLabel`, `shardLabel`, `retries`, `retryDelay`, `ownedByTarget` and
/// `dryRun`. A day has 24 hours, and there are no months. An invalid value fails a task that has
/// not started, and holds one that has.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Policy {
    /// The earliest time at which the task starts.
    pub not_before: Option<Time>,
    /// The names of tasks, of this kind and in this namespace, that must succeed before this one
    /// starts. It waits for them to exist, and fails if one fails. They may have other targets.
    /// This task holds nothing while it waits. One that was cancelled or was a dry run has not
    /// succeeded, and tasks that wait for each other fail. A TTL deletes a task only once those
    /// that wait for it know how it ended.
    pub after: Option<Vec<String>>,
    /// Whether other tasks may run on the target at the same time. Defaults to Forbid.
    pub concurrency_policy: Option<Concurrency>,
    /// Queued tasks with a higher priority start first. Only a repair or the run of a node drain
    /// passes one that has started. Defaults to 0. A queued task that is paused, not yet due or
    /// outside its window lets others pass.
    pub priority: Option<i32>,
    /// How many pods are worked on at once: a number, or a percentage of the job's pods, rounded
    /// down to no less than 1. Defaults to 1. It is at most 200, and fewer if the ledger has no
    /// room: about 130 for most tasks, and less for disruptive ones.
    pub max_in_flight: Option<IntOrString>,
    /// Whether pods of different zones may be in flight together. Defaults to OneAtATime.
    pub zone_policy: Option<ZonePolicy>,
    /// The label that names a zone or rack, on a pod or else on its node. Defaults to the target's
    /// own. That is usually topology.kubernetes.io/zone.
    pub zone_label: Option<String>,
    /// The label of a pod that names its shard. maxUnavailable, the gate, `last` and "one pod" then
    /// hold within each shard, and shards go in parallel up to maxInFlight. Defaults to the command's
    /// choice, or else the target is one shard.
    pub shard_label: Option<String>,
    /// Shares a limit with other tasks, in any namespace.
    pub pool: Option<Pool>,
    /// How many of the target's pods may be down, for any reason, when a disruptive command takes
    /// one down: a number or a percentage. Defaults to 1. If tasks share a workload, the lowest
    /// value applies.
    pub max_unavailable: Option<IntOrString>,
    /// How long a pod must stay available after disruptive work before it counts as back. Defaults
    /// to the command's choice, or else to the time by which its readiness probe can lag, or 30s
    /// without a probe.
    pub settle: Option<String>,
    /// No further pod starts once this many have failed; 0 means never stop. Defaults to 1, and for
    /// a read-only job to 0. A job with a failed pod is always the last to run.
    pub stop_after_failures: Option<u32>,
    /// Runs each job on a few pods first, then waits.
    pub canary: Option<Canary>,
    /// How long to wait after a pod ends before the next starts.
    pub pause_between_pods: Option<String>,
    /// Pods start only while one of these windows is open. Defaults to always.
    pub windows: Option<Vec<Window>>,
    /// How often a pod is tried again after a retryable failure. Defaults to the command's choice.
    /// Without one it is 3.
    pub retries: Option<u32>,
    /// The delay before the first retry, which then doubles up to 5m. Defaults to the command's
    /// choice. Without one it is 1s.
    pub retry_delay: Option<String>,
    /// How long each kind of wait may last.
    pub timeouts: Option<Timeouts>,
    /// Deletes the task this long after its end: a duration, or "never", the default.
    pub ttl_after_finished: Option<String>,
    /// Takes the place of ttlAfterFinished for a task that failed or was cancelled: a duration,
    /// or "never".
    pub ttl_after_failed: Option<String>,
    /// Whether the target owns the task, so that deleting the target deletes the task too. Defaults
    /// to false, since a GitOps tool would apply the task again, and it would run again. It has no
    /// effect if another object controls the task, if the task owns its target, or if the two are
    /// in different namespaces.
    pub owned_by_target: Option<bool>,
    /// Reports the pods, their order and what would block them today, and touches nothing.
    pub dry_run: Option<bool>,
}

/// Tasks and runs that name one pool share its limits. If they differ, the strictest holds. A
/// member waits for its target first and for its place second. It frees its place during a pause, a
/// freeze, an approval or a closed window, unless it has a pod out or an unknown outcome. A repair
/// needs a place too, and a dry run is no member. After its start, an operator gives no place until
/// it has listed its tasks.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pool {
    /// Up to 63 lower-case letters, digits and dashes. It means the same pool in every namespace.
    pub name: String,
    /// How many members run at once. Defaults to 1.
    pub max_running: Option<u32>,
    /// No further member starts once this many have failed, until a person resumes the pool. It may
    /// be up to 100, and 0 means never stop. Defaults to 1.
    pub stop_after_failures: Option<u32>,
    /// This member starts only when all of a lower wave have succeeded. Defaults to 0. Members that
    /// arrive within two seconds of each other are ordered together, for up to 30 seconds. A lower
    /// wave that arrives later stops no member that has started. A member that is cancelled or
    /// deleted is no failure, but holds the later waves until the pool is resumed. Of the members
    /// that are deleted while the operator is down, only a whole wave is missed.
    pub wave: Option<i32>,
}

/// Whether a task shares its target. Two tasks run together only if both allow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Concurrency {
    /// The task runs alone.
    #[default]
    Forbid,
    /// The task runs beside others that allow it too.
    Allow,
}

/// How a task moves through zones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ZonePolicy {
    /// All pods in flight are of one zone. Disruptive work also waits while a pod of another zone
    /// is down.
    #[default]
    OneAtATime,
    /// Pods in flight may be of any zones.
    Across,
}

/// A part of a policy. Each setting is stored as YAML has it, and set by a method of its name.
macro_rules! settings {
    (
        $(#[$about:meta])*
        $Struct:ident { $($(#[$doc:meta])* $name:ident: $Given:ty => $Stored:ty = $store:path,)* }
    ) => {
        $(#[$about])*
        #[skip_serializing_none]
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub struct $Struct {
            $($(#[$doc])* pub(crate) $name: Option<$Stored>,)*
        }

        impl $Struct {$(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self, value: $Given) -> Self {
                Self { $name: Some($store(value)), ..self }
            }
        )*}
    };
}

settings! {
    /// How long each kind of wait may last. All of them survive a restart of the operator. A timeout of 0
    /// means no limit, but for grace, unknown, hook and cleanup it means no wait.
    Timeouts {
        /// One short call to a handler, such as a poll or a gate. Defaults to 30s.
        call: Duration => String = duration,
        /// One attempt on one pod. Defaults to the command's choice, or else 1h, to which disruptive
        /// work adds the pod's termination grace period.
        attempt: Duration => String = duration,
        /// How long an attempt that timed out or was cancelled keeps its slot if it is not seen to
        /// end. Defaults to 1m.
        grace: Duration => String = duration,
        /// The whole run, from its admission. Defaults to no limit. Pauses count.
        task: Duration => String = duration,
        /// A target that is missing, that cannot be claimed, or that a command cannot prepare its job
        /// on. Defaults to 5m. During the run, it is how long the target may be unreadable before
        /// attempts time out unseen.
        target: Duration => String = duration,
        /// A planned pod that is missing or not Ready, a disrupted pod that does not come back, or a
        /// gate that stays closed after the last pod. Defaults to 10m, or to 10s for read-only work.
        pod: Duration => String = duration,
        /// A closed gate or guard, pods that are all deferred, a spent budget of unavailable pods, or
        /// a refused eviction. Defaults to no limit.
        gate: Duration => String = duration,
        /// A pod with an unknown outcome that nobody settles. Defaults to 24h.
        unknown: Duration => String = duration,
        /// How long an after hook that fails is tried again, even with no retries left. Defaults to 5m.
        hook: Duration => String = duration,
        /// How long a pod's cleanup that fails is tried again. Defaults to 5m.
        cleanup: Duration => String = duration,
        /// A stop for approval. Defaults to no limit. The time starts again after another kind of wait,
        /// such as a pause.
        approval: Duration => String = duration,
    }
}

settings! {
    /// A trial on the first pods of each job. A failure among them stops the task. If they are all of
    /// the job's pods, no soak and no approval follow.
    Canary {
        /// How many pods go first. Defaults to 1.
        pods: u32 => u32 = identity,
        /// How long those very pods must then stay Ready, with the command's gate open, before the rest
        /// start. Defaults to 0s. If either lapses, or a container restarts, that time starts again. A
        /// canary that is deleted or replaced meanwhile fails the task.
        soak: Duration => String = duration,
        /// After that time, the task stops until a person approves the rest of the job.
        approval: bool => bool = identity,
    }
}
