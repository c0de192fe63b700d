//! Who has given an order. A signature repeats its order, so that it cannot pass for a later one's.

use std::collections::BTreeMap;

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
