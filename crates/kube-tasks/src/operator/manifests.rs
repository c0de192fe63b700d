//! The objects that install an operator.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, PodSpec, ResourceRequirements, SeccompProfile, SecurityContext,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Value, json};

use super::flags::{Flags, ManifestOptions};

type PodEdit = Box<dyn Fn(&mut PodSpec)>;

#[derive(Default)]
pub(super) struct Installation {
    pub rules: Vec<PolicyRule>,
    pub args: Vec<String>,
    pub edits: Vec<PodEdit>,
    pub on_every_node: bool,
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

impl Installation {
    /// If only some namespaces are watched, the rights are granted in those alone.
    pub fn render(&self, name: &str, flags: &Flags, options: &ManifestOptions) -> Vec<Value> {
        let home = &options.install_namespace;
        let metadata = json!({ "name": name, "namespace": home });
        let account = json!({"kind": "ServiceAccount", "name": name, "namespace": home});
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
        if flags.namespaces.is_empty() {
            objects.extend(grant(name, None, &self.rules, &account));
        }
        for namespace in &flags.namespaces {
            objects.extend(grant(name, Some(namespace), &self.rules, &account));
        }
        objects.push(self.workload(name, &metadata, &self.pod(name, flags, options)));
        objects
    }

    fn workload(&self, name: &str, metadata: &Value, pod: &PodSpec) -> Value {
        let labels = json!({ "app.kubernetes.io/name": name });
        let mut spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        if !self.on_every_node {
            spec["replicas"] = json!(1);
            spec["strategy"] = json!({"type": "Recreate"});
        }
        let kind = if self.on_every_node { "DaemonSet" } else { "Deployment" };
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn pod(&self, name: &str, flags: &Flags, options: &ManifestOptions) -> PodSpec {
        let requests = [("cpu", "10m"), ("memory", "64Mi")];
        let requests = requests.map(|(key, amount)| (key.to_owned(), Quantity(amount.to_owned())));
        let container = Container {
            name: "operator".to_owned(),
            image: Some(options.image.as_deref().unwrap_or(name).to_owned()),
            args: Some([flags.to_args(), self.args.clone()].concat()),
            resources: Some(ResourceRequirements {
                requests: Some(requests.into()),
                ..ResourceRequirements::default()
            }),
            security_context: Some(unprivileged()),
            ..Container::default()
        };
        let mut pod = PodSpec {
            service_account_name: Some(name.to_owned()),
            containers: vec![container],
            ..PodSpec::default()
        };
        self.edits.iter().for_each(|edit| edit(&mut pod));
        pod
    }
}

/// A role and its binding, in one namespace or in all.
fn grant(name: &str, namespace: Option<&str>, rules: &[PolicyRule], to: &Value) -> [Value; 2] {
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", json!({ "name": name, "namespace": namespace })),
        None => ("ClusterRole", json!({ "name": name })),
    };
    let mut distinct: Vec<&PolicyRule> = Vec::new();
    for rule in rules {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    let version = "rbac.authorization.k8s.io/v1";
    [
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": distinct}),
        json!({
            "apiVersion": version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [to],
        }),
    ]
}

fn unprivileged() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".to_owned()]), add: None }),
        read_only_root_filesystem: Some(true),
        run_as_non_root: Some(true),
        run_as_user: Some(65532),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".to_owned(),
            localhost_profile: None,
        }),
        ..SecurityContext::default()
    }
}
