use super::prelude::*;

/// A task whose first pod is in flight, and one behind it.
fn busy(outcome: Outcome) -> World {
    let mut world = World::new(3);
    world.command("flush").on("db-0", &[outcome]);
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["restart"], json!({}), secs(5));
    world
}

#[test]
fn a_paused_task_finishes_its_pod_keeps_its_target_and_resumes() {
    let mut world = busy(Outcome::Succeed);
    world.annotate(0, PAUSED, "true");
    world.run_for(mins(90));
    world.assert_waits(0, Reason::Paused, PAUSED);
    assert_eq!((world.touched(), world.status(0).counts.unwrap().succeeded), (vec!["db-0"], 1));
    world.unannotate(0, PAUSED);
    world.finish();
    assert_eq!(world.turns(), [0, 1]);
}

#[test]
fn a_task_that_is_paused_in_the_queue_lets_others_pass() {
    let mut world = busy(Outcome::Succeed);
    world.annotate(1, PAUSED, "true");
    world.submit_and_run(&["flush"], json!({}), mins(10));
    assert_eq!(world.turns(), [0, 2]);
}

#[test]
fn a_freeze_holds_every_task_on_the_target() {
    let mut world = busy(Outcome::Succeed);
    world.change(|cluster| cluster.frozen = Some("incident".to_owned()));
    world.run_for(mins(90));
    (0..2).for_each(|task| world.assert_waits(task, Reason::Frozen, "frozen=incident"));
    assert_eq!(world.touched(), ["db-0"]);
    world.change(|cluster| cluster.frozen = None);
    world.finish();
    assert_eq!(world.turns(), [0, 1]);
}

#[test]
fn a_skip_leaves_out_pods_that_have_not_started() {
    let mut world = busy(Outcome::Succeed);
    world.delete_pod("db-1");
    world.run_for(mins(1));
    world.annotate(0, SKIP, "db-0, db-1");
    world.run_for(secs(15));
    world.assert_ended(0, Reason::Succeeded, "2 succeeded, 1 skipped");
}

#[test]
fn a_skip_does_not_wait_for_the_next_retry() {
    let mut world = World::new(2);
    world.command("flush").on("db-0", &[Outcome::Flake]);
    let task = world.submit_and_run(&["flush"], json!({"retryDelay": "1h"}), mins(1));
    world.annotate(task, SKIP, "db-0");
    world.run_for(mins(1));
    world.assert_ended(task, Reason::Succeeded, "1 succeeded, 1 skipped");
}

#[test]
fn a_queued_task_is_cancelled_at_once() {
    let mut world = busy(Outcome::Succeed);
    world.annotate(1, CANCEL, "true");
    world.run_for(secs(0));
    world.assert_ended(1, Reason::Cancelled, "before it started");
    world.finish();
    assert_eq!(world.turns(), [0]);
}

#[test]
fn a_gated_task_is_cancelled_at_once_and_cleans_up() {
    let mut world = busy(Outcome::Succeed);
    world.command("flush").gate = Verdict::Closed("not yet".to_owned());
    world.crash();
    world.run_for(mins(1));
    world.assert_waits(0, Reason::GateClosed, "");
    world.annotate(0, CANCEL, "true");
    world.run_for(secs(1));
    world.assert_ended(0, Reason::Cancelled, "1 succeeded, 2 not started");
    assert_eq!(world.effects.iter().rfind(|effect| effect.task == 0).unwrap().subject, "after");
}

#[test]
fn a_cancelled_task_holds_its_target_until_the_work_in_flight_ends() {
    let mut world = busy(Outcome::SucceedAfter(secs(50)));
    world.annotate(0, CANCEL, "true");
    world.run_for(secs(40));
    world.assert_waits(0, Reason::Stopping, "waiting for the work on db-0");
    assert_eq!(world.turns(), [0]);
    world.unannotate(0, CANCEL);
    world.finish_as(0, Reason::Cancelled, "1 succeeded, 2 not started");
}

#[test]
fn a_cancel_stops_what_the_executor_can_stop() {
    for mode in [Mode::Polled, Mode::Blocking] {
        let mut world = World::new(2);
        world.register("compact", &[mode]).on("db-0", &[Outcome::Hang]).cancellable = true;
        let task = world.submit_and_run(&["compact"], json!({}), mins(10));
        world.annotate(task, CANCEL, "true");
        world.run_for(secs(4));
        world.assert_ended(task, Reason::Cancelled, "db-0: stopped");
    }
}

#[test]
fn work_that_outlasts_the_grace_or_is_abandoned_is_named() {
    for (how, takes) in [("true", secs(61)), ("abandon", secs(0))] {
        let mut world = busy(Outcome::Hang);
        world.annotate(0, CANCEL, how);
        world.run_for(takes);
        world.assert_ended(0, Reason::Cancelled, "work may still be running on db-0");
        assert_eq!(world.pod_status(0, "db-0").state, PodState::Unknown);
        world.finish_as(1, Reason::Succeeded, "");
    }
}

#[test]
fn a_deleted_task_stays_until_its_work_has_ended() {
    let mut world = busy(Outcome::SucceedAfter(secs(30)));
    world.delete(0);
    world.run_for(secs(20));
    assert!(!world.tasks[0].removed);
    world.run_for(secs(15));
    assert!(world.tasks[0].removed);
    assert_eq!(world.turns(), [0, 1]);
}

#[test]
fn a_finalizer_never_blocks_a_deletion_for_ever() {
    for refused in [None, Some(Write::Ledger), Some(Write::Claim), Some(Write::Status)] {
        let mut world = busy(Outcome::Hang);
        world.command("flush").on("after", &[Outcome::Hang]);
        world.refused = refused;
        world.delete(0);
        world.run_for(secs(121));
        assert!(world.tasks[0].removed, "{refused:?}");
    }
}

#[test]
fn a_misspelt_brake_holds_the_task() {
    let mut world = busy(Outcome::Succeed);
    world.annotate(0, PAUSED, "yes");
    world.run_for(mins(5));
    world.assert_waits(0, Reason::InvalidSpec, PAUSED);
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn a_typo_in_the_policy_holds_the_task_and_brings_no_default_into_force() {
    for crash in [false, true] {
        let mut world = World::new(3);
        let slow = [Outcome::SucceedAfter(mins(20))];
        world.command("flush").on("db-0", &[Outcome::Fail]).on("db-1", &slow);
        let policy = |most| {
            let timeouts = json!({"attempt": "5m", "grace": "1h"});
            json!({"stopAfterFailures": 0, "maxInFlight": most, "timeouts": timeouts})
        };
        let task = world.submit_and_run(&["flush"], policy("1"), mins(1));
        world.set_policy(task, policy("two"));
        if crash {
            world.crash();
        }
        world.run_for(mins(30));
        world.assert_waits(task, Reason::InvalidSpec, "maxInFlight");
        world.set_policy(task, policy("2"));
        world.finish_as(task, Reason::WorkFailed, "2 succeeded, 1 failed;");
    }
}
