use super::prelude::*;
use crate::ledger::{Ending, Lifetime, ValuePlan};

/// Drain, work and undrain, under the command `roll`.
fn drained(pods: u32) -> World {
    let mut world = World::new(pods);
    let roll = world.register("roll", &[Mode::Blocking, Mode::Polled]);
    roll.disrupts().cancellable = true;
    roll.cleans_up(Role::Finally, Mode::Blocking);
    world
}

fn on_work(world: &mut World, pod: &str, outcome: Outcome) {
    world.command("roll").on(pod, &[Outcome::Succeed, outcome]);
}

/// How the work had ended, as each cleanup was told.
fn told(world: &World) -> Vec<Option<Ending>> {
    world.work().filter_map(|effect| Some(effect.work_end.as_ref()?.ending)).collect()
}

#[test]
fn cleanup_follows_every_end_of_the_work_and_is_told_which() {
    for (outcome, ending) in [
        (Outcome::Succeed, Ending::Succeeded),
        (Outcome::Fail, Ending::Failed),
        (Outcome::Skip, Ending::Skipped),
        (Outcome::Hang, Ending::Failed),
    ] {
        let mut world = drained(1);
        on_work(&mut world, "db-0", outcome);
        world.submit_and_finish(&["roll"], json!({"retries": 0}));
        assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2", "db-0 cleanup 1"], "{outcome:?}");
        assert_eq!(told(&world), [Some(ending)]);
        assert_eq!(world.ledger(0).run.as_ref().unwrap().states.as_slice(), [Some(ending)]);
    }
}

#[test]
fn a_cancel_and_a_deletion_pay_the_cleanup_even_after_a_long_downtime() {
    for (deletes, downtime) in [(false, 1), (true, 1), (false, 3600), (true, 3600)] {
        let mut world = drained(2);
        on_work(&mut world, "db-0", Outcome::Hang);
        world.command("roll").on("db-0 cleanup", &[Outcome::Fail, Outcome::Refuse]);
        world.submit_and_run(&["roll"], json!({}), secs(15));
        if deletes {
            world.delete(0)
        } else {
            world.annotate(0, CANCEL, "true")
        }
        world.crash_for(0, secs(downtime));
        world.finish();
        assert_eq!(world.steps()[2..], ["db-0 cleanup 1"; 2]);
        assert!(world.warnings(0, "CleanupOwed").is_empty());
        world.check_cleanup(0);
    }
}

#[test]
fn on_failure_does_not_follow_a_success() {
    let mut world = drained(2);
    world.command("roll").job.steps[2].role = Role::OnFailure;
    on_work(&mut world, "db-1", Outcome::Fail);
    world.submit_and_finish(&["roll"], json!({}));
    assert_eq!(world.steps()[2..], ["db-1 step 1", "db-1 step 2", "db-1 cleanup 1"]);
    world.assert_ended(0, Reason::WorkFailed, "db-1, in step 2: disk is full");
    assert_eq!(world.pod_status(0, "db-1").step.as_deref(), Some("step 2"));
}

#[test]
fn work_that_always_fails_never_has_two_pods_drained() {
    let mut world = drained(3);
    for pod in ["db-0", "db-1", "db-2"] {
        // The drain fails half way first, and its retry must keep the others waiting too.
        world.command("roll").on(pod, &[Outcome::Flake]);
        on_work(&mut world, pod, Outcome::Fail);
    }
    world.submit_and_finish(&["roll"], json!({"stopAfterFailures": 0, "maxInFlight": 3}));
    assert_eq!(world.touched(), [["db-0"; 4], ["db-1"; 4], ["db-2"; 4]].concat());
}

#[test]
fn cleanup_waits_while_the_outcome_is_unknown() {
    let mut world = drained(1);
    on_work(&mut world, "db-0", Outcome::LoseReply);
    world.submit_and_run(&["roll"], json!({}), mins(60));
    assert_eq!((world.phase(0), told(&world)), (Phase::Blocked, vec![]));
    world.annotate(0, RESOLVE, "db-0=succeeded");
    world.finish();
    assert_eq!((world.phase(0), told(&world)), (Phase::Succeeded, vec![Some(Ending::Succeeded)]));
}

