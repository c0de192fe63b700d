use super::prelude::*;

#[test]
fn a_task_waits_for_others_to_exist_and_succeed_without_holding_its_target() {
    let mut world = World::new(1);
    world.submit(&["flush"], json!({"after": ["t1", " t2 "]}));
    world.submit_and_run(&["flush"], json!({}), mins(60));
    world.assert_waits(
        0,
        Reason::AwaitingTasks,
        "waiting for t2 (which does not exist) to succeed",
    );

    // A new process cannot know of a task that its TTL has removed.
    world.delete(1);
    world.directory = Default::default();
    world.crash();
    world.submit_and_finish(&["flush"], json!({}));
    assert_eq!((world.turns(), world.phase(0)), (vec![1, 2, 0], Phase::Succeeded));
}

#[test]
fn a_failure_or_a_dry_run_fails_the_tasks_after_it() {
    for (policy, text) in
        [(json!({}), "t0 did not succeed"), (json!({"dryRun": true}), "only a dry run")]
    {
        let mut world = World::new(1);
        world.command("flush").on("db-0", &[Outcome::Fail]);
        world.submit(&["flush"], policy);
        world.submit(&["flush"], json!({"after": ["t0"]}));
        world.submit(&["flush"], json!({"after": ["t1"]}));
        world.finish_as(1, Reason::PrerequisiteFailed, text);
        world.assert_ended(2, Reason::PrerequisiteFailed, "t1 did not succeed");
    }
}

#[test]
fn a_cycle_is_an_error_of_the_tasks_in_it() {
    let mut world = World::new(1);
    for after in ["t1", "t2", "t1", "t3"] {
        world.submit(&["flush"], json!({"after": [after]}));
    }
    world.finish_as(0, Reason::PrerequisiteFailed, "t1");
    world.assert_ended(1, Reason::InvalidSpec, "t1 -> t2 -> t1");
    world.assert_ended(3, Reason::InvalidSpec, "t3 -> t3");
    assert!(world.effects.is_empty());
}

#[test]
fn a_dry_run_names_what_it_would_wait_for() {
    let mut world = World::new(2);
    world.command("flush").cleans_up(Role::Finally, Mode::Blocking).job.approval = true;
    world.submit_and_finish(&["flush"], json!({"after": ["other"], "dryRun": true}));
    for text in ["it would wait for other", "it waits for approval first", "its cleanup is undo"] {
        world.assert_ended(0, Reason::DryRun, text);
    }
}

#[test]
fn a_rerun_does_not_wait_for_them_again() {
    let mut world = World::new(1);
    world.submit(&["flush"], json!({"after": ["expired"]}));
    world.annotate(0, crate::annotations::RERUN_FAILED, "earlier");
    world.finish();
    assert_eq!(world.phase(0), Phase::Succeeded);
}
