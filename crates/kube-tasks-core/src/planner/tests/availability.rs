use super::prelude::*;

fn with_policy(pods: u32, ordered: bool, min_ready: u64) -> World {
    let mut world = World::new(pods);
    world.change(|cluster| (cluster.ordered, cluster.min_ready) = (ordered, secs(min_ready)));
    world
}

#[test]
fn a_successor_that_crashes_before_it_is_available_is_the_only_pod_lost() {
    for (ordered, lag) in [(false, 0), (true, 0), (false, 35)] {
        let mut world = with_policy(3, ordered, 30);
        world.lag = secs(lag);
        world.cluster.doomed.insert("db-0".to_owned(), secs(20));
        let task = world.submit_and_run(&["restart"], json!({}), mins(30));
        assert_eq!(world.touched(), ["db-0"]);
        assert_eq!(world.status(task).counts.unwrap().succeeded, 0);
    }
}

#[test]
fn a_pod_that_has_only_just_become_ready_holds_the_next_disruption() {
    let mut world = with_policy(2, false, 30);
    world.recreate_pod("db-1");
    let task = world.submit_and_run(&["restart"], json!({}), secs(29));
    world.assert_waits(task, Reason::PodsUnavailable, "down are db-1");
    world.run_for(secs(2));
    assert_eq!(world.touched(), ["db-0"]);
}

fn halfway_with_a_crash(policy: serde_json::Value) -> World {
    let mut world = World::new(3);
    world.register("cycle", &[Mode::Polled, Mode::Restart, Mode::Polled]);
    world.submit_and_run(&["cycle"], policy, secs(5));
    world.set_ready("db-2", false);
    world
}

#[test]
fn a_later_step_that_disrupts_waits_for_the_budget_despite_a_restart() {
    let mut world = halfway_with_a_crash(json!({}));
    world.crash();
    world.run_for(mins(5));
    world.assert_waits(0, Reason::PodsUnavailable, "db-2");
    assert_eq!(world.touched(), ["db-0"]);
    world.set_ready("db-2", true);
    world.finish_as(0, Reason::Succeeded, "3 succeeded");
}

#[test]
fn a_later_step_that_is_held_back_meets_the_gate_timeout() {
    let mut world = halfway_with_a_crash(json!({"timeouts": {"gate": "5m"}}));
    world.run_for(mins(6));
    world.assert_ended(0, Reason::GateTimeout, "db-0: gave up after 5m");
}

