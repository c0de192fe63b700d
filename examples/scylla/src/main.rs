//! The `scylla-operator` binary.

fn main() -> std::process::ExitCode {
    scylla_operator::main()
}
