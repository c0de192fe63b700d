//! The `coherence-operator` binary.

fn main() -> std::process::ExitCode {
    coherence_operator::main()
}
