use async_trait::async_trait;
use k8s_openapi::api::batch::v1::Job;

use super::Completion;
use crate::Result;

/// Where the completions of Jobs go.
///
/// ```
/// use k8s_openapi::api::batch::v1::Job;
/// use kube::ResourceExt;
/// use kube_tasks::completion::{CompletionReport, Reporter};
///
/// struct Print;
///
/// #[kube_tasks::async_trait]
/// impl Reporter for Print {
///     fn wants(&self, job: &Job) -> bool {
///         job.labels().contains_key("example.com/order")
///     }
///
///     async fn report(&self, report: CompletionReport<'_>) -> kube_tasks::Result<()> {
///         println!("{}: {}", report.key, report.completion.reason);
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
#[allow(unused_variables, reason = "the default bodies name their parameters for the docs")]
pub trait Reporter: Send + Sync + 'static {
    /// Whether this Job is to be reported. No two reporters may want the same one.
    fn wants(&self, job: &Job) -> bool;

    /// The container whose end is that of the Job, whatever its sidecars do. Without one, and for
    /// a Job of several completions, the Job's conditions decide.
    fn container(&self, job: &Job) -> Option<String> {
        None
    }

    /// Makes one attempt. `Ok` means that the receiver has it, and no more attempts are made.
    ///
    /// A [terminal](crate::Error::terminal) error gives the delivery up, and note that `?` makes
    /// one of most 4xx statuses. Any other error is retried, as is a panic or a timeout.
    async fn report(&self, report: CompletionReport<'_>) -> Result<()>;
}

/// One attempt to deliver a completion.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CompletionReport<'a> {
    /// The Job.
    pub job: &'a Job,
    /// How it ended. This is the same in every attempt.
    pub completion: &'a Completion,
    /// The Job's UID, by which the receiver can tell a repeat.
    pub key: &'a str,
}
