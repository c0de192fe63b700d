//! What is committed matches the code. With `UPDATE_SNAPSHOTS=1` these tests bring it up to date.

mod listing;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn committed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn is_updating() -> bool {
    std::env::var_os("UPDATE_SNAPSHOTS").is_some()
}

#[test]
fn the_committed_crds_are_those_that_the_operator_prints() {
    let mut operator = std::process::Command::new(env!("CARGO_BIN_EXE_example"));
    let printed = operator.env("EXAMPLE", "podtask-operator").arg("crds").output().unwrap();
    assert!(printed.status.success(), "{printed:?}");
    let file = committed("deploy/crds.yaml");
    if is_updating() {
        std::fs::write(&file, &printed.stdout).unwrap();
    }
    let is_current = std::fs::read(&file).unwrap() == printed.stdout;
    assert!(is_current, "deploy/crds.yaml is stale; run this test with UPDATE_SNAPSHOTS=1");
}

/// The listing makes every change of the API show in a diff.
#[test]
#[ignore = "needs rustdoc's JSON, which .ci/check-api makes"]
fn the_public_api_is_as_listed() {
    let docs = PathBuf::from(std::env::var_os("RUSTDOC_JSON").expect("run .ci/check-api"));
    for name in ["kube_tasks", "kube_tasks_core", "kube_tasks_testkit"] {
        let lines = listing::promised_lines(&docs, name);
        let now: BTreeSet<&str> = lines.iter().map(String::as_str).collect();

        let file = committed(&format!("tests/api/{name}.txt"));
        if is_updating() {
            std::fs::write(&file, lines.join("\n") + "\n").unwrap();
        }
        let listed = std::fs::read_to_string(&file).unwrap();
        let listed: BTreeSet<&str> = listed.lines().collect();
        let lost: Vec<_> = listed.difference(&now).collect();
        let gained: Vec<_> = now.difference(&listed).collect();
        assert!(
            lost.is_empty() && gained.is_empty(),
            "{name} has lost {lost:#?} and gained {gained:#?}; list that with UPDATE_SNAPSHOTS=1"
        );
    }
}
