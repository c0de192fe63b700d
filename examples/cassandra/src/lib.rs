//! A replacement for cass-operator's CassandraTask controller, on its CRDs as they are.

mod commands;
mod crd;
mod datacenter;
mod management_api;
mod node_job;
mod replace;
mod status;
mod takeover;
mod task;

use kube::CustomResourceExt;
use kube_tasks::{Controller, operator::Operator};

use crd::CassandraTask;

/// Runs the operator.
pub fn main() -> std::process::ExitCode {
    let mut tasks = Controller::<CassandraTask>::new();
    for (name, command) in commands::ALL {
        tasks = tasks.command(name, command);
    }
    let datacenters = "cassandra.datastax.com";
    Operator::new("cassandra-operator")
        .crd(CassandraTask::crd())
        .controller(tasks)
        .allow("", &["secrets"], &["get"])
        .allow("", &["pods", "persistentvolumeclaims"], &["get", "delete"])
        .allow("apps", &["statefulsets"], &["get", "patch"])
        .allow(datacenters, &["cassandradatacenters", "cassandradatacenters/status"], &["patch"])
        .allow(datacenters, &["cassandradatacenters/finalizers"], &["update"])
        .main()
}
