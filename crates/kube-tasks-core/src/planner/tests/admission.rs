use super::prelude::*;
use crate::claim::Claim;
use crate::planner::Refusal;
use crate::spec::Invalid;

fn allow() -> serde_json::Value {
    json!({"concurrencyPolicy": "Allow"})
}

#[test]
fn tasks_run_in_order_of_arrival_and_each_names_the_one_ahead() {
    let mut world = World::new(2);
    for _ in 0..3 {
        world.submit_and_run(&["flush"], json!({}), secs(2));
    }
    world.assert_waits(1, Reason::Queued, "waiting for PodTask t0");
    world.assert_waits(2, Reason::Queued, "waiting for PodTask t1");
    world.finish();
    assert_eq!(world.turns(), [0, 1, 2]);
    assert!(world.holders().is_empty());
}

#[test]
fn tasks_of_the_same_second_keep_their_order_through_a_restart() {
    let mut world = World::new(1);
    for ticket in [30, 20, 10] {
        let task = world.submit(&["flush"], json!({}));
        world.tasks[task].state.ticket = ticket;
    }
    world.run_for(secs(2));
    world.crash();
    // The next process derives other tickets, since the objects have been written to.
    (0..3).for_each(|task| world.tasks[task].state.ticket = 100 + task as u64);
    world.finish();
    assert_eq!(world.turns(), [2, 1, 0]);
}

#[test]
fn an_urgent_task_goes_to_the_head_of_the_queue_but_displaces_nobody() {
    let mut world = World::new(2);
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.submit_and_finish(&["flush"], json!({"priority": 10}));
    assert_eq!(world.turns(), [0, 2, 1]);
}

#[test]
fn tasks_share_a_target_only_if_both_allow_it_and_none_jumps_the_queue() {
    let mut world = World::new(1);
    for policy in [allow(), allow(), json!({}), allow()] {
        world.submit(&["flush"], policy);
    }
    world.run_for(secs(5));
    assert_eq!(world.touched().len(), 2);
    world.assert_waits(2, Reason::Queued, "t1");
    world.assert_waits(3, Reason::Queued, "t2");
    world.finish();
    assert!(world.turns().ends_with(&[2, 3]));
}

#[test]
fn operators_of_two_kinds_with_stale_claims_take_turns() {
    let mut world = World::new(2);
    world.lag = secs(3);
    world.submit_to(0, &["flush"], json!({}));
    let backup = world.submit_to(1, &["flush"], json!({}));
    world.run_for(secs(5));
    world.assert_waits(backup, Reason::Queued, "waiting for PodTask t0");
    world.finish();
    assert_eq!(world.turns(), [0, 1]);
}

#[test]
fn a_holder_of_another_kind_that_vanishes_is_noticed() {
    let mut world = World::new(2);
    let backup = world.submit_to(1, &["flush"], json!({}));
    world.run_for(secs(2));
    let task = world.submit_and_run(&["flush"], json!({}), secs(2));
    world.edit(backup, |backup| backup.removed = true);
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn a_running_task_takes_back_a_claim_that_was_deleted() {
    let mut world = World::new(3);
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["flush"], json!({"priority": 0}), secs(5));
    world.set_claim(&world.target_uid(0).unwrap(), Claim::default());
    world.finish();
    assert_eq!(world.turns(), [0, 1]);
}

#[test]
fn the_finalizer_outlasts_the_claim_through_a_restart() {
    let mut world = World::new(1);
    let task = world.submit(&["flush"], json!({}));
    world.run_until(|world| world.phase(task).is_final());
    world.crash();
    world.finish();
    assert!(world.holders().is_empty());
}

