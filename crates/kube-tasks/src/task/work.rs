mod step;
#[cfg(test)]
mod tests;
mod upgrade;

use crate::task::output::RESULT_BYTES;
use crate::task::roles::{self, LastIf, Question};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Client;
use kube_tasks_core::ledger::{JobPlan, Role, Scope};
use kube_tasks_core::planner::draft::Needy;
use kube_tasks_core::time::millis;
use kube_tasks_core::{value_key, well_known};

use self::step::Step;
use crate::choosers::Chooser;
use crate::executors::{Impact, TargetExecutor};
use crate::task::executor::{AttemptTarget, AwaitSuccessor, OnTarget};
use crate::task::selection::Selection;
use crate::{Attempt, Candidates, Error, Guard, PodExecutor, Result, RetryPolicy, ValueKey};

pub(crate) const RESULT: ValueKey<String> =
    ValueKey::per_shard(well_known::RESULT).max_bytes(RESULT_BYTES);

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
    steps: Vec<Step>,
    cleanup: Vec<Step>,
    choosers: Vec<Arc<dyn Chooser>>,
    /// All of the plan that does not follow from the steps.
    limits: JobPlan,
    ignores_budgets: bool,
    /// Why admission refuses it.
    flaw: Option<&'static str>,
}

/// # Steps and their order
impl Work {
    /// Runs `executor` on each pod. The work is as disruptive as [the executor
    /// says](PodExecutor::impact).
    pub fn per_pod(executor: impl PodExecutor) -> Self {
        Self::new(Scope::Pod, executor)
    }

    /// Runs `executor` on one StatefulSet at a time, and gives it the set's pod with the highest
    /// ordinal. That is for a [`RestartStatefulSet`](crate::executors::RestartStatefulSet) that is wrapped.
    pub fn per_set(executor: impl PodExecutor) -> Self {
        Self::new(Scope::Set, executor)
    }

    /// Runs `executor` once, for the whole target.
    pub fn once(executor: impl TargetExecutor) -> Self {
        Self::new(Scope::Target, OnTarget(executor))
    }

    /// Follows this work with `next` on each pod before the pod counts as done, as in drain,
    /// restart, verify. After a crash or a failure the sequence resumes at the step that it was in.
    ///
    /// The steps are bound to the pod that the first ran on. If somebody else replaces it, they start
    /// over if all that have run are repeatable, and otherwise the pod fails.
    ///
    /// Each step keeps its own repeatability, timeout and retry policy. One that has no timeout gets
    /// the longest of the sequence or an hour, and one that has no retry policy gets the first.
    ///
    /// If any step is disruptive, `maxUnavailable` is checked before the first step, and again before
    /// each disruptive one while the pod is Ready. The sequence is a repair if either part is, and
    /// stops on a failure if either part does. It takes the lower `max_in_flight`. A pause lets a pod
    /// finish its sequence; a cancel does not.
    ///
    /// | What happens between two steps | Then |
    /// |---|---|
    /// | Somebody else replaces the pod, and the steps that ran on it are all repeatable | They start over on the new pod |
    /// | Somebody else replaces the pod, and one of them is not | The pod fails, and its cleanup runs |
    /// | Somebody else replaces the pod, and the next step is its restart | That counts as the restart |
    /// | The pod loses the target's labels, as when a drain takes it out of a Service | Its steps and its cleanup still reach it. It is not available until it has the labels again. |
    /// | The pod is gone for good, as a Deployment's is once it is deleted | Its cleanup is still called, but is waived if it fails for lack of the pod. The errors of the built-in executors and of `pod_address` say so. |
    pub fn then(mut self, mut next: Self) -> Self {
        self.join(&mut next);
        if let Some(selection) = next.steps.first_mut().and_then(|it| it.guards.selection.take()) {
            self = self.selecting(selection);
        }
        if let Some((first, later)) = self.steps.first_mut().zip(next.steps.first_mut()) {
            first.guards.conditions.append(&mut later.guards.conditions);
        }
        next.cleanup.iter_mut().for_each(|step| step.undoes += self.steps.len());
        self.steps.extend(next.steps);
        // What was prepared last is undone first.
        self.cleanup.splice(..0, next.cleanup);
        self.limits.merge_limits(next.limits);
        self
    }

