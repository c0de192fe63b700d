use super::prelude::*;

fn gated(pods: u32) -> World {
    let mut world = World::new(pods);
    world.command("restart").gate = Verdict::Open;
    world.command("flush").gate = Verdict::Open;
    world
}

fn closed() -> Verdict {
    Verdict::Closed("replicas are catching up".to_owned())
}

#[test]
fn forty_minutes_of_not_yet_are_shown_cost_nothing_and_lose_no_progress() {
    let mut world = gated(3);
    let task = world.submit_and_run(&["restart"], json!({"retries": 0}), secs(5));
    world.command("restart").gate = closed();
    world.run_for(mins(1));
    world.run_without_writes(mins(39));
    world.assert_waits(task, Reason::GateClosed, "db-1 has to wait: replicas are catching up");
    world.command("restart").gate = Verdict::Open;
    world.run_for(secs(35));
    world.assert_ended(task, Reason::Succeeded, "");
    assert_eq!(world.touched(), ["db-0", "db-1", "db-2"]);
    let asked = &mut world.command("restart").asked;
    assert_eq!(asked.last().unwrap(), "none");
    asked.retain(|pod| pod != "none");
    asked.dedup();
    assert_eq!(*asked, ["db-0", "db-1", "db-2"]);
}

#[test]
fn a_gate_that_never_opens_or_keeps_failing_meets_its_deadline_despite_a_restart() {
    for (verdict, reason) in
        [(closed(), Reason::GateClosed), (Verdict::Error("500".to_owned()), Reason::GateError)]
    {
        let mut world = gated(2);
        world.command("restart").gate = verdict;
        let task = world.submit(&["restart"], json!({"timeouts": {"gate": "10m"}}));
        world.run_for(mins(9));
        world.assert_waits(task, reason, "db-0");
        world.crash();
        world.run_for(mins(1) + secs(1));
        world.assert_ended(task, Reason::GateTimeout, "gave up after 10m");
        assert!(world.touched().is_empty());
    }
}

#[test]
fn a_slow_gate_that_stays_closed_is_one_unbroken_wait() {
    let mut world = gated(2);
    world.command("flush").on("db-0", &[Outcome::Flake]);
    let task = world.submit(&["flush"], json!({"maxInFlight": 2, "retryDelay": "1h"}));
    world.run_until(|world| !world.touched().is_empty());
    let flush = world.command("flush");
    (flush.gate, flush.gate_takes) = (closed(), secs(3));
    // The question about the second pod is out already, and has to be put again.
    world.run_for(super::handlers::LATENCY / 2);
    world.annotate(task, PAUSED, "true");
    world.run_for(secs(1));
    world.unannotate(task, PAUSED);
    world.run_for(mins(1));
    world.run_without_writes(mins(10));
    world.assert_waits(task, Reason::GateClosed, "db-1");
}

#[test]
fn an_answer_that_has_grown_old_is_not_acted_on() {
    let mut world = gated(2);
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.refused = Some(Write::Ledger);
    world.run_for(secs(30));
    world.command("flush").gate = closed();
    world.run_for(secs(10));
    world.refused = None;
    world.run_for(mins(1));
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn a_command_without_a_gate_is_asked_once() {
    let mut world = World::new(5);
    world.submit_and_finish(&["restart"], json!({}));
    assert_eq!(world.command("restart").asked, ["db-0"]);
}

fn soaking() -> World {
    let mut world = gated(4);
    world.submit(&["flush"], json!({"canary": {"soak": "10m"}, "maxInFlight": 3}));
    world.run_until(|world| world.status(0).waiting.is_some());
    world.assert_waits(0, Reason::Soaking, "until 2026-01-05T12:10:");
    world
}

#[test]
fn the_soak_clock_survives_a_restart() {
    let mut world = soaking();
    world.run_for(mins(5));
    world.crash();
    world.run_for(mins(5) - secs(2));
    assert_eq!(world.touched(), ["db-0"]);
    world.run_for(secs(3));
    assert_eq!(world.touched().len(), 4);
}

#[test]
fn a_relapse_in_the_eighth_minute_starts_no_second_pod_and_the_soak_anew() {
    for by_gate in [false, true] {
        let set_health = |world: &mut World, good| match by_gate {
            true => world.command("flush").gate = if good { Verdict::Open } else { closed() },
            false => world.set_ready("db-0", good),
        };
        let mut world = soaking();
        world.run_for(mins(8));
        set_health(&mut world, false);
        world.run_for(mins(30));
        world.assert_waits(0, if by_gate { Reason::GateClosed } else { Reason::PodNotReady }, "");
        set_health(&mut world, true);
        world.run_for(mins(9));
        assert_eq!(world.touched(), ["db-0"]);
        world.finish_as(0, Reason::Succeeded, "");
    }
}

#[test]
fn a_relapse_during_a_pause_starts_the_soak_anew() {
    let mut world = soaking();
    world.annotate(0, PAUSED, "true");
    world.run_for(mins(8));
    world.set_ready("db-0", false);
    world.run_for(mins(5));
    world.set_ready("db-0", true);
    world.unannotate(0, PAUSED);
    world.run_for(mins(9));
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn a_gated_canary_needs_no_soak_time() {
    for command in ["flush", "restart"] {
        let mut world = gated(3);
        let task = world.submit_and_run(&[command], json!({"canary": {}}), mins(1));
        world.assert_ended(task, Reason::Succeeded, "3 succeeded");
    }
}

#[test]
fn a_failed_canary_stops_the_task_whatever_the_failure_budget() {
    let mut world = World::new(5);
    world.command("flush").on("db-1", &[Outcome::Fail]);
    let policy = json!({"canary": {"pods": 2}, "stopAfterFailures": 0, "maxInFlight": 5});
    let task = world.submit_and_finish(&["flush"], policy);
    world.assert_ended(task, Reason::WorkFailed, "1 succeeded, 1 failed, 3 not started");
}

#[test]
fn a_gate_that_opens_to_all_is_asked_once_for_each_batch() {
    for (verdict, questions) in [(Verdict::Open, 6), (Verdict::OpenToAll, 2)] {
        let mut world = World::new(6);
        world.register("flush", &[Mode::Blocking]).gate = verdict;
        world.submit_and_finish(&["flush"], json!({"maxInFlight": 3}));
        assert_eq!((world.command("flush").asked.len(), world.peak()), (questions, 3));
    }
}

#[test]
fn a_gate_that_opens_for_a_repeat_is_asked_again_for_a_fresh_pod() {
    let mut world = World::new(2);
    world.register("flush", &[Mode::Blocking]).repeatable().gate = Verdict::OpenToAll;
    let task = world.submit(&["flush"], json!({}));
    world.run_until(|world| !world.touched().is_empty());
    world.crash();
    world.set_policy(task, json!({"maxInFlight": 2}));
    world.finish();
    let resumes: Vec<_> =
        world.command("flush").questions.iter().map(|call| call.resumes).collect();
    assert!(resumes.ends_with(&[true, false]), "{resumes:?}");
}
