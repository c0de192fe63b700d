//! The loop for one owner, and its watches.

mod pass;
mod show;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use kube_tasks_core::drain::Standing;
use kube_tasks_core::planner::TargetState;
use kube_tasks_core::time::between;

use super::budgets;
use super::rivals::first_covered;
use super::roles::Survey;
use super::store::Store;
use crate::drains::owners::{Owner, Owners, Wish};
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{Caches, NotReady, Subscription};
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::nodes::{NodeTaints, Nodes};
use crate::runtime::object::by_name;
use crate::runtime::timeout;
use crate::task::driver::engine::Engine;
use crate::task::driver::parsed_spec::locate;
use crate::task::driver::target_watch::TargetWatch;
use crate::task::packed_pod::PackedPod;
use crate::{Error, TargetRef, Task};

type Pods = Vec<Arc<PackedPod>>;
type Budgets = Vec<Arc<PodDisruptionBudget>>;

pub(super) struct Keeper<T: Task> {
    engine: Arc<Engine<T>>,
    owners: Arc<Owners>,
    owner: Arc<Owner>,
    nodes: Arc<Nodes>,
    store: Store,
    object: Subscription<DynamicObject>,
    budgets: Subscription<PodDisruptionBudget>,
    _nodes: Subscription<NodeTaints>,
    target: Option<TargetWatch<T>>,
    /// As last seen. The watches on budgets and nodes tell only of those that have to do with them.
    pods: Arc<Mutex<Pods>>,
    survey: Survey,
    began: Timestamp,
    has_recalled: bool,
    missing_since: Option<Timestamp>,
    backoff: Backoff,
}

/// When to look again by the clock alone, and whether any round of answers is to bring a pass.
#[derive(Default)]
struct Next {
    at: Option<Timestamp>,
    wants_answers: bool,
}

impl From<Error> for NotReady {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl<T: Task> Keeper<T> {
    pub fn new(
        engine: Arc<Engine<T>>,
        owners: Arc<Owners>,
        owner: Arc<Owner>,
        nodes: Arc<Nodes>,
        budgets: &Caches<PodDisruptionBudget>,
    ) -> Self {
        let ((namespace, name), client, pods) =
            (&owner.key, &engine.client, Arc::<Mutex<Pods>>::default());
        let api = Api::namespaced_with(client.clone(), namespace, &owner.kind);
        let (own_name, seen) = (name.clone(), pods.clone());
        let concerns = move |budget: &PodDisruptionBudget| {
            budgets::is_for_name(budget, &own_name) || first_covered(budget, &lock(&seen)).is_some()
        };
        let seen = pods.clone();
        let has_pods =
            move |node: &str| lock(&seen).iter().any(|pod| pod.node.as_deref() == Some(node));
        Self {
            object: engine.objects.subscribe_to(api, name, &owner.wake),
            budgets: budgets.subscribe_loosely(
                Api::namespaced(client.clone(), namespace),
                &owner.wake,
                concerns,
            ),
            _nodes: nodes.subscribe(&owner.wake, has_pods),
            store: Store::new(client, namespace),
            target: None,
            survey: Survey::default(),
            began: now(),
            has_recalled: false,
            missing_since: None,
            backoff: Backoff::default(),
            engine,
            owners,
            owner,
            nodes,
            pods,
        }
    }

    pub async fn run(mut self) {
        loop {
            let (began, mut next) = (now(), Next::default());
            let is_wanted = self.is_wanted();
            let passed = match is_wanted {
                Ok(true) => self.pass(&mut next).await,
                Ok(false) => self.lift().await,
                Err(ref trouble) => Err(trouble.clone()),
            };
            match passed {
                Ok(_) if matches!(is_wanted, Ok(false)) && self.is_over().await => return,
                Ok(standing) => {
                    self.backoff.reset();
                    self.show(standing);
                }
                Err(NotReady::Loading) => {}
                Err(NotReady::Failed(why)) => {
                    self.backoff.count(&why);
                    let last = lock(&self.owner.standing).clone().unwrap_or_default();
                    self.show(Standing { degraded: Standing::failure(&why).degraded, ..last });
                }
            }
            let target = self.target.as_ref().and_then(|target| target.wake(began));
            next.at = [next.at, target, self.backoff.retry_at()].into_iter().flatten().min();
            self.rest(next).await;
        }
    }