    /// Runs `cleanup` on each pod where the steps so far have begun, however the pod's work ends: in success, failure,
    /// a timeout, a skip, a cancel or the task's deletion, and across any crash.
    ///
    /// The pod keeps its slot until then, and counts as down if the work is disruptive. While the
    /// outcome of the work is unknown the cleanup waits, since the work may still run.
    ///
    /// **Cleanup must be safe to repeat**, and safe when there is nothing to undo. It may find its
    /// pod gone or not Ready. If the pod is gone for good, an error that says so waives the cleanup, as
    /// those of the built-in executors and of [`pod_address`](crate::pods::pod_address) do.
    /// [`Attempt::work_outcome`] tells it how the work ended. It is tried again after any error, each
    /// step for `timeouts.cleanup`. If it is given up, the task stops, and status and a warning name the
    /// pod that still owes it. After disruptive work that pod is left out.
    ///
    /// All cleanup runs after the last step of the whole sequence, and before the pod settles. It
    /// covers all the work that it is called on, so an outer one runs after those inside it.
    ///
    /// | Work | Cleanup |
    /// |---|---|
    /// | `a.finally(x).then(b.finally(y))` | `y` and then `x`. A pod that fails in `a` gets only `x`. |
    /// | `a.finally(x).then(b).finally(y)` | `x` and then `y`, since `y` covers everything before it |
    ///
    /// Its attempts have the work's timeout unless it sets one. No other limit applies to it.
    ///
    /// A repeatable step that a crash cut short runs again under the same key, and the cleanup
    /// follows the end of that repeat. The receiver must not let the first try land later. If the task
    /// was cancelled meanwhile, nothing is repeated: the cleanup runs after `timeouts.grace`, and
    /// after disruptive work the pod is left out.
    ///
    /// No brake, window, gate or budget holds a cleanup, and it cannot be disruptive or have a
    /// guard. If its last error leaves open whether it still runs, the pod keeps its slot for
    /// `timeouts.grace` more. Once a cleanup is given up, its remaining steps do not run. After
    /// work that is not disruptive other tasks then start as usual, so freeze the target if they
    /// must not.
    ///
    /// A first step that has failed may have got half way, so its pod counts as down until its
    /// retry. That retry obeys the gate and the brakes like any other.
    pub fn finally(self, cleanup: Self) -> Self {
        self.with_cleanup(cleanup, Role::Finally)
    }

    /// Like [`finally`](Self::finally), but not after a success.
    pub fn on_failure(self, cleanup: Self) -> Self {
        self.with_cleanup(cleanup, Role::OnFailure)
    }
}

