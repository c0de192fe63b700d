//! Keeps one worker's picture of its target up to date.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::freeze;
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{TargetState, TargetView};
use kube_tasks_core::time::after;
use tokio::sync::Notify;

use super::claims::ClaimKeeper;
use super::engine::{Engine, api_resource};
use super::member_watch::MemberWatch;
use crate::pods::SelectedPods;
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{NotReady, Subscription};
use crate::runtime::clock::now;
use crate::runtime::own_writes::is_newer;
use crate::runtime::panics;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::{ParsedTarget, TargetSnapshot, live_target};
use crate::task::workloads::Reach;
use crate::{Result, Target, Task};

/// How long the caches may take to fill before status says so.
const LOADING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct TargetWatch<T: Task> {
    engine: Arc<Engine<T>>,
    wake: Arc<Notify>,
    /// `None` for the worker of tasks that name no usable target.
    key: Option<TargetKey>,
    /// A selector has no object to watch.
    object: Option<Subscription<DynamicObject>>,
    members: Option<MemberWatch<T>>,
    /// The pods that tasks have a hand in, which are found wherever their labels go.
    followed: BTreeSet<String>,
    live: LiveTarget,
    loading_since: Option<Timestamp>,
    pub claim: Option<ClaimKeeper>,
    pub state: TargetState,
    /// The last that was seen, which stays when the target goes.
    pub snapshot: Option<Arc<TargetSnapshot<T::Target>>>,
}

/// What live reads have found out ahead of the watch.
#[derive(Default)]
struct LiveTarget {
    read_at: Option<Timestamp>,
    object: Option<Arc<DynamicObject>>,
    /// The freeze of one of its workloads.
    frozen: Option<String>,
    /// The UID of a target that is gone, whatever the watch says.
    gone: Option<String>,
    backoff: Backoff,
    error: Option<String>,
}

pub(super) fn target_api(client: &Client, key: &TargetKey) -> Api<DynamicObject> {
    let resource = api_resource(&key.api_version, &key.kind, &key.plural);
    Api::namespaced_with(client.clone(), &key.namespace, &resource)
}

impl<T: Task> TargetWatch<T> {
    pub fn new(engine: Arc<Engine<T>>, key: Option<TargetKey>, wake: Arc<Notify>) -> Self {
        let object = key.as_ref().filter(|key| !key.is_selector()).map(|key| {
            engine.objects.subscribe_to(target_api(&engine.client, key), &key.name, &wake)
        });
        let state = if key.is_some() { TargetState::Loading } else { TargetState::Missing };
        let (members, followed, live, loading_since, claim, snapshot) = Default::default();
        Self {
            engine,
            wake,
            key,
            object,
            members,
            followed,
            live,
            loading_since,
            claim,
            state,
            snapshot,
        }
    }

    pub fn key(&self) -> Option<&TargetKey> {
        self.key.as_ref()
    }

    /// It wakes the worker.
    pub fn notifier(&self) -> &Arc<Notify> {
        &self.wake
    }

    /// The watch on the target's pods.
    pub fn pods(&self) -> Option<Arc<Subscription<PackedPod>>> {
        Some(self.members.as_ref()?.pods.clone())
    }

    /// Takes in what the watches have delivered. `in_flight` names the pods that tasks work on.
    pub async fn refresh(&mut self, mut in_flight: BTreeSet<String>) {
        let mut changed = self.object.as_ref().is_some_and(Subscription::take_change);
        // Versions may have gone back, so a live read can no longer be compared with the watch.
        if self.object.as_ref().is_some_and(Subscription::take_relist) {
            self.live.object = None;
            self.live.gone = None;
        }
        let (pods, owners) =
            self.members.as_ref().map(MemberWatch::take_changes).unwrap_or_default();
        // The workloads have no one version, so any news of them calls for another read.
        if owners && self.live.frozen.take().is_some() {
            self.live.read_at = None;
        }
        if let Some(claim) = &mut self.claim {
            claim.refresh().await;
            in_flight.extend(claim.left_pods());
        }
        changed |= pods | owners | self.follow(in_flight);
        if changed || !matches!(self.state, TargetState::Present(_) | TargetState::Missing) {
            self.update_state();
        }
        if self.live.backoff.is_failing() && self.live.backoff.is_due() {
            self.reread_target().await;
        }
    }

    /// Returns whether the snapshot has to be made anew for that.
    fn follow(&mut self, pods: BTreeSet<String>) -> bool {
        let Some(snapshot) = self.snapshot.as_ref().filter(|_| pods != self.followed) else {
            self.followed = pods;
            return false;
        };
        let changed =
            pods.symmetric_difference(&self.followed).any(|pod| !snapshot.is_selected(pod));
        self.followed = pods;
        changed
    }

    /// The pods to look for by name, if the selector does not find them.
    pub fn followed(&self) -> &BTreeSet<String> {
        &self.followed
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        let impatient = self.loading_since.map(|since| after(since, LOADING_PATIENCE));
        let claim = self.claim.as_ref().and_then(|claim| claim.wake(began));
        let times = [impatient.filter(|&at| at >= began), self.live.backoff.wake(began), claim];
        times.into_iter().flatten().min()
    }

