use std::sync::Arc;

use jiff::Timestamp;
use kube_tasks_core::ledger::{
    End, Ending, JobPlan, Member, Part, Plan, Roster, Run, Slot, Stage, TargetId, TargetKey,
};
use kube_tasks_core::view;
use serde::Serialize;

use crate::executors::Handle;
use crate::status::{PodState, Reason, Wait};
use crate::{Error, Progress, Result, ValueKey};

/// A made-up state of a task, to test a [`Status`](crate::Status) with. The default has not started.
///
/// ```
/// use kube_tasks::testing::SampleProgress;
/// use kube_tasks::status::{PodState, Reason};
/// use kube_tasks::{Phase, Status, TaskStatus};
///
/// let pods = [("db-0", PodState::Succeeded), ("db-1", PodState::Failed)];
/// let sample = SampleProgress::started("flush", pods)?.ended(Reason::WorkFailed, "disk is full");
///
/// let mut status = TaskStatus::default();
/// status.update(&sample.progress());
/// assert_eq!((status.phase, status.progress), (Some(Phase::Failed), Some("2/2".into())));
/// # Ok::<(), kube_tasks::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SampleProgress {
    run: Option<Run>,
    wait: Option<Wait>,
    end: Option<End>,
}

/// Every time in a sample is this one, so that equal samples give equal statuses.
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

impl SampleProgress {
    /// A task with one job, whose pods are in these states. All its times are the start of 1970.
    pub fn started<'a>(
        job: &str,
        pods: impl IntoIterator<Item = (&'a str, PodState)>,
    ) -> Result<Self> {
        let member = |(name, state): (&str, _)| (Member::new(name, ""), state);
        let (members, states): (Vec<_>, Vec<_>) = pods.into_iter().map(member).unzip();
        let job = JobPlan {
            name: job.into(),
            command: job.into(),
            steps: vec![Default::default()],
            ..JobPlan::default()
        };
        let target = TargetId { key: TargetKey::default(), uid: String::new() };
        let plan =
            Plan::new(target, Vec::new(), true, vec![(job, Roster::new(members))], usize::MAX)
                .map_err(Error::terminal)?;
        let mut run = Run { part: Part::Work, ..Run::new(Arc::new(plan), NOW) };
        for (position, state) in states.into_iter().enumerate() {
            let endings = [Ending::Succeeded, Ending::Failed, Ending::Skipped];
            let ending = endings.into_iter().find(|&it| view::pod_state(Some(it)) == state);
            ending.into_iter().for_each(|ending| run.states.set(position..position + 1, ending));
            let stage = match state {
                PodState::Starting => Stage::Starting { deadline: NOW },
                PodState::Running => {
                    Stage::Running { deadline: NOW, handle: Handle::new("sample") }
                }
                PodState::Unknown => Stage::Unknown { since: NOW },
                _ => continue,
            };
            run.slots.insert(position, Slot { stage, attempts: 1, ..Slot::new(NOW) });
        }
        Ok(Self { run: Some(run), ..Self::default() })
    }

    /// Has the task wait.
    pub fn waiting(self, reason: Reason, message: &str) -> Self {
        Self { wait: Some(view::wait(reason, message.to_owned(), NOW, None)), ..self }
    }

    /// Ends the task.
    pub fn ended(self, reason: Reason, message: &str) -> Self {
        Self { end: Some(End { at: NOW, reason, message: message.to_owned() }), ..self }
    }

    /// Gives a task that has started a value. `pod` matters only for a key that is per pod.
    pub fn value<T: Serialize>(mut self, key: ValueKey<T>, pod: &str, value: &T) -> Result<Self> {
        let run = self.run.as_mut().ok_or_else(|| Error::terminal("the task has not started"))?;
        super::objects::store(Arc::make_mut(&mut run.values), key, pod, value)?;
        Ok(self)
    }

    /// What the engine would give to [`Status::update`](crate::Status::update).
    pub fn progress(&self) -> Progress<'_> {
        view::stored_progress(self.run.as_ref(), self.wait.as_ref(), self.end.as_ref(), NOW)
    }
}
