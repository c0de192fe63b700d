use super::prelude::*;
use crate::AttemptOutcome;
use crate::history::Place;

#[test]
fn a_draining_operator_records_the_work_in_flight_and_starts_nothing() {
    let mut world = World::new(3);
    world.register("compact", &[Mode::Blocking, Mode::Blocking]);
    let (first, second) =
        (world.submit(&["compact"], json!({})), world.submit(&["compact"], json!({})));
    world.run_until(|world| world.touched().len() == 1);
    world.draining = true;
    world.run_for(mins(30));
    assert_eq!(world.touched(), ["db-0"]);
    assert_eq!((world.phase(first), world.phase(second)), (Phase::Running, Phase::Pending));

    world.crash();
    world.finish();
    assert_eq!((world.phase(first), world.phase(second)), (Phase::Succeeded, Phase::Succeeded));
    assert_eq!(world.touched().len(), 12);
}

#[test]
fn each_attempt_is_counted_once_by_how_it_ended() {
    let mut world = World::new(3);
    world.command("flush").repeatable().on("db-0", &[Outcome::Hang]);
    world.submit(&["flush"], json!({"timeouts": {"attempt": "5m"}, "stopAfterFailures": 0}));
    world.finish();
    let outcomes: Vec<_> = world
        .attempts
        .iter()
        .filter(|end| matches!(end.place, Place::Position(_)))
        .map(|end| end.outcome)
        .collect();
    assert_eq!(
        outcomes,
        [AttemptOutcome::Failed, AttemptOutcome::Succeeded, AttemptOutcome::Succeeded]
    );
    assert_eq!(world.attempts[1].took, mins(6));
}
