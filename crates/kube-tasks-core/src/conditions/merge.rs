use super::Draft;

/// Merges `entries` into one draft of `type_`, whose status is `default` when all is well.
///
/// Entries whose status is the opposite of `default` win; failing those, the `Unknown` ones.
/// With no winner the result is `default`, with the reason `AsExpected`.
///
/// The winners' reasons become `<Type>_<Reason>`, joined by commas, in order and with duplicates
/// kept. Each line of their messages gains `<Type>: `. Both are cut when the draft is set. The
/// result has no observed generation until you give it one.
///
/// ```
/// # use kube_tasks_core as kube_tasks;
/// use k8s_openapi::jiff::Timestamp;
/// use kube_tasks::conditions::{self, Draft};
///
/// let waiting = |job| Draft::new("JobsProgressing", true, "Waiting").message(job);
/// let merged = conditions::merge("JobsProgressing", false, [waiting("a"), waiting("b")]);
///
/// let mut list = Vec::new();
/// conditions::set(&mut list, merged, Timestamp::now());
/// assert_eq!(list[0].reason, "JobsProgressing_Waiting,JobsProgressing_Waiting");
/// assert_eq!(list[0].message, "JobsProgressing: a\nJobsProgressing: b");
/// ```
pub fn merge(type_: &str, default: bool, entries: impl IntoIterator<Item = Draft>) -> Draft {
    let (unknown, opposite): (Vec<_>, Vec<_>) = entries
        .into_iter()
        .filter(|entry| entry.status != Some(default))
        .partition(|entry| entry.status.is_none());
    let winners = if opposite.is_empty() { unknown } else { opposite };
    let Some(first) = winners.first() else {
        return Draft::new(type_, default, "AsExpected");
    };

    let reasons: Vec<_> = winners.iter().map(|w| format!("{}_{}", w.type_, w.reason)).collect();
    let lines: Vec<_> = winners
        .iter()
        .flat_map(|w| w.message.lines().map(|line| format!("{}: {line}", w.type_)))
        .collect();
    Draft::new(type_, first.status, reasons.join(",")).message(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

    use super::*;
    use crate::conditions::set;

    fn list(drafts: impl IntoIterator<Item = Draft>) -> Vec<Condition> {
        let mut list = Vec::new();
        for draft in drafts {
            set(&mut list, draft, Timestamp::UNIX_EPOCH);
        }
        list
    }

    #[test]
    fn the_opposite_beats_unknown_which_beats_the_default() {
        for default in [true, false] {
            let entries = [
                Draft::new("A", default, "Fine").message("a"),
                Draft::new("B", None, "Silent"),
                Draft::new("C", !default, "Bad").message("one\ntwo"),
            ];
            let first = |n| merge("T", default, entries.iter().take(n).cloned());
            assert_eq!(first(0), Draft::new("T", default, "AsExpected"));
            assert_eq!(first(1), first(0));
            assert_eq!(first(2), Draft::new("T", None, "B_Silent"));
            assert_eq!(first(3), Draft::new("T", !default, "C_Bad").message("C: one\nC: two"));
        }
    }

    #[test]
    fn a_merge_of_stored_merges_prefixes_again() {
        let entry = Draft::new("JobBusy", true, "Waiting").message("m");
        let list = list([merge("JobBusy", false, [entry])]);
        assert_eq!(
            merge("Busy", false, list.iter().map(Draft::from)),
            Draft::new("Busy", true, "JobBusy_JobBusy_Waiting").message("JobBusy: JobBusy: m")
        );
    }

    #[test]
    fn thousands_of_entries_stay_within_the_limits() {
        let entries = vec![Draft::new("T", true, "Waiting").message("for a job"); 5000];
        let merged = &list([merge("T", false, entries)])[0];
        assert!(merged.reason.len() <= 1024 && merged.reason.ends_with("T_Waiting,Truncated"));
        assert!(merged.message.len() <= 32768 && merged.message.ends_with("..."));
    }
}
