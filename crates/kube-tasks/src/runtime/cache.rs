//! Watches that workers share, for as long as one of them needs it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use kube::api::ListParams;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource, ResourceExt};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::Environment;
use crate::runtime::lock::lock;
use crate::runtime::object::{Object, by_name};

/// With more watches on parts of one kind and namespace, one on the whole is cheaper.
const NARROW_WATCHES: usize = 8;

/// How long a state that is worth remembering outlasts its object.
const REMEMBERED: Duration = Duration::from_mins(10);

/// The label selector and the field selector of a narrow watch.
type Selectors = (Option<String>, Option<String>);
/// With its URL.
type Key = (String, Selectors);

pub(crate) struct Caches<K> {
    environment: Environment,
    is_memorable: fn(&K) -> bool,
    group_label: Option<&'static str>,
    by_url: Mutex<HashMap<Key, Weak<Cache<K>>>>,
}

struct Cache<K> {
    state: Arc<Mutex<State<K>>>,
    /// Dropping it ends the watch.
    _watch: JoinSet<()>,
}

#[derive(educe::Educe)]
#[educe(Default(bound(false)))]
struct State<K> {
    /// `None` until the first list is complete.
    objects: Option<BTreeMap<String, Arc<K>>>,
    #[educe(Default(expression = |_| false))]
    is_memorable: fn(&K) -> bool,
    /// The memorable states that objects have left, oldest first.
    past: VecDeque<(Instant, Arc<K>)>,
    error: Option<String>,
    group_label: Option<&'static str>,
    /// By their group, so that a change is shown only to those that it may concern.
    interests: HashMap<Option<String>, Vec<Arc<Interest<K>>>>,
    changes: watch::Sender<()>,
}

struct Interest<K> {
    filter: Box<dyn Fn(&K) -> bool + Send + Sync>,
    /// The filter passes nothing outside this group.
    group: Option<String>,
    /// The filter's answer depends on the object alone.
    is_fixed: bool,
    /// The objects that pass such a filter, from the first time that they are listed.
    members: Mutex<Option<BTreeMap<String, Arc<K>>>>,
    changed: AtomicBool,
    relisted: AtomicBool,
    wake: Arc<Notify>,
}

/// The objects of a cache that pass a filter.
pub(crate) struct Subscription<K> {
    cache: Arc<Cache<K>>,
    interest: Arc<Interest<K>>,
}

/// Why a cache has nothing to show.
#[derive(Clone)]
pub(crate) enum NotReady {
    Loading,
    Failed(String),
}

