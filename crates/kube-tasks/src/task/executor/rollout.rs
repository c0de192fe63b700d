use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{ListParams, Patch};
use kube::core::Expression;
use kube::{Api, ResourceExt};
use kube_tasks_core::ledger::Scope;
use kube_tasks_core::time::between;
use serde_json::json;

use super::pods::expired;
use super::successor::PATIENCE;
use super::{Attempt, Outcome, PodExecutor};
use crate::executors::{Handle, Impact};
use crate::pods::is_ready;
use crate::rbac::rule;
use crate::runtime::object::exactly;
use crate::runtime::timeout;
use crate::task::target::workload_spec;
use crate::{Error, Result, Target, Work};

/// Rolls the target's StatefulSets one at a time, by stamping their pod templates.
///
/// Kubernetes does the rolling, so **gates, brakes and budgets apply only between sets**. That holds
/// for PodDisruptionBudgets too. Prefer [`Restart`](super::Restart) unless the stamp
/// is wanted. A set is done when all its pods are of the new revision and available. The operator
/// needs `get` and `patch` on `statefulsets`. If you wrap it in an executor of your own, run that
/// with [`Work::per_set`].
///
/// ```
/// # fn example<T: kube_tasks::Task>() {
/// use kube_tasks::executors::RestartStatefulSet;
/// use kube_tasks::Controller;
///
/// let controller = Controller::<T>::new().command("roll", RestartStatefulSet::new().work());
/// # }
/// ```
#[derive(Clone, Debug, educe::Educe)]
#[educe(Default)]
#[must_use]
pub struct RestartStatefulSet {
    #[educe(Default = "kubectl.kubernetes.io/restartedAt")]
    annotation: String,
    all_at_once: bool,
    forced: bool,
}

impl RestartStatefulSet {
    /// Stamps the annotation that `kubectl rollout restart` does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stamps this annotation instead. Its value is the task's start time.
    pub fn annotation(self, key: impl Into<String>) -> Self {
        Self { annotation: key.into(), ..self }
    }

    /// Whether to delete all of a set's old pods once it is stamped, for a database that can lose
    /// a whole zone. The operator then needs `delete` on `pods`.
    pub fn all_at_once(self, all_at_once: bool) -> Self {
        Self { all_at_once, ..self }
    }

    /// Whether to roll a set however many pods are down.
    pub fn forced(self, forced: bool) -> Self {
        Self { forced, ..self }
    }

    /// Disruptive work that rolls each set once, within a day unless the task says otherwise.
    pub fn work(self) -> Work {
        let forced = self.forced;
        let work = Work::per_set(self).attempt_timeout(Duration::from_hours(24));
        if forced { work.repair() } else { work }
    }

    fn stamp_of<'a>(&self, set: &'a StatefulSet) -> Option<&'a String> {
        spec_of(set)?.template.metadata.as_ref()?.annotations.as_ref()?.get(&self.annotation)
    }

    /// The stamp that this attempt has put on the set, or a controller that had the task before us.
    fn own_stamp<'a>(&self, set: &'a StatefulSet, attempt: &Attempt) -> Option<&'a str> {
        let stamp = self.stamp_of(set).map(String::as_str);
        match set.annotations().get(STAMPED_BY).and_then(|record| record.split_once(' ')) {
            Some((key, ours)) if key == attempt.key() => Some(ours),
            Some((_, earlier)) if Some(earlier) == stamp => None,
            _ => stamp.filter(|stamp| *stamp == plain_stamp(attempt)),
        }
    }

    /// A later restart does the work of ours too.
    fn still_has(&self, set: &StatefulSet, ours: &str) -> bool {
        let time = |stamp: &str| stamp.parse::<Timestamp>().ok();
        self.stamp_of(set).is_some_and(|stamp| stamp == ours || time(stamp) > time(ours))
    }

    async fn read(&self, attempt: &Attempt) -> Result<(Api<StatefulSet>, StatefulSet)> {
        if attempt.scope != Scope::Set {
            return Err(Error::terminal("a rollout runs only in Work::per_set"));
        }
        let api = attempt.api();
        let set = timeout::api(api.get(&attempt.group)).await?;
        Ok((api, set))
    }
}

/// On the set, the key and the stamp of our last attempt. The stamp alone cannot tell, since two
/// jobs of one task, or two tasks of one second, have the same.
const STAMPED_BY: &str = "kube-tasks.io/stamped-by";

fn rolling(set: &StatefulSet, stamp: &str) -> Outcome {
    Outcome::Running(
        Handle::new(format!("{} {stamp}", set.uid().unwrap_or_default())).outliving_pod(),
    )
}

fn plain_stamp(attempt: &Attempt) -> String {
    format!("{:.0}", attempt.task_started)
}

/// Safe to repeat: a pod of the new revision is never touched.
async fn delete_old_pods(set: &StatefulSet, pods: Api<Pod>) -> Result<()> {
    let status = set.status.as_ref().filter(|s| s.observed_generation >= set.metadata.generation);
    let Some(revision) = status.and_then(|status| status.update_revision.as_ref()) else {
        return Ok(());
    };
    let mut selector = set.selector()?;
    selector.extend([Expression::NotEqual("controller-revision-hash".into(), revision.clone())]);
    for pod in pods.list(&ListParams::default().labels_from(&selector)).await? {
        if set.owns(&pod.metadata) && pod.metadata.deletion_timestamp.is_none() {
            pods.delete_opt(&pod.name_any(), &exactly(pod.uid())).await?;
        }
    }
    Ok(())
}