#[test]
fn cleanup_runs_on_a_pod_that_is_gone_and_through_a_pause() {
    let mut world = drained(2);
    world.submit_and_run(&["roll"], json!({"retries": 0}), secs(15));
    world.annotate(0, PAUSED, "true");
    world.scale("db", 0);
    world.command("roll").recoverable = true;
    world.run_for(secs(5));
    world.annotate(0, RESOLVE, "db-0=failed");
    world.finish();
    assert_eq!(told(&world), [Some(Ending::Failed)]);
}

#[test]
fn cleanup_that_never_works_stops_the_task_and_names_its_pod() {
    let mut world = drained(2);
    world.command("roll").on("db-0 cleanup", &[Outcome::Fail; 100]);
    world.submit(&["roll"], json!({"stopAfterFailures": 0}));
    world.run_until(|world| world.steps().len() == 6);
    world.run_for(secs(12));
    world.assert_waits(0, Reason::RetryBackoff, "cleanup attempt 4 on db-0 failed: disk is full");
    world.run_for(mins(6));
    world.assert_ended(0, Reason::CleanupFailed, "cleanup is still owed on db-0");
    let pod = world.pod_status(0, "db-0");
    assert_eq!(
        (pod.state, pod.cleanup_owed, pod.step.as_deref()),
        (PodState::Failed, Some(true), Some("undo"))
    );
    assert_eq!(
        world.warnings(0, "CleanupOwed"),
        ["db-0 still owes its cleanup, from undo on: disk is full"]
    );
    assert!(!world.touched().contains(&"db-1"));
}

#[test]
fn an_abandon_and_a_deleted_target_name_the_pod_that_is_left_drained() {
    for reason in [Reason::Cancelled, Reason::TargetGone] {
        let mut world = drained(2);
        world.submit_and_run(&["roll"], json!({}), secs(15));
        match reason {
            Reason::Cancelled => world.annotate(0, CANCEL, "abandon"),
            _ => world.change(|cluster| cluster.uid = None),
        }
        world.finish_as(0, reason, "cleanup is still owed on db-0");
        assert_eq!((told(&world), world.warnings(0, "CleanupOwed").len()), (vec![], 1));
    }
}

fn value(name: &str, lifetime: Lifetime, max_bytes: usize) -> ValuePlan {
    ValuePlan { name: name.to_owned(), lifetime, max_bytes }
}

#[test]
fn a_value_survives_a_crash_at_any_write_and_lives_as_long_as_declared() {
    for writes in 0..20 {
        let mut world = drained(2);
        let roll = world.command("roll").repeatable();
        let lifetimes =
            [("pod", Lifetime::Pod), ("kept", Lifetime::Kept), ("task", Lifetime::Task)];
        roll.job.values = lifetimes.map(|(name, lifetime)| value(name, lifetime, 4)).into();
        world.faults = [vec![None; writes], vec![Some(Fault::CrashAfter)]].concat().into();
        world.submit_and_finish(&["roll", "flush"], json!({}));

        for undo in world.work().filter(|effect| effect.cleanup.is_some()) {
            let drains = world.work().filter(|it| (it.job, it.step) == (0, 0));
            let drain = drains.filter(|it| it.subject == undo.subject).last().unwrap();
            assert_eq!(undo.values.pods[&undo.subject]["pod"], drain.written[0].1);
        }
        let later = &world.effects.last().unwrap().values;
        let names: Vec<_> = later.pods.values().flat_map(|pod| pod.keys()).collect();
        assert_eq!(names, ["kept", "kept"]);
        assert_eq!(format!("{:?}", world.status(0).values["task"]), later.task["task"]);
    }
}

