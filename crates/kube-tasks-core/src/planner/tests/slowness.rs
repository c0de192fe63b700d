use super::prelude::*;

fn slow_writes(world: &mut World, fault: Fault) {
    world.faults = std::iter::repeat_n(Some(fault), 1000).collect();
}

#[test]
fn a_task_whose_every_write_takes_six_seconds_still_gets_done() {
    for fault in [Fault::Slow(secs(6)), Fault::SlowReply(secs(6))] {
        for (command, gate) in [("flush", Verdict::Ungated), ("restart", Verdict::Open)] {
            let mut world = World::new(3);
            world.command(command).gate = gate;
            slow_writes(&mut world, fault);
            let task = world.submit_and_run(&[command], json!({"maxInFlight": 2}), mins(10));
            world.assert_ended(task, Reason::Succeeded, "3 succeeded");
            assert_eq!(world.touched().len(), 3);
        }
    }
}

#[test]
fn a_task_that_cannot_outrun_its_writes_says_so() {
    let mut world = World::new(1);
    slow_writes(&mut world, Fault::Slow(secs(6)));
    let task = world.submit_and_run(&["flush"], json!({"timeouts": {"attempt": "3s"}}), mins(5));
    world.assert_waits(task, Reason::ApiError, "the API server is too slow");
    world.faults.clear();
    world.command("flush").takes = secs(1);
    world.finish_as(task, Reason::Succeeded, "");
}

#[test]
fn a_freeze_counts_from_when_it_was_stored() {
    let mut world = World::new(2);
    world.lag = mins(10);
    let task = world.submit_and_run(&["flush"], json!({}), secs(1));
    world.change(|cluster| cluster.frozen = Some("incident".to_owned()));
    world.run_for(mins(1));
    world.assert_waits(task, Reason::Frozen, "incident");
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn work_whose_start_timed_out_has_no_second_copy_within_the_grace() {
    let policy = json!({"timeouts": {"attempt": "30s", "grace": "10m"}});
    // The executor's own timeout is a failure like any other. The attempt's deadline is final.
    for (patience, starts) in [(3, 2), (30, 1)] {
        let mut world = World::new(1);
        let compact = world.register("compact", &[Mode::Blocking]).repeatable();
        compact.on("db-0", &[Outcome::TimeOut(secs(patience))]);
        world.submit_and_run(&["compact"], policy.clone(), mins(10));
        assert_eq!(world.touched().len(), 1);
        world.finish();
        assert_eq!(world.touched().len(), starts);
    }
}

#[test]
fn a_claim_that_cannot_be_written_fails_a_new_task_at_the_target_timeout() {
    let mut world = World::new(1);
    world.refused = Some(Write::Claim);
    let task = world.submit(&["flush"], json!({"timeouts": {"target": "3m"}}));
    world.run_for(mins(3) + secs(5));
    world.assert_ended(task, Reason::ApiError, "gave up after 3m: cannot claim the target");
}
