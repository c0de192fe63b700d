//! Brings a task's status and output in line with its ledger.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube_tasks_core::planner::{Notice, TaskDecision};
use kube_tasks_core::time::after;
use kube_tasks_core::view;
use serde_json::{Value, json};

use super::entry::Entry;
use super::foreign::footprint;
use super::now;
use super::parsed_spec::stored_status;
use crate::runtime::backoff::Backoff;
use crate::runtime::{panics, status, timeout};
use crate::{Error, Phase, Progress, Reason, Recalled, Result, Status, Task};

/// Status and output are written at most this often, unless the phase changes.
const INTERVAL: Duration = Duration::from_secs(1);
/// While workers wait for write permits, the work needs the API server more than status does.
const CROWDED_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Publisher {
    backoff: Backoff,
    phase: Phase,
    /// What the stored status was last found to reflect.
    shown: Option<Shown>,
    next_status: Timestamp,
    behind: bool,
}

/// The task's version, the ledger's sequence number and the wait.
type Shown = (Option<String>, Option<u64>, Option<crate::Wait>);

impl Publisher {
    pub fn new(recalled: Recalled) -> Self {
        let started = matches!(recalled, Recalled::Started { .. });
        Self {
            backoff: Backoff::default(),
            phase: if started { Phase::Running } else { Phase::Pending },
            shown: None,
            next_status: after(now(), INTERVAL),
            behind: false,
        }
    }

    pub fn error(&self) -> Option<String> {
        self.backoff.error()
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        self.backoff.wake(began).or(Some(self.next_status).filter(|&at| self.behind && at >= began))
    }
}

impl<T: Task> Entry<T> {
    /// Returns whether a write was tried.
    pub async fn publish_status(&mut self, step: &TaskDecision) -> bool {
        if matches!(self.state.recalled, Recalled::Ended { .. }) {
            self.publisher.behind = false;
            return false;
        }
        let progress = view::progress(&self.state, step, self.object.metadata.generation, now());
        let (phase, started) = (progress.phase(), progress.sequence().is_some());
        let mut shown =
            (self.object.metadata.resource_version.clone(), progress.sequence(), step.wait.clone());
        let publisher = &mut self.publisher;
        publisher.behind = publisher.shown.as_ref() != Some(&shown)
            || publisher.phase != phase
            || !self.calls.outputs.is_saved();
        let marked = matches!(self.state.recalled, Recalled::Started { .. });
        let urgent = publisher.phase != phase || (started && !marked);
        let due =
            urgent || self.engine.environment.is_shutting_down() || publisher.next_status <= now();
        if !publisher.behind || !due || !publisher.backoff.is_due() {
            return false;
        }

        let patch = panics::catch(|| status_patch::<T::Status>(&self.object, &progress));
        self.calls.outputs.save(&self.engine.client, &self.state.id, self.state.run()).await;
        let result = match patch.flatten() {
            Ok(None) => Ok(false),
            Ok(Some(patch)) => self.write_status(patch).await.map(|()| true),
            Err(error) => Err(error),
        };
        let kept = match self.state.recalled {
            Recalled::Ended { .. } => true,
            Recalled::Started { .. } => !phase.is_final(),
            _ => !started && !phase.is_final(),
        };
        let lost =
            || Error::terminal("status does not keep the task's start or end; is the CRD current?");
        match result.and_then(|wrote| if kept { Ok(wrote) } else { Err(lost()) }) {
            Ok(wrote) => {
                shown.0.clone_from(&self.object.metadata.resource_version);
                let publisher = &mut self.publisher;
                (publisher.shown, publisher.phase, publisher.behind) = (Some(shown), phase, false);
                publisher.backoff.reset();
                if wrote {
                    let crowded = self.engine.write_permits.available_permits() == 0;
                    let interval = if crowded { CROWDED_INTERVAL } else { INTERVAL };
                    publisher.next_status = after(now(), interval);
                }
                wrote
            }
            Err(error) => {
                self.report_status_failure(&error);
                let _ = self.read_live().await;
                true
            }
        }
    }

    /// Status cannot say that status cannot be written, so an event does.
    fn report_status_failure(&mut self, error: &Error) {
        let backoff = &mut self.publisher.backoff;
        let known = backoff.error().is_some();
        backoff.fail("write the task's status", error);
        if !known && backoff.error().is_some() {
            let notice =
                Notice::new(true, Reason::ApiError, format!("cannot write status: {error}"));
            self.engine.events.publish(self.reference(), notice);
        }
    }

    async fn write_status(&mut self, status: Value) -> Result<()> {
        let mut expected = self.object.clone();
        json_patch::merge(&mut expected.data, &json!({ "status": status }));
        let expected = footprint::<T>(&expected);
        if !self.unconfirmed_footprints.contains(&expected) {
            self.unconfirmed_footprints.push(expected);
        }
        let task = timeout::api(status::write(&self.api, &self.object.metadata, status)).await?;
        self.unconfirmed_footprints.clear();
        self.replace(task);
        Ok(())
    }
}

/// The merge patch that takes the task's status to `progress`, if they differ.
fn status_patch<S: Status>(task: &DynamicObject, progress: &Progress<'_>) -> Result<Option<Value>> {
    let mut status: S = stored_status(task);
    let old = serde_json::to_value(&status)?;
    status.update(progress);
    Ok(status::diff(&task.data["status"], &old, &serde_json::to_value(&status)?))
}