#[test]
fn admission_counts_the_room_for_values() {
    for (lifetime, fits) in [(Lifetime::Pod, true), (Lifetime::Kept, false)] {
        let mut world = drained(40);
        world.command("roll").job.values = vec![value("large", lifetime, 4096)];
        world.submit_and_finish(&["roll"], json!({"maxInFlight": 40, "maxUnavailable": 40}));
        assert_eq!(world.phase(0) == Phase::Succeeded, fits);
        assert!(world.peak() < 40 && world.tasks[0].largest_ledger <= crate::limits::LEDGER_BYTES);
    }
}

#[test]
fn cleanup_does_not_exempt_the_retry_of_a_first_step_from_the_gate_or_a_pause() {
    for reason in [Reason::GateClosed, Reason::Paused] {
        let mut world = drained(2);
        world.command("roll").on("db-0", &[Outcome::Flake]).gate = Verdict::Open;
        world.submit_and_run(&["roll"], json!({"maxInFlight": 2}), secs(5));
        match reason {
            Reason::Paused => world.annotate(0, PAUSED, "true"),
            _ => world.command("roll").gate = Verdict::Closed("no quorum".to_owned()),
        }
        world.run_for(mins(10));
        world.assert_waits(0, reason, "");
        world.annotate(0, CANCEL, "true");
        world.finish();
        assert_eq!(world.steps(), ["db-0 step 1", "db-0 cleanup 1"]);
    }
}

#[test]
fn each_cleanup_step_has_its_own_time_to_be_retried() {
    let mut world = drained(1);
    let roll = world.command("roll").cleans_up(Role::Finally, Mode::Blocking);
    roll.on("db-0 cleanup", &[Outcome::SucceedAfter(mins(10)), Outcome::Fail]);
    world.submit_and_finish(&["roll"], json!({}));
    assert_eq!(world.steps()[2..], ["db-0 cleanup 1", "db-0 cleanup 2", "db-0 cleanup 2"]);
}

#[test]
fn cleanup_leaves_the_grace_to_a_try_that_is_given_up_unseen() {
    let mut world = drained(1);
    world.command("roll").repeatable().gate = Verdict::Open;
    world.command("roll").guards(1, "db-0", &[]).steps[1] = Mode::Blocking;
    world.submit_and_run(&["roll"], json!({"timeouts": {"gate": "1s", "grace": "1m"}}), secs(12));
    world.command("roll").guarded.insert("db-0".to_owned());
    world.crash();
    world.finish();
    let [_, work, undo] = world.work().collect::<Vec<_>>()[..] else { panic!() };
    assert!(undo.started >= work.started + mins(1));
}

#[test]
fn a_cleanup_that_is_overdue_is_not_taken_for_the_work() {
    for (outcome, after) in [(Outcome::Hang, 55), (Outcome::LoseReply, 30)] {
        let mut world = drained(1);
        world.command("roll").on("db-0 cleanup", &[outcome; 20]).cancellable = false;
        world.submit(&["roll"], json!({"timeouts": {"attempt": "30s", "cleanup": "5s"}}));
        world.run_for(secs(after));
        world.assert_waits(0, Reason::AttemptOverdue, "the cleanup of db-0 ");
    }
}

#[test]
fn a_skip_does_not_cut_a_sequence_short_whose_cleanup_belongs_to_a_later_step() {
    let mut world = World::new(1);
    let cycle = world.register("cycle", &[Mode::Drain, Mode::Blocking]);
    cycle.cleans_up(Role::Finally, Mode::Blocking).job.steps[2].undoes = 1;
    world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.annotate(0, SKIP, "db-0");
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 2", "db-0 cleanup 1"]);
    assert_eq!(world.left().count(), 0);
}

#[test]
fn a_cleanup_that_timed_out_during_a_typo_in_the_policy_is_repeated_after_the_correction() {
    let mut world = World::new(1);
    let flush = world.command("flush").cleans_up(Role::Finally, Mode::Blocking);
    flush.on("db-0 cleanup", &[Outcome::TimeOut(secs(3))]);
    world.submit_and_run(&["flush"], json!({}), secs(1));
    world.set_policy(0, json!({"maxInFlight": "typo"}));
    world.run_for(secs(30));
    world.set_policy(0, json!({}));
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 cleanup 1", "db-0 cleanup 1"]);
}