#[test]
fn a_later_step_that_was_refused_checks_the_budget_again() {
    let mut world = World::new(2);
    let cycle = world.register("cycle", &[Mode::Polled, Mode::Restart]);
    cycle.on("db-0", &[Outcome::Succeed]).on("db-0", &[Outcome::Refuse; 12]);
    let task = world.submit_and_run(&["cycle"], json!({}), secs(20));
    world.set_ready("db-1", false);
    world.run_for(mins(10));
    world.assert_waits(task, Reason::PodsUnavailable, "db-1");
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn the_gate_is_not_asked_between_steps() {
    let mut world = World::new(1);
    world.register("cycle", &[Mode::Polled, Mode::Restart]).gate = Verdict::Open;
    let task = world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.command("cycle").gate = Verdict::Closed("a pod is drained".to_owned());
    world.run_for(secs(30));
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2"]);
    world.command("cycle").gate = Verdict::Open;
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn sequences_that_began_under_a_larger_budget_do_not_wait_for_each_other() {
    let mut world = World::new(2);
    world.register("cycle", &[Mode::Polled, Mode::Restart]);
    let task = world.submit(&["cycle"], json!({"maxInFlight": 2, "maxUnavailable": 2}));
    world.run_for(secs(5));
    world.set_policy(task, json!({"maxInFlight": 2}));
    world.finish_as(task, Reason::Succeeded, "2 succeeded");
}

#[test]
fn only_an_ordered_set_keeps_a_pod_from_being_evicted_behind_one_that_is_down() {
    for (ordered, touched) in [(true, 0), (false, 1)] {
        let mut world = with_policy(3, ordered, 0);
        world.command("restart").only = Some(vec!["db-2".to_owned()]);
        world.set_ready("db-0", false);
        world.submit_and_run(&["restart"], json!({"maxUnavailable": 2}), mins(5));
        assert_eq!(world.touched().len(), touched);
    }
}

#[test]
fn a_repair_takes_a_pod_that_breaks_while_a_healthy_one_is_being_refused() {
    let mut world = World::new(3);
    world.command("restart").on("db-0", &[Outcome::Refuse; 8]).job.repair = true;
    let task = world.submit_and_run(&["restart"], json!({}), secs(2));
    world.set_ready("db-2", false);
    world.finish_as(task, Reason::Succeeded, "");
    assert_eq!(world.touched(), ["db-2", "db-0", "db-1"]);
}

#[test]
fn tasks_that_share_a_target_take_their_zones_in_turn() {
    let mut world = World::zoned(&["a", "b"], 1);
    for (operator, pod) in ["a-0", "b-0"].into_iter().enumerate() {
        world.register(pod, &[Mode::Restart]).only = Some(vec![pod.to_owned()]);
        let policy = json!({"concurrencyPolicy": "Allow", "maxUnavailable": 2});
        world.submit_to(operator, &[pod], policy);
    }
    world.finish();
    assert_eq!((world.touched().len(), world.peak()), (2, 1));
}

#[test]
fn a_rollout_of_the_sets_own_holds_all_but_the_repair_of_a_broken_pod() {
    let mut world = World::new(3);
    world.command("restart").job.repair = true;
    world.set_ready("db-1", false);
    world.revise("db");
    let task = world.submit_and_run(&["restart"], json!({"maxUnavailable": 3}), secs(13));
    world.assert_waits(task, Reason::PodsUnavailable, "StatefulSet db is rolling");
    assert_eq!(world.touched(), ["db-1"]);
    world.finish_as(task, Reason::Succeeded, "3 succeeded");
}

#[test]
fn a_repair_takes_a_pod_that_breaks_while_a_healthy_one_is_half_way() {
    let mut world = World::new(3);
    world.register("cycle", &[Mode::Polled, Mode::Restart, Mode::Polled]).job.repair = true;
    let task = world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.set_ready("db-2", false);
    world.run_for(mins(5));
    world.assert_ended(task, Reason::Succeeded, "3 succeeded");
    assert_eq!((&world.touched()[..3], world.peak()), (&["db-0", "db-2", "db-2"][..], 1));
}

#[test]
fn a_repair_takes_the_broken_pods_of_an_ordered_set_from_the_lowest() {
    let mut world = with_policy(3, true, 0);
    let restart = world.command("restart");
    (restart.job.repair, restart.descending) = (true, true);
    world.set_ready("db-0", false);
    world.set_ready("db-2", false);
    world.submit_and_run(&["restart"], json!({}), mins(5));
    assert_eq!(world.touched(), ["db-0", "db-2", "db-1"]);
}

#[test]
fn a_task_that_has_failed_does_not_wait_for_ever_to_finish_a_sequence() {
    let mut world = with_policy(2, true, 0);
    let cycle = world.register("cycle", &[Mode::Polled, Mode::Restart]);
    cycle.on("db-0", &[Outcome::Succeed, Outcome::Hang]).repeatable();
    cycle.on("db-1", &[Outcome::SucceedAfter(secs(30))]);
    let policy = json!({"maxInFlight": 2, "maxUnavailable": 2, "timeouts": {"attempt": "1m"}});
    let task = world.submit_and_run(&["cycle"], policy, mins(5));
    world.assert_waits(task, Reason::Stopping, "while db-0 is down");
    world.run_for(mins(6));
    world.assert_ended(task, Reason::WorkFailed, "db-1: gave up after 10m");
}

#[test]
fn tasks_whose_sequences_began_under_a_larger_budget_finish_in_turn() {
    let mut world = World::new(2);
    let policy = |most| json!({"concurrencyPolicy": "Allow", "maxUnavailable": most});
    for pod in ["db-0", "db-1"] {
        world.register(pod, &[Mode::Polled, Mode::Restart]).only = Some(vec![pod.to_owned()]);
        world.command(pod).lingers = secs(1);
        world.submit(&[pod], policy(2));
    }
    world.run_for(secs(5));
    (0..2).for_each(|task| world.set_policy(task, policy(1)));
    world.finish();
    let restarts: Vec<_> = world.work().filter(|effect| effect.step == 1).collect();
    assert!(restarts[0].ends <= restarts[1].started);
}

#[test]
fn a_missing_pod_without_a_name_may_be_of_any_zone() {
    for (zones, touched) in [(&["a", "b"][..], 0), (&["a"], 1)] {
        let mut world = World::zoned(zones, 1);
        world.change(|cluster| cluster.expected = Some(zones.len() + 1));
        world.submit_and_run(&["restart"], json!({"maxUnavailable": 2}), mins(1));
        assert_eq!(world.touched().len(), touched);
    }
}
