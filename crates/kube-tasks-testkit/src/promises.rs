//! Checks the engine's promises from outside.

mod census;
mod cleanup;
mod disruptions;
mod effects;
mod ledgers;
mod outages;
mod overlap;
mod pools;
mod requests;
mod silence;
#[cfg(test)]
mod tests;
mod verdict;
mod witness;
mod workloads;
mod world;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cleanup::Debt;
use disruptions::Disruption;
pub use effects::Effect;
use futures::FutureExt;
use jiff::Timestamp;
use kube::Client;
use ledgers::History;
use overlap::Pair;
use serde_json::Value;
use world::World;

use crate::background::Service;
use crate::node::{Kubelet, Servers};
use crate::proxy::lock;
use crate::{Error, Namespace, Proxy, Request, Result};

/// The engine acts on live reads for five seconds, so it may miss what is younger than this.
const EXCUSE: Duration = Duration::from_secs(6);
/// Status is up to ten seconds behind, and a busy machine needs some more.
const STATUS_LAG: Duration = Duration::from_secs(15);

/// Checks an operator after every write that it makes through a [`Proxy`], and at every effect that
/// a receiver reports.
///
/// It watches the cluster itself, past the proxy, to know which pods are down and which targets
/// are frozen, and asks the simulated node which pods really serve. It reads ledgers from the default annotation store. Limits and waits are checked
/// for a task that has the ready-made spec and status, while its policy is not overridden by
/// annotation. Clones share it.
///
/// ```no_run
/// use kube_tasks_testkit::{Cluster, Promises};
///
/// # async fn example(attempt_key: &str) -> kube_tasks_testkit::Result<()> {
/// let cluster = Cluster::shared().await?;
/// let (namespace, proxy) = (cluster.namespace("checked").await?, cluster.proxy().await?);
/// let promises = Promises::check(&proxy, [&namespace]).expect_effects();
/// // In the handler, or in the server that it calls:
/// promises.effect(attempt_key).succeed();
/// // When the test is over:
/// promises.kept()
/// # }
/// ```
///
/// For polled work, keep the [`Effect`] outside the operator from `start` until a poll sees the
/// end, since dropping it reports a failure.
///
/// # What it checks
///
/// The checker watches the cluster itself, bypassing the proxy, and shares none of the engine's
/// logic for deciding what is allowed. It resolves a target to its StatefulSets, Deployments and
/// DaemonSets, by owner and UID, and adds up what each of them lacks. So a spare pod of one hides
/// nothing in another.
///
/// A pod is down if it is missing from its workload, is terminating, is not Ready, or has been
/// Ready for less than `minReadySeconds`. A pod that a task has taken out is also down for as long
/// as the simulated node knows that it does not serve, however Ready it looks. A task has taken a
/// pod out if it stopped serving while an `Effect` of disruptive work on it was held, or if it is
/// starting up in place of one that a task removed.
///
/// | It reports | When |
/// |---|---|
/// | An exceeded `maxUnavailable` | Disruptive work evicts or deletes a serving pod at any step, or reports an effect at its first step, while `maxUnavailable` other pods are down for any cause. That includes the work of tasks whose targets overlap. With shards it counts the pods that have, or last had, the same label. |
/// | A gap in a Deployment | It evicts or deletes a serving pod of a Deployment whose strategy lets no pod be down, and leaves fewer serving pods than replicas. A pod that the Deployment owns directly counts as one of its pods. |
/// | A pod that cannot return | It evicts or deletes a Ready pod of an `OrderedReady` set while a lower ordinal is down, and not by its own work. Or it removes a DaemonSet's Ready pod from a node with a taint that the pod does not tolerate. |
/// | Lost exclusivity | A task runs beside an exclusive one, and their targets share a workload, as `sts/db` and `app=db` do |
/// | A pool that is passed | A member runs beside `maxRunning` others, starts before an older member of a lower wave has ended, or gets a place after the pool should have stopped |
/// | An ignored freeze | Its first step on a pod takes effect while the target, or any workload of a selector, is frozen |
/// | Cleanup that is lost | A pod that has begun, and still exists, is let go before its cleanup has worked, and the task does not name it |
/// | A silent wait | An admitted task has not ended, has no attempt under way, and shows no wait for `timeouts.call` and 15 seconds more |
///
/// The engine trusts a live read for five seconds. So a freeze, a taint, or a pod that others took
/// down, counts only if the API server showed it from six seconds before the attempt's intent was
/// stored until the effect. A pod that a task has evicted or deleted counts at once, until its
/// successor is available and serves. The exception is a pod that is still Ready after its probe
/// should have failed, as when the node cannot reach the API server.
///
/// The timer for a silent wait is reset while nobody watches the task's kind through the proxy, and
/// while requests for the task fail. It is paused while a request or a watch is held up.
///
/// The checker has these limits:
///
/// - It reads only the default ledger store.
/// - It checks `maxInFlight`, zones, `maxUnavailable` and silent waits only for runs and for tasks
///   that use `TaskSpec` and `TaskStatus`, and the first three only until the task is edited. It
///   reads a pool from `spec.pool`.
/// - Its watches begin when the first disruptive task on a namespace is admitted, and again after
///   the API server restarts. It presumes that all was well before then.
/// - For a custom target, it counts only the pods that are in the task's plan or that tasks have
///   removed. It uses Kubernetes' definition of available, and not the target's own.
/// - Of a controller that is none of the three, it counts only the planned pods that exist, and
///   does not miss one that is gone.
/// - On the real node it knows only what the pods' status says.
/// - For the tenth promise, least privilege, it checks only which namespaces are written to.
#[derive(Clone)]
#[must_use = "only `kept` or `violations` gives its verdict"]
pub struct Promises(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    namespaces: BTreeSet<String>,
    expects_effects: bool,
    /// By UID.
    tasks: HashMap<String, History>,
    pools: pools::Pools,
    violations: Vec<Violation>,
    excuse: Duration,
    status_lag: Duration,
    /// Goes past the proxy.
    client: Option<Client>,
    world: World,
    /// The simulated node, if there is one, and what it knows.
    kubelet: Option<Arc<Kubelet>>,
    servers: Servers,
    /// Those that have yet to be judged.
    pairs: Vec<Pair>,
    debts: Vec<Debt>,
    /// The recent evictions and deletions of all tasks.
    removals: Vec<Disruption>,
    services: Vec<Service>,
}

