//! The chart, the kustomize base and what a release publishes.

mod real_node;
mod rendering;

use std::process::Command;

/// The standard output of a command that has to succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What `podtask-operator` prints with these arguments.
pub fn printed(arguments: &str) -> String {
    let mut operator = Command::new(env!("CARGO_BIN_EXE_example"));
    output(operator.env("EXAMPLE", "podtask-operator").args(arguments.split_whitespace()))
}

fn tools() -> String {
    std::env::var("HELM_TOOLS").expect("set HELM_TOOLS=$(.ci/install-helm)")
}