impl<K: Object + Send + Sync + 'static> Caches<K> {
    pub fn new(environment: Environment) -> Self {
        Self { environment, is_memorable: |_| false, group_label: None, by_url: Mutex::default() }
    }

    /// Caches only the objects with this label. Those with the same value are a group.
    pub fn grouping(environment: Environment, label: &'static str) -> Self {
        Self { group_label: Some(label), ..Self::new(environment) }
    }

    /// Keeps such states of objects for a while, as their [`past`](Subscription::past).
    pub fn remembering(self, is_memorable: fn(&K) -> bool) -> Self {
        Self { is_memorable, ..self }
    }

    /// `wake` is notified whenever an object that passes `filter` comes, changes or goes. All of them
    /// have to pass the selectors of `part` too.
    pub fn subscribe(
        &self,
        api: Api<K>,
        part: &ListParams,
        wake: &Arc<Notify>,
        filter: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Subscription<K> {
        self.join(api, part, Interest::new(wake, filter))
    }

    /// Like [`subscribe`](Self::subscribe), for a filter that may change its mind about an object.
    pub fn subscribe_loosely(
        &self,
        api: Api<K>,
        wake: &Arc<Notify>,
        filter: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Subscription<K> {
        let interest = Interest { is_fixed: false, ..Interest::new(wake, filter) };
        self.join(api, &ListParams::default(), interest)
    }

    /// Watches one [group](Self::grouping), at a cost that does not grow with the others.
    pub fn subscribe_to_group(
        &self,
        api: Api<K>,
        group: &str,
        wake: &Arc<Notify>,
    ) -> Subscription<K> {
        let (label, wanted) = (self.group_label, Some(group.to_owned()));
        let interest = Interest::new(wake, move |it| group_of(label, it) == wanted.as_ref());
        self.join(
            api,
            &ListParams::default(),
            Interest { group: Some(group.to_owned()), ..interest },
        )
    }

    /// Watches the one object of this name.
    pub fn subscribe_to(&self, api: Api<K>, name: &str, wake: &Arc<Notify>) -> Subscription<K> {
        let wanted = Some(name.to_owned());
        self.subscribe(api, &by_name(name), wake, move |it| it.meta().name == wanted)
    }

    fn join(&self, api: Api<K>, part: &ListParams, interest: Interest<K>) -> Subscription<K> {
        let mut caches = lock(&self.by_url);
        caches.retain(|_, cache| cache.strong_count() > 0);
        let url = api.resource_url().to_owned();
        let whole = (url.clone(), Selectors::default());
        let mut key = (url, (part.label_selector.clone(), part.field_selector.clone()));
        let crowded = || caches.keys().filter(|other| other.0 == key.0).count() >= NARROW_WATCHES;
        if !caches.contains_key(&key) && (caches.contains_key(&whole) || crowded()) {
            key = whole;
        }
        let (labels, field_selector) = key.1.clone();
        let label_selector = labels.or(self.group_label.map(Into::into));
        let config = Config { label_selector, field_selector, ..Config::default() };
        let slot = caches.entry(key).or_default();
        let cache = slot.upgrade().unwrap_or_else(|| {
            let Self { is_memorable, group_label, .. } = *self;
            let state = State { is_memorable, group_label, ..State::default() };
            let state = Arc::new(Mutex::new(state));
            let mut watch = JoinSet::new();
            watch.spawn(reflect(self.environment.watch(api, config), state.clone()));
            Arc::new(Cache { state, _watch: watch })
        });
        *slot = Arc::downgrade(&cache);
        let interest = Arc::new(interest);
        lock(&cache.state)
            .interests
            .entry(interest.group.clone())
            .or_default()
            .push(interest.clone());
        Subscription { cache, interest }
    }
}

impl<K> Interest<K> {
    fn new(wake: &Arc<Notify>, filter: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        Self {
            filter: Box::new(filter),
            group: None,
            is_fixed: true,
            members: Mutex::default(),
            changed: AtomicBool::new(true),
            relisted: AtomicBool::new(false),
            wake: wake.clone(),
        }
    }

    /// Returns whether the change concerns it.
    fn take_in(&self, name: &str, old: Option<&Arc<K>>, new: Option<&Arc<K>>) -> bool {
        let [old, new] = [old, new].map(|it| it.filter(|object| (self.filter)(object)));
        if old.or(new).is_none() {
            return false;
        }
        if let Some(members) = &mut *lock(&self.members) {
            members.remove(name);
            members.extend(new.map(|object| (name.to_owned(), object.clone())));
        }
        true
    }
}

impl<K> Subscription<K> {
    /// Whether anything has changed since this was last asked.
    pub fn take_change(&self) -> bool {
        self.interest.changed.swap(false, Ordering::SeqCst)
    }

    /// Whether there has been a fresh list since this was last asked. Versions may have gone back.
    pub fn take_relist(&self) -> bool {
        self.interest.relisted.swap(false, Ordering::SeqCst)
    }

    /// In the order of their names.
    pub fn list(&self) -> Result<Vec<Arc<K>>, NotReady> {
        self.read(|objects| {
            let Interest { filter, is_fixed, members, .. } = &*self.interest;
            let passing = objects.iter().filter(|(_, object)| filter(object));
            let find = || passing.map(|(name, object)| (name.clone(), object.clone())).collect();
            let mut members = lock(members);
            members.take_if(|_| !is_fixed);
            members.get_or_insert_with(find).values().cloned().collect()
        })
    }

    pub fn past(&self) -> Vec<Arc<K>> {
        let state = lock(&self.cache.state);
        state
            .past
            .iter()
            .map(|(_, it)| it)
            .filter(|it| (self.interest.filter)(it))
            .cloned()
            .collect()
    }

    pub fn get(&self, name: &str) -> Result<Option<Arc<K>>, NotReady> {
        self.read(|objects| objects.get(name).cloned())
    }

    /// Completes once there is an object of this name that passes.
    pub async fn until(&self, name: &str, passes: impl Fn(&K) -> bool) {
        let mut changes = lock(&self.cache.state).changes.subscribe();
        // The channel lives as long as the cache.
        while !self.get(name).is_ok_and(|it| it.is_some_and(|it| passes(&it)))
            && changes.changed().await.is_ok()
        {}
    }

    fn read<V>(&self, read: impl FnOnce(&BTreeMap<String, Arc<K>>) -> V) -> Result<V, NotReady> {
        let state = lock(&self.cache.state);
        let not_ready = || state.error.clone().map_or(NotReady::Loading, NotReady::Failed);
        state.objects.as_ref().map(read).ok_or_else(not_ready)
    }
}

impl<K> Drop for Subscription<K> {
    fn drop(&mut self) {
        let interests = &mut lock(&self.cache.state).interests;
        if let Entry::Occupied(mut group) = interests.entry(self.interest.group.clone()) {
            group.get_mut().retain(|it| !Arc::ptr_eq(it, &self.interest));
            if group.get().is_empty() {
                group.remove();
            }
        }
    }
}

async fn reflect<K: Resource>(
    events: impl Stream<Item = Result<Event<K>, String>>,
    state: Arc<Mutex<State<K>>>,
) {
    let mut events = std::pin::pin!(events);
    let mut listed = BTreeMap::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => _ = listed.insert(object.name_any(), Arc::new(object)),
            Ok(Event::InitDone) => {
                let mut state = lock(&state);
                state.objects = Some(std::mem::take(&mut listed));
                for interest in state.everyone() {
                    interest.relisted.store(true, Ordering::SeqCst);
                    *lock(&interest.members) = None;
                }
                state.notify(state.everyone());
            }
            Ok(Event::Apply(object)) => lock(&state).put(object.name_any(), Some(Arc::new(object))),
            Ok(Event::Delete(object)) => lock(&state).put(object.name_any(), None),
            Err(error) => {
                let mut state = lock(&state);
                state.error = Some(error);
                let empty = state.objects.is_none();
                state.notify(state.everyone().filter(|_| empty));
            }
        }
    }
}

