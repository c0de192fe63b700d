//! The objects that install an operator.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{Target, Task};

#[derive(clap::Args)]
pub(super) struct Options {
    /// The operator's image [default: its name]
    #[arg(long)]
    image: Option<String>,
    /// The namespace that the operator runs in
    #[arg(long, value_name = "NAME", default_value = "default")]
    install_namespace: String,
}

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |items: &[&str]| items.iter().map(|&item| item.to_owned()).collect::<Vec<_>>();
    PolicyRule {
        api_groups: Some(owned(&[group])),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}

/// What the engine itself does to run tasks of kind `T`.
pub(super) fn engine_rules<T: Task>() -> Vec<PolicyRule> {
    let (group, tasks) = (T::group(&()), T::plural(&()));
    let mut rules = vec![
        rule(&group, &[&tasks], &["get", "list", "watch", "patch", "delete"]),
        rule(&group, &[&format!("{tasks}/status")], &["patch"]),
        rule("", &["pods"], &["list", "watch"]),
        rule("apps", &["statefulsets"], &["list", "watch"]),
        rule("coordination.k8s.io", &["leases"], &["get", "list", "watch", "create", "patch"]),
        rule("events.k8s.io", &["events"], &["create", "patch"]),
    ];
    let targets = T::Target::kinds().into_iter();
    rules.extend(targets.map(|kind| rule(&kind.group, &[&kind.plural], &["get", "list", "watch"])));
    rules
}

/// With `watched` namespaces, the rights are granted in those alone.
pub(super) fn render(
    name: &str,
    rules: &[PolicyRule],
    watched: &[String],
    options: &Options,
) -> Vec<Value> {
    let home = &options.install_namespace;
    let metadata = json!({ "name": name, "namespace": home });
    let mut objects =
        vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
    let mut distinct: Vec<&PolicyRule> = Vec::new();
    for rule in rules {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    let mut grant = |kind: &str, metadata: Value| {
        let version = "rbac.authorization.k8s.io/v1";
        objects.push(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": distinct}),
        );
        objects.push(json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": home}],
        }));
    };
    if watched.is_empty() {
        grant("ClusterRole", json!({ "name": name }));
    }
    for namespace in watched {
        grant("Role", json!({ "name": name, "namespace": namespace }));
    }
    let args: Vec<String> =
        watched.iter().map(|namespace| format!("--namespace={namespace}")).collect();
    objects.push(deployment(name, metadata, options.image.as_deref().unwrap_or(name), &args));
    objects
}

fn deployment(name: &str, metadata: Value, image: &str, args: &[String]) -> Value {
    let labels = json!({ "app.kubernetes.io/name": name });
    let container = json!({
        "name": "operator",
        "image": image,
        "args": args,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {
            "replicas": 1,
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"serviceAccountName": name, "containers": [container]},
            },
        },
    })
}