/// # One step, or every step so far
///
/// Call these on a step before you join it with [`then`](Self::then), to leave the others as they are.
impl Work {
    /// Guards the first step: asks `guard` before every try of it, also after a refusal or a crash.
    ///
    /// It gets the pod as the API server has it now, and must have no effect. Its [`Attempt`] serves
    /// only to read values and pods. An error makes the pod wait. If the step cannot start within
    /// five seconds of the answer, the guard is asked again. With several guards, all must say go.
    ///
    /// The [front page](crate) has an example.
    pub fn guard<Fut>(mut self, guard: impl Fn(Pod, Attempt) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<Guard>> + Send + 'static,
    {
        if let Some(first) = self.steps.first_mut() {
            first.guards.push(guard);
        }
        self
    }

    /// Marks the last step as one that makes its pod go. A StatefulSet or your own controller creates a
    /// successor of the same name.
    ///
    /// The step is then treated as a [`Restart`](crate::Restart) is. It is disruptive, its handle
    /// outlives the pod, and after its executor has succeeded it is not over until the successor is
    /// available. If its end was not seen and the pod is gone, it counts as having worked.
    pub fn replaces_pod(mut self) -> Self {
        if let Some(last) = self.steps.last_mut() {
            last.executor = Arc::new(AwaitSuccessor(last.executor.clone()));
            last.impact = last.executor.impact();
        }
        self
    }

    /// Keeps the last line of the last step's standard output as the task's [result](crate::Progress::result),
    /// such as a backup's name. Status shows it among the values, and a schedule in its `lastResult`.
    ///
    /// Only a success sets it, blank lines do not count, and it is cut to 254 bytes. Each shard has one, which
    /// its last pod decides. Whoever can read the task can read it.
    pub fn last_line_as_result(mut self) -> Self {
        if let Some(last) = self.steps.last_mut() {
            last.keeps_last_line = true;
        }
        self.stores(RESULT)
    }

    /// Names every step so far that has no name yet, in at most 63 bytes. Status shows it for a pod
    /// that is in that step, or has failed in it.
    ///
    /// A task finds its steps by their names after an upgrade of your operator, so keep the names.
    ///
    /// A step without a name is found by the type of its executor, and then by its place. Closures
    /// in one function have the same type, so they must keep their order and their number.
    ///
    /// | The new version | A task that is under way |
    /// |---|---|
    /// | Adds a step, a cleanup, a guard or a chooser | Goes without it |
    /// | Puts the steps in another order | Keeps its own order |
    /// | Removes or renames a step, or makes a harmless one disruptive | Starts no further pod. A pod that reaches that step fails, and its cleanup runs. |
    /// | Renames or replaces a cleanup | Runs the new cleanup in its place |
    pub fn named(mut self, name: &str) -> Self {
        for step in &mut self.steps {
            step.name.get_or_insert_with(|| name.to_owned());
        }
        self
    }

    /// Marks every step so far as idempotent: running it twice, even concurrently, does no harm. If
    /// its result was not seen, as after a crash, it runs again instead of waiting for a person.
    pub fn repeatable(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.repeatable = true);
        self
    }

    /// Marks every step so far as long work, which stores [checkpoints](Attempt::checkpoint) and goes on
    /// from the last. That makes it [repeatable](Self::repeatable), since what came after the last
    /// checkpoint that was stored is done again.
    ///
    /// A checkpoint that has moved restarts the attempt's timeout, and gives the step all its retries back.
    /// A pause, a freeze or the end of a window stops the step at its next checkpoint, and it goes on
    /// afterwards. A run's new key ends it there, unless other steps follow.
    ///
    /// ```
    /// use kube_tasks::{Attempt, Result, Work};
    /// # async fn move_slot(_: u64) -> Result<()> { Ok(()) }
    ///
    /// async fn rebalance(attempt: Attempt) -> Result<()> {
    ///     for slot in attempt.last_checkpoint()?.unwrap_or(0)..256 {
    ///         move_slot(slot).await?;
    ///         attempt.progress(slot + 1, 256);
    ///         attempt.checkpoint(&(slot + 1))?;
    ///     }
    ///     Ok(())
    /// }
    ///
    /// let work = Work::once(rebalance).resumable();
    /// ```
    pub fn resumable(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.resumable = true);
        self.repeatable()
    }

    /// Marks every step so far as taking its pod out of service, except those that follow a restart.
    ///
    /// Such a step starts only within `maxUnavailable` and the pod's PodDisruptionBudget.
    /// The pod is out until it has [settled](Self::settle) and the gate is open.
    ///
    /// Leave out a step that puts the pod back into service, or it will wait while another pod is down.
    pub fn disruptive(mut self) -> Self {
        let last = self.steps.iter().rposition(|step| step.impact >= Impact::Restarts);
        for step in self.steps.iter_mut().take(last.map_or(usize::MAX, |last| last + 1)) {
            step.impact = step.impact.max(Impact::Disrupts);
        }
        self
    }

    /// Limits each attempt of every step so far, unless the task says otherwise. The default is an hour.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.limits.attempt_timeout_ms = Some(millis(timeout));
        self.steps.iter_mut().for_each(|step| step.attempt_timeout_ms = Some(millis(timeout)));
        self
    }

    /// Says how every step so far is retried, unless the task says otherwise.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.limits.retry = policy.into();
        self.steps.iter_mut().for_each(|step| step.retry = Some(self.limits.retry.clone()));
        self
    }
}

