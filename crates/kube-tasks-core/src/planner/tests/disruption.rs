use super::prelude::*;

#[test]
fn no_second_pod_is_touched_until_the_successor_of_the_first_is_ready() {
    let mut world = World::new(3);
    let restart = world.command("restart");
    (restart.lingers, restart.takes) = (secs(10), secs(30));
    world.submit_and_finish(&["restart"], json!({"maxInFlight": 3}));
    assert_eq!((world.touched().len(), world.peak()), (3, 1));
}

#[test]
fn an_unrelated_pod_that_is_down_uses_up_the_budget_even_if_the_cache_says_otherwise() {
    for lag in [secs(0), mins(10)] {
        let mut world = World::new(3);
        world.lag = lag;
        world.command("flush").disrupts();
        let task = world.submit_and_run(&["flush"], json!({}), secs(2));
        world.set_ready("db-2", false);
        world.run_for(mins(5));
        world.assert_waits(task, Reason::PodsUnavailable, "db-2");
        assert_eq!(world.touched(), ["db-0"]);
        world.set_ready("db-2", true);
        world.finish_as(task, Reason::Succeeded, "");
    }
}

#[test]
fn a_larger_budget_is_used() {
    let mut world = World::new(8);
    world.submit_and_finish(&["restart"], json!({"maxInFlight": "100%", "maxUnavailable": "25%"}));
    assert_eq!((world.touched().len(), world.peak()), (8, 2));
}

#[test]
fn the_smallest_budget_binds_all_tasks_of_all_kinds_on_a_target() {
    for operator in [0, 1] {
        let mut world = World::new(4);
        world.lag = secs(3);
        let policy = |most| json!({"concurrencyPolicy": "Allow", "maxUnavailable": most});
        world.command("restart").lingers = secs(5);
        world.submit_and_run(&["restart"], policy(1), secs(1));
        world.submit_to(operator, &["restart"], policy(3));
        world.finish();
        assert_eq!((world.touched().len(), world.peak()), (8, 1));
    }
}

#[test]
fn a_pod_that_is_slow_to_recover_is_deleted_once_and_stops_the_rollout() {
    for repeatable in [false, true] {
        let mut world = World::new(3);
        let restart = world.command("restart").on("db-0", &[Outcome::SucceedAfter(mins(30))]);
        restart.job.steps[0].repeatable = repeatable;
        let task = world.submit_and_finish(&["restart"], json!({"timeouts": {"attempt": "10m"}}));
        assert_eq!((world.touched(), world.phase(task)), (vec!["db-0"], Phase::Failed));
        let message = world.pod_status(task, "db-0").message.as_ref().unwrap();
        assert!(message.contains("timed out"), "{message}");
    }
}

#[test]
fn a_repair_acts_on_a_pod_that_is_down_while_the_others_stay_protected() {
    let mut world = World::new(3);
    let replace = world.register("replace", &[Mode::Restart]);
    (replace.job.repair, replace.gate) = (true, Verdict::Open);
    replace.only = Some(vec!["db-0".to_owned(), "db-1".to_owned()]);
    world.set_ready("db-0", false);
    world.set_ready("db-2", false);
    let task = world.submit_and_run(&["replace"], json!({}), mins(5));
    assert_eq!(world.touched(), ["db-0"]);
    assert_eq!(world.command("replace").asked, ["db-0", "none"]);
    world.assert_waits(task, Reason::PodsUnavailable, "db-1 has to wait");

    world.command("replace").gate = Verdict::Closed("no quorum".to_owned());
    world.set_ready("db-2", true);
    world.run_for(mins(5));
    world.assert_waits(task, Reason::GateClosed, "db-1 has to wait: no quorum");
}

#[test]
fn a_refused_eviction_is_a_wait_and_spends_no_retries() {
    let mut world = World::new(1);
    world.command("restart").on("db-0", &[Outcome::Refuse; 20]);
    let task = world.submit_and_run(&["restart"], json!({"retries": 0}), mins(2));
    world.assert_waits(task, Reason::Refused, "db-0: a budget forbids it");
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn an_eviction_that_is_refused_for_too_long_stops_the_task_with_the_pod_untouched() {
    let mut world = World::new(1);
    world.command("restart").on("db-0", &[Outcome::Refuse; 100]);
    let task = world.submit_and_run(&["restart"], json!({"timeouts": {"gate": "5m"}}), mins(6));
    world.assert_ended(task, Reason::GateTimeout, "0 succeeded, 1 not started");
}

#[test]
fn a_reading_asks_for_marks_on_the_pods_that_can_start_together_but_not_in_a_dry_run() {
    for (dry_run, batch) in [(false, vec![0, 1]), (true, vec![])] {
        let mut world = World::new(4);
        world.submit(
            &["restart"],
            json!({"maxInFlight": 3, "maxUnavailable": 2, "dryRun": dry_run}),
        );
        world.finish();
        assert_eq!(world.command("restart").questions[0].batch, batch);
    }
}
