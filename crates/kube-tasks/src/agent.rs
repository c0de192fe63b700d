//! Runs something on every replica of an agent, once for each generation of a resource.
//!
//! ```
//! use kube_tasks::agent::{Agent, AgentReport};
//! # #[derive(kube::CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! # #[kube(group = "example.com", version = "v1", kind = "Survey", namespaced)]
//! # struct SurveySpec { file: String }
//!
//! struct Sizes;
//!
//! #[kube_tasks::async_trait]
//! impl Agent for Sizes {
//!     type Resource = Survey;
//!     const RESULTS: &[&str] = &["bytes"];
//!     const ERRORS: &str = "errors";
//!
//!     async fn run(&self, survey: Survey) -> kube_tasks::Result<AgentReport> {
//!         Ok(AgentReport::new().with("bytes", std::fs::metadata(&survey.spec.file)?.len()))
//!     }
//! }
//! ```
//!
//! Implement [`Agent`], and run an [`AgentController`] in each replica. A replica records its intent
//! before it runs, so a restart repeats nothing. It writes only its own entries, without a
//! resourceVersion, so replicas do not contend.
//!
//! An agent has no conditions or events. Each replica reports errors in its entry of an error map
//! in status. Apart from the errors that `run` returns, that entry can say:
//!
//! | Entry | Means |
//! |---|---|
//! | `the agent stopped during the run, so its outcome is unknown` | It is not repeated until the spec changes |
//! | `the resource has no room for the result` | The result would take the resource past 768 KiB |
//! | `the report is empty`, `the report has a bad entry for MAP` | `run` returned no entry, a null, or a map that the agent does not name |
//!
//! A replica that cannot write logs a warning, and keeps trying.
//!
//! `Operator::on_every_node` makes the DaemonSet. In a storm of writes by other replicas, a replica
//! lists the resources once a second and does not follow each write.

mod controller;
mod patch;
mod replica;
mod skimming;

use async_trait::async_trait;
pub use controller::AgentController;
use k8s_openapi::NamespaceResourceScope;
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

/// What one replica does about a resource, whose status has maps from replica to result.
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// What asks for a run. It needs the status subresource.
    type Resource: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + DeserializeOwned
        + Send;

    /// The maps of results, as paths under `status` with dots between their fields.
    const RESULTS: &'static [&'static str];

    /// The map that gets a message when a run fails, panics or is interrupted by a restart.
    const ERRORS: &'static str;

    /// Does the work, at most once for a generation, and sets its own timeout. It is dropped when
    /// the spec changes, the resource is deleted or the controller is dropped.
    async fn run(&self, resource: Self::Resource) -> Result<AgentReport>;
}

/// One replica's entries in status. It needs at least one.
///
/// ```
/// use kube_tasks::agent::AgentReport;
///
/// let report = AgentReport::new().with("disks.free", 12).with("disks.used", 30);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AgentReport(Vec<(&'static str, Value)>);

impl AgentReport {
    /// No entries yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts `value` into one of [`Agent::RESULTS`], or into [`Agent::ERRORS`].
    pub fn with(mut self, map: &'static str, value: impl Into<Value>) -> Self {
        self.0.push((map, value.into()));
        self
    }
}
