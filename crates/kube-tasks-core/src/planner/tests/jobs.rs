use super::prelude::*;
use crate::time::between;

fn everything(world: &World) -> Vec<String> {
    world.effects.iter().map(|effect| format!("{}:{}", effect.job, effect.subject)).collect()
}

#[test]
fn jobs_run_in_order_each_between_its_hooks() {
    let mut world = World::new(2);
    world.register("snapshot", &[Mode::Blocking]).job.scope = Scope::Target;
    let task = world.submit_and_finish(&["flush", "snapshot"], json!({}));
    let expected = ["0:before", "0:db-0", "0:db-1", "0:after", "1:before", "1:db", "1:after"];
    assert_eq!(everything(&world), expected);
    world.assert_ended(task, Reason::Succeeded, "3 succeeded");
    assert_eq!(world.status(task).progress.as_deref(), Some("3/3"));
}

#[test]
fn the_last_pod_ends_the_task_and_starts_the_next_with_no_further_event() {
    let mut world = World::new(10);
    world.submit(&["restart"], json!({}));
    world.submit(&["flush"], json!({}));
    world.run_until(|world| world.touched().len() == 11);
    world.assert_ended(0, Reason::Succeeded, "10 succeeded");
    let work: Vec<_> = world.work().collect();
    assert!(between(work[9].ends, work[10].started) < secs(1));
}

#[test]
fn one_failed_pod_fails_the_task_and_no_later_job_starts() {
    let mut world = World::new(3);
    world.command("flush").on("db-1", &[Outcome::Fail]);
    let task = world.submit_and_finish(&["flush", "restart"], json!({}));
    assert_eq!(everything(&world), ["0:before", "0:db-0", "0:db-1", "0:after"]);
    let message = "1 succeeded, 1 failed, 4 not started; db-1: disk is full";
    world.assert_ended(task, Reason::WorkFailed, message);
    assert_eq!(world.phase(task), Phase::Failed);
}

#[test]
fn status_names_two_failures_of_three_hundred_with_error_and_attempts() {
    let mut world = World::new(300);
    world.command("flush").on("db-17", &[Outcome::Flake; 4]).on("db-250", &[Outcome::Fail]);
    let policy = json!({"stopAfterFailures": 0, "maxInFlight": 10});
    let task = world.submit_and_finish(&["flush", "restart"], policy);
    world.assert_ended(task, Reason::WorkFailed, "298 succeeded, 2 failed, 300 not started");
    let listed = world.status(task).pods.iter();
    let listed: Vec<_> = listed.map(|p| (&*p.name, p.attempts, p.message.as_deref())).collect();
    let error = Some("disk is full");
    assert_eq!(listed, [("db-17", Some(4), error), ("db-250", Some(1), error)]);
    // What a rerun reads.
    let states = world.ledger(task).run.as_ref().unwrap().states.clone();
    assert_eq!(String::from(states), "17sf232sf49s");
}

#[test]
fn the_failure_budget_lets_work_in_flight_finish() {
    let mut world = World::new(6);
    let slow = [Outcome::SucceedAfter(mins(5))];
    world.command("flush").on("db-0", &slow).on("db-1", &[Outcome::Fail]);
    world.command("flush").on("db-2", &[Outcome::Fail]);
    let task = world.submit(&["flush"], json!({"stopAfterFailures": 2, "maxInFlight": 2}));
    world.run_for(mins(2));
    world.assert_waits(task, Reason::Stopping, "waiting for the work on db-0");
    world.finish_as(task, Reason::WorkFailed, "1 succeeded, 2 failed, 3 not started");
}

#[test]
fn retries_back_off_through_a_restart_and_each_has_its_own_key() {
    let mut world = World::new(1);
    world.register("compact", &[Mode::Blocking]).on("db-0", &[Outcome::Flake; 2]);
    let task = world.submit_and_run(&["compact"], json!({"retryDelay": "1m"}), secs(30));
    world.assert_waits(task, Reason::RetryBackoff, "attempt 1 on db-0 failed: disk is full");
    world.crash();
    world.finish();
    let work: Vec<_> = world.work().collect();
    let delays = work.windows(2).map(|pair| between(pair[0].ends, pair[1].started).as_secs());
    assert_eq!(delays.collect::<Vec<_>>(), [60, 120]);
    let keys: std::collections::BTreeSet<_> = world.effects.iter().map(|e| &e.key).collect();
    assert_eq!(keys.len(), world.effects.len());
    world.assert_ended(task, Reason::Succeeded, "");
}

