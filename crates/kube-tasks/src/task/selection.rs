//! Work that knows by itself which pods need it.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;

use crate::task::executor::AttemptTarget;
use crate::{Attempt, Error, Guard, Result};

#[derive(Default)]
pub(crate) struct Needy {
    /// The names of the pods that need the work now.
    pub pods: BTreeSet<String>,
    /// The pods that cannot have it, which matters only if the job covers them.
    pub unfit: BTreeMap<String, Error>,
}

impl Needy {
    pub fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.unfit.is_empty()
    }

    /// Keeps an error that is about the pod alone.
    pub fn excuse<T>(&mut self, pod: String, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind == crate::ErrorKind::Terminal => {
                self.unfit.insert(pod, error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

#[async_trait]
pub(crate) trait Selection: Send + Sync + 'static {
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<Needy>;

    /// Whether the work may begin on one of them, when its turn has come.
    async fn guard(&self, pod: &Pod, attempt: &Attempt) -> Result<Guard>;
}