/// # The whole job
///
/// These hold for the whole sequence, on whichever of its parts you call them.
impl Work {
    /// Has `chooser` pick the whole job's next pod whenever a slot is free. The job's pods stay those that were
    /// planned, and zones, `maxUnavailable` and the gate still apply. Several choosers are asked in
    /// turn, each on the result of the one before.
    ///
    /// The canaries are the first pods that are picked. A dry run shows the order of that moment.
    ///
    /// Before a pod starts, the engine asks the gate, then the chooser once more, and then the
    /// first step's guard. A pod that is deferred by then does not start. It is asked about again
    /// after each refusal, and gives its slot up if it is deferred before its first effect. Once a
    /// try may have had an effect, only a guard can hold the pod.
    ///
    /// If every pending pod is deferred, the task waits with the reason `PodsDeferred`, up to
    /// `timeouts.gate`. The chooser is then asked again at least every ten seconds. A pod costs two
    /// questions or more. Each puts a mark on one pod, which proves the cache current. With up to
    /// eight pods, or for read-only work, it lists the pods instead.
    pub fn choose_with(mut self, chooser: impl Chooser) -> Self {
        self.choosers.push(Arc::new(chooser));
        self
    }

    /// Takes the pods of which `is_last` says yes after all others of the whole job, as for a leader. Pods
    /// are asked before each start, so the order follows a role that moves.
    ///
    /// An error is not a "no": the pod waits, and so do those that go last. All pods wait while no pod of
    /// their shard says yes, since any of them may be about to. Each question has ten seconds.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube_tasks::{Restart, Result};
    /// # async fn is_leader(_: Pod, _: kube::Client) -> Result<bool> { Ok(true) }
    ///
    /// let work = Restart::new().work().last_if(is_leader);
    /// ```
    pub fn last_if<Fut>(self, is_last: impl Fn(Pod, Client) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<bool>> + Send + 'static,
    {
        self.choose_with(LastIf::new(Question::new(is_last)))
    }

    /// Runs the whole job only on the pods of which `is_wanted` says yes when their turn comes, and skips
    /// the others. The job fails if that leaves none.
    ///
    /// An error is not a "no": the pod waits. With [`on_one_pod`](Self::on_one_pod), another pod
    /// that says yes is taken in its place. Each question has ten seconds. A pod is asked again
    /// before a retry, and if its repeatable work has failed, a no then leaves it failed.
    pub fn only_if<Fut>(
        mut self,
        is_wanted: impl Fn(Pod, Client) -> Fut + Send + Sync + 'static,
    ) -> Self
    where
        Fut: Future<Output = Result<bool>> + Send + 'static,
    {
        if let Some(first) = self.steps.first_mut() {
            first.guards.conditions.push(Question::new(is_wanted));
        }
        self
    }

    /// Says that the whole job changes nothing, as a query does. Call it last, since a sequence is read-only
    /// only if all of its parts and its cleanup are. Disruptive work is then refused.
    ///
    /// The job takes pods that are not Ready too, and goes on after a pod has failed, unless the task has a
    /// `stopAfterFailures`. A task whose jobs are all read-only waits for no other task and no freeze, and
    /// holds up none.
    ///
    /// If an answer is lost, as when its pod restarts, that pod ends as `Unknown` at once, and the
    /// others go on. One that is not Ready and gives `only_if` no answer fails at once. The task's
    /// own pause, windows, gate and pool still apply.
    pub fn read_only(mut self) -> Self {
        self.limits.read_only = true;
        self
    }

    /// Runs the whole job on one pod only: the first in the order that is Ready and not deferred. If a guard or a
    /// step skips it, the next is taken, and if all are skipped the job fails. Status counts the job
    /// as one pod, and names that pod.
    ///
    /// With [shards](Self::shard_label) it runs on one pod of each, and fails if any got none. Unless the
    /// work is disruptive or [stops on a failure](Self::stop_on_failure), the others still get theirs.
    pub fn on_one_pod(mut self) -> Self {
        self.limits.one_pod = true;
        self
    }

    /// Splits the whole job into shards: the pods that have one value of this label. The task's
    /// `shardLabel` overrides it, and a pod of the job that lacks the label fails the task.
    ///
    /// `maxUnavailable`, the gate's answer, choosers and [`on_one_pod`](Self::on_one_pod) then hold within
    /// each shard, so a shard that is sick holds only itself. Shards go in parallel up to the task's
    /// `maxInFlight`, in which a disrupted pod counts until the gate has opened for its shard.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube_tasks::{Context, Gate, IntoCommand, Result, Roll, Task};
    /// # async fn is_in_sync(_: &Pod) -> Result<bool> { Ok(true) }
    ///
    /// async fn shard_is_in_sync<T: Task>(cx: Context<T>, _: (), _: Option<Pod>) -> Result<Gate> {
    ///     for pod in cx.shard_pods() {
    ///         if !is_in_sync(&pod).await? {
    ///             return Ok(Gate::wait("a replica is catching up"));
    ///         }
    ///     }
    ///     Ok(Gate::open())
    /// }
    ///
    /// # fn example<T: Task>(controller: kube_tasks::Controller<T>) {
    /// let roll = Roll::new().work().shard_label("example.com/shard");
    /// let controller = controller.command("roll", roll.with_gate(shard_is_in_sync));
    /// # }
    /// ```
    ///
    /// - A pod that is missing and has no name, as in a Deployment, counts in every shard unless
    ///   its workload's template has the label.
    /// - A shard that is sick holds only itself. The others go on, and the task waits for it at the
    ///   end. The timeout of its pod that is missing or not Ready runs only while no other shard is
    ///   at work, if that failure could stop the job.
    /// - A disrupted pod counts in `maxInFlight` until the gate has opened for its shard. So a bad
    ///   revision does not reach a pod of every shard.
    /// - A pod that is down, and whose shard cannot be told, counts against every shard.
    /// - A pod that is relabelled during the job counts in both shards. The gate of its planned
    ///   shard then sees the pods of both.
    /// - A pod that a PodDisruptionBudget refuses keeps its place in `maxInFlight`, so it can hold
    ///   the other shards.
    /// - An unknown outcome holds every shard, if a failure in its place could stop the job.
    /// - Two disruptive tasks that share a target by `Allow` count `maxUnavailable` over the whole
    ///   target.
    ///
    /// With [`on_one_pod`](Self::on_one_pod), a shard of which the job's `pods` have left no pod
    /// fails the job with `ShardsMissed`.
    pub fn shard_label(mut self, label: &str) -> Self {
        self.limits.shard_label = Some(label.to_owned());
        self
    }

    /// Caps the task's `maxInFlight` for the whole job. With 1, the pods keep their order even if one is not Ready.
    pub fn max_in_flight(mut self, pods: usize) -> Self {
        self.limits.max_in_flight = Some(pods.max(1));
        self
    }

    /// Stops the whole job at the first failed pod, whatever the task's `stopAfterFailures`.
    pub fn stop_on_failure(mut self) -> Self {
        self.limits.stop_on_failure = true;
        self
    }

    /// Lets the whole job start on a pod that is not Ready. Such a pod needs no room in
    /// `maxUnavailable`. Such pods go first, whatever the order and whichever are put last. The gate
    /// is still asked. A task that begins with a repair passes one that is waiting for a pod or a gate.
    pub fn repair(mut self) -> Self {
        self.limits.repair = true;
        self
    }

    /// Says, for the whole job, how long a pod must stay available after disruptive work before the next may go, unless the
    /// task's `settle` says otherwise.
    ///
    /// Ready lags the truth, so the default is the time that the pod's readiness probe can take to
    /// notice a failure, or 30 seconds without a probe. Pass zero if the work has better proof, such
    /// as a last step or a gate that asks the server itself.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use kube_tasks::{Attempt, Work};
    /// # let restart_server = |_: Pod, _: Attempt| async { Ok(()) };
    /// # let await_first_query = restart_server;
    /// let work = Work::per_pod(restart_server).disruptive()
    ///     .then(Work::per_pod(await_first_query).repeatable())
    ///     .settle(std::time::Duration::ZERO);
    /// ```
    pub fn settle(mut self, time: Duration) -> Self {
        self.limits.settle_ms = Some(millis(time));
        self
    }

    /// Lets the whole job pass PodDisruptionBudgets, so that its restarts delete their pods. That is
    /// for an operator which keeps a budget closed to hold node drains off. `maxUnavailable` still
    /// applies, and the budget still counts the pods that are out.
    pub fn ignore_disruption_budgets(mut self) -> Self {
        self.ignores_budgets = true;
        self
    }

    /// Reserves room for a value that any step or hook of the whole job may set. A job may
    /// have 16. Reading needs no declaration.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube_tasks::{Attempt, Result, ValueKey, Work};
    /// # async fn weight_of(_: &Pod) -> Result<u32> { Ok(1) }
    /// # async fn set_weight(_: &Pod, _: u32) -> Result<()> { Ok(()) }
    ///
    /// const WEIGHT: ValueKey<u32> = ValueKey::per_pod("weight");
    ///
    /// // A step of its own, so that the weight is stored before the drain changes it.
    /// async fn remember(pod: Pod, attempt: Attempt) -> Result<()> {
    ///     attempt.set_value(WEIGHT, &weight_of(&pod).await?)
    /// }
    /// async fn drain(pod: Pod, _: Attempt) -> Result<()> {
    ///     set_weight(&pod, 0).await
    /// }
    /// async fn restore(pod: Pod, attempt: Attempt) -> Result<()> {
    ///     let Some(weight) = attempt.value(WEIGHT)? else { return Ok(()) };
    ///     set_weight(&pod, weight).await
    /// }
    ///
    /// let work = Work::per_pod(remember).stores(WEIGHT).then(Work::per_pod(drain)).repeatable()
    ///     .finally(Work::per_pod(restore));
    /// ```
    pub fn stores<T>(mut self, key: ValueKey<T>) -> Self {
        self.limits.values.push(value_key::plan(key));
        self
    }
}

/// # What it declares
impl Work {
    /// Whether every step may run again after an end that was not seen. A restart or a roll is
    /// not repeatable: it looks up what has happened instead.
    pub fn is_repeatable(&self) -> bool {
        self.steps.iter().all(|step| step.repeatable)
    }

