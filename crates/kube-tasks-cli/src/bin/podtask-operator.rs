//! The `podtask-operator` binary.

fn main() -> std::process::ExitCode {
    kube_tasks_cli::podtask_operator()
}
