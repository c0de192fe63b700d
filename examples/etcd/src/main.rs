//! The `etcd-operator` binary.

fn main() -> std::process::ExitCode {
    etcd_operator::main()
}
