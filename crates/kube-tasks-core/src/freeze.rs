//! The freeze of a target, which holds every task on it.
//!
//! An annotation says it. But `kubectl rollout undo` replaces a Deployment's annotations with those
//! that a ReplicaSet once copied, and leaves its labels. So there a label anchors the freeze, and a
//! second annotation names that label: where the two disagree, the annotations are an old copy.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::annotations::FROZEN;

/// Its value tells one freeze from another.
const LABEL: &str = FROZEN;
/// The label's value, a space, and the reason that came with it.
const ANCHOR: &str = "kube-tasks.io/frozen-with";

/// Why the target is frozen, if it is.
pub fn reason(target: &ObjectMeta) -> Option<String> {
    let annotation = |key| Some(target.annotations.as_ref()?.get(key)?.as_str());
    let holds = |value: &&str| !value.eq_ignore_ascii_case("false");
    let label = target.labels.as_ref().and_then(|labels| labels.get(LABEL));
    let (label, why) = (label.map(String::as_str).filter(holds), annotation(FROZEN).filter(holds));
    match annotation(ANCHOR).and_then(|anchor| anchor.split_once(' ')) {
        // As it was frozen, so the annotation decides, and a person may edit or remove it.
        Some((anchored, _)) if Some(anchored) == label => why,
        // An earlier freeze has come back.
        Some((_, earlier)) if Some(earlier) == why => label,
        _ => why.or(label),
    }
    .map(str::to_owned)
}

/// The merge patch that freezes a target. `anchor` is a label value that no earlier freeze of it
/// had, for a kind whose annotations can be rolled back.
pub fn impose(reason: &str, anchor: Option<&str>) -> Value {
    patch(Some(reason), anchor, anchor.map(|label| format!("{label} {reason}")))
}

/// The merge patch that thaws a target.
pub fn lift() -> Value {
    patch(None, None, None)
}

fn patch(reason: Option<&str>, label: Option<&str>, anchor: Option<String>) -> Value {
    json!({"metadata": {"labels": {LABEL: label}, "annotations": {FROZEN: reason, ANCHOR: anchor}}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_person_changes_a_freeze() {
        for (story, label, annotation, anchor, expected) in [
            ("never frozen", None, None, None, None),
            ("frozen by hand", None, Some("a"), None, Some("a")),
            ("thawed by hand", None, Some("False"), None, None),
            ("anchored", Some("a-1"), Some("a b"), Some("a-1 a b"), Some("a b")),
            ("reworded by hand", Some("a-1"), Some("b"), Some("a-1 a"), Some("b")),
            ("its annotation removed by hand", Some("a-1"), None, Some("a-1 a"), None),
            ("rolled back to before it", Some("a-1"), None, None, Some("a-1")),
            ("rolled back to an earlier one", Some("b-2"), Some("a"), Some("a-1 a"), Some("b-2")),
            ("rolled back to a thaw", Some("a-2"), Some("false"), Some("a-1 a"), Some("a-2")),
            ("thawed and rolled back", None, Some("a"), Some("a-1 a"), None),
            ("and then frozen by hand", None, Some("b"), Some("a-1 a"), Some("b")),
        ] {
            let map = |entries: &[(&str, Option<&str>)]| {
                let present =
                    entries.iter().filter_map(|&(key, value)| Some((key.into(), value?.into())));
                Some(present.collect())
            };
            let (labels, annotations) =
                (map(&[(LABEL, label)]), map(&[(FROZEN, annotation), (ANCHOR, anchor)]));
            let target = ObjectMeta { labels, annotations, ..ObjectMeta::default() };
            assert_eq!(reason(&target).as_deref(), expected, "{story}");
        }
    }
}
