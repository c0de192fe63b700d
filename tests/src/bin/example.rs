//! Runs the `main` of the example that `EXAMPLE` names. Cargo builds no other package's binaries
//! for a test, and one binary links faster than several.

use std::process::ExitCode;

fn main() -> ExitCode {
    match std::env::var("EXAMPLE").as_deref() {
        Ok("etcd-operator") => etcd_operator::main(),
        Ok("cassandra-operator") => cassandra_operator::main(),
        Ok("coherence-operator") => coherence_operator::main(),
        Ok("dismas-agent") => dismas_agent::main(),
        Ok("eirini-reporter") => eirini_reporter::main(),
        Ok("postgres-operator") => postgres_operator::main(),
        Ok("scylla-operator") => scylla_operator::main(),
        Ok("valkey-operator") => valkey_operator::main(),
        Ok("podtask-operator") => kube_tasks_cli::podtask_operator(),
        Ok("kubectl-task") => kube_tasks_cli::kubectl_task(),
        other => {
            eprintln!("EXAMPLE names no example: {other:?}");
            ExitCode::FAILURE
        }
    }
}
