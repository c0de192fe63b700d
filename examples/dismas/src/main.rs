//! The `dismas-agent` binary.

fn main() -> std::process::ExitCode {
    dismas_agent::main()
}
