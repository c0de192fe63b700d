use super::prelude::*;
use crate::planner::TargetState;

fn after_hooks(world: &World) -> usize {
    world.effects.iter().filter(|effect| effect.subject == "after").count()
}

fn running() -> World {
    let mut world = World::new(2);
    world.command("flush").on("db-0", &[Outcome::Hang]).cancellable = true;
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world
}

#[test]
fn a_deletion_during_a_long_downtime_still_gets_its_cancel_and_its_after_hook() {
    for seen_before in [false, true] {
        let mut world = running();
        world.delete(0);
        if seen_before {
            // It is recorded, and the operator dies before the cancel has left.
            world.faults.push_back(Some(Fault::CrashAfter));
            world.run_for(secs(0));
        }
        world.crash_for(0, secs(125));
        world.finish();
        assert_eq!(world.pod_status(0, "db-0").message.as_deref(), Some("stopped"));
        assert_eq!(after_hooks(&world), 1);
    }
}

#[test]
fn an_after_hook_is_tried_through_an_outage_and_until_its_deadline() {
    let mut world = running();
    world.command("flush").on("after", &[Outcome::Flake; 1000]);
    world.annotate(0, CANCEL, "true");
    world.run_for(mins(4));
    world.assert_waits(0, Reason::Stopping, "the after hook is tried again: disk is full");
    assert!(world.status(0).waiting.as_ref().unwrap().until.is_some());
    world.run_for(mins(1) + secs(5));
    world.assert_ended(0, Reason::Cancelled, "the after hook of job flush failed");
    assert_eq!(
        world.warnings(0, "HookFailed"),
        ["the after hook of job flush failed: disk is full"]
    );
}

#[test]
fn downtime_does_not_use_up_the_time_of_an_after_hook() {
    let mut world = running();
    world.command("flush").on("after", &[Outcome::Flake; 8]);
    world.annotate(0, CANCEL, "true");
    world.run_until(|world| after_hooks(world) == 6);
    world.crash_for(0, mins(60));
    world.finish();
    assert_eq!((after_hooks(&world), world.warnings(0, "HookFailed").len()), (9, 0));
}

#[test]
fn an_after_hook_that_a_long_outage_makes_impossible_is_a_warning() {
    let mut world = running();
    world.delete(0);
    world.begin_outage(mins(10));
    world.finish();
    assert_eq!((after_hooks(&world), world.warnings(0, "HookFailed").len()), (0, 1));
}

#[test]
fn a_target_that_cannot_be_read_leaves_the_cancel_working() {
    let mut world = running();
    world.operators[0].target = TargetState::Unreadable("pods is forbidden".to_owned());
    world.annotate(0, CANCEL, "true");
    world.run_for(mins(6));
    world.assert_ended(0, Reason::Cancelled, "after hook of job flush failed: pods is forbidden");
}

#[test]
fn each_unknown_outcome_has_an_event_of_its_own() {
    let mut world = World::new(2);
    world
        .command("flush")
        .on("db-0", &[Outcome::LoseReply])
        .on("db-1", &[Outcome::TimeOut(secs(9))]);
    world.submit_and_run(&["flush"], json!({"maxInFlight": 2}), mins(1));
    let events = world.warnings(0, "OutcomeUnknown");
    assert!(
        matches!(&events[..], [a, b] if a.contains("db-0") && b.contains("db-1")),
        "{events:?}"
    );
}
