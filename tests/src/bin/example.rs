//! Runs the `main` of the example that `EXAMPLE` names. Cargo builds no other package's binaries
//! for a test, and one binary links faster than several.

use std::process::ExitCode;

fn main() -> ExitCode {
    // In an image or an archive, the file has the example's name.
    let file = || Some(std::env::args().next()?.rsplit('/').next()?.to_owned());
    match std::env::var("EXAMPLE").ok().or_else(file).as_deref() {
        Some("demo") => kube_tasks_demo::main(),
        Some("etcd-operator") => etcd_operator::main(),
        Some("cassandra-operator") => cassandra_operator::main(),
        Some("coherence-operator") => coherence_operator::main(),
        Some("dismas-agent") => dismas_agent::main(),
        Some("eirini-reporter") => eirini_reporter::main(),
        Some("postgres-operator") => postgres_operator::main(),
        Some("scylla-operator") => scylla_operator::main(),
        Some("valkey-operator") => valkey_operator::main(),
        Some("podtask-operator") => kube_tasks_cli::podtask_operator(),
        Some("kubectl-task") => kube_tasks_cli::kubectl_task(),
        other => {
            eprintln!("EXAMPLE names no example: {other:?}");
            ExitCode::FAILURE
        }
    }
}
