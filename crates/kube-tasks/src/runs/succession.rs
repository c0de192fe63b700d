//! What has to happen so that an owner has the run that it wants.

use std::collections::BTreeMap;

use kube_tasks_core::spec::Predecessor;
use serde_json::json;

use super::index::SeenRun;
use super::run::{EndedKey, RunSpec};
use crate::annotations::{PAUSED, SKIP};
use crate::status::Reason;
use crate::{Phase, conditions, names};
use kube_tasks_core::well_known::{FOLLOWS, SUPERSEDED};

/// How many ended keys a run remembers.
const KEYS: usize = 100;

#[derive(Debug)]
pub(super) enum Step<'a> {
    /// The run answers for the wish. It may be an earlier one that is still stopping.
    Report(&'a SeenRun),
    /// The key has ended so, and its run has been pruned.
    Recall(Phase),
    Update(&'a SeenRun, RunSpec),
    Supersede(&'a SeenRun),
    /// With the brakes that it inherits.
    Create(RunSpec, BTreeMap<String, String>),
    /// A later version of the owner has spoken.
    Stale,
}

/// A run that gave way has not had its turn, so its key may come again.
fn gave_way(run: &SeenRun) -> bool {
    let end = conditions::find(&run.status.conditions, conditions::FAILED);
    end.is_some_and(|end| end.reason == Reason::Superseded.to_string())
}

/// `runs` are those of the same owner and name, oldest first.
pub(super) fn next_step<'a>(runs: &[&'a SeenRun], wanted: RunSpec) -> Step<'a> {
    let Some(&last) = runs.last() else { return Step::Create(wanted, BTreeMap::new()) };
    let (asked, asks) = (&last.spec.owner, &wanted.owner);
    if asked.uid == asks.uid && asked.generation > asks.generation {
        return Step::Stale;
    }
    // A restored owner counts its generations anew, so its keys may mean other things than before.
    // Only the run that it has asked for last is still its own.
    let is_restored = asked.uid != asks.uid;
    let (number, mut ended) = (last.spec.number, last.spec.ended.clone());
    ended.retain(|_| !is_restored && !wanted.recurs);
    let same_work = last.spec.has_work_of(&wanted);
    let same_wish = same_work && json!(last.spec.task.policy) == json!(wanted.task.policy);
    let Some(end) = last.end() else {
        return match last.spec.key == wanted.key {
            _ if last.annotation(SUPERSEDED).is_some() => Step::Report(last),
            true if same_wish => Step::Report(last),
            true => Step::Update(last, wanted.following(number, ended)),
            false => Step::Supersede(last),
        };
    };
    // A key that a mistake or a dry run has kept from starting gets another try with another wish.
    let never_began =
        last.status.start_time.is_none() && matches!(end, Phase::Failed | Phase::Planned);
    if never_began && same_wish && last.spec.key == wanted.key {
        return Step::Report(last);
    }
    let is_remembered = !is_restored || (same_work && last.spec.key == wanted.key);
    ended.extend(
        (is_remembered && !gave_way(last) && !never_began)
            .then(|| EndedKey(names::digest(&last.spec.key), end)),
    );
    let digest = names::digest(&wanted.key);
    if let Some(EndedKey(_, end)) = ended.iter().find(|it| it.0 == digest) {
        let kept = runs.iter().rfind(|run| run.spec.key == wanted.key && !gave_way(run));
        return kept.map_or(Step::Recall(*end), |run| Step::Report(run));
    }
    ended.drain(..ended.len().saturating_sub(KEYS));
    // A change of spec must not release a brake that a person has pulled.
    let brakes = [(PAUSED, gave_way(last) || end != Phase::Cancelled), (SKIP, gave_way(last))];
    let inherited = brakes.into_iter().filter_map(|(key, holds)| {
        Some((key.to_owned(), last.annotation(key).filter(|_| holds)?.clone()))
    });
    let place = last.annotation(SUPERSEDED).and_then(|_| place_of(last));
    let place = place.map(|it| (FOLLOWS.to_owned(), it.to_string()));
    let number = wanted.number.max(number.saturating_add(1));
    Step::Create(wanted.following(number, ended), inherited.chain(place).collect())
}

