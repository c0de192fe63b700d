use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_tasks_core::ledger::Scope;

use super::{Attempt, OnTarget, Outcome, PodExecutor, TargetExecutor};
use crate::runtime::timeout;
use crate::{Error, Handle, Impact, Result, Work};

/// Picks one of two executors for each pod, for servers of mixed versions.
///
/// The question is asked before each start and must have no effect. Its errors are retried, unless
/// they are terminal. A handle records which of the two executors made it. The step is as
/// disruptive as the more disruptive of the two. After a crash during a start, the work counts as not
/// begun only if both executors say so.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube::ResourceExt;
/// use kube_tasks::{Attempt, Choose, Work};
/// # let polled = |_: Pod, _: Attempt| async { Ok(()) };
/// # let blocking = polled;
///
/// let has_job_api = |pod: Pod| async move { Ok(pod.labels().contains_key("v2")) };
/// let work = Work::per_pod(Choose::new(has_job_api, polled, blocking));
/// ```
#[must_use]
pub struct Choose<F> {
    question: F,
    yes: Box<dyn PodExecutor>,
    no: Box<dyn PodExecutor>,
}

impl Choose<()> {
    /// The same for [work on the target](Work::once), such as a [`Delegate`](super::Delegate).
    pub fn once<Fut>(
        question: impl Fn() -> Fut + Send + Sync + 'static,
        yes: impl TargetExecutor,
        no: impl TargetExecutor,
    ) -> Work
    where
        Fut: Future<Output = Result<bool>> + Send,
    {
        Work::new(Scope::Target, Choose::new(move |_| question(), OnTarget(yes), OnTarget(no)))
    }
}

impl<F, Fut> Choose<F>
where
    F: Fn(Pod) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<bool>> + Send,
{
    /// Uses `yes` for the pods for which `question` says true, and `no` for the rest.
    pub fn new(question: F, yes: impl PodExecutor, no: impl PodExecutor) -> Self {
        Self { question, yes: Box::new(yes), no: Box::new(no) }
    }

    async fn ask(&self, pod: &Pod, attempt: &Attempt) -> Result<Arm<'_>> {
        let answer = timeout::within(attempt.call_timeout, (self.question)(pod.clone())).await;
        Ok(self.arm(answer.map_err(Error::before_effect)?))
    }

    fn arm(&self, yes: bool) -> Arm<'_> {
        if yes { Arm(&*self.yes, "") } else { Arm(&*self.no, SECOND) }
    }

    fn maker(&self, handle: &Handle) -> (Arm<'_>, Handle) {
        match (handle.id().strip_prefix(SECOND), handle.id().strip_prefix(ESCAPE)) {
            (Some(id), _) => (Arm(&*self.no, SECOND), handle.with_id(id)),
            (_, id) => (Arm(&*self.yes, ""), handle.with_id(id.unwrap_or(handle.id()))),
        }
    }
}

/// Handles of the first executor stay as they are, since status may show them to people.
const SECOND: &str = "~2";
const ESCAPE: &str = "~1";

/// An executor, and what its handles start with.
struct Arm<'a>(&'a dyn PodExecutor, &'static str);

impl Arm<'_> {
    fn mark(&self, outcome: Outcome) -> Outcome {
        let marked = |handle: Handle| {
            let escapes = self.1.is_empty() && handle.id().starts_with('~');
            handle.with_id(format!("{}{}", if escapes { ESCAPE } else { self.1 }, handle.id()))
        };
        match outcome {
            Outcome::Running(handle) => Outcome::Running(marked(handle)),
            Outcome::Stuck(handle, why) => Outcome::Stuck(marked(handle), why),
            over => over,
        }
    }
}

#[async_trait]
impl<F, Fut> PodExecutor for Choose<F>
where
    F: Fn(Pod) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<bool>> + Send,
{
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let arm = self.ask(pod, attempt).await?;
        Ok(arm.mark(arm.0.start(pod, attempt).await?))
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let (arm, handle) = self.maker(handle);
        Ok(arm.mark(arm.0.poll(pod, attempt, &handle).await?))
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let (arm, handle) = self.maker(handle);
        Ok(arm.mark(arm.0.cancel(pod, attempt, &handle).await?))
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let arm = self.ask(pod, attempt).await?;
        let found = arm.0.recover(pod, attempt).await?;
        if !matches!(found, Outcome::NotStarted(_)) {
            return Ok(arm.mark(found));
        }
        // The question may have had another answer at the start.
        let other = self.arm(!arm.1.is_empty());
        let found = other.0.recover(pod, attempt).await;
        Ok(other.mark(found.unwrap_or_else(|error| Outcome::Lost(error.to_string()))))
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        self.yes.validate(pod).or_else(|_| self.no.validate(pod))
    }

    fn impact(&self) -> Impact {
        match (self.yes.impact(), self.no.impact()) {
            // The other may need the pod that has the name now, which a restart does not.
            (yes, no) if yes != no && yes.max(no) == Impact::Restarts => Impact::Replaces,
            (yes, no) => yes.max(no),
        }
    }

    fn ignores_disruption_budgets(&self) -> bool {
        self.yes.ignores_disruption_budgets() || self.no.ignores_disruption_budgets()
    }

    fn rules(&self) -> Vec<PolicyRule> {
        [self.yes.rules(), self.no.rules()].concat()
    }
}

crate::runtime::debug_fields!(Choose<F>, |_| {});

#[test]
fn stuck_work_stays_with_the_executor_that_began_it() {
    let stuck = Outcome::Stuck(Handle::new("job"), "no node fits".to_owned());
    let marked = Arm(&crate::Restart::new(), SECOND).mark(stuck);
    assert!(matches!(marked, Outcome::Stuck(handle, _) if handle.id() == "~2job"));
}
