use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::Stream;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Event;
use kube::{Api, Resource, ResourceExt};
use kube_tasks_core::drain::{LastRun, RUN, Standing};
use kube_tasks_core::runs;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::index::{Index, OwnerKey, SeenRun};
use super::run::{RECORD, RunSpec};
use super::succession::{Step, next_step};
use super::wishes::Wishes;
use super::{DesiredRun, Run, RunReport};
use crate::annotations::CANCEL;
use crate::drains::owners::{OwnRuns, Owners, Wish};
use crate::drains::{DrainReport, Hold};
use crate::error::StdError;
use crate::runtime::lock::lock;
use crate::runtime::object::{controller_of, edit, exactly, merge, owners_with};
use crate::runtime::turnstile::Turnstile;
use crate::runtime::{debug_fields, timeout, wake};
use crate::task::source::Source;
use crate::{Controller, Environment, Error, Result, Target, names};
use kube_tasks_core::well_known::SUPERSEDED;

/// How many runs of one owner and name are kept.
const KEPT: usize = 3;
/// How many names that other Leases have taken a new run steps over.
const TAKEN_NAMES: usize = 10;
const AFTER_A_CONFLICT: Duration = Duration::from_millis(250);
const AFTER_AN_ERROR: Duration = Duration::from_secs(5);

/// Syncs the runs of owners of kind `O`, from inside a reconciler of your own. Clones share it.
///
/// The [module](super) has an example.
#[derive(Clone)]
pub struct TaskSync<O: Resource<DynamicType = ()>> {
    shared: watch::Receiver<Shared>,
    wishes: Wishes,
    drains: Option<Arc<Owners>>,
    listeners: Arc<Listeners<O>>,
    syncs: Turnstile,
}

type Listeners<O> = Mutex<Vec<mpsc::UnboundedSender<ObjectRef<O>>>>;

#[derive(Default)]
struct Shared {
    /// `None` until the engine runs.
    environment: Option<Environment>,
    index: Index,
}

/// The engine behind a [`TaskSync`]. Run it beside the reconciler, or give it to
/// `Operator::controller`.
#[must_use = "no run starts until this is run"]
pub struct RunController<G: Target = StatefulSet> {
    pub(crate) controller: Controller<Run<G>>,
    #[cfg_attr(not(feature = "operator"), expect(dead_code, reason = "only manifests need it"))]
    pub(crate) owner: ApiResource,
    shared: watch::Sender<Shared>,
}

impl<G: Target> RunController<G> {
    /// Like [`Controller::run`].
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let environment = environment.into();
        self.shared.send_modify(|shared| shared.environment = Some(environment.clone()));
        self.controller.run(environment).await
    }
}

