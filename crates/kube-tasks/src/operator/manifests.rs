//! The objects that install an operator.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, HTTPGetAction, PodSpec, Probe, ResourceRequirements,
    SeccompProfile, SecurityContext,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::flags::{Flags, ManifestOptions};
use crate::rbac::rule;

const PORT: u16 = 8080;

type PodEdit = Box<dyn Fn(&mut PodSpec) + Send>;

#[derive(Default)]
pub(super) struct Installation {
    pub rules: Vec<PolicyRule>,
    pub args: Vec<String>,
    pub edits: Vec<PodEdit>,
    pub on_every_node: bool,
}

impl Installation {
    /// If only some namespaces are watched, the rights are granted in those alone.
    pub fn render(
        &self,
        name: &str,
        flags: &Flags,
        lease: Option<(String, String)>,
        options: &ManifestOptions,
    ) -> Vec<Value> {
        let home = &options.install_namespace;
        let metadata = json!({ "name": name, "namespace": home });
        let account = json!({"kind": "ServiceAccount", "name": name, "namespace": home});
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
        if flags.namespaces.is_empty() {
            objects.extend(grant(name, None, &self.rules, &account));
        }
        // No Role can grant this, and whoever installs into one namespace may not be able to either.
        let on_nodes = rule("", &["nodes"], &["get"]);
        let (nodes, namespaced): (Vec<_>, Vec<_>) =
            self.rules.iter().cloned().partition(|rule| *rule == on_nodes);
        for namespace in &flags.namespaces {
            objects.extend(grant(name, Some(namespace), &namespaced, &account));
        }
        if options.node_zones && !flags.namespaces.is_empty() && !nodes.is_empty() {
            objects.extend(grant(&format!("{name}-{home}-nodes"), None, &nodes, &account));
        }
        let listen = flags.listen.unwrap_or((Ipv4Addr::UNSPECIFIED, PORT).into());
        let mut args = vec![format!("--listen={listen}")];
        args.extend(flags.namespaces.iter().map(|namespace| format!("--namespace={namespace}")));
        if let Some((namespace, lease)) = &lease {
            objects.extend(grant(
                &format!("{name}-leader"),
                Some(namespace),
                &lease_rules(lease),
                &account,
            ));
            args.push(format!("--lease-namespace={namespace}"));
            args.push(format!("--lease-name={lease}"));
            args.push(format!("--lease-duration={}s", flags.lease_duration.as_secs()));
        } else if !self.on_every_node {
            args.push("--leader-election=false".to_owned());
        }
        let pod = self.pod(name, args, listen.port(), options);
        objects.push(self.workload(name, &metadata, &pod, lease.is_some()));
        objects
    }

    fn workload(&self, name: &str, metadata: &Value, pod: &PodSpec, elects: bool) -> Value {
        let labels = json!({ "app.kubernetes.io/name": name });
        let mut spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        if elects {
            spec["replicas"] = json!(2);
        } else if !self.on_every_node {
            spec["replicas"] = json!(1);
            spec["strategy"] = json!({"type": "Recreate"});
        }
        let kind = if self.on_every_node { "DaemonSet" } else { "Deployment" };
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn pod(&self, name: &str, args: Vec<String>, port: u16, options: &ManifestOptions) -> PodSpec {
        let requests = [("cpu", "10m"), ("memory", "64Mi")];
        let requests = requests.map(|(key, amount)| (key.to_owned(), Quantity(amount.to_owned())));
        let container = Container {
            name: "operator".to_owned(),
            image: Some(options.image.as_deref().unwrap_or(name).to_owned()),
            args: Some([args, self.args.clone()].concat()),
            ports: Some(vec![ContainerPort {
                name: Some("metrics".to_owned()),
                container_port: port.into(),
                ..ContainerPort::default()
            }]),
            liveness_probe: Some(probe("/healthz")),
            readiness_probe: Some(probe("/readyz")),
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

/// RBAC cannot tie a create to a name.
fn lease_rules(name: &str) -> [PolicyRule; 2] {
    let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
    let resource_names = Some(vec![name.to_owned()]);
    [leases(&["create"]), PolicyRule { resource_names, ..leases(&["get", "update"]) }]
}

fn probe(path: &str) -> Probe {
    let (path, port) = (Some(path.to_owned()), IntOrString::String("metrics".to_owned()));
    let http_get = Some(HTTPGetAction { path, port, ..HTTPGetAction::default() });
    Probe { http_get, timeout_seconds: Some(5), ..Probe::default() }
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
