use std::collections::BTreeMap;
use std::fmt::Debug;

use async_trait::async_trait;
use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{DesiredJob, JobContext, JobPolicy, JobReport, JobView};
use crate::{Gate, Result};

/// A resource that wants Jobs. `D` is data of your own, which hooks get from
/// [`JobContext::data`].
///
/// Each hook has a minute to answer. One that fails, hangs or panics is reported and called again.
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait JobOwner<D: Send + Sync + 'static = ()>:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// The Jobs that should exist or have run, in starting order. Its other Jobs are pruned. After
    /// an error nothing is started or pruned, and results are still recorded.
    async fn jobs(&self, cx: &JobContext<D>) -> Result<Vec<DesiredJob>>;

    /// How they are run.
    fn policy(&self, cx: &JobContext<D>) -> JobPolicy {
        JobPolicy::new()
    }

    /// Whether Jobs may be created, retried or replaced now. It is asked only when one would be.
    async fn gate(&self, cx: &JobContext<D>) -> Result<Gate> {
        Ok(Gate::open())
    }

    /// Takes the result of an attempt, at least once. The Job is kept, and no other of its name
    /// starts, until this returns `Ok`.
    ///
    /// The state is `Succeeded`, `Failed` even if it will be retried, or `Unknown`, in which case it
    /// may have done any part of its work. The key may no longer be the desired one, and is empty for
    /// an adopted Job that did not match what was desired. The Job may have vanished.
    async fn on_result(&self, cx: &JobContext<D>, result: &JobView) -> Result<()> {
        Ok(())
    }
}

/// What a [`JobController`](super::JobController) writes on an owner.
///
/// ```
/// # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// # #[kube(group = "example.com", version = "v1", kind = "Schema", namespaced)]
/// # struct SchemaSpec {}
/// # #[async_trait]
/// # impl kube_tasks::jobs::JobOwner for Schema {
/// #     async fn jobs(&self, _: &JobContext) -> Result<Vec<kube_tasks::jobs::DesiredJob>> { Ok(vec![]) }
/// # }
/// use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
/// use k8s_openapi::jiff::Timestamp;
/// use kube_tasks::jobs::{JobContext, JobReport, OwnerStatus};
/// use kube_tasks::{Result, async_trait, conditions};
///
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// #[serde(default)]
/// struct Status {
///     conditions: Vec<Condition>,
/// }
///
/// #[async_trait]
/// impl OwnerStatus for Schema {
///     type Status = Status;
///
///     async fn update_status(&self, _: &JobContext, report: &JobReport, status: &mut Status) -> Result<()> {
///         for draft in report.conditions() {
///             conditions::set(&mut status.conditions, draft, Timestamp::now());
///         }
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait OwnerStatus<D: Send + Sync + 'static = ()>: JobOwner<D> {
    /// The status, or only the fields that you write. The others are left alone.
    type Status: Default + Serialize + DeserializeOwned + Send;

    /// Edits the stored status after each sync. What changed is written, unless the owner has
    /// changed meanwhile; then this is called again. After an error nothing is written.
    async fn update_status(
        &self,
        cx: &JobContext<D>,
        report: &JobReport,
        status: &mut Self::Status,
    ) -> Result<()>;

    /// Labels that the owner itself should carry.
    fn own_labels(&self, cx: &JobContext<D>) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}
