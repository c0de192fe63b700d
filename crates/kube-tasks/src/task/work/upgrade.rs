//! Arranges the work that a command gives now as the steps that a task has planned.

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::ledger::{JobPlan, Role};

use super::{Step, Work};
use crate::executors::Handle;
use crate::task::executor::call::run_to_end;
use crate::{Attempt, Error, Outcome, PodExecutor, Result};

impl Work {
    /// This work with the steps of `planned`, in their order. If one of those is gone, no pod begins.
    pub(crate) fn into_planned(mut self, planned: &JobPlan) -> Result<Self> {
        let current = self.plan()?;
        let selection = self.steps.first_mut().and_then(|first| first.guards.selection.take());
        let (offered, mut lack) = (Vec::from_iter(self.steps()), None);
        let mut steps = Vec::new();
        for index in 0..planned.steps.len() {
            let found = planned.locate(index, &current);
            let found =
                found.map(|all| Vec::from_iter(all.iter().filter_map(|&it| offered.get(it))));
            steps.push(match found.as_deref() {
                Ok(&[&one]) => one.clone(),
                Ok(several) => {
                    Step::new(Series(several.iter().map(|it| it.executor.clone()).collect()))
                }
                Err(why) => {
                    Step::new(Barred { why: lack.insert(why.clone()).clone(), begun: None })
                }
            });
        }
        if let Some(first) = steps.first_mut() {
            first.guards.selection = selection;
            if let Some(why) = lack {
                first.executor = Arc::new(Barred { why, begun: Some(first.executor.clone()) });
            }
        }
        let work_steps = planned.steps.iter().filter(|step| step.role == Role::Work).count();
        self.cleanup = steps.split_off(work_steps);
        Ok(Self { steps, ..self })
    }
}

/// Cleanup that has taken the place of other cleanup.
struct Series(Vec<Arc<dyn PodExecutor>>);

#[async_trait]
impl PodExecutor for Series {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        for (index, executor) in self.0.iter().enumerate() {
            let attempt = Attempt { key: format!("{}-{index}", attempt.key), ..attempt.clone() };
            run_to_end(&**executor, pod, &attempt, attempt.call_timeout, &mut None).await?;
        }
        Ok(Outcome::Succeeded)
    }

    async fn poll(&self, _: &Pod, _: &Attempt, _: &Handle) -> Result<Outcome> {
        Ok(Outcome::Unknown("an upgrade has changed the cleanup".to_owned()))
    }
}

/// Starts nothing. Work that has `begun` is followed to its end.
struct Barred {
    why: String,
    begun: Option<Arc<dyn PodExecutor>>,
}

#[async_trait]
impl PodExecutor for Barred {
    async fn start(&self, _: &Pod, _: &Attempt) -> Result<Outcome> {
        Err(Error::terminal(&self.why))
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let Some(executor) = &self.begun else { return Ok(Outcome::Unknown(self.why.clone())) };
        executor.poll(pod, attempt, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let Some(executor) = &self.begun else { return Ok(Outcome::Unknown(self.why.clone())) };
        executor.cancel(pod, attempt, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let Some(executor) = &self.begun else { return Ok(Outcome::Unknown(self.why.clone())) };
        executor.recover(pod, attempt).await
    }
}
