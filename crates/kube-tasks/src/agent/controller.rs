use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};

use super::Agent;
use super::replica::{Replica, ReplicaAction, checked, failure};
use super::skimming::skim;
use crate::error::StdError;
use crate::runtime::backoff::{Backoff, Delays};
use crate::runtime::metrics::{Metric, Recorder};
use crate::runtime::object::parse;
use crate::runtime::own_writes::{Tracked, is_newer};
use crate::runtime::reconcile::{self, Action, Reconciler};
use crate::runtime::{panics, timeout};
use crate::{Environment, Error, Result};

/// Runs an [`Agent`] as one replica. Resources do not wait for each other.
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

    /// Runs until a shutdown. It may also be dropped at any moment. Runs in flight are dropped
    /// with it.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let (environment, controller) = (environment.into(), Arc::new(self));
        let kind = ApiResource::erase::<A::Resource>(&());
        let new = |watch| {
            let object = Tracked::new(environment.client(), &kind, watch);
            let metrics = environment.metrics.clone();
            Worker { controller: controller.clone(), object, metrics, replica: None }
        };
        environment.metrics.record(Metric::AgentStarted { kind: &kind.kind });
        let watch = |api: Api<DynamicObject>| {
            let environment = environment.clone();
            skim(move || environment.watch(api.clone(), Default::default()).boxed())
        };
        let watches = Vec::from_iter(environment.dynamic_apis(&kind).into_iter().map(watch));
        reconcile::run(&environment, watches, new).await
    }
}

struct Worker<A> {
    controller: Arc<AgentController<A>>,
    object: Tracked,
    metrics: Recorder,
    replica: Option<Replica>,
}

impl<A: Agent> Reconciler for Worker<A> {
    const DOING: &str = "write this replica's record or result";
    /// The first replicas to write race to create each map, so a few failures are routine.
    const DELAYS: Delays = Delays { free_failures: 4, ..Delays::RECONCILE };

    async fn reconcile(&mut self, backoff: &mut Backoff) -> Result<Action> {
        let mut watch = self.object.watch.clone();
        let seen = watch.borrow().clone();
        // A deletion that a finalizer holds up raises the generation too. A restore of etcd
        // lowers it.
        let generation = seen.metadata.generation;
        if seen.metadata.deletion_timestamp.is_some() {
            return Ok(Action::Forget);
        }
        let mut replica = match self.replica.take() {
            Some(replica) if replica.generation == generation => replica,
            _ => {
                backoff.reset();
                self.object.set(seen);
                Replica::new(&self.controller.replica, &self.object.get().metadata)?
            }
        };
        let result = tokio::select! {
            biased;
            _ = watch.wait_for(|it| it.metadata.generation != generation) => return Ok(Action::Forget),
            result = self.step(&mut replica, backoff) => result,
        };
        self.replica = Some(replica);
        result
    }

    async fn woken(&mut self) {
        self.object.lagging().await;
    }
}

impl<A: Agent> Worker<A> {
    /// Makes one write, or the run.
    async fn step(&mut self, replica: &mut Replica, backoff: &Backoff) -> Result<Action> {
        if backoff.is_failing() {
            // The writes of other replicas must not cut the backoff short.
            tokio::time::sleep(backoff.remaining()).await;
            self.object.read_live().await;
        } else {
            self.object.refresh().await;
        }
        let (api, object) = (&self.object.api, self.object.get());
        if object.metadata.generation != replica.generation {
            return Ok(Action::AwaitChange);
        }
        let (name, params) = (object.name_any(), Default::default());
        let written = match replica.next::<A>(object) {
            ReplicaAction::Metadata(edit) => {
                timeout::api(api.patch(&name, &params, &edit.into_patch()?)).await?
            }
            ReplicaAction::Status(edit) => {
                timeout::api(api.patch_status(&name, &params, &edit.into_patch()?)).await?
            }
            ReplicaAction::Run => {
                tracing::info!(generation = replica.generation, "running");
                let run = async { checked::<A>(self.controller.agent.run(parse(object)?).await?) };
                let began = tokio::time::Instant::now();
                let report = panics::catch_async(run).await.unwrap_or_else(failure::<A>);
                let succeeded = report.0.iter().all(|(map, _)| *map != A::ERRORS);
                let kind = &<A::Resource as kube::Resource>::kind(&());
                self.metrics.record(Metric::AgentRun { kind, succeeded, took: began.elapsed() });
                replica.report = Some(report);
                return Ok(Action::Requeue(Duration::ZERO));
            }
            ReplicaAction::Rest => return Ok(Action::AwaitChange),
        };
        // A write that changed nothing, as when the schema prunes it, is no progress.
        if !is_newer(&written.metadata, &object.metadata) {
            return Err(Error::possible_effect("it was not kept"));
        }
        self.object.set(written);
        Ok(Action::Requeue(Duration::ZERO))
    }
}

crate::runtime::debug_fields!(AgentController<A>, |it| { replica: it.replica });