    /// Goes on asking the pods until there is something to decide.
    async fn rest(&mut self, next: Next) {
        let sleep = async |until: Option<Timestamp>| match until {
            Some(time) => tokio::time::sleep(between(now(), time)).await,
            None => std::future::pending().await,
        };
        self.survey.is_stale |= next.wants_answers;
        loop {
            let members = self.members();
            let round =
                members.and_then(|pods| self.survey.advance(&lock(&self.owner.wish).hold, &pods));
            tokio::select! {
                () = self.owner.wake.notified() => {
                    self.survey.is_stale = true;
                    return;
                }
                () = sleep(next.at) => return,
                is_news = self.survey.next_answers() => if is_news || next.wants_answers {
                    return;
                },
                () = sleep(round) => {}
            }
        }
    }

    fn members(&self) -> Option<Pods> {
        let target =
            self.target.as_ref().filter(|it| matches!(it.state, TargetState::Present(_)))?;
        let snapshot = target.snapshot.as_ref()?;
        Some(snapshot.members().map(|pod| snapshot.pod(pod.name())).collect())
    }

    /// Whether the owner exists, and is not being deleted.
    fn is_wanted(&self) -> Result<bool, NotReady> {
        let object = self.object.get(&self.owner.key.1)?;
        Ok(object.is_some_and(|it| self.is_owner(&it)))
    }

    fn is_owner(&self, object: &DynamicObject) -> bool {
        object.metadata.uid.as_ref() == Some(&self.owner.reference.uid)
            && object.metadata.deletion_timestamp.is_none()
    }

    /// Our watch may be behind the reconciler's.
    async fn is_over(&self) -> bool {
        let ((namespace, name), client) = (&self.owner.key, self.engine.client.clone());
        let api = Api::<DynamicObject>::namespaced_with(client, namespace, &self.owner.kind);
        let live = timeout::api(api.list(&by_name(name))).await;
        live.is_ok_and(|found| !found.iter().any(|it| self.is_owner(it)))
    }

    /// The owner's own budgets, and those of others that have its pods.
    fn stored(&self) -> Result<(Budgets, Budgets), NotReady> {
        let labels = budgets::labels(&self.owner);
        let is_own = |budget: &Arc<PodDisruptionBudget>| {
            labels.iter().all(|(key, value)| budget.labels().get(key) == Some(value))
        };
        Ok(self.budgets.list()?.into_iter().partition(is_own))
    }

    /// Removes the budgets and the labels. Those of a namesake that has come since are left to it.
    async fn lift(&mut self) -> Result<Standing, NotReady> {
        let ((mut own, _), mut pods) = (self.stored()?, lock(&self.pods).clone());
        if !self.owners.get(&self.owner.key).is_some_and(|it| Arc::ptr_eq(&it, &self.owner)) {
            own.retain(|budget| budgets::is_of(budget, &self.owner.reference.uid));
            pods.clear();
        }
        self.store.write((&own, Vec::new()), (&pods, &BTreeSet::new())).await?;
        Ok(Standing::default())
    }

    /// Returns whether there is a target.
    async fn watch_target(&mut self, wish: &Wish) -> Result<bool, NotReady> {
        let (namespace, name) = &self.owner.key;
        let named = wish.hold.target.clone().unwrap_or_else(|| TargetRef::named(name));
        let key = locate(&self.engine.controller, &named, namespace).map_err(Error::terminal)?;
        if key.namespace != *namespace {
            return Err(Error::terminal("only pods in the owner's namespace can be held").into());
        }
        self.target.take_if(|target| target.key() != Some(&key));
        let (engine, wake) = (self.engine.clone(), self.owner.wake.clone());
        let target = self.target.get_or_insert_with(|| TargetWatch::new(engine, Some(key), wake));
        target.refresh(BTreeSet::new()).await;
        match &target.state {
            TargetState::Loading => return Err(NotReady::Loading),
            TargetState::Unreadable(why) => return Err(NotReady::Failed(why.clone())),
            TargetState::Missing | TargetState::Present(_) => {}
        }
        let pods = target.pods().map(|pods| pods.list()).transpose()?;
        *lock(&self.pods) = pods.unwrap_or_default();
        Ok(matches!(target.state, TargetState::Present(_)))
    }
}

impl<T: Task> Drop for Keeper<T> {
    fn drop(&mut self) {
        self.record(None);
        self.owners.remove(&self.owner);
    }
}
