use super::prelude::*;

/// Every pod is outdated, and the task `roll` has begun.
fn rolling(steps: &[Mode], policy: serde_json::Value) -> World {
    let mut world = World::new(3);
    world.register("roll", steps).roll();
    world.set_template("db", 1);
    world.submit_and_run(&["roll"], policy, secs(5));
    world
}

#[test]
fn a_template_that_is_reverted_behind_the_canary_gives_another_pass() {
    let mut world = rolling(&[Mode::Restart], json!({"canary": {"approval": true}}));
    world.run_until(|world| {
        world.status(0).waiting.iter().any(|it| it.reason == "AwaitingApproval")
    });
    world.set_template("db", 0);
    world.annotate(0, APPROVE, "roll/canary");
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-0"]);
    assert_eq!(world.ledger(0).run.as_ref().unwrap().plan.job(1).unwrap().0.name, "roll-pass-2");
    world.assert_ended(0, Reason::Succeeded, "2 succeeded, 2 skipped");
}

#[test]
fn a_roll_whose_template_keeps_changing_fails_after_three_passes() {
    let mut world = rolling(&[Mode::Restart], json!({}));
    world.cluster.boot = secs(5);
    for pass in 0..3 {
        world.run_until(|world| world.work().any(|it| it.job == pass));
        world.run_for(secs(12));
        world.set_template("db", 2 + pass as u32);
    }
    world.finish();
    let text = "has left db-0 outdated: its template has kept changing";
    world.assert_ended(0, Reason::PodsOutdated, text);
}

#[test]
fn a_pod_that_a_person_has_skipped_stays_outdated_and_is_named() {
    let mut world = rolling(&[Mode::Restart], json!({}));
    world.annotate(0, SKIP, "db-1");
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-2"]);
    world.assert_ended(0, Reason::Succeeded, "2 succeeded, 1 skipped; not covered: db-1");
}

#[test]
fn a_pod_that_turns_out_current_still_settles_from_an_earlier_step() {
    let mut world = rolling(&[Mode::Kill, Mode::Restart], json!({}));
    (world.cluster.readiness, world.cluster.boot) = (Readiness::Lags(secs(11)), secs(12));
    world.set_template("db", 0);
    world.run_for(secs(10));
    world.assert_waits(0, Reason::Settling, "db-0");
}

#[test]
fn another_pass_takes_no_daemon_whose_later_steps_could_not_run() {
    let mut world = World::of(&[("db", Kind::StatefulSet), ("log", Kind::DaemonSet)], 1);
    world.register("roll", &[Mode::Restart, Mode::Blocking]).roll();
    world.set_template("db", 1);
    world.submit_and_run(&["roll"], json!({}), secs(5));
    world.set_template("log", 1);
    world.finish();
    assert_eq!(world.touched(), ["db-0"; 2]);
    world.assert_ended(0, Reason::PodsOutdated, "comes back from its restart under another name");
}

#[test]
fn a_pod_that_left_the_target_for_its_turn_and_has_returned_gets_another_pass() {
    let mut world = World::of(&[("log", Kind::DaemonSet)], 3);
    world.register("roll", &[Mode::Restart]).roll();
    world.set_template("log", 1);
    world.submit_and_run(&["roll"], json!({"maxUnavailable": 2}), secs(5));
    for labelled in [false, true] {
        world.edit_pod("log-bbbbc", |pod| pod.labelled = labelled);
        world.run_for(secs(10));
    }
    world.finish();
    assert_eq!(world.touched(), ["log-bbbbb", "log-bbbbd", "log-bbbbc"]);
}

#[test]
fn a_pod_that_was_current_only_for_its_turn_gets_another_pass() {
    let mut world = rolling(&[Mode::Restart], json!({"pauseBetweenPods": "1m"}));
    world.run_for(secs(30));
    world.set_template("db", 0);
    let first = world.cluster.pods["db-0"].template;
    world.run_until(|world| {
        crate::progress::total_counts(world.ledger(0).run.as_ref().unwrap()).skipped > 0
    });
    world.set_template("db", first);
    world.finish();
    assert!(world.cluster.pods.values().all(|pod| pod.template == first));
}
