//! Work that knows by itself which pods need it.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube_tasks_core::ledger::Goal;
use kube_tasks_core::planner::draft::Needy;

use crate::task::executor::AttemptTarget;
use crate::{Attempt, Guard, Result};

pub(crate) fn nothing_needed(goal: Goal) -> Needy {
    Needy { goal, pods: Default::default(), unfit: Default::default() }
}

/// Keeps an error that is about the pod alone.
pub(crate) fn excuse<T>(needy: &mut Needy, pod: String, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == crate::error::ErrorKind::Terminal => {
            needy.unfit.insert(pod, error.to_string());
            Ok(None)
        }
        result => result.map(Some),
    }
}

#[async_trait]
pub(crate) trait Selection: Send + Sync + 'static {
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<Needy>;

    /// Whether the work may begin on one of them, when its turn has come.
    async fn guard(&self, pod: &Pod, attempt: &Attempt) -> Result<Guard>;
}
