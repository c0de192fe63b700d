use async_trait::async_trait;
use kube::api::{DynamicObject, ObjectMeta, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Attempt, Outcome, TargetExecutor};
use crate::runtime::timeout;
use crate::{Context, Error, Handle, Result, Task, Work};

/// Asks the target's own controller for something, by an annotation that it removes when done.
///
/// While the annotation has another request in it, this waits its turn. The operator needs `patch`
/// on the target.
///
/// ```
/// # fn example<T: kube_tasks::Task>(cx: &kube_tasks::Context<T>) {
/// let work = kube_tasks::Delegate::new("example.com/rotate-keys", "now").work(cx);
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

    /// Work on the target of `cx`. Declare it repeatable if asking twice is harmless, since after
    /// a crash a request that was served looks like one that was never made.
    pub fn work<T: Task>(self, cx: &Context<T>) -> Work {
        let (api, name) = (cx.target_api.clone(), cx.target().name_any());
        Work::once(Delegation { request: self, api, name })
    }
}

struct Delegation {
    request: Delegate,
    api: Api<DynamicObject>,
    name: String,
}

impl Delegation {
    /// The target's metadata and the annotation's value.
    async fn look(&self) -> Result<(ObjectMeta, Option<String>)> {
        let target = timeout::api(self.api.get_metadata(&self.name)).await?;
        let value = target.annotations().get(&self.request.key).cloned();
        Ok((target.metadata, value))
    }
}

#[async_trait]
impl TargetExecutor for Delegation {
    async fn start(&self, _: &Attempt) -> Result<Outcome> {
        let Delegate { key, value, standing } = &self.request;
        let target = match self.look().await.map_err(Error::before_effect)? {
            (target, None) => target,
            (_, other) if other == *standing => return Ok(Outcome::Succeeded),
            (_, Some(other)) => return Ok(Outcome::NotStarted(format!("{key} is still {other}"))),
        };
        let metadata = json!({"uid": target.uid, "annotations": {key: value}});
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        timeout::api(self.api.patch_metadata(&self.name, &Default::default(), &patch)).await?;
        Ok(Outcome::Running(Handle::new("requested")))
    }

    async fn poll(&self, _: &Attempt, handle: &Handle) -> Result<Outcome> {
        let (_, value) = self.look().await?;
        let served = value.is_none() || value == self.request.standing;
        Ok(if served { Outcome::Succeeded } else { Outcome::Running(handle.clone()) })
    }
}