    /// Reads the target past the watch, which may not have delivered a freeze or a deletion yet.
    pub async fn reread_target(&mut self) {
        let (Some(key), TargetState::Present(view), Some(snapshot)) =
            (&self.key, &self.state, &self.snapshot)
        else {
            self.live.error = None;
            return self.live.backoff.reset();
        };
        let (asked, client, live) = (now(), &self.engine.client, &mut self.live);
        let api = target_api(client, key);
        let read: Result<_> = futures::try_join!(
            live_target(&api, key),
            snapshot.live_owners(client, key, Reach::Known)
        );
        live.backoff.note("read the target", &read);
        live.error = read.as_ref().err().map(ToString::to_string);
        if let Ok((found, owners)) = read {
            live.object = found.filter(|it| it.uid().as_ref() == Some(&view.uid)).map(Arc::new);
            live.gone = live.object.is_none().then(|| view.uid.clone());
            live.frozen = owners.iter().find_map(|(_, object)| {
                let workload = view.pods.workloads.get(&object.uid()?)?;
                Some(format!("{}: {}", workload.id, freeze::reason(&object.metadata)?))
            });
            live.read_at = Some(asked);
        }
        self.update_state();
    }

    fn update_state(&mut self) {
        let surveyed = self.survey();
        let loading = matches!(surveyed, Err(NotReady::Loading));
        self.loading_since = self.loading_since.or(Some(now())).filter(|_| loading);
        let overdue = self.loading_since.is_some_and(|at| after(at, LOADING_PATIENCE) <= now());
        self.state = match surveyed {
            Ok(state) => state,
            Err(NotReady::Loading) if overdue => TargetState::Unreadable(
                "the API server has yet to list the target, its pods or its claim".to_owned(),
            ),
            Err(NotReady::Loading) => TargetState::Loading,
            Err(NotReady::Failed(error)) => TargetState::Unreadable(error),
        };
    }

    fn survey(&mut self) -> Result<TargetState, NotReady> {
        let Some(key) = &self.key else { return Ok(TargetState::Missing) };
        let cached = match &self.object {
            Some(watch) => watch.get(&key.name)?,
            None => Some(Arc::new(SelectedPods::object(key))),
        };
        let Some(cached) = cached.filter(|it| it.uid() != self.live.gone) else {
            self.claim = None;
            return Ok(TargetState::Missing);
        };
        let live = self.live.object.clone().filter(|live| live.uid() == cached.uid());
        let confirmed = live.as_ref().and(self.live.read_at).unwrap_or(Timestamp::MIN);
        let object = live.filter(|it| is_newer(&it.metadata, &cached.metadata)).unwrap_or(cached);
        // Once the watch has caught up, one copy serves both.
        if let Some(live) = self.live.object.as_mut().filter(|it| it.uid() == object.uid()) {
            *live = object.clone();
        }
        let unusable = |error| NotReady::Failed(format!("{} {}: {error}", key.kind, key.name));
        let parsed = ParsedTarget::<T::Target>::new(&object, key).map_err(unusable)?;
        let (engine, wake, uid) = (&self.engine, &self.wake, object.uid().unwrap_or_default());

        let sets = panics::catch(|| parsed.target.stateful_sets()).map_err(unusable)?;
        // The old subscriptions go last, so that their watches carry on.
        let members = match self.members.take() {
            Some(members) if members.selects(&parsed.selector, &sets) => members,
            _old => {
                let selector = parsed.selector.clone();
                MemberWatch::new(engine.clone(), wake.clone(), key.clone(), selector, sets)
            }
        };
        let members = self.members.insert(members);
        let claim = match self.claim.take() {
            Some(claim) if claim.is_of(&uid) => claim,
            _old => ClaimKeeper::new(engine, key, &uid, wake),
        };
        let claim = self.claim.insert(claim);
        let found = members.find_pods(&self.followed)?;
        let owners = members.find_owners(&found.selected)?;

        let snapshot = TargetSnapshot::new(key, parsed, found, owners, self.snapshot.as_deref());
        let pods = self.snapshot.insert(Arc::new(snapshot.map_err(unusable)?)).view();
        claim.cover(&engine.objects, &pods);
        // A pod that is left out has to be looked for before its record is judged.
        if claim.is_loading() || !claim.left_pods().all(|pod| self.followed.contains(&pod)) {
            return Err(NotReady::Loading);
        }
        let of_workload = || {
            let mut workloads = pods.workloads.values();
            workloads.find_map(|it| Some(format!("{}: {}", it.id, it.frozen.as_ref()?)))
        };
        let frozen =
            freeze::reason(&object.metadata).or_else(of_workload).or(self.live.frozen.clone());
        let unconfirmable = self.live.error.clone();
        Ok(TargetState::Present(TargetView { uid, frozen, pods, confirmed, unconfirmable }))
    }
}
