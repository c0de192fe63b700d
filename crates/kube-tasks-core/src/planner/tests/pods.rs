use super::prelude::*;

#[test]
fn a_pod_that_is_absent_at_admission_is_planned_and_one_added_later_is_not() {
    let mut world = World::new(2);
    world.delete_pod("db-1");
    let task = world.submit_and_run(&["flush"], json!({}), mins(5));
    world.assert_waits(task, Reason::PodMissing, "pod db-1 is missing");
    world.scale("db", 3);
    world.recreate_pod("db-1");
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-1"]);
    world.assert_ended(task, Reason::Succeeded, "2 succeeded; not covered: db-2");
}

#[test]
fn a_pod_that_only_a_lagging_cache_lacks_is_not_skipped() {
    let mut world = World::new(1);
    world.lag = mins(2);
    world.scale("db", 2);
    let task = world.submit_and_run(&["flush"], json!({}), mins(1));
    world.assert_waits(task, Reason::PodMissing, "db-1");
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-1"]);
}

#[test]
fn a_pod_that_stays_away_fails_on_time_despite_a_restart() {
    for (absent, text) in [(true, "db-0: missing for 10m"), (false, "db-0: not Ready for 10m")] {
        let mut world = World::new(2);
        if absent {
            world.delete_pod("db-0")
        } else {
            world.set_ready("db-0", false)
        }
        let task = world.submit_and_run(&["flush"], json!({}), mins(9) + secs(11));
        world.crash();
        world.run_for(mins(1) + secs(1));
        world.assert_ended(task, Reason::WorkFailed, text);
        assert_eq!(world.touched(), ["db-1"]);
    }
}

#[test]
fn pods_that_their_set_has_shed_are_skipped_at_once_and_are_not_missed() {
    let mut world = World::new(20);
    let task = world.submit_and_run(&["flush"], json!({}), secs(5));
    world.scale("db", 2);
    world.run_for(secs(20));
    world.assert_ended(task, Reason::Succeeded, "2 succeeded, 18 skipped");
    assert!(!world.ledger(task).end.as_ref().unwrap().message.contains("cover"));
    let pod = world.pod_status(task, "db-19");
    assert_eq!(pod.message.as_deref(), Some("StatefulSet db has shrunk"));
}

#[test]
fn harmless_work_passes_a_missing_pod_unless_its_author_has_made_it_serial() {
    let mut world = World::new(4);
    world.delete_pod("db-0");
    world.submit_and_run(&["flush"], json!({"maxInFlight": 2}), mins(2));
    assert_eq!((world.touched(), world.peak()), (vec!["db-1", "db-2", "db-3"], 2));

    let mut world = World::new(2);
    world.delete_pod("db-0");
    world.command("flush").job.max_in_flight = Some(1);
    world.submit_and_run(&["flush"], json!({}), mins(2));
    assert!(world.touched().is_empty());
}

#[test]
fn a_pod_that_is_recreated_after_its_work_is_not_done_again() {
    let mut world = World::new(2);
    world.submit_and_run(&["flush"], json!({}), secs(15));
    world.recreate_pod("db-0");
    world.crash();
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-1"]);
}

#[test]
fn a_pod_that_is_replaced_during_its_work_voids_the_handle() {
    for (repeatable, starts, phase) in [(true, 2, Phase::Succeeded), (false, 1, Phase::Blocked)] {
        let mut world = World::new(1);
        world.command("flush").job.steps[0].repeatable = repeatable;
        let task = world.submit_and_run(&["flush"], json!({}), secs(5));
        world.recreate_pod("db-0");
        world.run_for(mins(1));
        assert_eq!((world.touched().len(), world.phase(task)), (starts, phase));
    }
}

#[test]
fn a_pod_that_vanishes_between_its_steps_counts_against_the_failure_budget_at_once() {
    let mut world = World::new(2);
    world.register("cycle", &[Mode::Polled, Mode::Polled]);
    world.command("cycle").on("db-0", &[Outcome::Succeed, Outcome::Flake]);
    let task = world.submit_and_run(&["cycle"], json!({"retryDelay": "1m"}), secs(30));
    world.delete_pod("db-0");
    world.finish_as(task, Reason::WorkFailed, "1 failed, 1 not started");
}
