use super::prelude::*;

#[test]
fn a_dry_run_lists_the_batches_and_touches_nothing() {
    let mut world = World::zoned(&["a", "b"], 4);
    world.register("roll", &[Mode::Polled]).job.scope = Scope::Set;
    let policy = json!({"dryRun": true, "maxInFlight": 2, "canary": {"soak": "5m"}});
    let task = world.submit(&["flush", "roll"], policy);
    world.annotate(task, SKIP, "a-3");
    world.finish();
    let report = "\
dry run, nothing was done; nothing blocks it now
job flush runs flush on 7 pods
  1. a-0 (zone a), then a soak of 5m
  2. a-1, a-2 (zone a)
  3. b-0, b-1 (zone b)
  4. b-2, b-3 (zone b)
job roll runs roll on one StatefulSet at a time; gates and brakes apply only between sets
  1. b";
    world.assert_ended(task, Reason::DryRun, report);
    assert_eq!((world.effects.len(), world.claim_writes), (0, 0));
}

#[test]
fn a_dry_run_names_every_blocker_and_waits_for_none() {
    let mut world = World::new(3);
    world.submit_and_run(&["flush"], json!({}), secs(1));
    world.command("restart").gate = Verdict::Closed("no quorum".to_owned());
    world.set_ready("db-2", false);
    world.change(|cluster| cluster.frozen = Some("incident".to_owned()));
    let window = json!({"start": "22:00", "end": "04:00", "timeZone": "UTC"});
    let task = world.submit(&["restart"], json!({"dryRun": true, "windows": [window]}));
    world.run_for(secs(1));
    for blocker in [
        "it would wait for PodTask t0",
        "frozen=incident",
        "window opens at 2026-01-05T22:00:00Z",
        "the gate holds db-0: no quorum",
        "maxUnavailable is 1",
        "db-2 is not Ready",
    ] {
        world.assert_ended(task, Reason::DryRun, blocker);
    }
}

#[test]
fn a_dry_run_of_bad_input_fails_as_the_real_one_would() {
    let mut world = World::new(1);
    let task = world.submit_and_finish(&["flsuh"], json!({"dryRun": true}));
    world.assert_ended(task, Reason::InvalidSpec, "jobs[0].command");
}

#[test]
fn a_task_that_is_edited_to_be_dry_after_its_start_keeps_its_checks() {
    let mut world = World::of(&[("log", Kind::DaemonSet)], 2);
    world.submit_and_run(&["restart"], json!({}), secs(1));
    world.taint("log-1", true);
    world.set_policy(0, json!({"dryRun": true}));
    world.finish_as(0, Reason::Succeeded, "1 succeeded, 1 skipped");
}
