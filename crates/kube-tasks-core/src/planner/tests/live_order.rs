use super::prelude::*;

/// The chooser prefers the highest ordinal.
fn chosen(pods: u32, leader: &str) -> World {
    let mut world = World::new(pods);
    let flush = world.command("flush");
    (flush.job.live_order, flush.leader) = (true, Some(leader.to_owned()));
    world
}

#[test]
fn the_leader_goes_last_even_if_it_changes_while_the_gate_is_asked() {
    let mut world = chosen(4, "db-0");
    world.command("flush").gate = Verdict::Open;
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.command("flush").gate = Verdict::Closed("electing".to_owned());
    world.run_for(mins(1));
    let flush = world.command("flush");
    (flush.gate, flush.leader) = (Verdict::Open, Some("db-2".to_owned()));
    world.finish();
    assert_eq!(world.touched(), ["db-3", "db-1", "db-0", "db-2"]);
}

#[test]
fn a_deferred_pod_shows_its_reason_and_holds_no_other() {
    let mut world = chosen(3, "none");
    world.command("flush").deferred.insert("db-2".to_owned());
    world.submit_and_run(&["flush"], json!({}), secs(5));
    let pod = world.pod_status(0, "db-2");
    assert_eq!((pod.deferred, pod.message.as_deref()), (Some(true), Some("it lags")));
    world.run_for(mins(10));
    world.assert_waits(0, Reason::PodsDeferred, "deferred: db-2 (it lags)");
    world.run_without_writes(mins(10));
    assert_eq!(world.touched(), ["db-1", "db-0"]);
    world.command("flush").deferred.clear();
    world.finish();
    assert_eq!(world.phase(0), Phase::Succeeded);
}

#[test]
fn a_chooser_that_fails_or_defers_all_is_a_wait_that_ends_by_a_skip_or_the_gate_timeout() {
    let mut world = chosen(1, "none");
    world.command("flush").chooser_fails = true;
    world.submit_and_run(&["flush"], json!({}), mins(1));
    world.assert_waits(0, Reason::GateError, "cannot choose the next pod: no quorum");
    world.annotate(0, SKIP, "db-0");
    world.finish();

    let flush = world.command("flush");
    (flush.chooser_fails, flush.deferred) = (false, ["db-0".to_owned()].into());
    world.submit_and_finish(&["flush"], json!({"timeouts": {"gate": "1m"}}));
    world.assert_ended(1, Reason::GateTimeout, "db-0 (it lags)");
}

#[test]
fn the_canaries_are_the_first_pods_that_are_picked() {
    let mut world = chosen(3, "db-2");
    world.submit_and_run(&["flush"], json!({"maxInFlight": 3, "canary": {"soak": "10m"}}), mins(5));
    world.assert_waits(0, Reason::Soaking, "");
    assert_eq!(world.touched(), ["db-1"]);
    world.finish();
    assert_eq!((world.touched(), world.peak()), (vec!["db-1", "db-0", "db-2"], 1));
}

#[test]
fn a_job_on_one_pod_takes_the_best_that_can_serve_and_counts_as_one() {
    let mut world = chosen(4, "none");
    world.command("flush").on("db-2", &[Outcome::Skip]).job.one_pod = true;
    world.set_ready("db-3", false);
    world.submit_and_finish(&["flush"], json!({"maxInFlight": 4}));
    assert_eq!(world.touched(), ["db-2", "db-1"]);
    assert_eq!(world.status(0).progress.as_deref(), Some("1/1"));
    assert_eq!(world.pod_status(0, "db-1").state, PodState::Succeeded);
    assert!(!json!(world.status(0)).to_string().contains("db-0"));
}

#[test]
fn a_job_on_one_pod_names_the_step_that_failed_and_fails_if_all_are_skipped() {
    for (outcome, text) in [
        (Outcome::Fail, "0 succeeded, 1 failed; db-0, in step 2: disk is full"),
        (Outcome::Skip, "db-1, in step 2: every pod was skipped: nothing to do"),
    ] {
        let mut world = World::new(2);
        let backup = world.register("backup", &[Mode::Blocking; 2]);
        backup.on("db-0", &[Outcome::Succeed, outcome]).on("db-1", &[Outcome::Succeed, outcome]);
        backup.job.one_pod = true;
        backup.named_steps();
        world.submit_and_finish(&["backup"], json!({}));
        world.assert_ended(0, Reason::WorkFailed, text);
    }
}

#[test]
fn a_pod_that_becomes_the_leader_while_it_is_refused_gives_its_slot_up() {
    let mut world = chosen(3, "db-0");
    world.command("flush").on("db-2", &[Outcome::Refuse; 3]);
    world.submit(&["flush"], json!({}));
    world.run_until(|world| world.commands["flush"].script["db-2"].len() == 2);
    world.command("flush").leader = Some("db-2".to_owned());
    world.finish();
    assert_eq!(world.touched(), ["db-1", "db-0", "db-2"]);
}

#[test]
fn skipping_the_others_does_not_fail_the_one_pod_that_is_at_work() {
    let mut world = chosen(3, "none");
    world.command("flush").job.one_pod = true;
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.annotate(0, SKIP, "db-0,db-1");
    world.finish();
    assert_eq!((world.phase(0), world.touched()), (Phase::Succeeded, vec!["db-2"]));
}

#[test]
fn a_repair_on_one_pod_takes_no_second_between_two_steps() {
    let mut world = World::new(2);
    let mend = world.register("mend", &[Mode::Blocking; 2]);
    (mend.job.one_pod, mend.job.repair) = (true, true);
    mend.guards(1, "db-0", &[]).guarded.insert("db-0".to_owned());
    world.submit_and_run(&["mend"], json!({}), secs(15));
    world.set_ready("db-1", false);
    world.run_for(mins(1));
    assert_eq!(world.steps(), ["db-0 step 1"]);
}
