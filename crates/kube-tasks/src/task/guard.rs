//! The last word before each try of a step.

use crate::task::roles;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::planner::Verdict;

use crate::task::selection::Selection;
use crate::{Attempt, Result};

/// The answer of a step's [guard](crate::Work::guard).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Guard(Verdict);

impl Guard {
    /// The step may be tried now.
    pub fn go() -> Self {
        Self(Verdict::Open)
    }

    /// Not yet. Status shows `why`, and the guard is asked again. That spends no retry. The reason
    /// is `GuardClosed`, and `timeouts.gate` bounds the wait. Other pods that have begun go on.
    pub fn wait(why: impl Into<String>) -> Self {
        Self(Verdict::Guarded(why.into()))
    }

    /// The pod is left out, for the reason given. If an earlier step has run, its cleanup follows.
    /// If an earlier try of the step may still be running, a skip waits for the grace and then
    /// fails the pod, since the work may have happened.
    pub fn skip(why: impl Into<String>) -> Self {
        Self(Verdict::Skip(why.into()))
    }

    /// The pod goes back to its first step, and its steps run again under new keys, whether or not
    /// they are repeatable. After ten such turns it fails. On a first step this means to wait. The
    /// gate is not asked again, and the pod's values stay.
    pub fn start_over(why: impl Into<String>) -> Self {
        Self(Verdict::StartOver(why.into()))
    }
}

type Question = dyn Fn(Pod, Attempt) -> BoxFuture<'static, Result<Guard>> + Send + Sync;

/// The guards of one step.
#[derive(Clone, Default)]
pub(crate) struct Guards {
    /// Asked first. Only the first step of a job has one.
    pub selection: Option<Arc<dyn Selection>>,
    /// A pod is skipped unless it meets all of them. Only the first step of a job has any.
    pub conditions: Vec<roles::Question>,
    own: Vec<Arc<Question>>,
}

impl Guards {
    pub fn push<Fut>(&mut self, guard: impl Fn(Pod, Attempt) -> Fut + Send + Sync + 'static)
    where
        Fut: Future<Output = Result<Guard>> + Send + 'static,
    {
        self.own.push(Arc::new(move |pod, attempt| guard(pod, attempt).boxed()));
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_empty() && self.conditions.is_empty() && self.selection.is_none()
    }

    /// The first answer that is not "go".
    pub async fn objection(&self, pod: &Pod, attempt: &Attempt) -> Result<Option<Verdict>> {
        if let Some(selection) = &self.selection {
            let Guard(verdict) = selection.guard(pod, attempt).await?;
            if verdict != Verdict::Open {
                return Ok(Some(verdict));
            }
        }
        self.own_objection(pod, attempt).await
    }

    /// The same, of the author's guards alone.
    pub async fn own_objection(&self, pod: &Pod, attempt: &Attempt) -> Result<Option<Verdict>> {
        if !roles::all(&self.conditions, pod, attempt.client()).await? {
            return Ok(Some(Verdict::Skip(roles::UNWANTED.to_owned())));
        }
        for guard in &self.own {
            match guard(pod.clone(), attempt.clone()).await?.0 {
                Verdict::Open => {}
                objection => return Ok(Some(objection)),
            }
        }
        Ok(None)
    }
}
