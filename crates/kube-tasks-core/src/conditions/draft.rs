use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{COMPLETE, FAILED};
use crate::text;

/// The limits of apimachinery's `ValidateCondition`, which generated CRD schemas repeat.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;
const MAX_REASON_BYTES: usize = 1024;
/// The pattern of a reason allows no dots, so a word marks the cut.
const CUT_MARK: &str = "Truncated";

/// A condition without its transition time, which [`set`](super::set) works out.
///
/// The reason and the message may be any text. They are made valid when the draft is set, so
/// that a long error cannot make the API server refuse the status:
///
/// - The message is cut to 32,768 bytes, and then ends in `...`.
/// - The reason keeps ASCII letters, digits and `_,:`, from its first letter on. Anything else
///   is dropped and starts a new word, so `not ready` becomes `notReady`. With nothing left it
///   is `Unspecified`. Over 1,024 bytes it is cut, and then ends in `Truncated`.
///
/// The type is the condition's key, and is never altered.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use kube_tasks::conditions::Draft;
///
/// let draft = Draft::new("Healthy", None, "NoAnswer")
///     .message("db-2 did not answer")
///     .observed_generation(Some(3));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "a draft changes nothing until it is set"]
#[doc(alias = "ConditionBuilder")]
pub struct Draft {
    pub(super) type_: String,
    pub(super) status: Option<bool>,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) observed_generation: Option<i64>,
}

impl Draft {
    /// A draft with an empty message. `status` is a `bool`, or `None` for `Unknown`. `type_` and
    /// `reason` are CamelCase by convention.
    pub fn new(
        type_: impl Into<String>,
        status: impl Into<Option<bool>>,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            observed_generation: None,
        }
    }

    /// `Complete=True`, for [`finish`](super::finish).
    pub fn complete(reason: impl Into<String>) -> Self {
        Self::new(COMPLETE, true, reason)
    }

    /// `Failed=True`, for [`finish`](super::finish).
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(FAILED, true, reason)
    }

    /// Sets the text for people.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    /// Sets the `metadata.generation` that the condition describes.
    pub fn observed_generation(self, generation: Option<i64>) -> Self {
        Self { observed_generation: generation, ..self }
    }

    pub(super) fn status_text(&self) -> &'static str {
        match self.status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        }
    }

    pub(super) fn into_condition(self, since: Timestamp) -> Condition {
        Condition {
            status: self.status_text().to_owned(),
            type_: self.type_,
            reason: reason(&self.reason),
            message: text::cut(&self.message, MAX_MESSAGE_BYTES),
            observed_generation: self.observed_generation.filter(|generation| *generation >= 0),
            last_transition_time: Time(since),
        }
    }
}

impl From<&Condition> for Draft {
    fn from(condition: &Condition) -> Self {
        let is_true = condition.status == "True";
        let status = (is_true || condition.status == "False").then_some(is_true);
        Self::new(&condition.type_, status, &condition.reason)
            .message(&condition.message)
            .observed_generation(condition.observed_generation)
    }
}

/// Makes `text` match `[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?` and fit.
fn reason(text: &str) -> String {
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
        let long = Draft::new("Ready", true, "Up").message("a".repeat(32769));
        assert_eq!(long.into_condition(Timestamp::UNIX_EPOCH).message, "a".repeat(32765) + "...");
    }
}
