//! Crash-safe maintenance across a cluster's pods, for Kubernetes operators.
//!
//! You bring a custom resource and some handlers. The engine brings the queue, the pace, the
//! brakes, the status, and a ledger that keeps work from being lost, doubled or misreported.
//!
//! | You implement | To say |
//! |---|---|
//! | [`Task`] on your resource | which [`Target`], which jobs, under which [`Policy`] |
//! | [`Command`] for each kind of job | its arguments, checks, order, health gate and [`Work`] |
//! | [`PodExecutor`], or an async closure | how to do one thing to one pod |
//!
//! A [`Controller`] then runs every task. It fixes the plan at admission, records each attempt
//! before calling its handler, and after a crash polls, repeats or asks a person, as the work
//! allows. People steer a running task with [`annotations`].
//!
//! Beside tasks, [`jobs`] owns batch Jobs, [`completion`] reports how they ended, and [`agent`] runs
//! work on every replica. An [`Environment`] and an [`Election`] serve all of them.
//!
//! | Feature | Adds |
//! |---|---|
//! | `exec` | `Exec`, which runs a command in a container |
//! | `http` | `http::PodHttp` and `http::UrlHttp`, HTTP clients for pods and for URLs, and `Probe` |
//! | `metrics` | `Metrics`, on your Prometheus registry |
//! | `operator` | `operator::Operator`, the flags, logs, signals and manifests of a binary |
//! | `schedule` | `schedule::ScheduleController`, which creates tasks on a cron line |
//! | `backoff` | a [`RetryPolicy`] from the `backoff` crate's `ExponentialBackoff` |
//!
//! The application chooses the version feature of `k8s-openapi`, and TLS through `kube`.

pub mod agent;
pub mod completion;
#[cfg(feature = "http")]
pub mod http;
pub mod jobs;
pub mod names;
#[cfg(feature = "operator")]
pub mod operator;
#[cfg(feature = "schedule")]
pub mod schedule;

mod args;
mod backoff;
mod command;
mod contain;
mod controller;
mod driver;
mod election;
mod environment;
mod error;
mod events;
mod executor;
mod health;
mod lock;
mod metrics;
mod object;
mod ready_action;
mod registry;
mod send_once;
mod store;
mod strict;
mod target;
mod task;
mod work;
mod workers;

pub use async_trait::async_trait;
pub use command::{Command, Context, Gate};
pub use controller::{Controller, ControllerError};
pub use election::Election;
pub use environment::Environment;
pub use error::{Error, Result};
#[cfg(feature = "http")]
pub use executor::Probe;
pub use executor::{
    Attempt, Choose, Delegate, Outcome, PodExecutor, Replace, Restart, Rollout, RunJob,
    TargetExecutor,
};
#[cfg(feature = "exec")]
pub use executor::{Exec, ExecOutput};
pub use health::{Health, Unhealthy};
pub use kube_tasks_core::{
    Canary, Conclusion, Concurrency, Counts, Handle, Inherited, JobProgress, Phase, PodFilter,
    PodProgress, PodState, PodStatus, Policy, Progress, Reason, Recalled, RetryPolicy, Status,
    TaskJob, TaskSpec, TaskStatus, Timeouts, Wait, WaitStatus, Window, ZonePolicy, annotations,
    conditions,
};
#[cfg(feature = "metrics")]
pub use metrics::Metrics;
pub use ready_action::{ReadyAction, ReadyVerdict};
pub use store::{
    AnnotationLedger, AnnotationStore, LedgerStore, Saved, StoreError, StoredLedger, TaskObject,
};
pub use target::{Target, is_up};
pub use task::{TargetRef, Task};
pub use work::Work;

use kube_tasks_core::text;