/// What the engine guarantees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Promise {
    /// Each effect has an intent of its own in the ledger.
    IntentBeforeEffect,
    /// A pod succeeds only if its work did, or a person said so.
    NoInventedSuccess,
    /// What has ended stays as it is, and work that is not repeatable takes effect once.
    FinishedStaysFinished,
    /// The plan never changes.
    PlanIsFixed,
    /// Exclusivity, pods in flight, one zone at a time, `maxUnavailable` in each shard, a target's
    /// freeze, each workload's own rules for replacing a pod, and a pool's size, waves and stop.
    LimitsHold,
    /// A ledger is its task's own, writes are conditional, and deletions name a UID.
    IdentityIsTheUid,
    /// A task that needs a person, or has no attempt under way, says why.
    NoSilentWaiting,
    /// A task that fails for bad input has not started.
    BadInputFailsAtOnce,
    /// The ledger and the status stay within their sizes.
    Bounded,
    /// Nothing is written outside the given namespaces, but the Leases of the leader and of pools.
    LeastPrivilege,
    /// A pod whose work has begun gets its cleanup, or the task's end names it as still owing that.
    PreparedIsUndone,
}

/// A promise that was broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which one.
    pub promise: Promise,
    /// How, and by which task.
    pub message: String,
}

impl Promises {
    /// Starts to check what passes `proxy`, for an operator that should keep to `namespaces`.
    /// A proxy has one checker, so this takes the place of any earlier one.
    pub fn check<'a>(proxy: &Proxy, namespaces: impl IntoIterator<Item = &'a Namespace>) -> Self {
        let namespaces: Vec<_> = namespaces.into_iter().collect();
        let kubelet = namespaces.iter().find_map(|namespace| namespace.kubelet.clone());
        let this = Self(Arc::new(Mutex::new(State {
            servers: kubelet.as_ref().map(|it| it.servers.clone()).unwrap_or_default(),
            kubelet,
            namespaces: namespaces.into_iter().map(|it| it.name().to_owned()).collect(),
            excuse: EXCUSE,
            status_lag: STATUS_LAG,
            client: Some(proxy.bypass()),
            ..State::default()
        })));
        lock(&this.0).spawn(silence::listen(Arc::downgrade(&this.0), proxy.line()));
        let checker = this.clone();
        proxy.observe(move |request, arrived, stored| {
            checker.written(&request, &stored);
            checker.clone().follow_up(&request, arrived, &stored).boxed()
        });
        this
    }

    /// Declares that every pod's work reports an [`effect`](Self::effect), so that a success
    /// without one is a violation.
    pub fn expect_effects(self) -> Self {
        lock(&self.0).expects_effects = true;
        self
    }

    /// All that were broken so far.
    pub fn violations(&self) -> Vec<Violation> {
        lock(&self.0).violations.clone()
    }

    /// An error if a promise was broken, or if no ledger has been seen at all.
    pub fn kept(&self) -> Result<()> {
        let state = lock(&self.0);
        match &state.violations[..] {
            [] if state.tasks.is_empty() => Err(Error::NothingChecked),
            [] => Ok(()),
            broken => Err(Error::Broken { violations: broken.to_vec() }),
        }
    }

    /// `stored` is the API server's reply to a write that it applied.
    fn written(&self, request: &Request, stored: &Value) {
        let mut state = lock(&self.0);
        state.check_task(&ledgers::as_task(stored));
        state.check_request(request, stored);
        state.note_address(request, stored);
        state.note_resumption(stored);
    }

    /// The checks of a write that need the cluster. Its reply waits for them.
    fn follow_up(
        self,
        request: &Request,
        arrived: Timestamp,
        stored: &Value,
    ) -> impl Future<Output = ()> + use<> {
        let pairs = std::mem::take(&mut lock(&self.0).pairs);
        let debts = std::mem::take(&mut lock(&self.0).debts);
        let sources = self.watch_targets(stored, &pairs);
        let removal = lock(&self.0).note_removal(request, arrived);
        async move {
            self.await_records(&sources).await;
            pairs.iter().for_each(|pair| lock(&self.0).check_pair(pair));
            for debt in debts {
                self.judge_debt(debt).await;
            }
            if let Some(removal) = removal {
                self.judge(removal).await;
            }
        }
    }
}

impl State {
    /// Runs `work` for as long as the checker lives.
    fn spawn(&mut self, work: impl Future<Output = ()> + Send + 'static) {
        // This cannot fail, since the proxy already runs on the same runtime.
        self.services.extend(Service::spawn(work));
    }

    fn require(&mut self, promise: Promise, holds: bool, message: impl FnOnce() -> String) {
        self.violations.extend((!holds).then(|| Violation { promise, message: message() }));
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.message)
    }
}

impl fmt::Debug for Promises {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Promises").field("violations", &self.violations()).finish_non_exhaustive()
    }
}