    /// The most that any step does to its pod.
    pub fn impact(&self) -> Impact {
        self.steps.iter().map(|step| step.impact).max().unwrap_or(Impact::Harmless)
    }

    /// Whether it may start on a pod that is not Ready.
    pub fn is_repair(&self) -> bool {
        self.limits.repair
    }

    /// Whether it has a `finally` or an `on_failure`.
    pub fn has_cleanup(&self) -> bool {
        !self.cleanup.is_empty()
    }

    /// Its own cap on the pods in flight.
    pub fn in_flight_limit(&self) -> Option<usize> {
        self.limits.max_in_flight
    }

    /// The rights that its executors declare.
    pub fn rules(&self) -> Vec<PolicyRule> {
        self.steps().flat_map(|step| step.executor.rules()).collect()
    }
}

impl Work {
    pub(crate) fn new(scope: Scope, executor: impl PodExecutor) -> Self {
        Self {
            steps: vec![Step::new(executor)],
            cleanup: Vec::new(),
            choosers: Vec::new(),
            limits: JobPlan { scope, ..JobPlan::default() },
            ignores_budgets: false,
            flaw: None,
        }
    }

    /// The steps of the work, then those of its cleanup.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().chain(&self.cleanup)
    }

    /// What the ledger is to hold of it.
    pub(crate) fn plan(&self) -> Result<JobPlan> {
        if let Some(flaw) = self.flaw {
            return Err(Error::terminal(flaw));
        }
        let is_alone = self.steps().count() == 1;
        let steps = self.steps().map(Step::plan).collect();
        let conditional = !self.conditions().is_empty();
        let live_order = !self.choosers.is_empty() || (conditional && self.limits.one_pod);
        let mut job = JobPlan { steps, live_order, conditional, ..self.limits.clone() };
        if conditional && job.scope != Scope::Pod {
            return Err(Error::terminal("only work on single pods can have a condition"));
        }
        job.values.sort_by(|a, b| (&a.name, b.max_bytes).cmp(&(&b.name, a.max_bytes)));
        job.values.dedup_by(|a, b| (&a.name, a.lifetime) == (&b.name, b.lifetime));
        let is_plain = is_alone && !job.one_pod && job.steps.iter().all(|step| !step.guarded);
        let names = Vec::from_iter((0..job.steps.len()).map(|it| job.default_step_name(it)));
        for (step, name) in job.steps.iter_mut().zip(names) {
            if step.name.is_empty() && !is_plain {
                step.name = name;
            }
            step.attempt_timeout_ms.take_if(|own| Some(*own) == job.attempt_timeout_ms);
            step.retry.take_if(|own| *own == job.retry);
        }
        Ok(job)
    }

