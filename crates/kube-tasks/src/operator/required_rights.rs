//! The rights that a person needs to write a task, as validations of an admission policy.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

/// A policy can afford about 28 questions to the authorizer.
const NAMES: usize = 10;

/// The rights that a person must hold to create or change a resource, beside `create` on it.
///
/// Conditions are [CEL](https://kubernetes.io/docs/reference/using-api/cel/) about `object`. Keep
/// to 26 rights, where one [for each name](Self::for_each_name) counts as 11. With more, the API server
/// may run out of its budget and refuse the resource.
///
/// ```
/// use kube_tasks::rbac::rule;
/// use kube_tasks::operator::RequiredRights;
///
/// let rights = RequiredRights::new()
///     .when("has(object.spec.script)", rule("", &["pods/exec"], &["create"]))
///     .for_each_name("[object.spec.credentials]", rule("", &["secrets"], &["get"]));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RequiredRights {
    pub(super) variables: Vec<Value>,
    pub(super) validations: Vec<Value>,
}

/// One verb on one resource, in the namespace of the request.
pub(super) struct Right {
    pub group: String,
    pub resource: String,
    pub verb: String,
}

impl Right {
    fn all_of(rule: &PolicyRule) -> Vec<Self> {
        let mut all = Vec::new();
        for group in rule.api_groups.iter().flatten() {
            for resource in rule.resources.iter().flatten() {
                all.extend(rule.verbs.iter().map(|verb| Self {
                    group: group.clone(),
                    resource: resource.clone(),
                    verb: verb.clone(),
                }));
            }
        }
        all
    }

    /// Whether the user has it on the object that the expression `name` names. `''` means on all.
    pub fn is_held(&self, name: &str) -> String {
        let Self { group, resource, verb } = self;
        let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
        format!(
            "authorizer.group('{group}').resource('{resource}').subresource('{part}')\
             .namespace(request.namespace).name({name}).check('{verb}').allowed()"
        )
    }

    /// The validation that asks for it when `condition` holds.
    pub fn required(&self, condition: &str) -> Value {
        let expression = format!("!({condition}) || {}", self.is_held("''"));
        refusal(&expression, &format!("this needs the right to {} {}", self.verb, self.resource))
    }
}

pub(super) fn refusal(unless: &str, message: &str) -> Value {
    json!({"expression": unless, "message": message, "reason": "Forbidden"})
}

impl RequiredRights {
    /// Requires nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Defines `variables.NAME` for the expressions after it.
    pub fn variable(mut self, name: &str, expression: &str) -> Self {
        self.variables.push(json!({"name": name, "expression": expression}));
        self
    }

    /// Requires all that `rule` grants, in the resource's namespace, if `condition` holds.
    pub fn when(mut self, condition: &str, rule: PolicyRule) -> Self {
        let condition = format!("variables.isEdit && ({condition})");
        self.validations.extend(Right::all_of(&rule).iter().map(|it| it.required(&condition)));
        self
    }

    /// Requires `rule` on each object whose name is in the list `names`. For more than 10 different
    /// names, a person needs it on all such objects of the namespace.
    pub fn for_each_name(self, names: &str, rule: PolicyRule) -> Self {
        Right::all_of(&rule).iter().fold(self, |this, right| this.on_each(names, right))
    }

    /// A validation for each place in the list, since one expression can afford only two questions.
    fn on_each(mut self, names: &str, right: &Right) -> Self {
        let (stem, Right { verb, resource, .. }) =
            (format!("names{}", self.variables.len()), right);
        // A message cannot use a variable that asks the authorizer, so the lists do not.
        let is_waived = format!("!variables.isEdit || {}", right.is_held("''"));
        self = self.variable(&format!("{stem}_waived"), &is_waived);
        self = self.variable(&format!("{stem}_0"), &format!("variables.isEdit ? {names} : []"));
        let waived = format!("variables.{stem}_waived");
        for place in 0..NAMES {
            let rest = format!("variables.{stem}_{place}");
            let is_held = format!(
                "size({rest}) == 0 || {waived} || {}",
                right.is_held(&format!("{rest}[0]"))
            );
            let message = format!("this needs the right to {verb} {resource}");
            let mut validation = refusal(&is_held, &message);
            validation["messageExpression"] =
                format!("'{message} named ' + string({rest}[0])").into();
            self.validations.push(validation);
            let others = format!("{rest}.filter(name, name != {rest}[0])");
            self = self.variable(&format!("{stem}_{}", place + 1), &others);
        }
        let message = format!("naming more than {NAMES} {resource} needs the right to {verb} all");
        self.validations
            .push(refusal(&format!("size(variables.{stem}_{NAMES}) == 0 || {waived}"), &message));
        self
    }
}
