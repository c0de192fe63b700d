//! Brings a task's status and output in line with its ledger.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube_tasks_core::planner::{Notice, Ranking, ShardWaits, TaskDecision};
use kube_tasks_core::time::after;
use kube_tasks_core::view;
use serde_json::Value;

use super::parsed_spec::stored_status;
use super::task_handle::TaskHandle;
use crate::runtime::backoff::Backoff;
use crate::runtime::clock::now;
use crate::runtime::{panics, status};
use crate::status::Reason;
use crate::task::output::Outputs;
use crate::{Error, Phase, Progress, Recalled, Result, Status, Task, conditions};

/// Status is written at most this often, unless the phase changes.
const INTERVAL: Duration = Duration::from_secs(1);
/// While workers wait for write permits, the work needs the API server more than status does.
const CROWDED_INTERVAL: Duration = Duration::from_secs(10);
/// A blocking call brings no round, so its output is saved on this clock.
const OUTPUT_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct StatusWriter {
    backoff: Backoff,
    phase: Phase,
    /// What the stored status was last found to reflect.
    shown: Option<Shown>,
    next_status: Timestamp,
    /// When output is saved next, whether or not status is due.
    pub next_output: Timestamp,
    behind: bool,
}

/// The task's version, the ledger's sequence number, the wait, the pods that are deferred and
/// the waits of shards.
type Shown =
    (Option<String>, Option<u64>, Option<crate::status::Wait>, Vec<Arc<Ranking>>, Arc<ShardWaits>);

impl StatusWriter {
    pub fn new(recalled: Recalled) -> Self {
        let started = matches!(recalled, Recalled::Started { .. });
        Self {
            backoff: Backoff::default(),
            phase: if started { Phase::Running } else { Phase::Pending },
            shown: None,
            next_status: after(now(), INTERVAL),
            next_output: after(now(), OUTPUT_INTERVAL),
            behind: false,
        }
    }

    pub fn error(&self) -> Option<String> {
        self.backoff.error()
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).or(Some(self.next_status).filter(|&at| self.behind && at >= began))
    }

    pub async fn save_output_if_due<T: Task>(&mut self, task: &TaskHandle<T>, outputs: &Outputs) {
        if self.next_output <= now() {
            self.save_output(task, outputs).await;
        }
    }

    async fn save_output<T: Task>(&mut self, task: &TaskHandle<T>, outputs: &Outputs) {
        outputs.flush(task.state.run()).await;
        self.next_output = after(now(), OUTPUT_INTERVAL);
    }

    /// Saves the output first, so that it is whole for each pod whose end status shows. Returns
    /// whether a write was tried.
    pub async fn write<T: Task>(
        &mut self,
        task: &mut TaskHandle<T>,
        outputs: &Outputs,
        decision: &TaskDecision,
    ) -> bool {
        if task.has_ended() {
            self.behind = false;
            return false;
        }
        let progress =
            view::progress(&task.state, decision, task.object().metadata.generation, now());
        let (phase, started) = (progress.phase(), progress.sequence().is_some());
        let rankings =
            task.state.run().into_iter().flat_map(|run| task.state.memory.rankings(run.job()));
        let mut shown = (
            task.object().metadata.resource_version.clone(),
            progress.sequence(),
            decision.wait.clone(),
            rankings.cloned().collect(),
            task.state.memory.shard_waits().clone(),
        );
        self.behind = self.shown.as_ref() != Some(&shown) || self.phase != phase;
        let marked = matches!(task.state.recalled, Recalled::Started { .. });
        let urgent = self.phase != phase || (started && !marked);
        let due = urgent || task.engine.environment.is_shutting_down() || self.next_status <= now();
        if !self.behind || !due || !self.backoff.is_due() {
            return false;
        }

        let patch = panics::catch(|| status_patch::<T::Status>(task.object(), &progress));
        self.save_output(task, outputs).await;
        let result = match patch.flatten() {
            Ok(None) => Ok(false),
            Ok(Some(patch)) => task.patch_status(patch).await.map(|()| true),
            Err(error) => Err(error),
        };
        let kept = match task.state.recalled {
            Recalled::Ended { .. } => true,
            Recalled::Started { .. } => !phase.is_final(),
            _ => !started && !phase.is_final(),
        };
        let lost =
            || Error::terminal("status does not keep the task's start or end; is the CRD current?");
        match result.and_then(|wrote| if kept { Ok(wrote) } else { Err(lost()) }) {
            Ok(wrote) => {
                shown.0.clone_from(&task.object().metadata.resource_version);
                self.shown = Some(shown);
                self.phase = phase;
                self.behind = false;
                self.backoff.reset();
                if wrote {
                    let crowded = task.engine.write_permits.available_permits() == 0;
                    let interval = if crowded { CROWDED_INTERVAL } else { INTERVAL };
                    self.next_status = after(now(), interval);
                }
                wrote
            }
            Err(error) => {
                let known = self.error().is_some();
                self.backoff.fail("write the task's status", &error);
                // Status cannot say that status cannot be written, so an event does.
                if !known && self.error().is_some() {
                    let message = format!("cannot write status: {error}");
                    task.publish_event(Notice::warning(Reason::ApiError, message));
                }
                let _ = task.read_live().await;
                true
            }
        }
    }
}

/// The merge patch that takes the task's status to `progress`, if they differ.
fn status_patch<S: Status>(task: &DynamicObject, progress: &Progress<'_>) -> Result<Option<Value>> {
    let mut status: S = stored_status(task);
    let old = serde_json::to_value(&status)?;
    status.update(progress);
    Ok(status::diff(&task.data["status"], &old, &serde_json::to_value(&status)?))
}

/// The patch that shows an edit of a finished task as seen. Until then `kubectl wait` and GitOps
/// tools take its status for out of date.
pub(super) fn late_generation(task: &DynamicObject) -> Option<Value> {
    let (before, generation) = (&task.data["status"], task.metadata.generation?);
    let catch_up = |part: &mut Value| {
        let seen =
            part.get_mut("observedGeneration").filter(|seen| seen.as_i64() < Some(generation));
        if let Some(seen) = seen {
            *seen = generation.into();
        }
    };
    let mut status = before.clone();
    catch_up(&mut status);
    let conditions =
        status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
    let ours = [
        conditions::RUNNING,
        conditions::COMPLETE,
        conditions::FAILED,
        conditions::OUTPUT_TRUNCATED,
        "Stalled",
    ];
    conditions.filter(|it| ours.iter().any(|name| it["type"] == *name)).for_each(catch_up);
    status::diff(before, before, &status)
}
