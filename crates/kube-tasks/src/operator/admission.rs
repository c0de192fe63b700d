//! The ValidatingAdmissionPolicies by which nobody gains a right through the operator.

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::ApiResource;
use kube_tasks_core::{runs, signature, well_known};
use serde_json::{Value, json};

use super::required_rights::{RequiredRights, Right, refusal};
use crate::annotations::{APPROVE, LEDGER, POLICY, RERUN_FAILED, RERUN_UNFINISHED, TRIGGER};
use crate::rbac::rule;
use kube_tasks_core::signature::{APPROVED_BY, CREATED_BY, TRIGGERED_BY};
use kube_tasks_core::well_known::{FOLLOWS, HISTORY, SUPERSEDED};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// No server has this group, so no role has it by accident, short of a role that has everything.
/// Unlike the name of an account, a right survives a move to another namespace.
const OPERATOR_GROUP: &str = "operator.kube-tasks.io";
/// The annotations that change what a task does.
const OVERRIDES: [&str; 3] = [POLICY, RERUN_FAILED, RERUN_UNFINISHED];

/// What a controller takes its work from.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Served {
    Tasks(ApiResource),
    #[cfg_attr(not(feature = "schedule"), expect(dead_code, reason = "it needs that feature"))]
    Schedules {
        kind: ApiResource,
        tasks: ApiResource,
    },
    /// With the value of their label.
    Runs(String),
}

fn full_name(kind: &ApiResource) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

impl Served {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Tasks(kind) | Self::Schedules { kind, .. } => full_name(kind),
            Self::Runs(owners) => format!("runs.{owners}"),
        }
    }

    /// The right that exempts the operator.
    pub(super) fn exemption(&self) -> PolicyRule {
        let mut names = vec![self.name()];
        if let Self::Schedules { tasks, .. } = self {
            names.push(full_name(tasks));
        }
        PolicyRule { resources: Some(names), ..rule(OPERATOR_GROUP, &[], &["operate"]) }
    }

    /// The policy and its binding. No `namespaces` means all.
    pub(super) fn policy(
        &self,
        installation: &str,
        namespaces: &[String],
        rights: RequiredRights,
    ) -> [Value; 2] {
        let name = format!("{installation}.{}", self.name());
        let (group, resource) = (OPERATOR_GROUP.to_owned(), self.name());
        let is_operator = Right { group, resource, verb: "operate".to_owned() }.is_held("''");
        let policy = json!({
            "failurePolicy": "Fail",
            "matchConstraints": self.constraints(),
            "matchConditions": [{"name": "not-the-operator", "expression": format!("!{is_operator}")}],
            "variables": ([self.variables(), rights.variables].concat()),
            "validations": ([self.validations(), rights.validations].concat()),
        });
        let mut binding = json!({"policyName": name, "validationActions": ["Deny"]});
        if !namespaces.is_empty() {
            let served = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
            binding["matchResources"] =
                json!({"namespaceSelector": {"matchExpressions": [served]}});
        }
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(
            |(kind, spec)| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    }

    fn constraints(&self) -> Value {
        let (group, plural, labels) = match self {
            Self::Tasks(kind) | Self::Schedules { kind, .. } => {
                (&*kind.group, &*kind.plural, json!({}))
            }
            Self::Runs(owners) => {
                ("coordination.k8s.io", "leases", json!({"matchLabels": {runs::LABEL: owners}}))
            }
        };
        let rule = json!({
            "apiGroups": [group], "apiVersions": ["*"], "resources": [plural],
            "operations": ["CREATE", "UPDATE"],
        });
        json!({"resourceRules": [rule], "objectSelector": labels})
    }

    /// The annotations that only the operator may write.
    fn records(&self) -> &'static [&'static str] {
        match self {
            Self::Tasks(_) => &[LEDGER, HISTORY, well_known::TICK, CREATED_BY, TRIGGERED_BY],
            Self::Schedules { .. } => &[well_known::TICKS],
            Self::Runs(_) => &[LEDGER, HISTORY, runs::SPEC, runs::STATUS, SUPERSEDED, FOLLOWS],
        }
    }

    /// `isEdit` says that the request does more than steer.
    fn variables(&self) -> Vec<Value> {
        let substance = match self {
            Self::Tasks(_) => format!(
                "object.?spec != oldObject.?spec || {}",
                is_relabelled(well_known::SCHEDULE)
            ),
            Self::Schedules { .. } => {
                "[object.spec, oldObject.spec].exists(spec, dyn(spec).exists(field, \
                field != 'suspend' && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))"
                    .to_owned()
            }
            Self::Runs(_) => is_relabelled(runs::LABEL),
        };
        // Whoever could have created it may drop its records, as `kubectl replace` does.
        let guarded = json!([&OVERRIDES, self.records()].concat());
        let mut counts = "variables.now[?key] != variables.before[?key]".to_owned();
        if let Self::Runs(_) = self {
            // An override only holds a run, so anybody may take it off.
            counts += &format!(" && (key in variables.now || !(key in {}))", json!(OVERRIDES));
        }
        // An owner that does not exist has the object deleted. The garbage collector only removes owners.
        let has_new_owner = "dyn(object.metadata).?ownerReferences.orValue([]).exists(new, \
            !dyn(oldObject.metadata).?ownerReferences.orValue([]).exists(old, old.uid == new.uid))";
        let is_edit = format!(
            "oldObject == null || {substance} || {has_new_owner} || {guarded}.exists(key, {counts})"
        );
        [
            ("now", "dyn(object.metadata).?annotations.orValue({})"),
            (
                "before",
                "oldObject == null ? dyn({}) : dyn(oldObject.metadata).?annotations.orValue({})",
            ),
            ("isEdit", &is_edit),
        ]
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .into()
    }

    /// The API server shows the first that fails.
    /// A pool spans namespaces, so naming one needs a right that no namespace can grant.
    fn pool_validations(&self) -> Vec<Value> {
        let pool = match self {
            Self::Tasks(_) => "dyn(object).?spec.?pool",
            Self::Schedules { .. } => "dyn(object).?spec.?template.?pool",
            // Its owner's reconciler names it.
            Self::Runs(_) => return Vec::new(),
        };
        let may_join = |name: &str| {
            format!(
                "authorizer.group('kube-tasks.io').resource('pools').name({name}).check('join').allowed()"
            )
        };
        let is_new = "oldObject == null || object.?spec != oldObject.?spec";
        let by_name = format!(
            "!({is_new}) || !{pool}.?name.hasValue() || {}",
            may_join(&format!("string({pool}.?name.value()).trim()"))
        );
        // CEL cannot read JSON, in which an escape may spell any key.
        let text = format!("variables.now[?'{POLICY}'].orValue('')");
        let by_annotation = format!(
            r"{} || !({text}.contains('pool') || {text}.contains('\\u')) || {}",
            is_unchanged(POLICY),
            may_join("''")
        );
        let for_name =
            "naming a pool needs the right to join it, on pools.kube-tasks.io in all namespaces";
        let for_annotation = format!(
            "a pool in the annotation {POLICY} needs the right to join all pools.kube-tasks.io"
        );
        vec![refusal(&by_name, for_name), refusal(&by_annotation, &for_annotation)]
    }

    fn validations(&self) -> Vec<Value> {
        let mut all = Vec::from_iter(self.records().iter().map(|&key| left_to_the_operator(key)));
        all.extend(self.pool_validations());
        all.push(match self {
            Self::Schedules { .. } => signed(TRIGGER, TRIGGERED_BY),
            _ => signed(APPROVE, APPROVED_BY),
        });
        all.push(match self {
            Self::Tasks(kind) | Self::Schedules { kind, .. } => {
                let (group, resource) = (kind.group.clone(), kind.plural.clone());
                Right { group, resource, verb: "create".to_owned() }.required("variables.isEdit")
            }
            Self::Runs(_) => refusal("!variables.isEdit", "only its owner says what a run does"),
        });
        all
    }
}

