use std::fmt;
use std::future::pending;
use std::sync::Arc;

use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::Agent;
use super::patch::Edit;
use super::replica::{Replica, ReplicaAction, checked, failure};
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::object::{LAG, is_newer, is_older, parse};
use crate::runtime::workers;
use crate::runtime::{panics, timeout};
use crate::{ControllerError, Environment, Error, Result};

/// The first replicas to write race to create each map, so a few failures are routine.
const DELAYS: Delays = Delays { free_failures: 4, ..Delays::RECONCILE };

/// Runs an [`Agent`] as one replica. Resources do not wait for each other.
///
/// ```no_run
/// # async fn example(sizes: impl kube_tasks::agent::Agent) -> kube_tasks::Result<()> {
/// use kube_tasks::agent::AgentController;
///
/// let node = std::env::var("NODE_NAME")?;
/// AgentController::new(sizes, node).run(kube::Client::try_default().await?).await?;
/// # Ok(()) }
/// ```
#[must_use = "a controller does nothing until it is run"]
pub struct AgentController<A> {
    agent: A,
    replica: String,
}

impl<A: Agent> AgentController<A> {
    /// `replica` is the key of its entries in status. A new name is a new replica, which runs
    /// everything anew, so take one that outlives the pod.
    pub fn new(agent: A, replica: impl Into<String>) -> Self {
        Self { agent, replica: replica.into() }
    }

    /// Runs until a shutdown or until it is dropped, which is safe at any moment and drops the runs in flight.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), ControllerError> {
        let (environment, this) = (environment.into(), Arc::new(self));
        let work = |latest| this.clone().work(environment.client().clone(), latest);
        let apis = environment.dynamic_apis(&ApiResource::erase::<A::Resource>(&()));
        let dispatchers = apis.into_iter().map(|api| workers::dispatch(&environment, api, work));
        let running = async { futures::future::try_join_all(dispatchers).await.map(drop) };
        environment.until_shutdown(running).await
    }

    async fn work(self: Arc<Self>, client: Client, mut latest: watch::Receiver<DynamicObject>) {
        let namespace = latest.borrow().namespace().unwrap_or_default();
        let api = Api::namespaced_with(client, &namespace, &ApiResource::erase::<A::Resource>(&()));
        loop {
            let object = latest.borrow_and_update().clone();
            if object.metadata.deletion_timestamp.is_some() {
                return;
            }
            // A deletion that a finalizer holds up raises the generation too. A restore of etcd
            // lowers it.
            let (generation, updates) = (object.metadata.generation, latest.clone());
            tokio::select! {
                biased;
                next = latest.wait_for(|it| it.metadata.generation != generation) => if next.is_err() { return },
                () = self.serve(&api, object, updates) => {}
            }
        }
    }

    /// Sees to one generation, until it is dropped.
    async fn serve(
        &self,
        api: &Api<DynamicObject>,
        mut object: DynamicObject,
        mut latest: watch::Receiver<DynamicObject>,
    ) {
        let Ok(mut replica) = Replica::new(&self.replica, &object.metadata) else {
            return pending().await;
        };
        let identity = |object: &DynamicObject| (object.uid(), object.metadata.generation);
        let (ours, name, mut backoff) =
            (identity(&object), object.name_any(), Backoff::new(DELAYS));
        while identity(&object) == ours {
            let written = match replica.next::<A>(&object) {
                ReplicaAction::Metadata(edit) => write(api, &name, edit, false).await,
                ReplicaAction::Status(edit) => write(api, &name, edit, true).await,
                ReplicaAction::Run => {
                    tracing::info!(generation = object.metadata.generation, "running");
                    let run = async { checked::<A>(self.agent.run(parse(&object)?).await?) };
                    let report = panics::catch_async(run).await;
                    replica.report = Some(report.unwrap_or_else(failure::<A>));
                    Ok(latest.borrow().clone())
                }
                ReplicaAction::Rest => {
                    let Some(next) = next_state(api, &object, &mut latest).await else { break };
                    object = next;
                    backoff.reset();
                    continue;
                }
            };
            // A write that changed nothing, as when the schema prunes it, is no progress.
            let error = match written {
                Ok(newer) if is_newer(&newer.metadata, &object.metadata) => {
                    object = newer;
                    backoff.reset();
                    continue;
                }
                written => written.err().unwrap_or_else(|| Error::transient("it was not kept")),
            };
            backoff.fail("write this replica's record or result", &error);
            tokio::time::sleep(backoff.remaining()).await;
            if let Ok(live) = timeout::api(api.get(&name)).await {
                object = live;
            }
        }
        pending().await
    }
}

/// Waits for news of `known`, unless it is gone. A watch that stays behind it may be right, as after
/// a restore of etcd, and a live read decides.
async fn next_state(
    api: &Api<DynamicObject>,
    known: &DynamicObject,
    latest: &mut watch::Receiver<DynamicObject>,
) -> Option<DynamicObject> {
    loop {
        let seen = latest.borrow_and_update().clone();
        if is_newer(&seen.metadata, &known.metadata) {
            return Some(seen);
        }
        tokio::select! {
            changed = latest.changed() => changed.ok()?,
            () = tokio::time::sleep(LAG), if is_older(&seen.metadata, &known.metadata) => {
                if let Ok(live) = timeout::api(api.get(&known.name_any())).await {
                    return Some(live);
                }
            }
        }
    }
}

async fn write(
    api: &Api<DynamicObject>,
    name: &str,
    edit: Edit,
    to_status: bool,
) -> Result<DynamicObject> {
    let patch = Patch::<()>::Json(serde_json::from_value(edit.into_operations())?);
    if to_status {
        timeout::api(api.patch_status(name, &Default::default(), &patch)).await
    } else {
        timeout::api(api.patch(name, &Default::default(), &patch)).await
    }
}

impl<A> fmt::Debug for AgentController<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentController").field("replica", &self.replica).finish_non_exhaustive()
    }
}
