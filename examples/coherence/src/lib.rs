//! The Job controller of the Coherence Operator, for its CoherenceJob resources.

mod crd;
mod job;
mod quorum;
mod ready;
mod status;

use crd::{Coherence, CoherenceJob};
use kube::CustomResourceExt;
use kube_tasks::jobs::JobController;
use kube_tasks::operator::Operator;

/// Runs a batch Job for each CoherenceJob.
#[derive(clap::Args)]
struct Settings {
    /// The image of a CoherenceJob that names none
    #[arg(long, env, global = true, default_value = "oraclecoherence/coherence-ce")]
    coherence_image: String,
}

/// Runs the operator.
pub fn main() -> std::process::ExitCode {
    let (operator, settings) = Operator::with_flags::<Settings>("coherence-operator");
    operator
        .forward_flags()
        .foreign_crd(CoherenceJob::crd())
        .foreign_crd(Coherence::crd())
        .controller(JobController::<CoherenceJob, _>::with_data(settings).reads::<Coherence>())
        .allow("", &["pods"], &["get", "patch"])
        .allow("", &["pods/exec"], &["get", "create"])
        .main()
}