impl<O> TaskSync<O>
where
    O: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send + Sync + 'static,
{
    /// Takes a controller that has the commands. Make only one for each kind of owner.
    pub fn new<G: Target>(mut controller: Controller<Run<G>>) -> (Self, RunController<G>) {
        let (sender, shared) = watch::channel(Shared::default());
        let drains = controller.drains.clone();
        let this = Self {
            shared,
            wishes: Wishes::default(),
            drains: drains.clone(),
            listeners: Arc::default(),
            syncs: Turnstile::default(),
        };
        let (feed, listeners, wishes) =
            (sender.clone(), this.listeners.clone(), this.wishes.clone());
        let listener = move |watch: usize, event: &Result<Event<DynamicObject>, String>| {
            let mut changed = Vec::new();
            feed.send_modify(|Shared { index, .. }| match event {
                Ok(event) => changed = index.take_in(watch, event, &wishes),
                Err(error) => index.error = Some(error.clone()),
            });
            for key in changed {
                if let Some(owner) = drains.as_ref().and_then(|owners| owners.get(&key)) {
                    owner.wake.notify_one();
                }
                announce(&listeners, &key);
            }
        };
        let (listener, wishes) = (Box::new(listener), this.wishes.clone());
        controller.source = Source::Leases { label: Self::label(), listener, wishes };
        (this, RunController { controller, owner: ApiResource::erase::<O>(&()), shared: sender })
    }

    fn label() -> String {
        names::label_value(format!("{}.{}", O::plural(&()), O::group(&())).trim_end_matches('.'))
    }

    /// Has `controller` reconcile an owner, and no other, when one of its runs has news. That is at
    /// most about once a second.
    pub fn wake(&self, controller: kube::runtime::Controller<O>) -> kube::runtime::Controller<O>
    where
        O: Clone + Debug + DeserializeOwned,
    {
        wake::on(controller, self.news())
    }

    /// The owners whose runs have news.
    pub(super) fn news(&self) -> impl Stream<Item = ObjectRef<O>> + use<O> {
        let (listener, mut changes) = mpsc::unbounded_channel();
        lock(&self.listeners).push(listener);
        futures::stream::poll_fn(move |context| changes.poll_recv(context))
    }

    /// Moves `owner` towards the run that it wants, and reports on that run. Errors are in the report.
    ///
    /// A sync with nothing to do makes no request. `owner` may come from a cache: one that is older
    /// than the last to ask for a run changes nothing. It is safe to drop this at any moment.
    pub async fn sync(&self, owner: &O, desired: DesiredRun) -> RunReport {
        if self.drains.is_some() && desired.name == RUN {
            let error = Some(format!("the name {RUN} is taken by the run that on_drain makes"));
            return RunReport { name: "reserved".to_owned(), error, ..RunReport::default() };
        }
        self.syncs.pass(|| self.ask_for(owner, desired)).await
    }

    async fn ask_for(&self, owner: &O, desired: DesiredRun) -> RunReport {
        let (name, generation) = (desired.name.clone(), owner.meta().generation);
        let mut report = RunReport { name, generation, ..RunReport::default() };
        if let Err(mistake) = desired.check() {
            report.error = Some(mistake);
        } else if let Err(error) = self.advance(owner, desired, &mut report).await {
            (report.error, report.requeue_after) = (Some(error.to_string()), Some(AFTER_AN_ERROR));
        }
        report
    }

    /// Holds the owner's pods against [node drains](crate::drains), and reports on what holds one now.
    ///
    /// It makes no request and returns at once. The engine keeps the hold up until the owner is deleted,
    /// and has the owner reconciled when the report changes. A new process knows of no hold, so call this
    /// in every reconcile, before anything that can keep failing.
    pub fn hold(&self, owner: &O, hold: Hold) -> DrainReport
    where
        O: Clone,
    {
        let generation = owner.meta().generation;
        let standing = match (&self.drains, owner.controller_owner_ref(&())) {
            (None, _) => {
                Some(Standing::failure("the controller has no steps for a drain; call on_drain"))
            }
            (_, None) => Some(Standing::failure("the owner has no UID")),
            (Some(owners), Some(reference)) => {
                let wish = Wish { hold, generation, runs: Arc::new((self.clone(), owner.clone())) };
                owners.put(key_of(owner), ApiResource::erase::<O>(&()), reference, wish)
            }
        };
        DrainReport { standing, generation }
    }

    /// Reports on the owner's latest run of this name, whatever its key, and asks for nothing.
    pub async fn report(&self, owner: &O, name: &str) -> Result<Option<RunReport>> {
        let Some((_, run)) = self.latest(owner, name).await? else { return Ok(None) };
        let generation = owner.meta().generation;
        let mut report = RunReport { name: name.to_owned(), generation, ..RunReport::default() };
        report.show(&run);
        Ok(Some(report))
    }

    /// Cancels the owner's run of this name, unless it has ended. Its cleanup still runs, and its key
    /// does not run again. A run that has only just been asked for may not be seen yet; its news brings
    /// another reconcile, so call this in each. An `owner` that is older than the run cancels nothing.
    pub async fn cancel(&self, owner: &O, name: &str) -> Result<()> {
        let Some((api, run)) = self.latest(owner, name).await? else { return Ok(()) };
        let (asked, asks) =
            (&run.spec.owner, RunSpec::new(owner.meta(), DesiredRun::new(name, "")).owner);
        let is_stale = asked.uid == asks.uid && asked.generation > asks.generation;
        if is_stale || run.end().is_some() || run.annotation(CANCEL).is_some_and(|it| it != "false")
        {
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": run.metadata.uid, "annotations": {CANCEL: "true"}}});
        timeout::api_unless(&[404], merge(&api, run.name(), patch)).await.map(drop)
    }

    async fn latest(&self, owner: &O, name: &str) -> Result<Option<(Api<Lease>, Arc<SeenRun>)>> {
        let (api, all) = self.look_up(&key_of(owner)).await?;
        let any = RunSpec::new(owner.meta(), DesiredRun::new(name, ""));
        let own = all.into_iter().filter(|run| belongs(run, &any));
        Ok(own.max_by_key(|run| run.spec.number).map(|run| (api, run)))
    }

    /// The Leases of the owner's namespace, and all runs that name the owner.
    async fn look_up(&self, owner: &OwnerKey) -> Result<(Api<Lease>, Vec<Arc<SeenRun>>)> {
        let (mut shared, namespace) = (self.shared.clone(), &owner.0);
        let is_ready = |Shared { environment, index }: &Shared| {
            let watch = environment.as_ref().map(|it| it.watch_of(namespace));
            watch.is_some_and(|watch| {
                index.error.is_some() || watch.is_none_or(|it| index.has_listed(it))
            })
        };
        // What is missing is told below.
        _ = tokio::time::timeout(timeout::API_TIMEOUT, shared.wait_for(is_ready)).await;
        let Shared { environment, index } = &*shared.borrow();
        let environment = environment
            .as_ref()
            .ok_or_else(|| Error::no_effect("the RunController is not running"))?;
        let Some(watch) = environment.watch_of(namespace) else {
            let why = format!("the RunController does not watch namespace {namespace}");
            return Err(Error::terminal(why));
        };
        if !index.has_listed(watch) {
            let why = index.error.as_deref().unwrap_or("the runs have not been listed yet");
            return Err(Error::no_effect(why));
        }
        let api = Api::namespaced(environment.client().clone(), namespace);
        Ok((api, index.of(owner).cloned().collect()))
    }

    async fn advance(&self, owner: &O, desired: DesiredRun, report: &mut RunReport) -> Result<()> {
        let namespace = owner.namespace().unwrap_or_default();
        let (api, all) = self.look_up(&(namespace.clone(), owner.name_any())).await?;
        let mut wanted = RunSpec::new(owner.meta(), desired);
        // The name of an earlier owner's run may be free again by the next sync.
        let numbers =
            all.iter().filter(|run| run.spec.name == wanted.name).map(|run| run.spec.number);
        wanted.number = numbers.max().unwrap_or(0).saturating_add(1);
        let mut runs: Vec<&SeenRun> =
            all.iter().map(AsRef::as_ref).filter(|run| belongs(run, &wanted)).collect();
        runs.sort_by_key(|run| run.spec.number);
        let stays = owner.meta().deletion_timestamp.is_none();
        let reference = owner
            .controller_owner_ref(&())
            .ok_or_else(|| Error::terminal("the owner has no UID"))?;

        // A restore from a backup leaves runs without their owner.
        let orphans = runs.iter().filter(|run| stays && controller_of(&run.metadata).is_none());
        let mut edits: Vec<_> = orphans
            .map(|&run| (run, json!({"ownerReferences": owners_with(&run.metadata, &reference)})))
            .collect();
        let step = next_step(&runs, wanted.clone());
        for (at, run) in runs.iter().enumerate().filter(|_| !matches!(step, Step::Stale)) {
            match run.end() {
                None if at + 1 == runs.len() => self.wishes.set(&namespace, run.name(), &wanted),
                _ => self.wishes.forget(&namespace, run.name()),
            }
        }
        let shown = match step {
            Step::Report(run) => run,
            Step::Update(run, spec) => {
                edits.push((run, json!({"annotations": { runs::SPEC: RECORD.encode(&spec)? }})));
                run
            }
            Step::Supersede(run) => {
                edits.push((run, json!({"annotations": { SUPERSEDED: "true" }})));
                run
            }
            Step::Recall(end) => {
                report.status.phase = Some(end);
                return Ok(());
            }
            Step::Create(spec, brakes) if stays => {
                let metadata = ObjectMeta {
                    labels: Some([(runs::LABEL.to_owned(), Self::label())].into()),
                    annotations: Some(brakes),
                    owner_references: Some(vec![reference]),
                    ..ObjectMeta::default()
                };
                let announce = |lease: &str| self.wishes.set(&namespace, lease, &wanted);
                report.lease = Some(create(&api, metadata, spec, announce).await?);
                return prune(&api, &runs[..runs.len().saturating_sub(KEPT - 1)]).await;
            }
            Step::Create(..) | Step::Stale => return Ok(()),
        };
        report.show(shown);
        for (run, metadata) in edits {
            if !edit(&api, &run.metadata, json!({ "metadata": metadata })).await? {
                report.requeue_after = Some(AFTER_A_CONFLICT);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl<O> OwnRuns for (TaskSync<O>, O)
where
    O: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send + Sync + 'static,
{
    async fn look(&self) -> Result<(Option<LastRun>, BTreeMap<String, String>)> {
        let (runs, owner) = self;
        let (_, all) = runs.look_up(&key_of(owner)).await?;
        let last = runs.report(owner, RUN).await?.map(|report| report.as_last_run());
        let named = |run: &Arc<SeenRun>| Some((run.metadata.uid.clone()?, run.spec.name.clone()));
        Ok((last, all.iter().filter_map(named).collect()))
    }

    async fn ask_for(&self, run: DesiredRun) -> Result<()> {
        let report = self.0.ask_for(&self.1, run).await;
        report.error.map_or(Ok(()), |error| Err(Error::no_effect(error)))
    }

    fn announce(&self) {
        announce(&self.0.listeners, &key_of(&self.1));
    }
}

fn key_of(owner: &impl Resource) -> OwnerKey {
    (owner.namespace().unwrap_or_default(), owner.name_any())
}

fn announce<O: Resource<DynamicType = ()>>(listeners: &Listeners<O>, (namespace, name): &OwnerKey) {
    lock(listeners).retain(|it| it.send(ObjectRef::new(name).within(namespace)).is_ok());
}

/// A run of an earlier owner of the same name is about to be collected.
fn belongs(run: &SeenRun, wanted: &RunSpec) -> bool {
    (&run.spec.name, &run.spec.owner.name) == (&wanted.name, &wanted.owner.name)
        && controller_of(&run.metadata).is_none_or(|owner| owner.uid == wanted.owner.uid)
}

/// Returns the Lease's name. That follows from the runs before it, so a sync on a cache that lags
/// cannot make a second one. The engine must be told of each name before it can see the Lease.
async fn create(
    api: &Api<Lease>,
    metadata: ObjectMeta,
    mut spec: RunSpec,
    announce: impl Fn(&str),
) -> Result<String> {
    for _ in 0..TAKEN_NAMES {
        let name = spec.lease_name();
        let mut lease = Lease { metadata: metadata.clone(), spec: None };
        lease.metadata.name = Some(name.clone());
        RECORD.attach(&mut lease.metadata, &spec)?;
        announce(&name);
        if timeout::api_unless(&[409], api.create(&Default::default(), &lease)).await?.is_some() {
            return Ok(name);
        }
        let found = timeout::api(api.get_metadata(&name)).await.map_err(Error::no_effect)?;
        let of_our_kind = found.labels().get(runs::LABEL) == lease.labels().get(runs::LABEL);
        match SeenRun::read(&found.metadata).filter(|_| of_our_kind) {
            Some(run) if belongs(&run, &spec) => return Ok(name),
            None if of_our_kind => {
                return Err(Error::terminal(format!("the run in Lease {name} cannot be read")));
            }
            _ => spec.number += 1,
        }
    }
    Err(Error::terminal(format!("other Leases have the names before {}", spec.lease_name())))
}

async fn prune(api: &Api<Lease>, runs: &[&SeenRun]) -> Result<()> {
    for run in runs {
        let only = exactly(run.metadata.uid.clone());
        timeout::api_unless(&[404, 409], api.delete(run.name(), &only)).await?;
    }
    Ok(())
}

debug_fields!(TaskSync<O>, |_| { kind: O::kind(&()) } where O: Resource<DynamicType = ()>);
debug_fields!(RunController<G: Target>, |it| { controller: it.controller });
