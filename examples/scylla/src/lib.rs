//! A replacement for scylla-operator's cleanup Jobs, on its CRD as it is.

mod cleanup;
mod crd;
mod job;
mod owner;
mod status;

use crd::ScyllaCluster;
use k8s_openapi::api::core::v1::Service;
use kube_tasks::jobs::JobController;
use kube_tasks::operator::{self, Operator};

const NAME: &str = "scylla-operator";

/// Cleans up Scylla nodes after the token ring has changed.
#[derive(clap::Args)]
struct Flags {
    /// The image of cleanup Jobs [default: in `manifests`, the operator's]
    #[arg(long, value_name = "IMAGE", global = true)]
    job_image: Option<String>,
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
    let (mut operator, flags) = Operator::with_flags::<Flags>(NAME);
    if let Some(Program::CleanupJob(options)) = &flags.program {
        return operator::run(NAME, async |terminated| cleanup::run(options, terminated).await);
    }
    if flags.job_image.is_none() {
        operator = operator.pod(|pod| {
            let own = &mut pod.containers[0];
            let argument = own.image.as_ref().map(|image| format!("--job-image={image}"));
            own.args.get_or_insert_default().extend(argument);
        });
    }
    let jobs = JobController::<ScyllaCluster, _>::with_data(flags).reads::<Service>();
    operator.controller(jobs).allow("", &["services"], &["patch"]).forward_flags().main()
}
