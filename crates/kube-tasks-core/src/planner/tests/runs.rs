use super::prelude::*;
use crate::well_known::SUPERSEDED;

#[test]
fn a_superseded_run_finishes_the_pod_that_has_begun_with_its_cleanup_and_starts_no_other() {
    let mut world = World::new(3);
    let roll = world.register("roll", &[Mode::Blocking, Mode::Restart]);
    roll.cleans_up(Role::Finally, Mode::Blocking);
    world.submit(&["roll"], json!({}));
    world.submit_and_run(&["flush"], json!({}), secs(5));
    (0..2).for_each(|task| world.annotate(task, SUPERSEDED, "true"));
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2", "db-0 cleanup 1"]);
    world.assert_ended(0, Reason::Superseded, "1 succeeded, 2 not started");
    world.assert_ended(1, Reason::Superseded, "before it started");
    assert_eq!(world.phase(0), Phase::Cancelled);
}

#[test]
fn a_task_with_nothing_to_do_succeeds_at_once_unless_its_time_has_not_come() {
    let mut world = World::new(1);
    world.command("flush").needless = true;
    world.submit(&["flush"], json!({}));
    world.submit(&["flush"], json!({"dryRun": true}));
    world.submit_and_run(&["flush"], json!({"notBefore": "2026-01-05T13:00:00Z"}), secs(5));
    world.assert_ended(0, Reason::Succeeded, "no pod needs the work");
    world.assert_ended(1, Reason::DryRun, "no pod needs the work");
    assert_eq!((world.phase(2), world.claim_writes), (Phase::Pending, 0));
    world.command("flush").needless = false;
    world.finish();
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn only_a_run_is_told_in_the_queue_that_it_has_nothing_to_do() {
    let mut world = World::new(1);
    world.submit_and_run(&["flush"], json!({}), secs(1));
    world.command("flush").needless = true;
    world.submit(&["flush"], json!({}));
    world.submit(&["flush"], json!({}));
    world.edit(2, |task| task.state.is_run = true);
    world.run_for(secs(5));
    assert_eq!([world.phase(1), world.phase(2)], [Phase::Pending, Phase::Succeeded]);
}

#[test]
fn a_superseded_run_retries_a_first_step_and_does_not_hide_its_failure() {
    for (second, reason) in
        [(Outcome::Succeed, Reason::Superseded), (Outcome::Fail, Reason::WorkFailed)]
    {
        let mut world = World::new(2);
        world.command("flush").on("db-0", &[Outcome::Flake, second]);
        world.submit_and_run(&["flush"], json!({}), secs(2));
        world.annotate(0, SUPERSEDED, "true");
        world.run_for(secs(2));
        world.assert_waits(0, Reason::Stopping, "waiting for the work on db-0");
        world.finish();
        assert_eq!(world.touched(), ["db-0"; 2]);
        world.assert_ended(0, reason, "1 not started");
    }
}

#[test]
fn a_superseded_run_says_so_whatever_else_it_waits_for() {
    for (outcome, reason) in
        [(Outcome::Refuse, Reason::Refused), (Outcome::Flake, Reason::RetryBackoff)]
    {
        let mut world = World::new(2);
        let roll = world.register("roll", &[Mode::Blocking, Mode::Blocking]);
        roll.on("db-0", &[Outcome::Succeed]).on("db-0", &[outcome; 20]);
        world.submit_and_run(&["roll"], json!({}), secs(15));
        world.annotate(0, SUPERSEDED, "true");
        world.run_for(secs(6));
        world.assert_waits(0, reason, "another run is wanted; ");
        world.assert_waits(0, reason, "db-0");
    }
}

#[test]
fn the_next_run_has_the_place_of_one_that_was_superseded_if_it_comes_in_time() {
    for (is_followed, turns) in [(true, &[0, 2, 1][..]), (false, &[0, 1])] {
        let mut world = World::new(2);
        world.submit(&["flush"], json!({}));
        world.edit(0, |task| task.state.is_run = true);
        world.run_for(secs(2));
        world.submit(&["flush"], json!({}));
        world.supersede(0);
        world.tasks[0].has_successor = is_followed;
        world.finish();
        assert_eq!(world.turns(), turns);
    }
}

#[test]
fn a_run_that_is_not_asked_for_takes_no_place_in_line_and_starts_no_further_pod() {
    let mut world = World::new(2);
    let (forged, real) = (world.submit(&["flush"], json!({})), world.submit(&["flush"], json!({})));
    world.tasks[forged].state.unasked = Some("no word of the owner".into());
    world.run_until(|world| world.work().count() == 1);
    world.tasks[real].state.unasked = Some("no word of the owner".into());
    world.run_for(mins(5));
    for task in [forged, real] {
        world.assert_waits(task, Reason::NotAskedFor, "no word");
    }
    assert_eq!(Vec::from_iter(world.work().map(|it| it.task)), [real]);
}
