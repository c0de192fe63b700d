//! Keeps each owner's pods held against node drains, as core's `drain` decides.

pub(super) mod budgets;
mod keeper;
mod observe;
mod rivals;
mod roles;
mod store;

use std::sync::Arc;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use tokio::task::JoinSet;

use self::keeper::Keeper;
use super::engine::Engine;
use crate::Task;
use crate::drains::owners::Owners;
use crate::runtime::cache::Caches;
use crate::runtime::nodes::Nodes;

pub(super) async fn run<T: Task>(engine: Arc<Engine<T>>, owners: Arc<Owners>, nodes: Arc<Nodes>) {
    let budgets = Caches::<PodDisruptionBudget>::new(engine.environment.clone());
    let mut keepers = JoinSet::new();
    loop {
        tokio::select! {
            arrivals = owners.arrivals() => for owner in arrivals {
                keepers.spawn(Keeper::new(engine.clone(), owners.clone(), owner, nodes.clone(), &budgets).run());
            },
            Some(Err(error)) = keepers.join_next() => {
                if let Ok(panic) = error.try_into_panic() {
                    std::panic::resume_unwind(panic);
                }
            }
        }
    }
}
