//! The objects that install an operator.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::RequiredRights;
use super::admission::Served;
use super::flags::{Aggregate, Flags, Listen, ManifestOptions};
use crate::rbac::rule;
use crate::{Error, Result};

const RBAC: &str = "rbac.authorization.k8s.io/v1";
const PORT: u16 = 8080;
/// No Role can grant these.
const GLOBAL: [&str; 2] = ["nodes", "persistentvolumes"];
const TOPOLOGIES: [&str; 2] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"];
/// What a pod needs after the wait for blocking calls, to release the Lease and exit.
const EXIT_SECONDS: u64 = 5;

type PodEdit = Box<dyn Fn(&mut PodSpec) + Send>;

#[derive(Default)]
pub struct Installation {
    pub crds: Vec<CustomResourceDefinition>,
    /// The names of those that are of its tasks and schedules.
    pub observed_crds: Vec<String>,
    /// The names of the CRDs that are another project's.
    pub foreign_crds: Vec<String>,
    pub output_crd: Option<CustomResourceDefinition>,
    pub(super) served: Vec<Served>,
    /// By the name of a CRD.
    pub required_rights: BTreeMap<String, RequiredRights>,
    pub rules: Vec<PolicyRule>,
    pub args: Vec<String>,
    pub edits: Vec<PodEdit>,
    pub on_every_node: bool,
}

impl Installation {
    pub fn printed_crds(&self) -> Vec<CustomResourceDefinition> {
        let mut crds = self.crds.clone();
        let observed = crds.iter_mut().filter(|crd| self.observed_crds.contains(&crd.name_any()));
        observed.for_each(super::default_status::set);
        crds.extend(self.output_crd.clone());
        crds
    }

