//! Helm and kustomize render what `crds` and `manifests` print.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};

use super::{output, printed, tools};
use crate::snapshots::committed;

type Objects = BTreeMap<String, Value>;

/// By kind, namespace and name. Rules are compared by what they grant.
fn objects(yaml: &str) -> Objects {
    let mut all = Objects::new();
    for document in yaml.split("\n---\n") {
        // Helm writes a bound of 1.0 as 1.
        let mut object: Value = serde_saphyr::from_str(&document.replace(".0\n", "\n")).unwrap();
        let Some(kind) = object["kind"].as_str().map(str::to_owned) else { continue };
        if let Some(rules) = object.get_mut("rules") {
            *rules = json!(grants(rules));
        }
        let metadata = &object["metadata"];
        let key = format!("{kind} {} {}", metadata["namespace"], metadata["name"]);
        assert!(all.insert(key, object).is_none());
    }
    all
}

fn grants(rules: &Value) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for rule in rules.as_array().unwrap() {
        let list = |field: &str| rule[field].as_array().unwrap();
        for group in list("apiGroups") {
            for resource in list("resources") {
                let names = &rule["resourceNames"];
                all.extend(
                    list("verbs").iter().map(|it| format!("{group} {resource} {names} {it}")),
                );
            }
        }
    }
    all
}

fn assert_prints(rendered: &Objects, flags: &str) {
    let manifests = printed(&format!("manifests --install-namespace ops --image ops/o:1 {flags}"));
    let expected = objects(&(printed("crds") + &manifests));
    assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(expected.keys()), "{flags}");
    for (key, object) in expected {
        assert_eq!(rendered[&key], object, "{flags}: {key}");
    }
}

fn helm(values: &str) -> Command {
    let mut helm = Command::new(format!("{}/helm", tools()));
    helm.env("KUBECONFIG", "/dev/null").args(["template", "any", "--namespace=ops"]);
    helm.arg(committed("deploy"));
    helm.args(values.split_whitespace().map(|value| format!("--set={value}")));
    helm
}

fn chart(values: &str) -> Objects {
    let mut all = objects(&output(&mut helm(&format!("image=ops/o:1 {values}"))));
    for crd in all.values_mut().filter(|it| it["kind"] == "CustomResourceDefinition") {
        let annotations = crd["metadata"].as_object_mut().unwrap().remove("annotations");
        assert_eq!(annotations, Some(json!({"helm.sh/resource-policy": "keep"})));
    }
    all
}

fn overlay(more: &str) -> Objects {
    let dir = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(committed("deploy"), dir.path().join("deploy")).unwrap();
    let images = "[{name: podtask-operator, newName: ops/o, newTag: '1'}]";
    let overlay = format!("namespace: ops\nresources: [deploy]\nimages: {images}\n{more}");
    std::fs::write(dir.path().join("kustomization.yaml"), overlay).unwrap();
    let built = output(Command::new(format!("{}/kustomize", tools())).arg("build").arg(dir.path()));
    // Kustomize takes the policies for namespaced, and the API server ignores that.
    objects(&built.replace(".kube-tasks.io\n  namespace: ops\n", ".kube-tasks.io\n"))
}

#[test]
#[ignore = "needs Helm"]
fn helm_renders_what_manifests_prints() {
    for (values, flags) in [
        ("", ""),
        ("allow.exec=true", "--allow-exec"),
        ("allow.jobs=true policy=false", "--allow-jobs --without-policy"),
        ("allow.secrets=true podProxy=true", "--allow-secrets --pod-proxy"),
        ("namespaces={b,a}", "-n b,a"),
        ("namespaces={ops} nodeZones=true", "-n ops --node-zones"),
        ("assignedUser=true shutdownSeconds=600", "--assigned-user --shutdown-timeout 10m"),
        (
            "resources.requests.memory=1Gi resources.limits.cpu=500m resources.limits.memory=2Gi",
            "--requests memory=1Gi --limits cpu=500m,memory=2Gi",
        ),
    ] {
        assert_prints(&chart(values), flags);
    }
}

#[test]
#[ignore = "needs Helm"]
fn helm_refuses_a_misspelt_value_and_a_missing_image() {
    for (values, cause) in [("image=o allow.exce=true", "exce"), ("", "image")] {
        let refusal = helm(values).output().unwrap();
        let said = String::from_utf8_lossy(&refusal.stderr);
        assert!(!refusal.status.success() && said.contains(cause), "{said}");
    }
}

#[test]
#[ignore = "needs kustomize"]
fn kustomize_moves_the_base_to_another_namespace() {
    assert_prints(&overlay(""), "");
    assert_prints(&overlay("components: [deploy/allow-exec]"), "--allow-exec");
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn helm_and_kustomize_add_the_same_monitoring() {
    let all = chart("monitoring.enabled=true");
    assert!(all == overlay("components: [deploy/monitoring]"));
    let alerts = std::fs::read_to_string(committed("deploy/alerts.yaml")).unwrap();
    let spec = |kind| &all.values().find(|it| it["kind"] == kind).unwrap()["spec"];
    assert_eq!(*spec("PrometheusRule"), serde_saphyr::from_str::<Value>(&alerts).unwrap());
    let service = all.values().find(|it| it["kind"] == "Service").unwrap();
    assert_eq!(spec("ServiceMonitor")["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!(spec("ServiceMonitor")["endpoints"][0]["port"], spec("Service")["ports"][0]["name"]);
}
