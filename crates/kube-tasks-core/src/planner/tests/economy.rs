use super::prelude::*;

/// Admission, the two hooks and the end.
const CONSTANT: usize = 5;

#[test]
fn a_pod_costs_at_most_two_ledger_writes_and_two_of_the_claim_if_it_is_disrupted() {
    for mode in [Mode::Polled, Mode::Blocking, Mode::Restart] {
        for (gate, width) in [Verdict::Ungated, Verdict::Open].iter().flat_map(|g| [(g, 1), (g, 6)])
        {
            let mut world = World::new(60);
            let command = world.register("work", &[mode]);
            command.gate = gate.clone();
            for pod in 0..60 {
                let takes = Outcome::SucceedAfter(secs(300 + pod * 37 % 100) / 100);
                command.on(&format!("db-{pod}"), &[takes]);
            }
            let task = world.submit(&["work"], json!({"maxInFlight": width, "maxUnavailable": 6}));
            world.finish();
            let writes = world.tasks[task].ledger_writes;
            assert!(writes <= 2 * 60 + CONSTANT, "{writes} for {mode:?}, {gate:?}, {width} wide");
            let most = if mode == Mode::Restart { 2 * 60 + 2 } else { 2 };
            assert!(world.claim_writes <= most, "{} for {mode:?}", world.claim_writes);
        }
    }
}

#[test]
fn polling_and_queueing_write_nothing_even_after_a_restart() {
    let mut world = World::new(1);
    world.command("flush").takes = mins(50);
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["flush"], json!({}), secs(5));
    world.run_without_writes(mins(20));
    let ledger_writes = |world: &World| world.tasks.iter().map(|t| t.ledger_writes).sum::<usize>();
    let before = ledger_writes(&world);
    world.crash();
    world.run_for(mins(20));
    assert_eq!(ledger_writes(&world), before);
}

#[test]
fn a_long_queue_costs_each_task_a_constant() {
    let mut world = World::new(1);
    for _ in 0..40 {
        world.submit(&["flush"], json!({}));
    }
    world.finish();
    assert!(world.writes <= 40 * 22, "{} writes", world.writes);
}

#[test]
fn a_slow_gate_delays_the_record_of_a_success_by_no_more_than_a_moment() {
    let mut world = World::new(2);
    let flush = world.command("flush");
    (flush.gate, flush.gate_takes) = (Verdict::Open, secs(20));
    let task = world.submit_and_run(&["flush"], json!({}), secs(35));
    assert_eq!(world.status(task).progress.as_deref(), Some("1/2"));
}

#[test]
fn a_job_without_hooks_costs_one_write_beside_those_of_its_pods() {
    let mut world = World::new(3);
    world.register("work", &[Mode::Blocking]).job.no_hooks = true;
    let task = world.submit_and_finish(&["work"; 10], json!({}));
    world.assert_ended(task, Reason::Succeeded, "30 succeeded");
    assert_eq!((world.effects.len(), world.tasks[task].ledger_writes), (30, 10 * (3 + 1) + 1));
}
