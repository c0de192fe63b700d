//! The `postgres-operator` binary.

fn main() -> std::process::ExitCode {
    postgres_operator::main()
}
