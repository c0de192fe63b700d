//! Tasks that another controller has begun, or is still advancing.

use std::time::Duration;

use crate::ledger::{Ending, Ledger, Note, Part, Run, Scope, Slot, Stage, Stop};
use crate::planner::snapshot::{Inherited, TaskState};
use crate::planner::task::TaskPlanner;
use crate::planner::waiting::Proceed;
use crate::time::after;
use crate::{Reason, Recalled, annotations, format, limits};

/// How long another controller's task must lie still before it is taken over.
const QUIET: Duration = Duration::from_secs(12);

/// Leaves a task that we have not started to another controller, for as long as that is at work.
pub(super) fn await_quiet(task: &mut TaskPlanner, ledger: &mut Ledger) -> Proceed {
    ledger.contested |= task.state.foreign.advancing;
    if task.state.is_cancelled() {
        return Ok(());
    }
    if ledger.contested {
        task.memory.foreign_since = None;
        task.in_line = true;
        let message = format!(
            "another controller is advancing this task; to have it taken over, stop that \
             controller and remove the annotation {}",
            annotations::LEDGER
        );
        return task.wait(Reason::ForeignController, &message, None);
    }
    let Recalled::Foreign { .. } = task.state.recalled else { return Ok(()) };
    let until = after(*task.memory.foreign_since.get_or_insert(task.now), QUIET);
    if until <= task.now {
        return Ok(());
    }
    task.in_line = true;
    let message = "another controller began this task; it is taken over if it lies still";
    task.wait(Reason::TakingOver, message, Some(until))
}

/// Two controllers would each run the next pod, so ours starts no more.
pub(in crate::planner) fn stop_if_contested(state: &TaskState, ledger: &mut Ledger) {
    let Some(run) = ledger.run.as_mut().filter(|_| state.foreign.advancing) else { return };
    ledger.contested = true;
    run.stop.get_or_insert_with(|| Stop {
        reason: Reason::ForeignController,
        message: "another controller is advancing this task too".to_owned(),
        interrupted: None,
    });
}

/// Enters the other controller's progress into a new run.
pub(super) fn inherit(task: &TaskPlanner, run: &mut Run) -> Result<(), String> {
    let Recalled::Foreign { started } = task.state.recalled else { return Ok(()) };
    run.started = started;
    run.part = Part::Work;
    let plan = run.plan.clone();
    let Some((job, roster)) = plan.job(0).filter(|(job, _)| job.scope == Scope::Pod) else {
        return Ok(());
    };
    let deadline = after(task.now, task.policy.attempt_timeout.unwrap_or(job.attempt_timeout()));
    for (position, pod) in roster.members().iter().enumerate() {
        let Some(inherited) = task.state.foreign.pods.get(&pod.name) else { continue };
        let stage = match inherited {
            Inherited::Succeeded => {
                run.states.set(position..position + 1, Ending::Succeeded);
                continue;
            }
            Inherited::Failed(message) => {
                fail(run, position, message);
                continue;
            }
            Inherited::Running(handle) if format::json_len(handle.id()) <= limits::HANDLE_BYTES => {
                Stage::Running { deadline, handle: handle.clone() }
            }
            Inherited::Interrupted => Stage::Starting { deadline },
            Inherited::Running(_) | Inherited::Unknown => Stage::Unknown { since: task.now },
        };
        let unknown = matches!(stage, Stage::Unknown { .. });
        let slot = Slot {
            stage,
            attempts: u32::from(!unknown),
            pod_uid: task.target().and_then(|t| t.pods.uid(&pod.name)).map(str::to_owned),
            note: unknown.then(|| "another controller had begun it".to_owned()),
            ..Slot::new(task.now)
        };
        run.slots.insert(position, slot);
    }
    if run.slots.len() > plan.slots {
        return Err(format!("cannot take over more than {} pods in flight", plan.slots));
    }
    Ok(())
}

fn fail(run: &mut Run, pod: usize, message: &str) {
    run.states.set(pod..pod + 1, Ending::Failed);
    if run.notes.len() < limits::NOTES {
        let text = format::fit(message, limits::NOTE_BYTES);
        run.notes.push(Note { job: 0, pod, ending: Ending::Failed, attempts: 1, text, step: None });
    }
}
