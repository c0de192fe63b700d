//! The rules of apimachinery's `ValidateCondition`, which generated CRD schemas repeat.

use crate::text;

const MAX_MESSAGE_BYTES: usize = 32 * 1024;
const MAX_REASON_BYTES: usize = 1024;
/// The pattern of a reason allows no dots, so a word marks the cut.
const CUT_MARK: &str = "Truncated";

pub(super) fn message(text: &str) -> String {
    text::cut(text, MAX_MESSAGE_BYTES)
}

/// Makes `text` match `[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?` and fit.
pub(super) fn reason(text: &str) -> String {
    let mut reason = String::new();
    let mut new_word = false;
    for c in text.chars().skip_while(|c| !c.is_ascii_alphabetic()) {
        let allowed = c.is_ascii_alphanumeric() || matches!(c, '_' | ',' | ':');
        if allowed {
            reason.push(if new_word { c.to_ascii_uppercase() } else { c });
        }
        new_word = !allowed;
    }
    reason.truncate(reason.trim_end_matches([',', ':']).len());

    if reason.is_empty() {
        reason.push_str("Unspecified");
    } else if reason.len() > MAX_REASON_BYTES {
        reason.truncate(MAX_REASON_BYTES - CUT_MARK.len());
        // Programs split a merged reason at its commas, so leave no half of an entry.
        if let Some(comma) = reason.rfind(',') {
            reason.truncate(comma + 1);
        }
        reason.push_str(CUT_MARK);
    }
    reason
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_valid_reason_is_untouched() {
        for valid in ["A", "my_name", "A_", "ReasonA,ReasonB", "A:b2", &"a".repeat(1024)] {
            assert_eq!(reason(valid), valid);
        }
    }

    #[test]
    fn any_text_becomes_a_valid_reason() {
        assert_eq!(reason("not ready"), "notReady");
        assert_eq!(reason("503: Écoute-moi, "), "couteMoi");
        assert_eq!(reason("example.com/Ready_Up"), "exampleComReady_Up");
        assert_eq!(reason(""), "Unspecified");
        assert_eq!(reason("_42"), "Unspecified");
    }

    #[test]
    fn long_text_is_cut_and_marked() {
        assert_eq!(reason(&"a".repeat(1025)), "a".repeat(1015) + "Truncated");
        assert_eq!(reason(&"Waiting,".repeat(200)), "Waiting,".repeat(126) + "Truncated");
        assert_eq!(message(&"a".repeat(32769)), "a".repeat(32765) + "...");
    }
}