    pub(crate) async fn rank(&self, mut pods: Candidates) -> Result<Candidates> {
        for chooser in &self.choosers {
            pods = chooser.choose(pods).await?;
        }
        if self.limits.one_pod && !self.conditions().is_empty() {
            pods = roles::first_willing(pods, self.conditions()).await;
        }
        Ok(pods)
    }

    fn conditions(&self) -> &[Question] {
        self.steps.first().map_or(&[], |first| &first.guards.conditions)
    }

    /// Narrows the whole job to the pods that `selection` finds.
    pub(crate) fn selecting(mut self, selection: Arc<dyn Selection>) -> Self {
        if self.steps.first_mut().and_then(|it| it.guards.selection.replace(selection)).is_some() {
            self.flaw = Some("a job can have only one Roll or ScaleIn");
        }
        self
    }

    /// `None` if the work is for any pod.
    pub(crate) async fn needy_pods(
        &self,
        client: &Client,
        target: AttemptTarget,
    ) -> Result<Option<Needy>> {
        let selection = self.steps.first().and_then(|first| first.guards.selection.as_ref());
        let Some(selection) = selection else { return Ok(None) };
        selection.pods(client, &target).await.map(Some)
    }

    /// Puts `wrap` around each executor of its `on_failure`.
    pub(crate) fn wrap_on_failure<E: PodExecutor>(
        mut self,
        wrap: impl Fn(Arc<dyn PodExecutor>) -> E,
    ) -> Self {
        for step in self.cleanup.iter_mut().filter(|step| step.role == Role::OnFailure) {
            step.executor = Arc::new(wrap(step.executor.clone()));
        }
        self
    }

