use async_trait::async_trait;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::json;

use super::{Attempt, AttemptTarget, Outcome, TargetExecutor};
use crate::executors::Handle;
use crate::rbac::{TARGET, rule};
use crate::runtime::{object, timeout};
use crate::{Error, Result, Work};

/// Asks the target's own controller for something, by an annotation that it removes when done.
///
/// While the annotation has another request in it, this waits its turn. The operator needs `patch`
/// on the target.
///
/// ```
/// # fn example<T: kube_tasks::Task>(cx: &kube_tasks::Context<T>) {
/// let work = kube_tasks::executors::Delegate::new("example.com/rotate-keys", "now").work();
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Delegate {
    key: String,
    value: String,
    standing: Option<String>,
}

impl Delegate {
    /// Sets the annotation `key` to `value`.
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: value.into(), standing: None }
    }

    /// Makes no request if the annotation has this permanent value.
    pub fn unless(self, standing: impl Into<String>) -> Self {
        Self { standing: Some(standing.into()), ..self }
    }

    /// The same as [`Work::once`] of it. Declare it repeatable if asking twice is harmless, since
    /// after a crash a request that was served looks like one that was never made.
    pub fn work(self) -> Work {
        Work::once(self)
    }

    /// The target's metadata and the annotation's value.
    async fn look(&self, attempt: &Attempt) -> Result<(ObjectMeta, Option<String>)> {
        let AttemptTarget { api, name, .. } = attempt.target()?;
        let target = timeout::api(api.get_metadata(name)).await?;
        let value = target.annotations().get(&self.key).cloned();
        Ok((target.metadata, value))
    }
}

#[async_trait]
impl TargetExecutor for Delegate {
    async fn start(&self, attempt: &Attempt) -> Result<Outcome> {
        let Delegate { key, value, standing } = self;
        let target = match self.look(attempt).await.map_err(Error::before_effect)? {
            (target, None) => target,
            (_, other) if other == *standing => return Ok(Outcome::Succeeded),
            (_, Some(other)) => return Ok(Outcome::NotStarted(format!("{key} is still {other}"))),
        };
        let patch = json!({"metadata": {"uid": target.uid, "annotations": {key: value}}});
        let AttemptTarget { api, name, .. } = attempt.target()?;
        timeout::api(object::merge(api, name, patch)).await?;
        Ok(Outcome::Running(Handle::new("requested")))
    }

    async fn poll(&self, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        let (_, value) = self.look(attempt).await?;
        let served = value.is_none() || value == self.standing;
        Ok(if served { Outcome::Succeeded } else { Outcome::Running(handle.clone()) })
    }

    fn rules(&self) -> Vec<PolicyRule> {
        vec![rule("", &[TARGET], &["patch"])]
    }
}
