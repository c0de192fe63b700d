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
