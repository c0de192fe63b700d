//! The `kubectl-task` binary.

fn main() -> std::process::ExitCode {
    kube_tasks_cli::kubectl_task()
}