/// What has held the rollout up for long, if anything.
async fn laggard(set: &StatefulSet, pods: Api<Pod>, attempt: &Attempt) -> Result<Option<String>> {
    let long = |since| between(since, Timestamp::now()) > PATIENCE;
    if !long(attempt.began) {
        return Ok(None);
    }
    let mut pods = pods.list(&ListParams::default().labels_from(&set.selector()?)).await?.items;
    pods.retain(|pod| set.owns(&pod.metadata));
    let changed = |pod: &Pod| {
        let times = [&pod.metadata.creation_timestamp, &pod.metadata.deletion_timestamp];
        times.into_iter().flatten().map(|time| time.0).max()
    };
    if !pods.iter().filter_map(changed).all(long) {
        return Ok(None);
    }
    let wanted = spec_of(set).and_then(|spec| spec.replicas).unwrap_or(1);
    Ok(match pods.iter().find(|pod| !is_ready(pod)) {
        Some(pod) => Some(format!("pod {} is not Ready", pod.name_any())),
        None => (i32::try_from(pods.len()).is_ok_and(|count| count < wanted))
            .then(|| format!("only {} of its {wanted} pods exist", pods.len())),
    })
}

fn spec_of(set: &StatefulSet) -> Option<&StatefulSetSpec> {
    workload_spec(&set.spec)
}

/// Why a new template would not reach every pod, or would take them all at once.
fn obstacle(set: &StatefulSet, all_at_once: bool) -> Option<&'static str> {
    let strategy = spec_of(set)?.update_strategy.as_ref()?;
    if strategy.type_.as_deref() == Some("OnDelete") {
        return Some("its update strategy is OnDelete");
    }
    if strategy.type_.as_deref() == Some("Recreate") && !all_at_once {
        return Some("its update strategy is Recreate, which takes every pod down at once");
    }
    (strategy.rolling_update.as_ref()?.partition? > 0)
        .then_some("its rolling update has a partition")
}

fn is_rolled(set: &StatefulSet) -> bool {
    let (Some(spec), Some(status)) = (spec_of(set), &set.status) else { return false };
    let counts = [Some(status.replicas), status.updated_replicas, status.available_replicas];
    status.observed_generation >= set.metadata.generation
        && status.current_revision == status.update_revision
        && counts.iter().all(|count| count.unwrap_or(0) == spec.replicas.unwrap_or(1))
}

#[async_trait]
impl PodExecutor for RestartStatefulSet {
    async fn start(&self, _: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let (api, set) = self.read(attempt).await.map_err(Error::before_effect)?;
        if let Some(stamp) = self.own_stamp(&set, attempt) {
            return Ok(rolling(&set, stamp));
        }
        if let Some(obstacle) = obstacle(&set, self.all_at_once) {
            return Err(Error::terminal(format!("the set would not roll: {obstacle}")));
        }
        if let Some(outcome) = expired(attempt) {
            return Ok(outcome);
        }
        let mut stamp = plain_stamp(attempt);
        if self.stamp_of(&set).is_some_and(|old| old.starts_with(stamp.trim_end_matches('Z'))) {
            // An unchanged template would roll nothing.
            stamp = format!("{:.3}", Timestamp::now());
        }
        let record = format!("{} {stamp}", attempt.key());
        let patch = Patch::Merge(json!({
            "metadata": {"uid": set.metadata.uid, "annotations": {STAMPED_BY: record}},
            "spec": {"template": {"metadata": {"annotations": {&self.annotation: stamp}}}},
        }));
        let set = timeout::api(api.patch(&attempt.group, &Default::default(), &patch)).await?;
        Ok(rolling(&set, &stamp))
    }

    async fn poll(&self, _: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let Some(set) = attempt.api::<StatefulSet>().get_opt(&attempt.group).await? else {
            return Ok(Outcome::Failed(Error::terminal("the StatefulSet was deleted")));
        };
        let (uid, stamp) = handle.id().split_once(' ').unwrap_or_default();
        Ok(if set.metadata.uid.as_deref() != Some(uid) {
            Outcome::Unknown("the StatefulSet was replaced".to_owned())
        } else if !self.still_has(&set, stamp) {
            Outcome::Failed(Error::terminal("the stamp on its template was reverted"))
        } else if is_rolled(&set) {
            Outcome::Succeeded
        } else {
            if self.all_at_once {
                delete_old_pods(&set, attempt.api()).await?;
            }
            match laggard(&set, attempt.api(), attempt).await? {
                Some(why) => Outcome::Stuck(handle.clone(), why),
                None => Outcome::Running(handle.clone()),
            }
        })
    }

    async fn recover(&self, _: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let (_, set) = self.read(attempt).await?;
        let unstamped = || Outcome::NotStarted("the set was not stamped".to_owned());
        Ok(self.own_stamp(&set, attempt).map_or_else(unstamped, |stamp| rolling(&set, stamp)))
    }

    fn impact(&self) -> Impact {
        if self.forced { Impact::Harmless } else { Impact::Disrupts }
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let deletes = self.all_at_once.then(|| rule("", &["pods"], &["delete"]));
        [rule("apps", &["statefulsets"], &["get", "patch"])].into_iter().chain(deletes).collect()
    }
}

#[test]
fn a_set_that_would_lose_every_pod_at_once_is_rolled_only_on_request() {
    let spec = json!({"selector": {}, "template": {}, "updateStrategy": {"type": "Recreate"}});
    let set = serde_json::from_value(json!({"spec": spec})).unwrap();
    assert!(obstacle(&set, false).is_some_and(|why| why.contains("Recreate")));
    assert_eq!(obstacle(&set, true), None);
}
