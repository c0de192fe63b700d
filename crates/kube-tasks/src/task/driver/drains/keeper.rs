//! The loop for one owner: looks, decides, writes and reports.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::DynamicObject;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use kube_tasks_core::drain::{self, LastRun, Observed, Remark, Standing};
use kube_tasks_core::event::Notice;
use kube_tasks_core::planner::TargetState;
use kube_tasks_core::spec::Rules;
use kube_tasks_core::time::between;

use super::budgets::{self, Layout};
use super::observe::Sources;
use super::roles::Survey;
use super::store::Store;
use crate::drains::Roles;
use crate::drains::owners::{Owner, Owners, Wish};
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{Caches, NotReady, Subscription};
use crate::runtime::clock::now;
use crate::runtime::lock::lock;
use crate::runtime::metrics::Metric;
use crate::runtime::nodes::{NodeTaints, Nodes};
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
    has_recalled: bool,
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
        let (labels, seen) = (budgets::labels(&owner), pods.clone());
        let concerns = move |budget: &PodDisruptionBudget| {
            has_labels(budget, &labels) || first_covered(budget, &lock(&seen)).is_some()
        };
        let seen = pods.clone();
        let has_pods =
            move |node: &str| lock(&seen).iter().any(|pod| pod.node.as_deref() == Some(node));
        Self {
            object: engine.objects.subscribe_to(api, name, &owner.wake),
            budgets: budgets.subscribe(
                Api::namespaced(client.clone(), namespace),
                &owner.wake,
                concerns,
            ),
            _nodes: nodes.subscribe(&owner.wake, has_pods),
            store: Store::new(client, namespace),
            target: None,
            survey: Survey::default(),
            has_recalled: false,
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
        let live =
            crate::runtime::timeout::api(api.list(&crate::runtime::object::by_name(name))).await;
        live.is_ok_and(|found| !found.iter().any(|it| self.is_owner(it)))
    }

    /// The owner's own budgets, and those of others that have its pods.
    fn stored(&self) -> Result<(Budgets, Budgets), NotReady> {
        let labels = budgets::labels(&self.owner);
        Ok(self.budgets.list()?.into_iter().partition(|budget| has_labels(budget, &labels)))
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

    async fn pass(&mut self, next: &mut Next) -> Result<Standing, NotReady> {
        let wish = lock(&self.owner.wish).clone();
        let (last_run, runs) = wish.runs.look().await?;
        let has_target = self.watch_target(&wish).await?;
        let Some(roles) = wish.hold.roles.as_ref().filter(|_| has_target) else {
            lock(&self.owner.memory).clone_from(&Default::default());
            if let Some(LastRun { key, .. }) = last_run.filter(|run| run.end.is_none()) {
                wish.runs.ask_for(wish.hold.run(&format!("after-{key}"))).await?;
            }
            return self.lift().await;
        };
        let rules =
            Rules::new(&wish.hold.policy).map_err(|it| Error::terminal(it).context("policy"))?;
        self.nodes.check()?;
        let asked = matches!(roles, Roles::Asked(_))
            .then(|| self.survey.asked.ok_or(NotReady::Loading))
            .transpose()?;

        // The budgets are read before the claims, and written only if they have not changed since.
        let (own, foreign) = self.stored()?;
        let closed = Vec::from_iter(own.iter().filter_map(|budget| budgets::closing(budget)));
        let (closing, lapsed): (Vec<_>, Vec<_>) =
            closed.into_iter().partition(|(_, until)| now() < *until);
        let target = self.target.as_mut().ok_or(NotReady::Loading)?;
        let (claim, snapshot) =
            target.claim.as_mut().zip(target.snapshot.clone()).ok_or(NotReady::Loading)?;
        if !lapsed.is_empty() {
            claim.doubt();
            claim.refresh().await;
        }
        let doubt = claim.view.in_doubt.then(|| claim.view.error.clone().unwrap_or_default());
        if let Some(why) = claim.view.unreadable.clone().or(doubt) {
            return Err(NotReady::Failed(why));
        }

        let (pods, view) = (lock(&self.pods).clone(), snapshot.view());
        let rival = rival(&own, &foreign, &pods);
        let shard_label = rules.shard_label.as_deref();
        let layout =
            Layout { owner: &self.owner, selector: &snapshot.selector, roles, shard_label };
        let (claims, nodes, survey) = (&claim.view.claims, &*self.nodes, &self.survey);
        let sources = Sources {
            snapshot: &snapshot,
            selected: &pods,
            claims,
            runs: &runs,
            nodes,
            survey,
            layout: &layout,
        };
        let observed = Observed {
            now: now(),
            namespace: self.owner.key.0.clone(),
            pods: sources.pods(),
            missing: view.missing(&[]).iter().map(|(_, count)| count).sum(),
            max_unavailable: rules.max_unavailable,
            asked,
            closing: closing.iter().map(|(shard, _)| (*shard).clone()).collect(),
            is_unguarded: rival.is_some(),
            delay: wish.hold.delay,
            run: last_run,
        };
        let (mut decision, since) = {
            let mut memory = lock(&self.owner.memory);
            if !std::mem::replace(&mut self.has_recalled, true) {
                memory.since =
                    own.iter().find_map(|it| budgets::held_since(it)).unwrap_or_default();
            }
            (drain::decide(&observed, &mut memory), memory.since.clone())
        };
        let times = closing.iter().map(|(_, until)| *until).chain(decision.wake);
        let times = times.chain(
            pods.iter()
                .filter_map(|pod| budgets::released_until(pod))
                .filter(|&at| at > observed.now),
        );
        next.at = times.chain(view.next_available(observed.now)).min();
        next.wants_answers = decision.wants_answers;

        let mut wanted = layout.budgets(&decision, &observed.closing, &since, &own)?;
        wanted.retain(|_| rival.is_none());
        decision.free.retain(|_| asked.is_some() && rival.is_none());
        let is_taken = |it: &&PodDisruptionBudget| {
            it.metadata.uid.is_none()
                && self.budgets.get(&it.name_any()).is_ok_and(|found| {
                    found.is_some_and(|it| !has_labels(&it, &budgets::labels(&self.owner)))
                })
        };
        if let Some(taken) = wanted.iter().find(is_taken) {
            return Err(NotReady::Failed(format!(
                "another PodDisruptionBudget has the name {}",
                taken.name_any()
            )));
        }
        let written = self.store.write((&own, wanted), (&pods, &decision.free)).await;
        // A budget that cannot be written may be closed, so its pods have to be moved all the same.
        if let Some(key) = &decision.run {
            wish.runs.ask_for(wish.hold.run(key)).await?;
        }
        decision.standing.degraded = rival.or(decision.standing.degraded);
        if written.is_err() {
            *lock(&self.owner.standing) = Some(decision.standing.clone());
        }
        Ok(written.map(|()| decision.standing)?)
    }

    fn show(&self, standing: Standing) {
        self.record(standing.since);
        let last = lock(&self.owner.standing).replace(standing.clone());
        let reason = |it: &Standing| it.degraded.as_ref().map(|remark| remark.reason.clone());
        let is_new = last.as_ref().and_then(reason) != reason(&standing);
        if let Some(Remark { reason, message }) = standing.degraded.as_ref().filter(|_| is_new) {
            let (namespace, owner) = (&self.owner.key.0, &self.owner.reference);
            let regarding = ObjectReference {
                api_version: Some(owner.api_version.clone()),
                kind: Some(owner.kind.clone()),
                name: Some(owner.name.clone()),
                namespace: Some(namespace.clone()),
                uid: Some(owner.uid.clone()),
                ..ObjectReference::default()
            };
            // Whoever drains the node knows only the pod.
            let pods = lock(&self.pods);
            let pods =
                pods.iter().filter(|pod| standing.pods.iter().any(|name| name == pod.name()));
            let pods = pods.map(|pod| ObjectReference {
                uid: pod.uid(),
                ..ObjectRef::<Pod>::new(pod.name()).within(namespace).into()
            });
            for regarding in [regarding].into_iter().chain(pods) {
                self.engine.events.publish(regarding, Notice::warning(reason, message));
            }
        }
        if last != Some(standing) {
            let runs = lock(&self.owner.wish).runs.clone();
            runs.announce();
        }
    }

    fn record(&self, since: Option<Timestamp>) {
        let origin = [&*self.owner.kind.kind, &self.owner.key.0, &self.owner.key.1];
        self.engine.environment.metrics.record(Metric::DrainHeld { origin, since });
    }
}

