//! Defragments a real etcd cluster, kills the operator midway, and checks what happened.

fn main() -> std::process::ExitCode {
    kube_tasks_demo::main()
}
