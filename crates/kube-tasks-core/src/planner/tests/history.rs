use super::prelude::*;
use crate::AttemptOutcome;
use crate::history::Place;
use crate::ledger::Part;

#[test]
fn every_attempt_is_recorded_once_though_writes_fail() {
    for writes in 0..20 {
        let mut world = World::new(2);
        world.command("flush").on("db-1", &[Outcome::Refuse, Outcome::Flake]);
        world.faults = [vec![None; writes], vec![Some(Fault::Refuse)]].concat().into();
        world.submit_and_finish(&["flush"], json!({}));
        let attempts = world.tasks[0].state.history.attempts();
        let seen: Vec<_> = attempts.map(|it| (it.1, it.3, it.6, &*it.7)).collect();
        assert_eq!(
            seen,
            [
                (Place::Hook(Part::Before), 1, AttemptOutcome::Succeeded, ""),
                (Place::Position(0), 1, AttemptOutcome::Succeeded, ""),
                (Place::Position(1), 1, AttemptOutcome::Refused, "a budget forbids it"),
                (Place::Position(1), 1, AttemptOutcome::Failed, "disk is full"),
                (Place::Position(1), 2, AttemptOutcome::Succeeded, ""),
                (Place::Hook(Part::After), 1, AttemptOutcome::Succeeded, ""),
            ]
        );
    }
}

#[test]
fn a_failure_has_its_first_error_beside_its_last() {
    let mut world = World::new(1);
    world.command("flush").on("db-0", &[Outcome::Flake, Outcome::Flake, Outcome::Fail]);
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.command("flush").error = "x".repeat(300);
    world.finish_as(0, Reason::WorkFailed, "; the first error was: disk is full");
}
