//! Owns `batch/v1` Jobs: creates, gates, updates and prunes them, and records each result.
//!
//! ```
//! # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Schema", namespaced)]
//! # struct SchemaSpec { version: String }
//! use kube::ResourceExt;
//! use kube_tasks::jobs::{DesiredJob, JobContext, JobOwner};
//! use kube_tasks::{Result, async_trait, names};
//!
//! #[async_trait]
//! impl JobOwner for Schema {
//!     async fn jobs(&self, _: &JobContext) -> Result<Vec<DesiredJob>> {
//!         let job = serde_json::from_value(serde_json::json!({
//!             "metadata": {"name": names::object(&format!("migrate-{}", self.name_any()))},
//!             "spec": {"template": {"spec": {
//!                 "containers": [{"name": "migrate", "image": "migrate", "args": [self.spec.version]}],
//!             }}},
//!         }))?;
//!         // Runs once for each version.
//!         Ok(vec![DesiredJob::new(job, &self.spec.version)])
//!     }
//! }
//! ```
//!
//! Implement [`JobOwner`] on your resource. Then call [`JobSync::sync`] from your own reconciler, or
//! add [`OwnerStatus`] and let a [`JobController`] do the rest.
//!
//! These are Kubernetes Jobs, and have nothing to do with a task's [jobs](crate::TaskJob). To run
//! one beside each pod of a task, use [`RunJob`](crate::executors::RunJob).
//!
//! Each Job has a name and a run key. Its result is recorded on the owner before a TTL or pruning
//! can remove it, and that key does not run again.

mod context;
mod controller;
mod desired;
mod engine;
mod manifest;
mod memory;
mod observed;
mod orphan_finalizers;
mod owner;
mod pass;
mod record;
mod refusal;
mod report;
mod standalone;
mod status;
mod steps;

pub use context::JobContext;
pub use controller::JobController;
pub use desired::DesiredJob;
pub use kube_tasks_core::jobs::{JobPolicy, JobState, OnChange};
pub use owner::{JobOwner, OwnerStatus};
pub(crate) use refusal::{awaits_first_pod, refusal};
pub use report::{JobReport, JobView};
pub use standalone::JobSync;
