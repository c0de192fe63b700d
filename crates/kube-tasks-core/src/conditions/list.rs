use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::{COMPLETE, Draft, FAILED, RUNNING};

/// Puts `draft` in the list, and says whether the list changed.
///
/// A condition of the same type is replaced where it stands; a new type goes last. The
/// transition time becomes `now`, in whole seconds, only if the type is new or its status changed.
pub fn set(conditions: &mut Vec<Condition>, draft: Draft, now: Timestamp) -> bool {
    // The API keeps whole seconds. With more, a list would differ from its own stored copy.
    let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let Some(old) = conditions.iter_mut().find(|old| old.type_ == draft.type_) else {
        conditions.push(draft.into_condition(now));
        return true;
    };
    let since = if old.status == draft.status_text() { old.last_transition_time.0 } else { now };
    let new = draft.into_condition(since);
    let changed = *old != new;
    *old = new;
    changed
}

/// The condition of this type, if there is one.
pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Whether the condition of this type is present and `True`.
pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == "True")
}

/// Takes this type out of the list, and says whether it was there.
pub fn remove(conditions: &mut Vec<Condition>, type_: &str) -> bool {
    let before = conditions.len();
    conditions.retain(|condition| condition.type_ != type_);
    conditions.len() != before
}

/// Records how work ended, so that `Complete` and `Failed` exclude each other. Says whether the
/// list changed.
///
/// `outcome` is [`Draft::complete`] or [`Draft::failed`]. The other of the two, and `Running`,
/// turn `False` with the same reason if they are in the list, and are not added if they are not.
/// For a resource on which both may be true, call [`set`] instead.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use k8s_openapi::jiff::Timestamp;
/// use kube_tasks::conditions::{self, Draft, FAILED, RUNNING};
///
/// let mut list = Vec::new();
/// conditions::set(&mut list, Draft::new(RUNNING, true, "Started"), Timestamp::now());
/// conditions::finish(&mut list, Draft::failed("DeadlineExceeded"), Timestamp::now());
///
/// assert!(conditions::is_true(&list, FAILED));
/// assert!(!conditions::is_true(&list, RUNNING));
/// ```
pub fn finish(conditions: &mut Vec<Condition>, outcome: Draft, now: Timestamp) -> bool {
    let mut changed = false;
    if outcome.status == Some(true) {
        for other in [RUNNING, COMPLETE, FAILED] {
            if other != outcome.type_ && find(conditions, other).is_some() {
                let over = Draft::new(other, false, &outcome.reason)
                    .observed_generation(outcome.observed_generation);
                changed |= set(conditions, over, now);
            }
        }
    }
    changed | set(conditions, outcome, now)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn summary(list: &[Condition]) -> Vec<String> {
        let line = |c: &Condition| {
            format!("{}={} since {}", c.type_, c.status, c.last_transition_time.0.as_second())
        };
        list.iter().map(line).collect()
    }

    #[test]
    fn only_a_new_status_moves_the_time_and_nothing_moves_the_position() {
        let mut list = Vec::new();
        assert!(set(&mut list, Draft::new("A", true, "One"), at(1)));
        assert!(set(&mut list, Draft::new("B", false, "One"), at(2)));
        assert!(!set(&mut list, Draft::new("A", true, "One"), at(3)));

        let reworded = Draft::new("A", true, "Two");
        assert!(set(&mut list, reworded.clone(), at(4)));
        assert!(set(&mut list, reworded.clone().message("m"), at(5)));
        assert!(set(&mut list, reworded.message("m").observed_generation(Some(2)), at(6)));
        assert_eq!(summary(&list), ["A=True since 1", "B=False since 2"]);

        assert!(set(&mut list, Draft::new("A", None, "Two"), at(7)));
        assert_eq!(summary(&list), ["A=Unknown since 7", "B=False since 2"]);
    }

    #[test]
    fn a_stored_condition_equals_its_draft_even_when_that_was_invalid() {
        let draft = Draft::new("A", true, "not valid!")
            .message("é".repeat(20_000))
            .observed_generation(Some(-1));
        let mut list = Vec::new();
        set(&mut list, draft.clone(), Timestamp::new(5, 999_999_999).unwrap());
        assert_eq!(list[0].last_transition_time.0, at(5));
        assert_eq!((list[0].reason.as_str(), list[0].observed_generation), ("notValid", None));
        assert!(list[0].message.len() <= 32768);

        let mut stored = serde_json::from_value(serde_json::to_value(&list).unwrap()).unwrap();
        assert!(!set(&mut stored, draft, at(9)));
        assert_eq!(stored, list);
    }

    #[test]
    fn finds_and_removes_by_type() {
        let mut list = Vec::new();
        set(&mut list, Draft::new("A", true, "R"), at(1));
        set(&mut list, Draft::new("B", None, "R"), at(1));
        assert!(is_true(&list, "A") && !is_true(&list, "B") && !is_true(&list, "C"));
        assert!(remove(&mut list, "A"));
        assert!(!remove(&mut list, "A"));
        assert_eq!(summary(&list), ["B=Unknown since 1"]);
    }

    #[test]
    fn complete_and_failed_exclude_each_other() {
        let mut list = Vec::new();
        set(&mut list, Draft::new(RUNNING, true, "Started"), at(1));
        assert!(finish(&mut list, Draft::complete("Done"), at(2)));
        assert!(!finish(&mut list, Draft::complete("Done"), at(3)));
        assert_eq!(summary(&list), ["Running=False since 2", "Complete=True since 2"]);

        assert!(finish(&mut list, Draft::failed("Broken"), at(4)));
        assert_eq!(
            summary(&list),
            ["Running=False since 2", "Complete=False since 4", "Failed=True since 4"]
        );
    }
}
