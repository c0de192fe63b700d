//! Keeps one worker's picture of its target up to date.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{TargetState, TargetView};
use kube_tasks_core::time::after;
use tokio::sync::Notify;

use super::claim::ClaimKeeper;
use super::engine::Engine;
use super::target_feed::{TargetFeed, target_api};
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::{NotReady, Subscription};
use crate::runtime::clock::now;
use crate::runtime::object::is_newer;
use crate::runtime::panics;
use crate::task::packed_pod::PackedPod;
use crate::task::target_snapshot::{
    ParsedTarget, TargetSnapshot, live_target, stateful_sets, template_labels,
};
use crate::{Target, Task};

/// How long the caches may take to fill before status says so.
const LOADING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct TargetWatch<T: Task> {
    engine: Arc<Engine<T>>,
    wake: Arc<Notify>,
    /// `None` for the worker of tasks that name no usable target.
    watch: Option<(TargetKey, TargetFeed)>,
    members: Option<Members>,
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
    /// The UID of a target that is gone, whatever the watch says.
    gone: Option<String>,
    backoff: Backoff,
    error: Option<String>,
}

struct Members {
    selector: Selector,
    set_selectors: ListParams,
    pods: Arc<Subscription<PackedPod>>,
    sets: Subscription<DynamicObject>,
}

impl<T: Task> TargetWatch<T> {
    pub fn new(engine: Arc<Engine<T>>, key: Option<TargetKey>, wake: Arc<Notify>) -> Self {
        let watch = key.map(|key| {
            let feed = TargetFeed::new(&engine.client, &engine.objects, &key, &wake);
            (key, feed)
        });
        let state = if watch.is_some() { TargetState::Loading } else { TargetState::Missing };
        let (members, live, loading_since, claim, snapshot) = Default::default();
        Self { engine, wake, watch, members, live, loading_since, claim, state, snapshot }
    }

    pub fn key(&self) -> Option<&TargetKey> {
        self.watch.as_ref().map(|(key, _)| key)
    }

    /// The watch on the target's pods.
    pub fn pods(&self) -> Option<Arc<Subscription<PackedPod>>> {
        Some(self.members.as_ref()?.pods.clone())
    }

    pub async fn refresh(&mut self) {
        let Some((_, target)) = &self.watch else { return };
        let (has_changed, outdates_reads) = target.take_news();
        if outdates_reads {
            (self.live.object, self.live.gone) = (None, None);
        }
        let changed = |members: &Members| members.pods.take_change() | members.sets.take_change();
        let changed = has_changed | self.members.as_ref().is_some_and(changed);
        if let Some(claim) = &mut self.claim {
            claim.refresh().await;
        }
        if changed || !matches!(self.state, TargetState::Present(_) | TargetState::Missing) {
            self.update_state();
        }
        if self.live.backoff.is_failing() && self.live.backoff.is_due() {
            self.reread_target().await;
        }
    }

    pub fn wake(&self, began: Timestamp) -> Option<Timestamp> {
        let impatient = self.loading_since.map(|since| after(since, LOADING_PATIENCE));
        let claim = self.claim.as_ref().and_then(|claim| claim.wake(began));
        let times = [impatient.filter(|&at| at >= began), self.live.backoff.wake(began), claim];
        times.into_iter().flatten().min()
    }

    /// Reads the target past the watch, which may not have delivered a freeze or a deletion yet.
    pub async fn reread_target(&mut self) {
        let (Some((key, _)), TargetState::Present(view)) = (&self.watch, &mut self.state) else {
            self.live.error = None;
            return self.live.backoff.reset();
        };
        let (asked, live) = (now(), &mut self.live);
        let read = live_target(&target_api(&self.engine.client, key), key).await;
        live.backoff.note("read the target", &read);
        live.error = read.as_ref().err().map(ToString::to_string);
        if let Ok(found) = read {
            live.object = found.filter(|it| it.uid().as_ref() == Some(&view.uid)).map(Arc::new);
            live.gone = live.object.is_none().then(|| view.uid.clone());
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
        let Some((key, watch)) = &self.watch else { return Ok(TargetState::Missing) };
        let Some(cached) = watch.get(key)?.filter(|it| it.uid() != self.live.gone) else {
            self.claim = None;
            return Ok(TargetState::Missing);
        };
        let live = self.live.object.clone().filter(|live| live.uid() == cached.uid());
        let confirmed = live.as_ref().and(self.live.read_at).unwrap_or(Timestamp::MIN);
        let is_ahead = |live: &Arc<DynamicObject>| {
            key.is_selector() || is_newer(&live.metadata, &cached.metadata)
        };
        let object = live.filter(is_ahead).unwrap_or(cached);
        let unusable = |error| NotReady::Failed(format!("{} {}: {error}", key.kind, key.name));
        let parsed = ParsedTarget::<T::Target>::new(&object, key).map_err(unusable)?;
        let ParsedTarget { target, selector, .. } = &parsed;
        let (engine, uid) = (&self.engine, object.uid().unwrap_or_default());

        let set_selectors = panics::catch(|| target.stateful_sets()).map_err(unusable)?;
        // The old subscriptions go last, so that their watches carry on.
        let members = match self.members.take() {
            Some(members)
                if members.selector == *selector && members.set_selectors == set_selectors =>
            {
                members
            }
            _old => {
                let (for_pods, for_sets) = (selector.clone(), selector.clone());
                let is_member = move |pod: &PackedPod| for_pods.matches(pod.labels());
                let has_members = move |set: &_| for_sets.matches(&template_labels(set));
                let labelled = ListParams::default().labels_from(selector);
                let pods = Api::namespaced(engine.client.clone(), &key.namespace);
                let sets = stateful_sets(&engine.client, &key.namespace);
                let pods =
                    Arc::new(engine.pods.subscribe_within(pods, &labelled, &self.wake, is_member));
                let sets =
                    engine.objects.subscribe_within(sets, &set_selectors, &self.wake, has_members);
                Members { selector: selector.clone(), set_selectors, pods, sets }
            }
        };
        let members = self.members.insert(members);
        let claim = match self.claim.take() {
            Some(claim) if claim.target.uid == uid => claim,
            _old => {
                self.wake.notify_one();
                ClaimKeeper::new(&engine.client, &engine.objects, key, &uid, &self.wake)
            }
        };
        let claim = self.claim.insert(claim);
        let (pods, sets) = (members.pods.list()?, members.sets.list()?);
        if claim.is_loading() {
            return Err(NotReady::Loading);
        }

        let snapshot = TargetSnapshot::new(key, parsed, pods, &sets).map_err(unusable)?;
        let frozen = kube_tasks_core::freeze::reason(&object.metadata);
        let (pods, unconfirmable) = (snapshot.view(), self.live.error.clone());
        self.snapshot = Some(Arc::new(snapshot));
        Ok(TargetState::Present(TargetView { uid, frozen, pods, confirmed, unconfirmable }))
    }
}
