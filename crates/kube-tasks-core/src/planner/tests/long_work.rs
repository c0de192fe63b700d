use super::prelude::*;

/// One pod, whose last step is resumable and never ends by itself.
fn resumable(steps: usize, policy: serde_json::Value) -> World {
    let mut world = World::new(1);
    let command = world.register("move", &vec![Mode::Blocking; steps]).repeatable();
    command.on("db-0", &vec![Outcome::Succeed; steps - 1]).on("db-0", &[Outcome::Hang; 30]);
    command.job.steps[steps - 1].resumable = true;
    world.submit_and_run(&["move"], policy, secs(15));
    world
}

fn checkpoints(world: &World) -> Vec<Option<&str>> {
    world.work().map(|effect| effect.checkpoint.as_deref()).collect()
}

#[test]
fn a_step_resumes_from_its_checkpoint_after_any_number_of_crashes() {
    let mut world = resumable(1, json!({"retries": 0}));
    for done in 1..=20 {
        world.reach_checkpoint(0, done);
        assert_eq!(world.pod_status(0, "db-0").progress, Some(format!("{done}/256")));
        world.crash();
        world.run_for(secs(20));
        assert_eq!(checkpoints(&world).last(), Some(&Some(&*done.to_string())));
    }
    assert_eq!((world.phase(0), world.work().count()), (Phase::Running, 21));
}

#[test]
fn crashes_are_not_free_while_the_checkpoint_stands_still() {
    let mut world = resumable(1, json!({"retries": 0}));
    for _ in 0..10 {
        world.reach_checkpoint(0, 7);
        world.crash();
        world.run_for(secs(20));
    }
    world.finish_as(0, Reason::WorkFailed, "");
}

#[test]
fn the_timeout_counts_from_the_last_checkpoint_that_moved() {
    let mut world = resumable(1, json!({"timeouts": {"attempt": "1m"}}));
    for done in 1..10 {
        world.reach_checkpoint(0, done);
        world.run_for(secs(40));
    }
    assert_eq!((world.status(0).waiting.as_ref(), world.work().count()), (None, 1));
    world.run_for(secs(30));
    world.assert_waits(0, Reason::AttemptOverdue, "timed out");
}

#[test]
fn a_pause_stops_a_step_at_its_checkpoint_and_spends_nothing() {
    for steps in [1, 2] {
        let mut world = resumable(steps, json!({"retries": 0}));
        for done in 1..4 {
            world.annotate(0, PAUSED, "true");
            world.run_for(secs(5));
            world.reach_checkpoint(0, done);
            world.run_for(mins(90));
            world.assert_waits(0, Reason::Paused, "");
            assert!(world.work().all(|effect| effect.ends <= world.now));
            world.unannotate(0, PAUSED);
            world.run_for(secs(5));
        }
        assert_eq!(checkpoints(&world)[steps..], [Some("1"), Some("2"), Some("3")]);
    }
}

#[test]
fn a_new_key_ends_a_step_at_its_checkpoint_and_is_no_success() {
    for steps in [1, 2] {
        let mut world = resumable(steps, json!({}));
        world.annotate(0, crate::well_known::SUPERSEDED, "true");
        world.run_for(secs(5));
        world.reach_checkpoint(0, 131);
        world.finish_as(0, Reason::Superseded, "1 skipped");
        assert_eq!(world.work().count(), steps);
        assert_eq!(world.status(0).counts.map(|it| (it.failed, it.skipped)), Some((0, 1)));
        assert!(world.warnings(0, "PodFailed").is_empty());
    }
}

#[test]
fn a_new_key_does_not_cost_a_pod_the_steps_that_come_after_a_long_one() {
    let mut world = World::new(1);
    let command = world.register("move", &[Mode::Blocking; 2]).repeatable();
    command.on("db-0", &[Outcome::Hang, Outcome::Succeed, Outcome::Succeed]);
    command.job.steps[0].resumable = true;
    world.submit_and_run(&["move"], json!({}), secs(15));
    world.annotate(0, PAUSED, "true");
    world.run_for(secs(5));
    world.reach_checkpoint(0, 131);
    world.annotate(0, crate::well_known::SUPERSEDED, "true");
    world.run_for(secs(5));
    world.unannotate(0, PAUSED);
    world.finish();
    assert_eq!(Vec::from_iter(world.work().map(|it| it.step)), [0, 0, 1]);
}

#[test]
fn a_pod_that_was_replaced_has_no_checkpoint() {
    let mut world = resumable(1, json!({}));
    world.reach_checkpoint(0, 131);
    world.recreate_pod("db-0");
    world.crash();
    world.run_for(mins(2));
    assert_eq!(checkpoints(&world), [None, None]);
}

#[test]
fn a_pause_does_not_count_towards_the_timeout_of_a_guard() {
    let mut world = World::new(1);
    let command = world.register("move", &[Mode::Blocking; 2]).repeatable().guards(1, "db-0", &[]);
    command.on("db-0", &[Outcome::Succeed, Outcome::Hang]).job.steps[1].resumable = true;
    world.submit_and_run(&["move"], json!({"timeouts": {"gate": "10m"}}), secs(15));
    world.annotate(0, PAUSED, "true");
    world.run_for(secs(5));
    world.reach_checkpoint(0, 131);
    world.run_for(mins(90));
    world.command("move").guarded.insert("db-0".to_owned());
    world.unannotate(0, PAUSED);
    world.run_for(mins(9));
    world.assert_waits(0, Reason::GuardClosed, "it lags");
    world.run_for(mins(2));
    world.assert_ended(0, Reason::GateTimeout, "gave up after 10m");
}

#[test]
fn a_step_that_outlives_its_pod_starts_from_no_checkpoint() {
    let mut world = resumable(1, json!({}));
    world.reach_checkpoint(0, 131);
    // A handler that reaches its pod by name notices nothing.
    world.effects.last_mut().unwrap().host = None;
    world.recreate_pod("db-0");
    world.run_for(secs(30));
    world.reach_checkpoint(0, 132);
    world.run_for(secs(10));
    assert_eq!(checkpoints(&world), [None, None]);
}
