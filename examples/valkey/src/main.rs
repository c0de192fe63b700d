//! The `valkey-operator` binary.

fn main() -> std::process::ExitCode {
    valkey_operator::main()
}
