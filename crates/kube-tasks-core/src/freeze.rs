//! The freeze of a target, which holds every task on it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::FROZEN;

/// Why the target is frozen, if it is.
pub fn reason(target: &ObjectMeta) -> Option<String> {
    let why = target.annotations.as_ref()?.get(FROZEN)?;
    (!why.eq_ignore_ascii_case("false")).then(|| why.clone())
}
