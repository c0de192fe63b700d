//! A replacement for cass-operator's CassandraTask controller, on its CRDs as they are.

mod arguments;
mod commands;
mod crd;
mod datacenter;
mod management_api;
mod node_job;
mod replace;
mod schedule;
mod status;
mod takeover;
mod task;

use crd::{CassandraTask, ScheduledTask};
use kube::CustomResourceExt;
use kube_tasks::Controller;
use kube_tasks::operator::Operator;
use kube_tasks::schedule::ScheduleController;

/// Runs the operator.
pub fn main() -> std::process::ExitCode {
    Operator::new("cassandra-operator")
        .foreign_crd(CassandraTask::crd())
        .controller(Controller::<CassandraTask>::new().commands(commands::ALL))
        .controller(ScheduleController::<ScheduledTask>::new())
        .allow("", &["secrets"], &["get"])
        .allow("cassandra.datastax.com", &["cassandradatacenters/finalizers"], &["update"])
        .main()
}
