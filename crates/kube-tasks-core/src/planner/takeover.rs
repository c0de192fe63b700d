//! Tasks that another controller has begun, or is still advancing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::task_planner::TaskPlanner;
use crate::ledger::{Ending, Handle, Ledger, Note, Part, Run, Scope, Slot, Stage, Stop};
use crate::time::after;
use crate::{Reason, Recalled, annotations, format, limits};

/// How long another controller's task must lie still before it is taken over.
const QUIET: Duration = Duration::from_secs(12);

/// What another controller did to one pod in the first job of a task that is taken over.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inherited {
    /// It succeeded, and is not run again.
    Succeeded,
    /// It failed with this message, and is not run again.
    Failed(String),
    /// It is under way, and the first step's executor can poll this handle.
    Running(Handle),
    /// It was begun and has no handle, as after a crash of our own.
    Interrupted,
    /// Only a person can tell how far it came. Their verdict is on all of the pod's steps: success
    /// runs none of them, and a retry runs them all.
    Unknown,
}

/// What is known of another controller's work on a task.
#[derive(Clone, Debug, Default)]
pub struct Foreign {
    /// Its progress has been seen to move, and the ledger does not say so yet.
    pub advancing: bool,
    pub pods: BTreeMap<String, Inherited>,
}

impl TaskPlanner<'_, '_> {
    /// Whether a task that we have not started must be left to another controller for now.
    pub fn leave_to_other(&mut self, ledger: &mut Ledger) -> bool {
        let task = self.task;
        ledger.contested |= task.foreign.advancing;
        if task.deleted.is_some() || task.brakes.cancel.is_some() {
            return false;
        }
        if ledger.contested {
            let message = format!(
                "another controller is advancing this task; to have it taken over, stop that \
                 controller and remove the annotation {}",
                annotations::LEDGER
            );
            self.wait(Reason::ForeignController, message, None);
        } else if matches!(task.recalled, Recalled::Foreign { .. }) {
            let until = after(*self.memory.foreign_since.get_or_insert(self.now), QUIET);
            if self.reached(until) {
                return false;
            }
            let message = "another controller began this task; it is taken over if it lies still";
            self.wait(Reason::TakingOver, message.to_owned(), Some(until));
        } else {
            return false;
        }
        self.memory.foreign_since.take_if(|_| ledger.contested);
        self.in_line = true;
        true
    }

    /// Two controllers would each run the next pod, so ours starts no more.
    pub fn yield_to_other(&self, ledger: &mut Ledger) {
        let Some(run) = ledger.run.as_mut().filter(|_| self.task.foreign.advancing) else { return };
        ledger.contested = true;
        run.stop.get_or_insert_with(|| Stop {
            reason: Reason::ForeignController,
            message: "another controller is advancing this task too".to_owned(),
            interrupted: None,
        });
    }

    /// Enters the other controller's progress into a new run.
    pub fn inherit(&self, run: &mut Run) -> Result<(), String> {
        let Recalled::Foreign { started } = self.task.recalled else { return Ok(()) };
        (run.started, run.part) = (started, Part::Work);
        let plan = run.plan.clone();
        let Some((job, roster)) = plan.job(0).filter(|(job, _)| job.scope == Scope::Pod) else {
            return Ok(());
        };
        let deadline = after(self.now, self.rules.attempt_timeout.unwrap_or(job.attempt_timeout()));
        for (position, pod) in roster.members().iter().enumerate() {
            let Some(inherited) = self.task.foreign.pods.get(&pod.name) else { continue };
            let Some(stage) = stage(inherited, self.now, deadline) else {
                finish(run, position, inherited);
                continue;
            };
            let unknown = matches!(stage, Stage::Unknown { .. });
            let slot = Slot {
                stage,
                attempts: u32::from(!unknown),
                pod_uid: self.target().and_then(|t| t.pods.uid(&pod.name)).map(str::to_owned),
                note: unknown.then(|| "another controller had begun it".to_owned()),
                ..Slot::new(self.now)
            };
            run.slots.insert(position, slot);
        }
        if run.slots.len() > plan.slots {
            return Err(format!("cannot take over more than {} pods in flight", plan.slots));
        }
        Ok(())
    }
}

fn stage(inherited: &Inherited, now: Timestamp, deadline: Timestamp) -> Option<Stage> {
    match inherited {
        Inherited::Succeeded | Inherited::Failed(_) => None,
        Inherited::Running(handle) if format::json_len(handle.id()) <= limits::HANDLE_BYTES => {
            Some(Stage::Running { deadline, handle: handle.clone() })
        }
        Inherited::Interrupted => Some(Stage::Starting { deadline }),
        Inherited::Running(_) | Inherited::Unknown => Some(Stage::Unknown { since: now }),
    }
}

fn finish(run: &mut Run, pod: usize, inherited: &Inherited) {
    let Inherited::Failed(message) = inherited else {
        return run.states.set(pod..pod + 1, Ending::Succeeded);
    };
    run.states.set(pod..pod + 1, Ending::Failed);
    if run.notes.len() < limits::NOTES {
        let text = format::fit(message, limits::NOTE_BYTES);
        run.notes.push(Note { job: 0, pod, ending: Ending::Failed, attempts: 1, text });
    }
}
