//! Work that knows by itself which pods need it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;

use crate::task::executor::AttemptTarget;
use crate::{Guard, Result};

#[async_trait]
pub(crate) trait Selection: Send + Sync + 'static {
    /// The names of the pods that need the work now. There may be none.
    async fn pods(&self, client: &Client, target: &AttemptTarget) -> Result<BTreeSet<String>>;

    /// Whether the work may begin on one of them, when its turn has come.
    async fn guard(&self, client: &Client, pod: &Pod) -> Result<Guard>;
}