#[test]
fn a_failed_before_hook_touches_no_pod_and_is_cleaned_up_after() {
    let mut world = World::new(2);
    world.command("flush").on("before", &[Outcome::Flake, Outcome::Fail]);
    let task = world.submit_and_finish(&["flush"], json!({}));
    assert_eq!(everything(&world), ["0:before", "0:before", "0:after"]);
    world.assert_ended(task, Reason::HookFailed, "the before hook of job flush failed");
}

#[test]
fn a_failed_after_hook_fails_the_task() {
    let mut world = World::new(1);
    world.command("flush").on("after", &[Outcome::Fail]);
    let task = world.submit_and_finish(&["flush", "restart"], json!({}));
    assert_eq!(world.touched(), ["db-0"]);
    world.assert_ended(task, Reason::HookFailed, "the after hook of job flush failed");
}

#[test]
fn an_after_hook_that_is_always_refused_meets_the_gate_timeout() {
    let mut world = World::new(1);
    world.command("flush").on("after", &[Outcome::Refuse; 100]);
    let task = world.submit_and_run(&["flush"], json!({"timeouts": {"gate": "1m"}}), mins(3));
    world.assert_ended(task, Reason::GateTimeout, "the after hook");
}

#[test]
fn a_pod_that_its_handler_skips_is_no_failure() {
    let mut world = World::new(2);
    world.command("flush").on("db-0", &[Outcome::Skip]);
    let task = world.submit_and_finish(&["flush"], json!({}));
    world.assert_ended(task, Reason::Succeeded, "1 succeeded, 1 skipped");
    assert_eq!(world.pod_status(task, "db-0").message.as_deref(), Some("nothing to do"));
}

#[test]
fn edits_to_the_jobs_do_not_change_the_run() {
    let mut world = World::new(2);
    let task = world.submit_and_run(&["flush"], json!({}), secs(5));
    world.edit(task, |task| task.jobs = vec!["restart".to_owned(), "nonsense".to_owned()]);
    world.crash();
    world.finish_as(task, Reason::Succeeded, "2 succeeded");
    assert!(world.effects.iter().all(|effect| !effect.disruptive));
}

fn drain_restart_verify(pods: u32) -> World {
    let mut world = World::new(pods);
    world.register("cycle", &[Mode::Polled, Mode::Restart, Mode::Polled]);
    world
}

#[test]
fn a_sequence_resumes_and_retries_at_the_step_that_it_had_reached() {
    let mut world = drain_restart_verify(1);
    world.command("cycle").on("db-0", &[Outcome::Succeed, Outcome::Succeed, Outcome::Flake]);
    let task = world.submit_and_run(&["cycle"], json!({}), secs(15));
    world.crash();
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2", "db-0 step 3", "db-0 step 3"]);
    world.assert_ended(task, Reason::Succeeded, "");
}

#[test]
fn a_pause_leaves_no_pod_half_way_through_its_sequence() {
    let mut world = drain_restart_verify(2);
    let task = world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.annotate(task, PAUSED, "true");
    world.run_for(mins(10));
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2", "db-0 step 3"]);
}

#[test]
fn a_cancelled_sequence_says_that_it_was_cut_short() {
    let mut world = drain_restart_verify(2);
    let task = world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.annotate(task, CANCEL, "true");
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1"]);
    world.assert_ended(task, Reason::Cancelled, "db-0: stopped before the end of its sequence");
}

#[test]
fn a_rollout_takes_one_set_at_a_time_and_counts_its_pods() {
    let mut world = World::zoned(&["a", "b", "c"], 3);
    let roll = world.register("roll", &[Mode::Polled]);
    roll.disrupts().job.scope = Scope::Set;
    let task = world.submit(&["roll"], json!({"maxInFlight": 5, "zonePolicy": "Across"}));
    world.annotate(task, SKIP, "b-2");
    world.run_for(secs(5));
    assert_eq!(world.status(task).counts.unwrap().active, 3);
    world.finish();
    assert_eq!((world.touched(), world.peak()), (vec!["a", "c"], 1));
    world.assert_ended(task, Reason::Succeeded, "6 succeeded, 3 skipped");
}

#[test]
fn a_failed_rollout_names_its_set() {
    let mut world = World::zoned(&["a", "b", "c"], 2);
    world.register("roll", &[Mode::Polled]).on("b", &[Outcome::Fail]).job.scope = Scope::Set;
    let task = world.submit_and_finish(&["roll"], json!({}));
    let message = "2 succeeded, 2 failed, 2 not started; b: disk is full";
    world.assert_ended(task, Reason::WorkFailed, message);
}