#[test]
fn a_missing_target_is_awaited() {
    let mut world = World::new(1);
    let uid = world.cluster.uid.clone();
    world.change(|cluster| cluster.uid = None);
    let task = world.submit_and_run(&["flush"], json!({}), mins(4));
    world.assert_waits(task, Reason::TargetMissing, "StatefulSet db does not exist");
    world.change(|cluster| cluster.uid = uid);
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn the_wait_for_a_target_ends_on_time_despite_a_restart() {
    let mut world = World::new(1);
    world.change(|cluster| cluster.uid = None);
    let task = world.submit_and_run(&["flush"], json!({}), mins(4));
    world.crash();
    world.run_for(mins(1));
    world.assert_ended(task, Reason::TargetMissing, "gave up after 5m");
}

#[test]
fn a_scheduled_task_lets_others_pass_and_starts_on_time() {
    let mut world = World::new(1);
    let start = world.now + mins(30);
    let late = world.submit(&["flush"], json!({"notBefore": start}));
    world.submit_and_run(&["flush"], json!({}), mins(29));
    world.assert_waits(late, Reason::Scheduled, "2026-01-05T12:30:00Z");
    world.finish();
    assert_eq!(world.turns(), [1, 0]);
    assert!((start..start + secs(1)).contains(&world.work().last().unwrap().started));
}

#[test]
fn bad_input_fails_at_once_even_in_the_queue_and_holds_nobody_up() {
    let mut world = World::new(1);
    let refusal = Refusal::of_spec("jobs[0].args.keyspace: missing");
    world.register("rebuild", &[Mode::Polled]).refusal = Some(refusal);
    let first = world.submit(&["flush", "flsuh"], json!({}));
    let good = world.submit(&["flush"], json!({}));
    let argument = world.submit(&["rebuild"], json!({}));
    let empty = world.submit(&[], json!({}));
    let policy = world.submit(&["flush"], json!({"maxInFlight": "150%"}));
    let rack = world.submit(&["flush"], json!({}));
    world.tasks[rack].state.validation_error =
        Some(Invalid::new("jobs[0].pods.zones", "no zone rakc1"));
    world.run_for(secs(1));
    for (task, field) in [
        (first, "jobs[1].command"),
        (argument, "jobs[0].args.keyspace"),
        (empty, "jobs: "),
        (policy, "maxInFlight"),
        (rack, "jobs[0].pods.zones"),
    ] {
        world.assert_ended(task, Reason::InvalidSpec, field);
    }
    assert_eq!(world.turns(), [good]);
}

#[test]
fn a_failing_preparation_is_repeated_until_its_deadline() {
    let mut world = World::new(1);
    let refusal = Refusal::for_now("no leader");
    world.register("defrag", &[Mode::Polled]).refusal = Some(refusal);
    let task = world.submit(&["defrag"], json!({}));
    let next = world.submit_and_run(&["defrag"], json!({}), mins(4));
    world.assert_waits(task, Reason::PreparationFailed, "no leader");
    world.run_for(mins(2));
    world.assert_ended(task, Reason::PreparationFailed, "no leader");
    world.command("defrag").refusal = None;
    world.finish_as(next, Reason::Succeeded, "");
}

#[test]
fn a_queued_task_plans_the_pods_that_there_are_at_its_turn() {
    let mut world = World::new(1);
    world.submit(&["flush"], json!({}));
    let queued = world.submit_and_run(&["flush"], json!({}), secs(5));
    world.scale("db", 3);
    world.finish_as(0, Reason::Succeeded, "1 succeeded");
    world.assert_ended(queued, Reason::Succeeded, "3 succeeded");
}

#[test]
fn an_admitted_task_no_longer_says_that_it_is_queued() {
    let mut world = World::new(1);
    world.submit(&["flush"], json!({}));
    let queued = world.submit(&["flush"], json!({}));
    world.run_until(|world| world.phase(queued) == Phase::Running);
    assert_eq!(world.status(queued).waiting, None);
}

#[test]
fn nothing_is_touched_until_finalizer_claim_ledger_and_mark_are_stored() {
    for (write, text) in [
        (Write::Metadata, Some("cannot add the task's finalizer")),
        (Write::Claim, Some("cannot claim the target")),
        (Write::Ledger, None),
        (Write::Status, None),
    ] {
        let mut world = World::new(1);
        world.refused = Some(write);
        let task = world.submit_and_run(&["flush"], json!({}), mins(3));
        assert!(world.effects.is_empty(), "{write:?}");
        text.inspect(|text| world.assert_waits(task, Reason::ApiError, text));
        assert!(world.tasks[task].ledger_writes <= 2, "{write:?}");
        world.refused = None;
        world.finish_as(task, Reason::Succeeded, "");
    }
}
