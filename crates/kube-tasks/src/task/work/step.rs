//! One step of a [`Work`](crate::Work).

use std::any::type_name;
use std::sync::Arc;

use kube_tasks_core::ledger::{Role, StepPlan};

use crate::executors::Impact;
use crate::task::guard::Guards;
use crate::{PodExecutor, RetryPolicy, names};

#[derive(Clone)]
pub(crate) struct Step {
    pub executor: Arc<dyn PodExecutor>,
    pub impact: Impact,
    pub guards: Guards,
    pub keeps_last_line: bool,
    pub(super) repeatable: bool,
    pub(super) resumable: bool,
    pub(super) name: Option<String>,
    pub(super) role: Role,
    /// For cleanup: the step of the work from which on it is owed.
    pub(super) undoes: usize,
    /// What was said of this step, or of a sequence that it is in.
    pub(super) attempt_timeout_ms: Option<u64>,
    pub(super) retry: Option<RetryPolicy>,
    executor_type: &'static str,
}

impl Step {
    pub(super) fn new<E: PodExecutor>(executor: E) -> Self {
        Self {
            impact: executor.impact(),
            executor: Arc::new(executor),
            guards: Guards::default(),
            keeps_last_line: false,
            repeatable: false,
            resumable: false,
            name: None,
            role: Role::Work,
            undoes: 0,
            attempt_timeout_ms: None,
            retry: None,
            executor_type: type_name::<E>(),
        }
    }

    pub(super) fn plan(&self) -> StepPlan {
        let digest = names::digest(self.executor_type);
        let executor =
            digest.bytes().fold(0, |sum: u32, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        StepPlan {
            name: self.name.clone().unwrap_or_default(),
            repeatable: self.repeatable || self.role != Role::Work,
            resumable: self.resumable,
            impact: self.impact,
            role: self.role,
            guarded: !self.guards.is_empty(),
            attempt_timeout_ms: self.attempt_timeout_ms,
            retry: self.retry.clone(),
            undoes: self.undoes,
            executor: self.name.is_none().then_some(executor),
        }
    }
}
