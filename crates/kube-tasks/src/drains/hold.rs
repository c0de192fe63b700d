use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube_tasks_core::drain::RUN;

use crate::runs::DesiredRun;
use crate::{Policy, Result, TargetRef};

/// Which pods of an owner need a hand-over before they are evicted.
///
/// ```
/// use kube_tasks::{Policy, drains::Hold};
///
/// let hold = Hold::labelled("example.com/role", "primary")
///     .policy(Policy::default().shard_label("example.com/shard"))
///     .delay(std::time::Duration::from_secs(30));
/// ```
///
/// While the operator is down, new pods and labelled pods are still held. But the free budget does
/// not learn that a held pod has gone down, or that a Job's pod has joined it, and a pod that was
/// in its `release` stays in no budget. A role that is moved by a run whose work is not disruptive
/// counts as moved by somebody else.
#[derive(Clone)]
#[must_use]
pub struct Hold {
    /// `None` holds nothing.
    pub(crate) roles: Option<Roles>,
    pub(crate) target: Option<TargetRef>,
    pub(crate) policy: Policy,
    pub(crate) delay: Duration,
    pub(crate) interval: Duration,
}

pub(crate) type Ask = dyn Fn(Pod) -> BoxFuture<'static, Result<bool>> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Roles {
    Label(String, String),
    Asked(Arc<Ask>),
}

impl Hold {
    /// Holds the pods that have this label. The budgets select by it, so a new primary is held from the
    /// moment that it is labelled, even while the operator is down.
    ///
    /// The label may lag or never change, so it cannot confirm a hand-over. Your steps have to.
    pub fn labelled(key: &str, value: &str) -> Self {
        Self::of(Some(Roles::Label(key.trim().to_owned(), value.trim().to_owned())))
    }

    /// Holds each pod until `needs_hand_over` has said no, and again when it says yes, fails, or takes
    /// over five seconds. It is asked whenever a pod changes, at each [interval](Self::interval), and
    /// directly before a pod is moved. It must have no effect.
    ///
    /// A pod that has said no gets the label `kube-tasks.io/evictable`.
    pub fn asking<Fut>(needs_hand_over: impl Fn(Pod) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<bool>> + Send + 'static,
    {
        Self::of(Some(Roles::Asked(Arc::new(move |pod| needs_hand_over(pod).boxed()))))
    }

    /// Holds nothing, and removes the budgets and the labels of an earlier hold.
    pub fn off() -> Self {
        Self::of(None)
    }

    fn of(roles: Option<Roles>) -> Self {
        let (delay, interval) = (Duration::from_secs(15), Duration::from_secs(5));
        Self { roles, target: None, policy: Policy::default(), delay, interval }
            .policy(Policy::default())
    }

    /// By default the target has the owner's name. It must be in the owner's namespace.
    pub fn target(self, target: TargetRef) -> Self {
        Self { target: Some(target), ..self }
    }

    /// `maxUnavailable` and `shardLabel` shape the budgets and the run. The run also takes the zones,
    /// `settle`, the retries and the timeouts. Nothing that would put it off applies, such as a window,
    /// a pool or a canary, so the policy of your rolls will do.
    pub fn policy(self, policy: Policy) -> Self {
        let mut kept = Policy::default();
        kept.max_in_flight = Some(IntOrString::String("100%".to_owned()));
        kept.stop_after_failures = Some(0);
        kept.max_unavailable = policy.max_unavailable;
        kept.shard_label = policy.shard_label;
        kept.zone_policy = policy.zone_policy;
        kept.zone_label = policy.zone_label;
        kept.settle = policy.settle;
        kept.retries = policy.retries;
        kept.retry_delay = policy.retry_delay;
        kept.timeouts = policy.timeouts;
        Self { policy: kept, ..self }
    }

    /// How long a node must show a drain before a pod is moved, so that a cordon which is lifted in that
    /// time moves nothing. The default is 15 seconds. The cluster autoscaler gives up after two minutes.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// How often the pods are [asked](Self::asking) while none changes. A role that somebody else moves
    /// can go unnoticed for this long. The default is five seconds, and the least is one.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }

    pub(crate) fn run(&self, key: &str) -> DesiredRun {
        let run = DesiredRun::new(RUN, key).recurring().job(RUN).policy(self.policy.clone());
        self.target.clone().into_iter().fold(run, DesiredRun::target)
    }

    /// Functions cannot be compared.
    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        let same_roles = match (&self.roles, &other.roles) {
            (Some(Roles::Label(a, b)), Some(Roles::Label(c, d))) => (a, b) == (c, d),
            (Some(Roles::Asked(_)), Some(Roles::Asked(_))) | (None, None) => true,
            _ => false,
        };
        !same_roles
            || (&self.target, &self.policy, self.delay, self.interval)
                != (&other.target, &other.policy, other.delay, other.interval)
    }
}

crate::runtime::debug_fields!(Hold, |it| { target: it.target, delay: it.delay });
