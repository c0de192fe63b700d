//! A replacement for scylla-operator's cleanup Jobs, on its CRD as it is.

mod cleanup;
mod crd;
mod job;
mod owner;
mod status;

use k8s_openapi::api::core::v1::Service;
use kube_tasks::jobs::JobController;
use kube_tasks::operator::{self, Operator};

use crd::ScyllaCluster;

const NAME: &str = "scylla-operator";

/// Cleans up Scylla nodes after the token ring has changed.
#[derive(clap::Args)]
struct Flags {
    /// The image of cleanup Jobs; `manifests` sets it to the operator's
    #[arg(long, value_name = "IMAGE", default_value = NAME)]
    job_image: String,
    #[command(subcommand)]
    program: Option<Program>,
}

#[derive(clap::Subcommand)]
enum Program {
    /// Discard the data that one node no longer owns
    CleanupJob(cleanup::Options),
}

/// Runs the operator, or the program of a Job.
pub fn main() -> std::process::ExitCode {
    let (operator, flags) = Operator::with_flags::<Flags>(NAME);
    if let Some(Program::CleanupJob(options)) = &flags.program {
        return operator::run(NAME, async |terminated| cleanup::run(options, terminated).await);
    }
    operator
        .controller(JobController::<ScyllaCluster, _>::with_data(flags).reads::<Service>())
        .allow("", &["services"], &["patch"])
        .pod(|pod| {
            let container = &mut pod.containers[0];
            let image = container.image.iter().map(|image| format!("--job-image={image}"));
            container.args.get_or_insert_default().extend(image);
        })
        .main()
}