impl<T: Task> Drop for Keeper<T> {
    fn drop(&mut self) {
        self.record(None);
        self.owners.remove(&self.owner);
    }
}

fn has_labels(
    budget: &PodDisruptionBudget,
    labels: &std::collections::BTreeMap<String, String>,
) -> bool {
    labels.iter().all(|(key, value)| budget.labels().get(key) == Some(value))
}

fn first_covered(budget: &PodDisruptionBudget, pods: &[Arc<PackedPod>]) -> Option<String> {
    let pods = Vec::from_iter(pods.iter().map(AsRef::as_ref).filter(|pod| !pod.ended));
    budgets::covered(budget, &pods).map(ResourceExt::name_any)
}

/// Kubernetes evicts no pod that has two budgets. Of two owners that hold the same pods, the one whose
/// budget has the first name keeps them.
fn rival(own: &Budgets, foreign: &Budgets, pods: &[Arc<PackedPod>]) -> Option<Remark> {
    let first = own.iter().map(|budget| budget.name_any()).min();
    let gives_way = |it: &PodDisruptionBudget| {
        budgets::is_for_drains(it) && first.as_ref().is_some_and(|first| *first < it.name_any())
    };
    foreign.iter().filter(|budget| !gives_way(budget)).find_map(|budget| {
        let (name, pod) = (budget.name_any(), first_covered(budget, pods)?);
        let why = format!(
            "PodDisruptionBudget {name} has pod {pod}, and a pod can have only one; \
             until it is removed, a drain may evict a pod before its hand-over"
        );
        Some(Remark::new("OtherBudget", &why))
    })
}
