//! What is committed matches the code. With `UPDATE_SNAPSHOTS=1` these tests bring it up to date.

mod listing;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::install::printed;

pub fn committed(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn is_updating() -> bool {
    std::env::var_os("UPDATE_SNAPSHOTS").is_some()
}

fn assert_current(path: &str, content: &str) {
    if is_updating() {
        std::fs::write(committed(path), content).unwrap();
    }
    let is_current = std::fs::read_to_string(committed(path)).unwrap() == content;
    assert!(is_current, "{path} is stale; run this test with UPDATE_SNAPSHOTS=1");
}

#[test]
fn the_committed_manifests_are_those_that_the_operator_prints() {
    assert_current("deploy/crds.yaml", &printed("crds"));
    assert_current("deploy/operator.yaml", &printed("manifests --install-namespace kube-tasks"));
}

#[test]
fn the_chart_has_the_version_of_the_crates() {
    let chart = std::fs::read_to_string(committed("deploy/Chart.yaml")).unwrap();
    let chart: serde_json::Value = serde_saphyr::from_str(&chart).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

/// Kustomize cannot wrap a file of rules in an object.
#[test]
fn the_prometheus_rule_has_the_tested_alerts() {
    let alerts = std::fs::read_to_string(committed("deploy/alerts.yaml")).unwrap();
    let spec = String::from_iter(alerts.lines().map(|line| format!("  {line}\n")));
    let head = "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata:\n  name: podtask-operator\nspec:\n";
    assert_current("deploy/monitoring/rule.yaml", &format!("{head}{spec}"));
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
