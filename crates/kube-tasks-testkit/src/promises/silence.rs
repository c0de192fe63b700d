//! A task that has not ended, and has no attempt under way, shows a wait.

use std::sync::{Mutex, Weak};
use std::time::Duration;

use kube_tasks_core::annotations::{LEDGER, POLICY};
use kube_tasks_core::ledger::{Ledger, Stage};
use kube_tasks_core::spec::Rules;
use serde_json::Value;

use super::ledgers::History;
use super::{Promise, State};
use crate::proxy::{Line, Reach, lock};
use crate::{Request, Verb};

/// Time is counted in ticks, so that a machine that stalls accuses nobody.
const TICK: Duration = Duration::from_millis(100);
const READ_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Silence {
    /// A write to the task, which says where it is.
    address: Option<Request>,
    /// Known only for the ready-made spec and status.
    call_timeout: Option<Duration>,
    /// Status shows a wait or an end.
    explained: bool,
    /// For how long one operator that could have spoken has not.
    length: Duration,
    watch: u64,
    reported: bool,
}

impl History {
    /// The reply to a write of the ledger has no status, and leaves the last one standing.
    pub(super) fn note_status(&mut self, task: &Value) {
        if task["status"].is_object() {
            self.silence.call_timeout = call_timeout(task);
            self.silence.explained = is_explained(task);
        }
        if !self.is_silent() {
            (self.silence.length, self.silence.reported) = (Duration::ZERO, false);
        }
    }

    pub(super) fn is_silent(&self) -> bool {
        let idle = self.active().is_some_and(|run| {
            let mut stages = run.slots.values().map(|slot| &slot.stage);
            !stages.any(|stage| matches!(stage, Stage::Starting { .. } | Stage::Running { .. }))
        });
        idle && !self.silence.explained
    }

    /// Returns the task's path if its silence has lasted too long.
    fn tick(&mut self, line: &Line, status_lag: Duration) -> Option<String> {
        if !self.is_silent() || self.silence.reported {
            return None;
        }
        let silence = &mut self.silence;
        let address = silence.address.as_ref()?;
        match line.reach(address) {
            Reach::CutOff => silence.length = Duration::ZERO,
            Reach::Delayed => {}
            Reach::Clear { watch } if watch == silence.watch => silence.length += TICK,
            Reach::Clear { watch } => (silence.length, silence.watch) = (Duration::ZERO, watch),
        }
        // A gate that is being asked shows no wait.
        if silence.length <= silence.call_timeout?.saturating_add(status_lag) {
            return None;
        }
        silence.length = Duration::ZERO;
        let path = address.uri.split('?').next()?;
        let suffix = address.subresource.as_ref().map_or(0, |name| name.len() + 1);
        path.get(..path.len().checked_sub(suffix)?).map(str::to_owned)
    }
}

impl State {
    pub(super) fn note_address(&mut self, request: &Request, stored: &Value) {
        let history = stored["metadata"]["uid"].as_str().and_then(|uid| self.tasks.get_mut(uid));
        if let Some(history) =
            history.filter(|_| matches!(request.verb, Verb::Patch | Verb::Update))
        {
            history.silence.address = Some(Request { body: Value::Null, ..request.clone() });
        }
    }

    /// `live` decides, since a person's edits and deletions do not pass the proxy.
    fn check_silence(&mut self, uid: &str, live: &Value) {
        let Some(history) = self.tasks.get_mut(uid) else { return };
        let stored = live["metadata"]["annotations"][LEDGER].as_str().unwrap_or_default();
        let unchanged = Ledger::decode(stored.as_bytes()).ok() == history.ledger
            && call_timeout(live) == history.silence.call_timeout;
        let silent = live["metadata"]["uid"] == uid && unchanged && !is_explained(live);
        history.silence.reported = silent && history.is_silent();
        let (holds, name) = (!history.silence.reported, history.name.clone());
        self.require(Promise::NoSilentWaiting, holds, || {
            format!("{name} has no attempt under way and shows no wait: {}", live["status"])
        });
    }
}

pub(super) async fn listen(state: Weak<Mutex<State>>, line: Line) {
    loop {
        tokio::time::sleep(TICK).await;
        let Some(state) = state.upgrade() else { return };
        let (client, suspects) = {
            let State { client, tasks, status_lag, .. } = &mut *lock(&state);
            let tasks = tasks.iter_mut();
            let suspects =
                tasks.filter_map(|(uid, it)| Some((it.tick(&line, *status_lag)?, uid.clone())));
            (client.clone(), suspects.collect::<Vec<_>>())
        };
        let Some(client) = client else { return };
        for (path, uid) in suspects {
            let Ok(request) = http::Request::get(path).body(Vec::new()) else { continue };
            match tokio::time::timeout(READ_TIMEOUT, client.request(request)).await {
                Ok(Ok(live)) => lock(&state).check_silence(&uid, &super::ledgers::as_task(&live)),
                Ok(Err(kube::Error::Api(status))) if status.is_not_found() => {
                    lock(&state).tasks.entry(uid).and_modify(|history| history.gone = true);
                }
                _ => {}
            }
        }
    }
}

fn is_explained(task: &Value) -> bool {
    task["status"]["waiting"].is_object() || task["status"]["completionTime"].is_string()
}

fn call_timeout(task: &Value) -> Option<Duration> {
    let ready_made = task["status"]["ledgerSequence"].is_number()
        && task["metadata"]["annotations"][POLICY].is_null();
    let policy = serde_json::from_value(task["spec"].clone()).ok().filter(|_| ready_made)?;
    Some(Rules::new(&policy).ok()?.call_timeout)
}
