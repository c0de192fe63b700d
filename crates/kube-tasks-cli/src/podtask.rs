//! The operator of PodTasks.

mod cleanup;
mod command;
pub mod constraints;
pub mod crd;
mod gate;
pub mod http;
mod job;
mod rights;
pub mod schedule;
mod secrets;
mod task;
mod tls;
mod workload;

use crd::PodTask;
use kube::CustomResourceExt;
use kube_tasks::Controller;
use kube_tasks::operator::Operator;
use kube_tasks::schedule::ScheduleController;
use schedule::PodTaskSchedule;

/// Runs PodTasks: commands, requests, restarts and Jobs across the pods of a workload.
#[derive(Clone, Copy, clap::Args)]
#[command(version)]
struct Allowed {
    /// Let PodTasks run commands in the pods of their namespace
    #[arg(long, global = true)]
    allow_exec: bool,
    /// Let PodTasks create Jobs, with any pod spec, in their namespace
    #[arg(long, global = true)]
    allow_jobs: bool,
    /// Let PodTasks use the Secrets of their namespace
    #[arg(long, global = true)]
    allow_secrets: bool,
    /// Send HTTP requests through the API server, for an operator that cannot reach pod IPs
    #[arg(long, global = true)]
    pod_proxy: bool,
}

/// The `main` of `podtask-operator`.
pub fn main() -> std::process::ExitCode {
    let (operator, allowed) = Operator::with_flags::<Allowed>("podtask-operator");
    let mut tasks = Controller::<PodTask>::new().keep_output();
    let given = secrets::Given::default();
    for name in task::COMMANDS {
        tasks = tasks.command(name, command::Steps(allowed, given.clone()));
    }
    operator
        .crd(PodTask::crd())
        .crd(PodTaskSchedule::crd())
        .controller(tasks)
        .controller(ScheduleController::<PodTaskSchedule>::new())
        .required_rights::<PodTask>(rights::required("spec"))
        .required_rights::<PodTaskSchedule>(rights::required("spec.template"))
        .forward_flags()
        .main()
}
