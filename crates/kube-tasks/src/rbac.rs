//! The rights that executors, commands and controllers declare.
//!
//! ```
//! let reads_secrets = kube_tasks::rbac::rule("", &["secrets"], &["get"]);
//! ```

use k8s_openapi::api::rbac::v1::PolicyRule;

/// Stands for the resource of a task's target, which an executor cannot know.
pub(crate) const TARGET: &str = "{target}";

/// An RBAC rule, for the `rules` of an executor or a command. The core group is `""`.
pub fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> PolicyRule {
    let owned = |items: &[&str]| items.iter().map(|&item| item.to_owned()).collect::<Vec<_>>();
    PolicyRule {
        api_groups: Some(owned(&[group])),
        resources: Some(owned(resources)),
        verbs: owned(verbs),
        ..PolicyRule::default()
    }
}