fn is_relabelled(key: &str) -> String {
    format!("dyn(object.metadata).?labels[?'{key}'] != dyn(oldObject.metadata).?labels[?'{key}']")
}

fn is_unchanged(key: &str) -> String {
    format!("variables.now[?'{key}'] == variables.before[?'{key}']")
}

fn left_to_the_operator(key: &str) -> Value {
    let is_left = format!("!('{key}' in variables.now) || {}", is_unchanged(key));
    match key {
        CREATED_BY => refusal(
            &format!(
                "{is_left} || oldObject == null && variables.now['{key}'] == request.userInfo.username"
            ),
            &format!("the annotation {key} can only be your own user name, on a new task"),
        ),
        // These name the UID of their object, so on a new one they run nothing. To refuse them would
        // tempt people to strip a finished task, which would then run again.
        LEDGER | well_known::TICKS => refusal(
            &format!("{is_left} || oldObject == null"),
            &format!("only the operator or an administrator may change the annotation {key}"),
        ),
        _ => refusal(
            &is_left,
            &format!(
                "only the operator or an administrator may write the annotation {key}; leave it as it is, or on a copy leave it out"
            ),
        ),
    }
}

/// A signature may be left out, but one that counts for the `order` is of whoever gave that.
fn signed(order: &str, name: &str) -> Value {
    let start = format!("variables.now[?'{order}'].orValue('') + '{}'", signature::BY);
    let is_own = format!("variables.now['{name}'] == {start} + request.userInfo.username");
    let is_outdated = format!("!variables.now['{name}'].startsWith({start})");
    let is_old = format!("{} && ({} || {is_outdated})", is_unchanged(name), is_unchanged(order));
    refusal(
        &format!("!('{name}' in variables.now) || {is_old} || {is_own}"),
        &format!(
            "set {name} to the value of {order}, then by and your own user name, or remove it"
        ),
    )
}
