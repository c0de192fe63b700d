//! Values that a task names and never holds. Each is read at its use, so a rotation takes effect.

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube_tasks::{Attempt, Error, Exec, Outcome, PodExecutor, Result, async_trait};

use super::crd::SecretKey;

#[derive(Clone)]
pub struct SecretValue {
    api: Api<Secret>,
    place: SecretKey,
}

impl SecretValue {
    pub fn new(api: Api<Secret>, place: SecretKey) -> Result<Self> {
        // The name goes into a URL.
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let name = &place.secret;
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(plain) {
            return Err(Error::terminal(format!("{name:?} is not the name of a Secret")));
        }
        Ok(Self { api, place })
    }

    /// A Secret that is missing may yet be applied, so that error is retried.
    pub async fn read(&self) -> Result<Vec<u8>> {
        let SecretKey { secret, key } = &self.place;
        let found = self.api.get_opt(secret).await.map_err(Error::before_effect)?;
        let found =
            found.ok_or_else(|| Error::retryable(format!("there is no Secret {secret}")))?;
        let value = found.data.unwrap_or_default().remove(key).filter(|value| !value.0.is_empty());
        Ok(value
            .ok_or_else(|| Error::terminal(format!("Secret {secret} has no value for {key}")))?
            .0)
    }
}

/// A command whose standard input may be in a Secret.
pub struct ExecCall {
    pub exec: Exec,
    pub stdin: Option<SecretValue>,
}

impl ExecCall {
    pub fn discard_output(self) -> Self {
        Self { exec: self.exec.discard_output(), ..self }
    }

    pub async fn resolve(&self) -> Result<Exec> {
        match &self.stdin {
            Some(secret) => Ok(self.exec.clone().stdin(secret.read().await?)),
            None => Ok(self.exec.clone()),
        }
    }
}

#[async_trait]
impl PodExecutor for ExecCall {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.resolve().await?.start(pod, attempt).await
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        self.exec.validate(pod)
    }
}
