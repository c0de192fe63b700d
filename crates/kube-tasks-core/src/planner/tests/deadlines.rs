use super::prelude::*;
use crate::planner::TargetState;

fn short() -> serde_json::Value {
    json!({"timeouts": {"attempt": "5m", "grace": "1m"}, "stopAfterFailures": 0})
}

#[test]
fn polls_that_never_tell_end_the_attempt_with_their_cause_and_start_no_second_copy() {
    for (cause, takes) in [("500", secs(1)), ("404", secs(1)), ("timed out", Duration::MAX)] {
        for (repeatable, ending) in [(true, PodState::Failed), (false, PodState::Unknown)] {
            let mut world = World::new(1);
            let flush = world.command("flush");
            flush.broken_polls = Some((Report::Unclear(cause.to_owned()), takes));
            flush.job.steps[0].repeatable = repeatable;
            let task = world.submit_and_run(&["flush"], short(), mins(4));
            world.assert_waits(task, Reason::PollFailing, cause);
            world.run_for(mins(2) + secs(2));
            let pod = world.pod_status(task, "db-0");
            assert_eq!(pod.state, ending);
            assert!(pod.message.as_ref().unwrap().contains(cause), "{pod:?}");
            world.finish();
            assert_eq!(world.touched(), ["db-0"]);
        }
    }
}

#[test]
fn stuck_work_shows_its_obstacle_and_is_polled_on() {
    let mut world = World::new(1);
    let stuck = Report::Stuck(crate::Handle::new("job"), "no node fits".to_owned());
    world.command("flush").broken_polls = Some((stuck, secs(1)));
    let task = world.submit_and_run(&["flush"], short(), mins(4));
    world.assert_waits(task, Reason::WorkStuck, "no node fits");
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn an_attempt_that_timed_out_keeps_its_slot_for_the_grace_despite_a_restart() {
    for mode in [Mode::Polled, Mode::Blocking] {
        let mut world = World::new(2);
        world.register("compact", &[mode]).repeatable().on("db-0", &[Outcome::Hang]);
        let task = world.submit_and_run(&["compact"], short(), mins(2));
        if mode == Mode::Polled {
            world.crash();
        }
        world.run_for(mins(3) + secs(59));
        world.assert_waits(task, Reason::AttemptOverdue, "db-0 timed out and may still be running");
        assert_eq!(world.touched(), ["db-0"]);
        world.run_for(secs(2));
        assert_eq!(world.touched(), ["db-0", "db-1"]);
    }
}

#[test]
fn an_attempt_that_is_seen_to_stop_is_retried_before_the_grace_is_over() {
    for mode in [Mode::Polled, Mode::Blocking] {
        let mut world = World::new(1);
        world.register("compact", &[mode]).on("db-0", &[Outcome::Hang]).cancellable = true;
        let task =
            world.submit(&["compact"], json!({"timeouts": {"attempt": "5m", "grace": "5s"}}));
        world.finish();
        assert_eq!(world.touched(), ["db-0", "db-0"]);
        world.assert_ended(task, Reason::Succeeded, "");
    }
}

#[test]
fn a_success_late_in_the_grace_still_counts() {
    let mut world = World::new(1);
    world.command("flush").takes = mins(5) + secs(58);
    let task = world.submit_and_finish(&["flush"], short());
    world.assert_ended(task, Reason::Succeeded, "");
}

#[test]
fn work_that_ended_during_a_long_outage_is_asked_about_before_it_is_judged() {
    let mut world = World::new(1);
    let task = world.submit_and_run(&["flush"], short(), secs(5));
    world.crash_for(0, mins(120));
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn the_task_deadline_counts_from_admission_and_stops_the_work_in_flight() {
    let mut world = World::new(3);
    world.command("flush").on("db-1", &[Outcome::Hang]).cancellable = true;
    let task = world.submit_and_run(&["flush"], json!({"timeouts": {"task": "10m"}}), mins(9));
    world.crash();
    world.run_for(mins(1) + secs(15));
    world.assert_ended(task, Reason::DeadlineExceeded, "1 succeeded, 1 failed, 1 not started");
    assert_eq!(world.effects.last().unwrap().subject, "after");
}

#[test]
fn a_paused_task_still_meets_its_deadline() {
    let mut world = World::new(2);
    let task = world.submit_and_run(&["flush"], json!({"timeouts": {"task": "10m"}}), secs(5));
    world.annotate(task, PAUSED, "true");
    world.finish_as(task, Reason::DeadlineExceeded, "more than 10m");
}

#[test]
fn a_target_that_is_deleted_or_replaced_ends_the_run() {
    for successor in [None, Some("another".to_owned())] {
        let mut world = World::new(3);
        let task = world.submit_and_run(&["flush"], json!({}), secs(5));
        world.change(|cluster| cluster.uid = successor);
        world.finish_as(task, Reason::TargetGone, "StatefulSet db was deleted");
        assert_eq!(world.effects.last().unwrap().subject, "db-0");
    }
}

#[test]
fn a_target_that_cannot_be_read_is_not_taken_for_gone() {
    let mut world = World::new(2);
    let task = world.submit_and_run(&["flush"], json!({}), secs(5));
    world.operators[0].target = TargetState::Unreadable("pods is forbidden".to_owned());
    world.edit(task, |_| {});
    world.run_for(mins(30));
    world.assert_waits(task, Reason::ApiError, "pods is forbidden");
    world.change(|_| {});
    world.finish_as(task, Reason::Succeeded, "2 succeeded");
}
