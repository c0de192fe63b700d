//! Keeps one worker's picture of its target up to date.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::ledger::TargetKey;
use kube_tasks_core::planner::{TargetState, TargetView};
use tokio::sync::Notify;

use super::cache::{NotReady, Subscription};
use super::claim::ClaimKeeper;
use super::site::{self, Site};
use super::{Engine, PackedPod, api_resource};
use crate::Task;

pub(super) fn target_api(client: &Client, key: &TargetKey) -> Api<DynamicObject> {
    let resource = api_resource(&key.api_version, &key.kind, &key.plural);
    Api::namespaced_with(client.clone(), &key.namespace, &resource)
}

pub(super) struct Surroundings<T: Task> {
    engine: Arc<Engine<T>>,
    wake: Arc<Notify>,
    /// `None` for the worker of tasks that name no usable target.
    watch: Option<(TargetKey, Subscription<DynamicObject>)>,
    members: Option<Members>,
    pub claim: Option<ClaimKeeper>,
    pub state: TargetState,
    /// The last that was seen, which stays when the target goes.
    pub site: Option<Arc<Site<T::Target>>>,
}

struct Members {
    selector: Selector,
    pods: Subscription<PackedPod>,
    sets: Subscription<DynamicObject>,
}

impl<T: Task> Surroundings<T> {
    pub fn new(engine: Arc<Engine<T>>, key: Option<TargetKey>, wake: Arc<Notify>) -> Self {
        let watch = key.map(|key| {
            let (api, name) = (target_api(&engine.client, &key), Some(key.name.clone()));
            (key, engine.objects.subscribe(api, &wake, move |object| object.metadata.name == name))
        });
        let state = if watch.is_some() { TargetState::Loading } else { TargetState::Missing };
        Self { engine, wake, watch, members: None, claim: None, state, site: None }
    }

    pub async fn refresh(&mut self) {
        let Some((_, target)) = &self.watch else { return };
        let members = self.members.as_ref();
        let changed = target.take_change()
            | members
                .is_some_and(|members| members.pods.take_change() | members.sets.take_change());
        if let Some(claim) = &mut self.claim {
            claim.refresh().await;
        }
        let settled = matches!(self.state, TargetState::Present(_) | TargetState::Missing)
            && self.claim.as_ref().is_none_or(|claim| claim.readiness().is_ok());
        if changed || !settled {
            self.state = match self.survey() {
                Ok(state) => state,
                Err(NotReady::Loading) => TargetState::Loading,
                Err(NotReady::Failed(error)) => TargetState::Unreadable(error),
            };
        }
    }

    fn survey(&mut self) -> Result<TargetState, NotReady> {
        let Some((key, watch)) = &self.watch else { return Ok(TargetState::Missing) };
        let Some(object) = watch.get(&key.name)? else {
            self.claim = None;
            return Ok(TargetState::Missing);
        };
        let unusable = |error| NotReady::Failed(format!("{} {}: {error}", key.kind, key.name));
        let (target, selector) = site::read_target::<T::Target>(&object, key).map_err(unusable)?;
        let (engine, uid) = (&self.engine, object.uid().unwrap_or_default());

        // The old subscriptions go last, so that their watches carry on.
        let members = match self.members.take() {
            Some(members) if members.selector == selector => members,
            _old => {
                let (for_pods, for_sets) = (selector.clone(), selector.clone());
                let pods = Api::namespaced(engine.client.clone(), &key.namespace);
                let sets = site::stateful_sets(&engine.client, &key.namespace);
                Members {
                    selector: selector.clone(),
                    pods: engine
                        .pods
                        .subscribe(pods, &self.wake, move |p| for_pods.matches(p.labels())),
                    sets: engine.objects.subscribe(sets, &self.wake, move |set| {
                        for_sets.matches(&site::template_labels(set))
                    }),
                }
            }
        };
        let members = self.members.insert(members);
        let claim = match self.claim.take() {
            Some(claim) if claim.target_uid() == uid => claim,
            _old => {
                self.wake.notify_one();
                ClaimKeeper::new(&engine.client, &engine.objects, key, &uid, &self.wake)
            }
        };
        let claim = self.claim.insert(claim);
        let (pods, sets) = (members.pods.list()?, members.sets.list()?);
        claim.readiness()?;

        let site = Site::new(target, selector, pods, &sets).map_err(unusable)?;
        let frozen = kube_tasks_core::freeze::reason(&object.metadata);
        let pods = site.view();
        self.site = Some(Arc::new(site));
        Ok(TargetState::Present(TargetView { uid, frozen, pods }))
    }
}
