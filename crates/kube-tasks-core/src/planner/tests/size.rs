use super::prelude::*;
use crate::limits;

fn status_bytes(world: &World) -> usize {
    serde_json::to_vec(world.status(0)).unwrap().len()
}

#[test]
fn a_thousand_pods_in_five_jobs_with_a_mebibyte_of_output_stay_small_and_run_once() {
    let mut world = World::new(1000);
    world.register("quiet", &[Mode::Blocking]);
    let loud = world.register("loud", &[Mode::Blocking]);
    loud.error = "x".repeat(1 << 20);
    for pod in 0..1000 {
        loud.on(&format!("db-{pod}"), &[Outcome::Fail]);
    }
    let jobs = ["quiet", "quiet", "quiet", "quiet", "loud"];
    let task = world.submit(&jobs, json!({"maxInFlight": 20, "stopAfterFailures": 0}));
    while !world.is_done() {
        world.run_for(secs(10));
        assert!(status_bytes(&world) < 24 * 1024, "{} bytes", status_bytes(&world));
        // The receiver has no use for its copies.
        world
            .effects
            .iter_mut()
            .filter(|e| e.written_off)
            .for_each(|e| e.result = Report::NotCalled);
    }
    world.assert_ended(task, Reason::WorkFailed, "4000 succeeded, 1000 failed");
    assert_eq!(world.touched().len(), 5000);
    assert!(world.pod_status(task, "db-0").message.as_ref().unwrap().ends_with("x..."));
    assert!(world.tasks[task].largest_ledger < 24 * 1024);
}

/// Every pod has the longest handle and the longest note, and every other one fails.
fn hostile(args_bytes: usize) -> World {
    let mut world = World::new(600);
    let flush = world.command("flush");
    flush.job.args.insert("padding".to_owned(), "p".repeat(args_bytes).into());
    (flush.error, flush.handle_bytes) = ("\"\u{1b}é".repeat(2000), limits::HANDLE_BYTES);
    (flush.takes, flush.cancellable) = (secs(1) / 10, true);
    flush.on("after", &[Outcome::Fail]);
    for pod in 0..600 {
        let last = if pod % 2 == 0 { Outcome::Fail } else { Outcome::Succeed };
        flush.on(&format!("db-{pod}"), &[Outcome::Flake, last]);
    }
    world.submit(&["flush"], json!({"maxInFlight": "100%", "stopAfterFailures": 0}));
    world
}

#[test]
fn the_worst_run_that_admission_accepts_fits_the_ledger() {
    let sizes: Vec<usize> = (0..limits::LEDGER_BYTES).collect();
    let refused = sizes.partition_point(|&bytes| hostile(bytes).prepare(0).is_ok());
    for bytes in [0, refused / 2, refused - 1] {
        let mut world = hostile(bytes);
        world.finish();
        let largest = world.tasks[0].largest_ledger;
        assert!(
            (limits::LEDGER_BYTES * 2 / 3..=limits::LEDGER_BYTES).contains(&largest),
            "{largest}"
        );
        world.assert_ended(0, Reason::HookFailed, "");
        assert_eq!(world.touched().len(), 1200);
    }
    let mut world = hostile(refused);
    world.finish_as(0, Reason::InvalidSpec, "split the task");
    assert!(world.effects.is_empty());
}

#[test]
fn too_many_pods_or_jobs_are_refused() {
    for (pods, jobs, text) in [(10_001, 1, "at most 10000 pods"), (1, 101, "101 jobs")] {
        let mut world = World::new(pods);
        let task = world.submit_and_finish(&vec!["flush"; jobs], json!({}));
        world.assert_ended(task, Reason::InvalidSpec, text);
    }
}
