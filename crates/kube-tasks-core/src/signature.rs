//! Who has given an order. A signature repeats its order, so that it cannot pass for a later one's.

use std::collections::BTreeMap;

/// On a task: `VALUE by USER`, where the value is that of `approve`. With another, it means nothing.
pub const APPROVED_BY: &str = "kube-tasks.io/approved-by";
/// On a task: the user or the schedule that has created it.
pub const CREATED_BY: &str = "kube-tasks.io/created-by";
/// On a schedule: `VALUE by USER`, for the value of `trigger`. On the task of that trigger: the user.
pub const TRIGGERED_BY: &str = "kube-tasks.io/triggered-by";

/// What stands between the order and the user's name.
pub const BY: &str = " by ";

pub fn sign(order: &str, user: &str) -> String {
    format!("{order}{BY}{user}")
}

/// The user whom the annotation `signature` names for the present value of the annotation `order`.
pub fn signer<'a>(
    annotations: &'a BTreeMap<String, String>,
    order: &str,
    signature: &str,
) -> Option<&'a str> {
    annotations.get(signature)?.strip_prefix(annotations.get(order)?)?.strip_prefix(BY)
}