fn group_of<'a, K: Resource>(label: Option<&str>, object: &'a K) -> Option<&'a String> {
    object.labels().get(label?)
}

impl<K: Resource> State<K> {
    fn everyone(&self) -> impl Iterator<Item = &Arc<Interest<K>>> {
        self.interests.values().flatten()
    }

    fn put(&mut self, name: String, new: Option<Arc<K>>) {
        let Some(objects) = &mut self.objects else { return };
        let old = match &new {
            Some(object) => objects.insert(name.clone(), object.clone()),
            None => objects.remove(&name),
        };
        while self.past.pop_front_if(|(since, _)| since.elapsed() > REMEMBERED).is_some() {}
        let is_memorable = |object: &&Arc<K>| (self.is_memorable)(object);
        let left =
            old.as_ref().filter(|old| is_memorable(old) && !new.iter().any(|it| is_memorable(&it)));
        self.past.extend(left.map(|old| (Instant::now(), old.clone())));
        let groups = old.iter().chain(&new).map(|it| group_of(self.group_label, &**it).cloned());
        let groups: BTreeSet<_> = groups.chain([None]).collect();
        let interests = groups.iter().filter_map(|group| self.interests.get(group)).flatten();
        self.notify(interests.filter(|it| it.take_in(&name, old.as_ref(), new.as_ref())));
    }

    fn notify<'a>(&'a self, concerned: impl Iterator<Item = &'a Arc<Interest<K>>>) {
        self.changes.send_replace(());
        for interest in concerned {
            interest.changed.store(true, Ordering::SeqCst);
            interest.wake.notify_one();
        }
    }
}
