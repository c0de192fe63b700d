use super::prelude::*;
use crate::ledger::Ledger;
use crate::planner::Stored;

fn undecodable(bytes: &[u8]) -> Stored {
    Stored::Undecodable(Ledger::decode(bytes).unwrap_err())
}

/// A task on its second pod, and its ledger as it was on the first.
fn midway() -> (World, Stored) {
    let mut world = World::new(3);
    world.submit_and_run(&["flush"], json!({}), secs(5));
    let early = world.tasks[0].state.stored.clone();
    world.run_for(secs(10));
    (world, early)
}

#[test]
fn a_started_task_with_a_damaged_ledger_holds_its_target_until_that_is_restored() {
    for crash in [false, true] {
        for (damage, reason) in [
            (Stored::Nothing, Reason::LedgerLost),
            (midway().1, Reason::LedgerRolledBack),
            (undecodable(b"{\"format\":1,"), Reason::LedgerCorrupt),
            (undecodable(b"{\"format\":4}"), Reason::LedgerTooNew),
        ] {
            let (mut world, _) = midway();
            let intact = world.tasks[0].state.stored.clone();
            world.tamper(0, damage);
            if crash {
                world.crash();
            }
            let next = world.submit_and_run(&["flush"], json!({"priority": 1}), mins(30));
            world.assert_waits(0, reason, "");
            world.assert_waits(next, Reason::Queued, "t0");
            assert_eq!((world.phase(0), world.touched().len()), (Phase::Blocked, 2));
            world.tamper(0, intact);
            world.finish();
            assert_eq!(world.touched()[..4], ["db-0", "db-1", "db-2", "db-0"]);
        }
    }
}

#[test]
fn a_rollback_that_status_has_not_caught_up_with_is_noticed() {
    let mut world = World::new(2);
    world.submit(&["flush"], json!({}));
    world.run_until(|world| world.phase(0) == Phase::Running);
    let admitted = world.tasks[0].state.stored.clone();
    world.run_until(|world| !world.touched().is_empty());
    world.tamper(0, admitted);
    world.run_for(mins(1));
    world.assert_waits(0, Reason::LedgerRolledBack, "");
}

#[test]
fn a_copy_does_nothing_and_blocks_nobody_until_its_ledger_is_removed() {
    let (mut world, original) = midway();
    let copy = world.submit(&["flush"], json!({}));
    world.tamper(copy, original);
    let other = world.submit_and_run(&["flush"], json!({}), mins(10));
    world.assert_waits(copy, Reason::ForeignLedger, "remove its ledger");
    world.tamper(copy, Stored::Nothing);
    world.finish();
    assert_eq!(world.turns(), [0, other, copy]);
}

#[test]
fn a_halted_task_that_is_cancelled_gives_its_work_the_grace() {
    let (mut world, _) = midway();
    world.tamper(0, Stored::Nothing);
    world.annotate(0, CANCEL, "true");
    world.run_for(secs(59));
    assert_eq!((world.phase(0), world.holders().len()), (Phase::Stopping, 1));
    world.finish_as(0, Reason::Cancelled, "which pods were done is not known");
    assert!(world.holders().is_empty());
}

#[test]
fn a_halted_task_can_be_deleted() {
    let (mut world, _) = midway();
    world.tamper(0, undecodable(b"junk"));
    world.delete(0);
    world.run_for(secs(61));
    assert!(world.tasks[0].removed && world.holders().is_empty());
}

#[test]
fn a_store_that_does_not_answer_keeps_the_task_in_its_place() {
    let (mut world, _) = midway();
    let intact = world.tasks[0].state.stored.clone();
    world.tamper(0, Stored::Unreadable("timeout".to_owned()));
    world.submit_and_run(&["flush"], json!({}), mins(5));
    world.assert_waits(0, Reason::ApiError, "the ledger cannot be read: timeout");
    world.tamper(0, intact);
    world.finish();
    assert_eq!((world.turns(), world.touched().len()), (vec![0, 1], 6));
}

#[test]
fn a_finished_task_stays_finished_whatever_becomes_of_its_ledger() {
    let (mut world, early) = midway();
    world.finish();
    let writes = world.writes;
    for stored in [early, Stored::Nothing] {
        world.edit(0, |task| (task.state.stored, task.state.has_finalizer) = (stored, true));
        world.finish();
    }
    assert_eq!(world.writes, writes + 2, "only the finalizer is removed");
}
