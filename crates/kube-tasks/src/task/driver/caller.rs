//! What all calls into a command have in common.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks_core::ledger::{Headway, JobPlan, Member, Plan, Roster, Scope};
use tokio::sync::{Mutex, watch};

use super::disruption_budgets::{Budgets, Entries};
use super::engine::Engine;
use super::marks::Marker;
use crate::runtime::timeout;
use crate::task::output::Outputs;
use crate::task::registry::Handler;
use crate::task::shard::Shard;
use crate::{Attempt, Context, Error, Result, Task, Work};

/// The current job's work, by the job's index.
pub(super) type WorkCache = Arc<Mutex<Option<(usize, Work)>>>;

/// All that one call needs.
pub(super) struct Caller<T: Task> {
    pub engine: Arc<Engine<T>>,
    pub cx: Context<T>,
    pub timeout: Duration,
    pub task_started: jiff::Timestamp,
    pub work: WorkCache,
    pub outputs: Outputs,
    pub marker: Option<Marker>,
    pub budget_entries: Entries,
    /// The pods to find even if they have lost the target's labels.
    pub followed: BTreeSet<String>,
    pub stop: watch::Receiver<bool>,
    pub headway: watch::Sender<Headway>,
}

/// The job and the pod that a call is about.
#[derive(Clone, Copy)]
pub(super) struct Assignment<'a> {
    pub index: usize,
    pub job: &'a JobPlan,
    pub roster: &'a Roster,
    pub pod: &'a str,
    pub group: &'a str,
    pub shard: &'a str,
}

impl<'a> Assignment<'a> {
    pub fn new(plan: &'a Plan, index: usize, position: usize) -> Result<Self> {
        let (job, roster) = plan.job(index).ok_or_else(unplanned)?;
        let Member { name, group, shard } = roster.members().get(position).ok_or_else(unplanned)?;
        Ok(Self { index, job, roster, pod: name, group, shard })
    }

    /// Whom the values of a step belong to.
    pub fn subject(&self) -> &'a str {
        if self.job.scope == Scope::Set { self.group } else { self.pod }
    }
}

pub(super) fn unplanned() -> Error {
    Error::terminal("the work is not in the plan")
}

impl<T: Task> Caller<T> {
    pub fn command(&self, assignment: Assignment<'_>) -> Result<&dyn Handler<T>> {
        self.engine.controller.commands.get(&assignment.job.command)
    }

    pub async fn work(&self, assignment: Assignment<'_>) -> Result<Work> {
        timeout::within(self.timeout, async {
            let mut cached = self.work.lock().await;
            if let Some((_, work)) = cached.as_ref().filter(|(job, _)| *job == assignment.index) {
                return Ok(work.clone());
            }
            let work = self.command(assignment)?.work(&self.cx, &assignment.job.args).await?;
            let work = work.into_planned(assignment.job)?;
            *cached = Some((assignment.index, work.clone()));
            Ok(work)
        })
        .await
    }

    pub fn budgets(&self) -> Budgets {
        let namespace = self.cx.target().namespace().unwrap_or_default();
        Budgets::new(&self.engine, self.cx.task.meta(), &namespace)
    }

    /// The part of an attempt that a guard's has too.
    pub fn attempt(&self, assignment: Assignment<'_>, pod: &Pod) -> Attempt {
        let task = &self.cx.task;
        Attempt {
            call_timeout: self.timeout,
            group: assignment.group.to_owned(),
            task_started: self.task_started,
            stop: Some(self.stop.clone()),
            owner: task.owner_ref(&()).filter(|_| task.namespace() == pod.namespace()),
            scope: assignment.job.scope,
            shard: Shard::planned(assignment.job, assignment.roster, assignment.shard),
            target: Some(self.cx.attempt_target()),
            nodes: self.cx.nodes.clone(),
            ..Attempt::standalone(&self.cx.client, "guard", pod, self.timeout)
        }
    }
}