    /// Takes over what `other` says about the whole job.
    fn join(&mut self, other: &mut Self) {
        let mixed = "a sequence cannot mix work on pods, sets and the target";
        let mixed = (self.limits.scope != other.limits.scope).then_some(mixed);
        self.flaw = self.flaw.or(other.flaw).or(mixed);
        self.ignores_budgets |= other.ignores_budgets;
        self.choosers.append(&mut other.choosers);
    }

    fn with_cleanup(mut self, mut cleanup: Self, role: Role) -> Self {
        self.join(&mut cleanup);
        if cleanup.has_cleanup()
            || cleanup.impact() > Impact::Harmless
            || cleanup.steps.iter().any(|step| !step.guards.is_empty())
        {
            self.flaw = Some("cleanup cannot be disruptive, or have a guard or cleanup of its own");
        }
        self.limits.values.append(&mut cleanup.limits.values);
        self.limits.read_only &= cleanup.limits.read_only;
        cleanup.steps.iter_mut().for_each(|step| step.role = role);
        self.cleanup.extend(cleanup.steps);
        self
    }

    /// Whether its pods go out without room in their budgets.
    pub(crate) fn ignores_disruption_budgets(&self) -> bool {
        self.ignores_budgets || self.steps().any(|step| step.executor.ignores_disruption_budgets())
    }

    /// One executor that passes budgets does not make the others' evictions do so.
    pub(crate) fn never_evicts(&self) -> bool {
        self.ignores_budgets
    }
}

crate::runtime::debug_fields!(Work, |it| { steps: it.steps.len() });
