//! Runs the planner on one pod's work, with no cluster and on a clock of its own.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    Call, CallId, ClaimView, Reply, Snapshot, Stored, TargetState, TargetView, TaskState, plan,
};
use crate::claim::TaskId;
use crate::ledger::{
    Impact, JobPlan, Ledger, Member, Part, Plan, Roster, Run, Scope, TargetId, TargetKey, Values,
};
use crate::spec::{Invalid, Rules};
use crate::time::after;
use crate::{Reason, Recalled};

/// How long a pod is held back with no timeout before that is taken to be for ever.
const PATIENCE: Duration = Duration::from_mins(10);
/// Ends whatever else has no end, such as retries without a limit.
const ROUNDS: usize = 100_000;

/// A task that has been admitted and stands before its only pod. Each of its writes is stored at once.
#[derive(Debug)]
pub struct Rehearsal {
    pub now: Timestamp,
    task: TaskState,
    rounds: usize,
}

impl Rehearsal {
    pub fn new(
        work: JobPlan,
        pod: &str,
        rules: Rules,
        values: Arc<Values>,
    ) -> Result<Self, Invalid> {
        // Harmless work on the whole target has the same steps, and waits for no pod's state.
        let mut job = JobPlan {
            scope: Scope::Target,
            steps: work.steps,
            values: work.values,
            attempt_timeout_ms: work.attempt_timeout_ms,
            retry: rules.retry(work.retry),
            ..JobPlan::default()
        };
        for step in &mut job.steps {
            step.impact = Impact::Harmless;
            step.retry = step.retry.take().map(|own| rules.retry(own));
        }
        let roster = Roster::new(vec![Member::new(pod, "")]);
        let target = TargetId { key: TargetKey::default(), uid: String::new() };
        let plan = Plan::new(target, Vec::new(), true, vec![(job, roster)], usize::MAX)?;
        let now = Timestamp::now();
        let mut ledger = Ledger::blank(pod, 0);
        ledger.run = Some(Run { part: Part::Work, values, ..Run::new(Arc::new(plan), now) });
        let task = TaskState {
            has_finalizer: true,
            recalled: Recalled::Started { sequence: 0 },
            stored: Stored::Ledger(Box::new(ledger)),
            id: TaskId { uid: pod.to_owned(), ..TaskId::default() },
            created: now,
            policy: Ok(rules),
            ..TaskState::default()
        };
        Ok(Self { now, task, rounds: 0 })
    }

    pub fn run(&self) -> Option<&Run> {
        self.task.run()
    }

    /// Lets time pass until a handler is to be called. `None` once the pod has ended or is held for good.
    pub fn next_call(&mut self) -> Option<Call> {
        while self.rounds < ROUNDS && !self.is_held_for_good() {
            self.rounds += 1;
            let target = TargetView { confirmed: self.now, ..TargetView::default() };
            let mut round = plan(&Snapshot {
                now: self.now,
                draining: false,
                writer: "",
                target_name: "the target",
                target: &TargetState::Present(target),
                claim: &ClaimView::default(),
                tasks: vec![&self.task],
            });
            let mut decision = round.tasks.pop()?;
            let writes = decision.ledger.is_some();
            self.task.commit(&mut decision);
            self.run().filter(|run| run.part == Part::Work)?;
            match decision.calls.pop() {
                Some(call) => return Some(call),
                None if writes => {}
                None => self.now = round.wake?,
            }
        }
        None
    }

    pub fn deliver(&mut self, id: CallId, reply: Reply) {
        self.task.memory.deliver(id, reply, self.now);
    }

    fn is_held_for_good(&self) -> bool {
        let has_timeout = self.task.policy_in_force().gate_timeout.is_some();
        self.task.memory.wait.as_ref().is_some_and(|wait| {
            matches!(wait.reason, Reason::GuardClosed | Reason::GateError | Reason::Refused)
                && !has_timeout
                && after(wait.since, PATIENCE) <= self.now
        })
    }
}
