//! Carries out the planner's decisions. It makes none of its own.

pub(crate) mod attempt;
mod caller;
mod calls;
mod claim_lease;
mod claims;
mod daemon_nodes;
mod directory;
mod discovery;
mod dispatcher;
mod disruption_budgets;
mod drains;
mod engine;
mod entry;
mod feasibility;
mod history_writer;
mod ledger_writer;
mod left_out;
mod marks;
mod member_watch;
mod metadata_writer;
mod metrics;
mod ownership;
mod parsed_spec;
mod pool_keeper;
mod pools;
mod preflight;
mod prepare;
mod provenance;
mod ranking;
mod receipt;
mod resting;
mod scales;
mod status_writer;
mod target_watch;
mod task_handle;
mod ttl;
mod worker;
mod zones;

use std::sync::Arc;

use engine::Engine;
use tokio::task::JoinSet;

use crate::error::StdError;
use crate::runtime::events;
use crate::runtime::metrics::Metric;
use crate::{Controller, Environment, Task};

pub(crate) async fn run<T: Task>(
    controller: Controller<T>,
    environment: Environment,
) -> Result<(), StdError> {
    let mut parts = JoinSet::new();
    let (events, publisher) = events::channel(&environment);
    parts.spawn(publisher);
    if environment.metrics.is_on() {
        parts.spawn(left_out::count(environment.clone()));
    }
    let engine = Arc::new(Engine::new(controller, environment, events));
    let (metrics, kind) = (&engine.environment.metrics, &engine.resource.kind);
    for command in engine.controller.commands.names() {
        metrics.record(Metric::Registered { kind, command });
    }
    parts.spawn(pool_keeper::run(engine.clone()));
    if let Some((owners, nodes)) = engine.controller.drains.clone().zip(engine.nodes.clone()) {
        // A hand-over that resumes has to know which nodes are draining.
        nodes.load().await;
        parts.spawn(drains::run(engine.clone(), owners, nodes));
    }
    let (ttl_queue, expiring) = ttl::channel(engine.clone());
    parts.spawn(expiring);
    tokio::select! {
        biased;
        ended = dispatcher::dispatch(engine, ttl_queue) => ended.map_err(StdError::crashed),

        Some(Err(error)) = parts.join_next() => Err(StdError::crashed(error)),
    }
}
