use std::sync::Arc;
use std::time::Duration;

use kube_tasks_core::ledger::{JobPlan, Scope};
use kube_tasks_core::planner::Impact;

use crate::task::executor::OnTarget;
use crate::{PodExecutor, RetryPolicy, TargetExecutor};

/// What a job does, and how the engine may treat it.
///
/// By default work is not repeatable, does not count against `maxUnavailable`, and waits for each
/// pod to be Ready.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::{Attempt, Work};
///
/// let compact = |pod: Pod, _: Attempt| async move {
///     println!("compacting {:?}", pod.metadata.name);
///     Ok(())
/// };
/// let work = Work::per_pod(compact).repeatable().max_in_flight(2);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Work {
    pub(crate) steps: Vec<Arc<dyn PodExecutor>>,
    /// One for each step.
    pub(crate) impacts: Vec<Impact>,
    pub(crate) properties: JobPlan,
}

impl Work {
    pub(crate) fn new(scope: Scope, executor: impl PodExecutor) -> Self {
        let properties = JobPlan { scope, repeatable: vec![false], ..JobPlan::default() };
        Self { steps: vec![Arc::new(executor)], impacts: vec![Impact::Harmless], properties }
    }

    /// Makes the steps at least this disruptive, up to the last that replaces the pod if one does.
    pub(crate) fn with_impact(mut self, impact: Impact) -> Self {
        let last = self.impacts.iter().rposition(|&step| step >= Impact::Evicts);
        let marked = last.map_or(self.impacts.len(), |last| last + 1);
        self.impacts.iter_mut().take(marked).for_each(|step| *step = impact.max(*step));
        self.properties.disruptive = true;
        self
    }

    /// Runs `executor` on each pod.
    pub fn per_pod(executor: impl PodExecutor) -> Self {
        Self::new(Scope::Pod, executor)
    }

    /// Runs `executor` once, for the whole target.
    pub fn once(executor: impl TargetExecutor) -> Self {
        Self::new(Scope::Target, OnTarget(executor))
    }

    /// Follows this work with `next` on each pod before the pod counts as done, as in drain,
    /// restart, verify. After a crash or a failure the sequence resumes at the step that it was in.
    ///
    /// Each step keeps its own repeatability. If any is disruptive, `maxUnavailable` is checked
    /// before the first step, and again before each disruptive one while the pod is Ready. The
    /// sequence stops on a failure if either part does. It takes the lower `max_in_flight`, the
    /// longer timeout and the first retry policy that is not the default. It is a repair if its
    /// first step is. A pause lets a pod finish its sequence; a cancel does not.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use kube_tasks::{Attempt, Work};
    /// # let drain = |_: Pod, _: Attempt| async { Ok(()) };
    /// # let (upgrade, verify) = (drain, drain);
    /// let work = Work::per_pod(drain).repeatable()
    ///     .then(Work::per_pod(upgrade).disruptive())
    ///     .then(Work::per_pod(verify).repeatable());
    /// ```
    pub fn then(mut self, next: Self) -> Self {
        self.steps.extend(next.steps);
        self.impacts.extend(next.impacts);
        self.properties.append(next.properties);
        self
    }

    /// Declares the work idempotent: running it twice, even concurrently, does no harm. If its
    /// result was not seen, as after a crash, it runs again instead of waiting for a person.
    pub fn repeatable(mut self) -> Self {
        self.properties.repeatable.fill(true);
        self
    }

    /// The work takes its pod out of service, so it starts only within `maxUnavailable`.
    ///
    /// On a sequence this marks every step so far, except those that follow a restart or a
    /// replacement. Leave out one that puts the pod back into service, or it will wait while
    /// another pod is down.
    pub fn disruptive(self) -> Self {
        self.with_impact(Impact::Disrupts)
    }

    /// The work may start on a pod that is not Ready, and such a pod needs no room in
    /// `maxUnavailable`. Such pods go first, whatever the order. The gate is still asked.
    pub fn repair(mut self) -> Self {
        self.properties.repair = true;
        self
    }

    /// The first failed pod stops the job, whatever the task's `stopAfterFailures`.
    pub fn stop_on_failure(mut self) -> Self {
        self.properties.stop_on_failure = true;
        self
    }

    /// Caps the task's `maxInFlight`.
    pub fn max_in_flight(mut self, pods: usize) -> Self {
        self.properties.max_in_flight = Some(pods.max(1));
        self
    }

    /// How long one attempt may take, unless the task says otherwise. The default is an hour.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.properties.attempt_timeout_ms =
            Some(timeout.as_millis().try_into().unwrap_or(u64::MAX));
        self
    }

    /// How failed attempts are retried, unless the task says otherwise.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.properties.retry = policy.into();
        self
    }
}

crate::runtime::debug_fields!(Work, |it| { steps: it.steps.len() });

#[test]
fn a_sequence_keeps_the_limits_of_every_step() {
    let step = || Work::per_pod(crate::Restart);
    let strict = || step().max_in_flight(1).stop_on_failure().retry(RetryPolicy::never());
    let slow = || step().max_in_flight(5).attempt_timeout(Duration::from_hours(4));
    for work in [step().then(slow()).then(strict()), strict().then(slow()).then(step())] {
        let plan = work.properties;
        assert_eq!((plan.max_in_flight, plan.stop_on_failure), (Some(1), true));
        assert_eq!((plan.attempt_timeout_ms, plan.retry.retries()), (Some(4 * 3_600_000), 0));
    }
    let hasty = step().attempt_timeout(Duration::from_secs(1));
    assert_eq!(hasty.then(step()).properties.attempt_timeout_ms, None);
}

#[test]
fn a_sequence_is_marked_disruptive_up_to_its_restart() {
    let call = || Work::per_pod(|_, _| async { Ok(()) });
    let around = call().then(crate::Restart::work()).then(call()).disruptive();
    assert_eq!(around.impacts, [Impact::Disrupts, Impact::Evicts, Impact::Harmless]);
    assert_eq!(call().then(call()).disruptive().impacts, [Impact::Disrupts; 2]);
}
