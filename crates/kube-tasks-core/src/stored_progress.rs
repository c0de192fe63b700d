//! A task of any kind, as far as its annotations and its conditions tell.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::history::History;
use crate::ledger::{DecodeError, End, FORMAT, Ledger, Run, Waiting};
use crate::{Progress, Reason, Wait, annotations, conditions, progress, runs};

/// The progress of a task, for a reader other than its controller.
///
/// It comes from the task's annotations, and from its conditions for what those lack. So it knows
/// no pods of a task whose ledger is in another store.
#[derive(Clone, Debug)]
pub struct StoredProgress(pub(crate) StoredParts);

#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "only the hidden module `view` exports it")]
pub struct StoredParts {
    pub run: Option<Run>,
    pub wait: Option<Wait>,
    pub end: Option<End>,
    /// The wait in the ledger, which status may not show yet.
    pub waiting: Option<Waiting>,
    /// Status shows the end too, so the pods' output has been saved.
    pub settled: bool,
    sequence: Option<u64>,
    history: Option<History>,
    flaw: Option<String>,
}

fn distrusts_ledger(wait: &Wait) -> bool {
    use Reason::*;
    matches!(
        wait.reason,
        ForeignController
            | ForeignLedger
            | LedgerLost
            | LedgerRolledBack
            | LedgerCorrupt
            | LedgerEdited
            | LedgerTooNew
    )
}

impl StoredProgress {
    /// Reads a task as the API server has returned it, typed or not, or the Lease of a run.
    pub fn read(task: &impl Serialize) -> Self {
        let mut task =
            serde_json::to_value(task).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
        let all = BTreeMap::<String, String>::deserialize(&task["metadata"]["annotations"])
            .unwrap_or_default();
        if task["metadata"]["labels"][runs::LABEL].is_string() {
            task["status"] = runs::as_task(&all)["status"].take();
        }
        let (uid, status) = (task["metadata"]["uid"].as_str().unwrap_or_default(), &task["status"]);
        let listed = status["conditions"].as_array().into_iter().flatten();
        let listed: Vec<_> = listed.filter_map(|it| Condition::deserialize(it).ok()).collect();
        let (shown_end, shown_wait) = shown(status, &listed);

        let ledger = all
            .get(annotations::LEDGER)
            .map(|text| read_ledger(text, uid, shown_end.as_ref()))
            .transpose();
        let flaw = ledger.as_ref().err().cloned();
        let ledger =
            ledger.ok().flatten().filter(|_| !shown_wait.as_ref().is_some_and(distrusts_ledger));
        let history = all.get(crate::well_known::HISTORY).and_then(|text| History::decode(text));
        let history =
            history.filter(|it| it.is_of(ledger.as_ref().map_or(uid, |ledger| &ledger.task)));
        let waiting = ledger.as_ref().and_then(|ledger| ledger.waiting);
        let sequence = ledger.as_ref().filter(|it| it.run.is_some()).map(|it| it.sequence);
        let (run, stored_end) = ledger.map_or((None, None), |ledger| (ledger.run, ledger.end));
        // Status lags behind the ledger, which has every wait that the engine could store.
        let shown_wait = shown_wait.filter(|shown| {
            run.is_none()
                || shown.reason == Reason::ApiError
                || waiting.is_some_and(|it| it.reason == shown.reason)
        });
        let (settled, end) = (shown_end.is_some(), stored_end.or(shown_end));
        // A status without conditions leaves only the ledger's word for it.
        let stored_wait =
            waiting.map(|it| progress::wait(it.reason, String::new(), it.since, None));
        let wait =
            shown_wait.or(stored_wait.filter(|_| listed.is_empty())).filter(|_| end.is_none());
        Self(StoredParts { run, wait, end, waiting, settled, sequence, history, flaw })
    }

    /// What was stored, with `now` as its [time](Progress::now).
    pub fn at(&self, now: Timestamp) -> Progress<'_> {
        let StoredParts { run, wait, end, sequence, history, .. } = &self.0;
        Progress {
            sequence: *sequence,
            halted: wait.as_ref().is_some_and(distrusts_ledger),
            history: history.as_ref(),
            ..progress::stored_progress(run.as_ref(), wait.as_ref(), end.as_ref(), now)
        }
    }

    /// Why the task's ledger is of no use, if it has one that is not.
    pub fn flaw(&self) -> Option<&str> {
        self.0.flaw.as_deref()
    }
}

/// Why a task has ended, by the conditions of its `status` or else by its ledger.
pub fn end_reason(status: &Value, ledger: Option<&str>) -> Option<Reason> {
    #[derive(Deserialize)]
    struct Ending {
        end: Option<End>,
    }
    let shown = end_conditions(status);
    let stored = || Some(serde_json::from_str::<Ending>(ledger?).ok()?.end?.reason);
    shown.filter_map(|it| Reason::deserialize(&it["reason"]).ok()).next().or_else(stored)
}

/// The end and the wait that status shows.
fn shown(status: &Value, listed: &[Condition]) -> (Option<End>, Option<Wait>) {
    let holding = |type_| conditions::find(listed, type_).filter(|it| it.status == "True");
    let reason = |condition: &Condition| Reason::deserialize(json!(condition.reason)).ok();
    // Some controllers call every end complete, and only count the failures.
    let failures = status["failed"].as_u64().is_some_and(|failed| failed > 0);
    let complete = if failures { Reason::WorkFailed } else { Reason::Succeeded };
    let ends = [(conditions::FAILED, Reason::WorkFailed), (conditions::COMPLETE, complete)];
    let end = ends.into_iter().find_map(|(type_, usual)| {
        let it = holding(type_)?;
        let (at, message) = (it.last_transition_time.0, it.message.clone());
        Some(End { at, reason: reason(it).unwrap_or(usual), message })
    });
    let wait = holding("Waiting").and_then(|it| {
        let until = Timestamp::deserialize(&status["waiting"]["until"]).ok();
        Some(progress::wait(reason(it)?, it.message.clone(), it.last_transition_time.0, until))
    });
    (end, wait)
}

fn read_ledger(text: &str, uid: &str, shown_end: Option<&End>) -> Result<Ledger, String> {
    let ledger = Ledger::decode(text.as_bytes()).map_err(|error| match error {
        DecodeError::TooNew(format) => {
            format!("the ledger has format {format}, and this program reads only up to {FORMAT}")
        }
        DecodeError::Corrupt(_) => error.to_string(),
    })?;
    // The operator has found it to be restored from a backup, and shows its end.
    let restored =
        ledger.end.as_ref().zip(shown_end).is_some_and(|(end, shown)| end.message == shown.message);
    if ledger.task == uid || restored {
        Ok(ledger)
    } else {
        Err("the ledger is that of another task".to_owned())
    }
}

/// The conditions of `status` that say that a task has ended.
pub fn end_conditions(status: &Value) -> impl Iterator<Item = &Value> {
    let ends = |it: &&Value| {
        it["status"] == "True"
            && (it["type"] == conditions::COMPLETE || it["type"] == conditions::FAILED)
    };
    status["conditions"].as_array().into_iter().flatten().filter(ends)
}
