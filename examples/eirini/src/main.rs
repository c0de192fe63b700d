//! The `eirini-reporter` binary.

fn main() -> std::process::ExitCode {
    eirini_reporter::main()
}