fn place_of(run: &SeenRun) -> Option<Predecessor> {
    let inherited = run.annotation(FOLLOWS).and_then(|text| Predecessor::parse(text));
    let since =
        inherited.map(|it| it.since).or(run.metadata.creation_timestamp.as_ref().map(|it| it.0))?;
    Some(Predecessor { name: run.name().to_owned(), since })
}

#[cfg(test)]
mod tests {
    use kube::api::ObjectMeta;
    use serde_json::json;

    use super::*;
    use crate::runs::DesiredRun;

    fn wish(key: impl ToString, generation: i64) -> RunSpec {
        let owner = ObjectMeta { generation: Some(generation), ..ObjectMeta::default() };
        RunSpec::new(&owner, DesiredRun::new("roll", key))
    }

    fn run(spec: RunSpec, phase: &str, reason: &str) -> SeenRun {
        let failed = json!({"type": "Failed", "status": "True", "reason": reason, "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let status = serde_json::from_value(
            json!({"phase": phase, "startTime": "2026-01-01T00:00:00Z", "conditions": [failed]}),
        )
        .unwrap();
        SeenRun { metadata: ObjectMeta::default(), spec, status, values: Default::default() }
    }

    fn created(last: &SeenRun, wanted: RunSpec) -> RunSpec {
        match next_step(&[last], wanted) {
            Step::Create(spec, _) => spec,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_key_that_has_ended_is_remembered_for_a_hundred_more() {
        let mut last = run(wish(0, 1), "Failed", "WorkFailed");
        for key in 1..=KEYS {
            last = run(created(&last, wish(key, 1)), "Succeeded", "");
            assert!(matches!(next_step(&[&last], wish(0, 1)), Step::Recall(Phase::Failed)));
        }
        last = run(created(&last, wish("more", 1)), "Succeeded", "");
        assert_eq!(created(&last, wish(0, 1)).number, 103);
    }

    #[test]
    fn only_a_key_that_gave_way_runs_again() {
        let superseded = run(wish("a", 1), "Cancelled", "Superseded");
        assert_eq!(created(&superseded, wish("a", 3)).ended, []);
        let cancelled = run(wish("a", 1), "Cancelled", "Cancelled");
        assert!(matches!(next_step(&[&cancelled], wish("a", 3)), Step::Report(_)));
    }

    #[test]
    fn a_recurring_key_runs_again_only_after_another() {
        let wish =
            |key| RunSpec::new(&ObjectMeta::default(), DesiredRun::new("size", key).recurring());
        let first = run(wish(3), "Succeeded", "");
        assert!(matches!(next_step(&[&first], wish(3)), Step::Report(_)));
        for (phase, reason) in [("Succeeded", ""), ("Cancelled", "Superseded")] {
            let second = run(created(&first, wish(2)), phase, reason);
            assert!(matches!(next_step(&[&first, &second], wish(3)), Step::Create(..)));
        }
    }

    #[test]
    fn a_key_that_never_began_runs_once_its_wish_is_corrected() {
        let mut invalid = run(wish("a", 1), "Failed", "InvalidSpec");
        invalid.status.start_time = None;
        assert!(matches!(next_step(&[&invalid], wish("a", 2)), Step::Report(_)));
        invalid.spec.task.policy.dry_run = Some(true);
        assert_eq!(created(&invalid, wish("a", 2)).number, 2);
    }

    #[test]
    fn a_pause_is_inherited_until_a_cancel_and_a_skip_only_from_a_run_that_gave_way() {
        let inherited = |phase, reason| {
            let mut last = run(wish("a", 1), phase, reason);
            last.metadata.annotations =
                Some([PAUSED, SKIP].map(|key| (key.into(), "x".into())).into());
            let Step::Create(_, brakes) = next_step(&[&last], wish("b", 2)) else { panic!() };
            Vec::from_iter(brakes.into_keys())
        };
        assert_eq!(inherited("Cancelled", "Superseded"), [PAUSED, SKIP]);
        assert_eq!(inherited("Succeeded", ""), [PAUSED]);
        assert_eq!(inherited("Cancelled", "Cancelled"), [""; 0]);
    }

    #[test]
    fn an_old_copy_of_the_owner_stops_nothing() {
        let running = run(wish("b", 2), "Running", "");
        assert!(matches!(next_step(&[&running], wish("a", 1)), Step::Stale));
        assert!(matches!(next_step(&[&running], wish("a", 3)), Step::Supersede(_)));
    }
}
