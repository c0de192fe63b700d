//! Carries out the planner's decisions. It makes none of its own.

mod attempt;
mod caller;
mod calls;
mod claim;
mod directory;
mod dispatcher;
mod disruption_budgets;
mod engine;
mod entry;
mod foreign;
mod ledger_writer;
mod metadata_writer;
mod metrics;
mod ownership;
mod parsed_spec;
mod preflight;
mod prepare;
mod status_writer;
mod target_watch;
mod task_handle;
mod ttl;
mod worker;
mod zones;

use std::sync::Arc;

use tokio::task::JoinSet;

use crate::runtime::events;
use crate::runtime::metrics::Metric;
use crate::{Controller, ControllerError, Environment, Task};
use engine::Engine;

pub(crate) async fn run<T: Task>(
    controller: Controller<T>,
    environment: Environment,
) -> Result<(), ControllerError> {
    let mut parts = JoinSet::new();
    let (events, publisher) = events::channel(&environment);
    parts.spawn(publisher);
    let engine = Arc::new(Engine::new(controller, environment, events));
    for command in engine.controller.commands.names() {
        engine
            .environment
            .metrics
            .record(Metric::Registered { kind: &engine.resource.kind, command });
    }
    let (ttl_queue, expiring) = ttl::channel(engine.clone());
    parts.spawn(expiring);
    let result = tokio::select! {
        biased;
        result = dispatcher::dispatch(engine, ttl_queue) => result,
        Some(Err(error)) = parts.join_next() => Err(error),
    };
    result.map_err(ControllerError::crashed)
}