    /// If only some namespaces are watched, the rights are granted in those alone.
    pub(super) fn render(
        &self,
        name: &str,
        flags: &Flags,
        lease: Option<String>,
        options: &ManifestOptions,
    ) -> Result<Vec<Value>> {
        let home = &options.install_namespace;
        let metadata = json!({ "name": name, "namespace": home });
        let account = json!({"kind": "ServiceAccount", "name": name, "namespace": home});
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
        let guarded = if options.without_policy { &[] } else { &self.served[..] };
        let rules = [self.rules.clone(), guarded.iter().map(Served::exemption).collect()].concat();
        if flags.namespaces.is_empty() {
            objects.extend(grant(name, None, &rules, &account));
        }
        let is_global =
            |it: &PolicyRule| it.resources.iter().flatten().any(|it| GLOBAL.contains(&&**it));
        let (mut nodes, namespaced): (Vec<_>, Vec<_>) = rules.into_iter().partition(is_global);
        // Whoever installs into one namespace may not be able to grant this, and can do without.
        nodes.retain(|it| options.node_zones || *it != rule("", &["nodes"], &["get"]));
        for namespace in &flags.namespaces {
            objects.extend(grant(name, Some(namespace), &namespaced, &account));
        }
        if !flags.namespaces.is_empty() && !nodes.is_empty() {
            objects.extend(grant(&format!("{name}-{home}-nodes"), None, &nodes, &account));
        }
        let of_leases = flags.lease_namespace.as_ref().unwrap_or(home);
        if self.served.iter().any(|it| !matches!(it, Served::Schedules { .. })) {
            let verbs = ["get", "list", "watch", "create", "patch", "delete"];
            let rules = [rule("coordination.k8s.io", &["leases"], &verbs)];
            objects.extend(grant(&format!("{name}-pools"), Some(of_leases), &rules, &account));
        }
        objects.extend(self.user_roles(name, flags, &options.aggregate_to));
        // After the operator's exemption, which an older process needs too while it still runs.
        objects.extend(self.policies(name, flags, options, guarded)?);
        let listen = flags.listen.unwrap_or(Listen::Port(PORT));
        let mut args = vec![format!("--listen={listen}")];
        args.extend(flags.namespaces.iter().map(|namespace| format!("--namespace={namespace}")));
        // The operator finds its own namespace, to which a tool such as kustomize may move it.
        args.extend(flags.lease_namespace.iter().map(|it| format!("--lease-namespace={it}")));
        if let Some(lease) = &lease {
            // RBAC cannot tie a create to a name.
            let leases = |verbs| rule("coordination.k8s.io", &["leases"], verbs);
            let resource_names = Some(vec![lease.clone()]);
            let rules =
                [leases(&["create"]), PolicyRule { resource_names, ..leases(&["get", "update"]) }];
            objects.extend(grant(&format!("{name}-leader"), Some(of_leases), &rules, &account));

            args.push(format!("--lease-name={lease}"));
            args.push(format!("--lease-duration={}s", flags.lease_duration.as_secs()));
        } else if !self.on_every_node {
            args.push("--leader-election=false".to_owned());
        }
        let timeout = flags.shutdown_timeout.as_secs();
        args.push(format!("--shutdown-timeout={timeout}s"));
        let pod =
            self.pod(name, args, listen.port(), options, timeout + EXIT_SECONDS, lease.is_some())?;
        let labels = labels(name);
        objects.push(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": format!("{name}-metrics"), "namespace": home, "labels": labels},
            "spec": {
                "clusterIP": "None",
                "selector": labels,
                "ports": [{"name": "metrics", "port": listen.port()}],
            },
        }));
        let mut spec = json!({
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        });
        if lease.is_some() {
            spec["replicas"] = json!(2);
            objects.push(json!({
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": metadata,
                "spec": {
                    "selector": spec["selector"],
                    "maxUnavailable": 1,
                    // A replica that lacks a right is never Ready, and must not hold up a node's drain.
                    "unhealthyPodEvictionPolicy": "AlwaysAllow",
                },
            }));
        } else if !self.on_every_node {
            spec["replicas"] = json!(1);
            spec["strategy"] = json!({"type": "Recreate"});
        }
        let kind = if self.on_every_node { "DaemonSet" } else { "Deployment" };
        objects.push(
            json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
        Ok(objects)
    }

    fn policies(
        &self,
        name: &str,
        flags: &Flags,
        options: &ManifestOptions,
        guarded: &[Served],
    ) -> Result<Vec<Value>> {
        let is_served = |crd: &&String| self.served.iter().any(|it| it.name() == **crd);
        if let Some(crd) = self.required_rights.keys().find(|crd| !is_served(crd)) {
            return Err(Error::terminal(format!("{crd} has required rights, but no controller")));
        }
        // A policy has no namespace, and removing one installation must not take another's.
        let home = &options.install_namespace;
        let installation =
            if flags.namespaces.is_empty() { name.to_owned() } else { format!("{name}-{home}") };
        let policy = |served: &Served| {
            let rights = self.required_rights.get(&served.name()).filter(|_| !options.lend_rights);
            served.policy(&installation, &flags.namespaces, rights.cloned().unwrap_or_default())
        };
        Ok(guarded.iter().flat_map(policy).collect())
    }

    /// The roles that Kubernetes adds to its own. A task holds scripts, so `view` gets none by default.
    fn user_roles(&self, name: &str, flags: &Flags, wanted: &[Aggregate]) -> Vec<Value> {
        if wanted.contains(&Aggregate::None) || (wanted.is_empty() && !flags.namespaces.is_empty())
        {
            return Vec::new();
        }
        let (read, write) = (["get", "list", "watch"], ["create", "update", "patch", "delete"]);
        let reader = if wanted.contains(&Aggregate::View) { "view" } else { "edit" };
        let written = if wanted.contains(&Aggregate::Edit) { &self.crds[..] } else { &[] };
        let roles = [
            ("view", reader, &self.crds[..], &read[..]),
            ("edit", "edit", written, &write),
            ("output", "edit", self.output_crd.as_slice(), &read),
        ];
        let roles = roles.into_iter().filter(|(_, _, crds, _)| !crds.is_empty());
        let role = |(suffix, to, crds, verbs): (_, _, &[CustomResourceDefinition], _)| {
            let rules = crds.iter().map(|it| rule(&it.spec.group, &[&it.spec.names.plural], verbs));
            let labels = json!({format!("rbac.authorization.k8s.io/aggregate-to-{to}"): "true"});
            json!({
                "apiVersion": RBAC,
                "kind": "ClusterRole",
                "metadata": {"name": format!("{name}-{suffix}"), "labels": labels},
                "rules": Vec::from_iter(rules),
            })
        };
        roles.map(role).collect()
    }

    fn pod(
        &self,
        name: &str,
        args: Vec<String>,
        port: u16,
        options: &ManifestOptions,
        grace: u64,
        spreads: bool,
    ) -> Result<PodSpec> {
        let defaults =
            [("cpu", "10m"), ("memory", "64Mi")].map(|(it, amount)| (it.into(), amount.into()));
        let requests = BTreeMap::from_iter(defaults.into_iter().chain(options.requests.clone()));
        let limits = Some(BTreeMap::from_iter(options.limits.clone())).filter(|it| !it.is_empty());
        let spread = |key| {
            json!({
                "topologyKey": key,
                "maxSkew": 1,
                // A cluster with one node still gets both.
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": labels(name)},
                "matchLabelKeys": ["pod-template-hash"],
            })
        };
        let probe =
            |path| json!({"httpGet": {"path": path, "port": "metrics"}, "timeoutSeconds": 5});
        let container = json!({
            "name": "operator",
            "image": options.image.as_deref().unwrap_or(name),
            "args": ([args, self.args.clone()].concat()),
            "ports": [{"name": "metrics", "containerPort": port}],
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz"),
            "resources": {"requests": requests, "limits": limits},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
                "runAsNonRoot": true,
                "runAsUser": (!options.assigned_user).then_some(65532),
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        let pod = json!({
            "serviceAccountName": name,
            "terminationGracePeriodSeconds": grace,
            "containers": [container],
            "topologySpreadConstraints": spreads.then(|| TOPOLOGIES.map(spread)),
        });
        let mut pod = serde_json::from_value(pod)?;
        self.edits.iter().for_each(|edit| edit(&mut pod));
        Ok(pod)
    }
}

fn labels(name: &str) -> Value {
    json!({ "app.kubernetes.io/name": name })
}

/// A role and its binding, in one namespace or in all.
fn grant(name: &str, namespace: Option<&str>, rules: &[PolicyRule], to: &Value) -> [Value; 2] {
    let (kind, metadata) = match namespace {
        Some(namespace) => ("Role", json!({ "name": name, "namespace": namespace })),
        None => ("ClusterRole", json!({ "name": name })),
    };
    let firsts = rules.iter().enumerate().filter(|(index, rule)| !rules[..*index].contains(rule));
    let distinct: Vec<_> = firsts.map(|(_, rule)| rule).collect();
    [
        json!({"apiVersion": RBAC, "kind": kind, "metadata": metadata, "rules": distinct}),
        json!({
            "apiVersion": RBAC,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [to],
        }),
    ]
}
