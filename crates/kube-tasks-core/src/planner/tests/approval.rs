use super::prelude::*;

#[test]
fn an_approval_releases_only_the_stop_that_it_names() {
    let mut world = World::new(2);
    world.command("restart").job.approval = true;
    world.command("flush").gate = Verdict::Open;
    world.submit(&["flush", "restart"], json!({"canary": {"soak": "1m", "approval": true}}));
    for (stop, touched) in [("flush/canary", 1), ("restart", 2), ("restart/canary", 3)] {
        world.run_for(mins(5));
        world.run_without_writes(mins(60));
        assert_eq!((world.phase(0), world.touched().len()), (Phase::Blocked, touched));
        world.crash();
        world.run_for(mins(1));
        world.assert_waits(0, Reason::AwaitingApproval, &format!("approve={stop}"));
        world.annotate(0, APPROVE, stop);
    }
    world.finish();
    assert_eq!((world.phase(0), world.touched().len()), (Phase::Succeeded, 4));
}

#[test]
fn the_deadline_of_an_approval_survives_a_restart() {
    let mut world = World::new(2);
    world.command("flush").job.approval = true;
    world.submit_and_run(&["flush"], json!({"timeouts": {"approval": "1h"}}), mins(40));
    world.crash();
    world.run_for(mins(21));
    world.assert_ended(0, Reason::ApprovalTimeout, "nobody approved job flush within 1h");
    assert!(world.effects.is_empty());
}

#[test]
fn an_approval_does_not_make_up_for_a_sick_canary() {
    let mut world = World::new(2);
    world.submit_and_run(&["flush"], json!({"canary": {"approval": true}}), mins(1));
    world.set_ready("db-0", false);
    world.annotate(0, APPROVE, "flush/canary");
    world.run_for(mins(1));
    world.assert_waits(0, Reason::PodNotReady, "canary db-0");
}
