//! Names and label values that are valid, stable and distinct for any input.
//!
//! Text that is valid already is returned as it is. Any other is cleaned, cut, and given 16 hex
//! digits of its SHA-256. Valid text that looks like such a result is treated the same way, so the
//! two cannot collide.
//!
//! ```
//! use kube_tasks::names;
//!
//! assert_eq!(names::object("cleanup-db-0"), "cleanup-db-0");
//! assert_eq!(names::label_value(&"x".repeat(100)).len(), 63);
//! assert_ne!(names::object("a_b"), names::object("a.b"));
//! ```

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 63;
const DIGEST_DIGITS: usize = 16;

/// A name for a Job, or for anything else that needs an RFC 1123 label.
pub fn object(text: &str) -> String {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    fit(text, &text.to_ascii_lowercase(), allowed)
}

/// The value of a label.
pub fn label_value(text: &str) -> String {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if text.is_empty() { String::new() } else { fit(text, text, allowed) }
}

/// 16 hex digits that stand for `bytes`.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().take(DIGEST_DIGITS / 2).map(|byte| format!("{byte:02x}")).collect()
}

fn fit(text: &str, folded: &str, allowed: impl Fn(char) -> bool) -> String {
    let is_punctuation = |c: char| !c.is_ascii_alphanumeric();
    let cleaned: String = folded.chars().map(|c| if allowed(c) { c } else { '-' }).collect();
    let cleaned = cleaned.trim_matches(is_punctuation);
    if cleaned == text && (1..=MAX_LENGTH).contains(&text.len()) && !ends_in_digest(text) {
        return text.to_owned();
    }
    let stem: String = cleaned.chars().take(MAX_LENGTH - DIGEST_DIGITS - 1).collect();
    match stem.trim_end_matches(is_punctuation) {
        "" => digest(text),
        stem => format!("{stem}-{}", digest(text)),
    }
}

fn ends_in_digest(text: &str) -> bool {
    let last = text.rsplit('-').next().unwrap_or_default();
    last.len() == DIGEST_DIGITS && last.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn results_never_change() {
        assert_eq!(object("abc."), "abc-5ac9481b887da55c");
        assert_eq!(object(""), "e3b0c44298fc1c14");
        assert_eq!(label_value("A.b_c"), "A.b_c");
    }

    proptest! {
        #[test]
        fn any_text_gives_a_valid_and_distinct_result(text in "[-a-cA_. é0]{0,80}", more in ".") {
            for (make, inner) in [(object as fn(&str) -> String, "-"), (label_value, "-_.A")] {
                let name = make(&text);
                let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
                prop_assert!(name.len() <= 63 && name.chars().all(|c| plain(c) || inner.contains(c)));
                prop_assert_eq!(name.trim_matches(|c: char| !c.is_ascii_alphanumeric()), &name);
                prop_assert_ne!(&name, &make(&format!("{text}{more}")));
                prop_assert!(name == text || make(&name) != name);
            }
            prop_assert!(!object(&text).is_empty());
        }
    }
}
