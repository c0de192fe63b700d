use super::prelude::*;

/// Three shards, each a StatefulSet of two pods.
fn sharded() -> World {
    World::zoned(&["a", "b", "c"], 2)
}

fn gated(only: Option<&[&str]>) -> World {
    let mut world = sharded();
    world.command("restart").gate = Verdict::Open;
    world.command("restart").only = only.map(|pods| pods.iter().map(|&pod| pod.into()).collect());
    world
}

fn policy(in_flight: usize) -> Value {
    json!({"shardLabel": "set", "maxInFlight": in_flight, "zonePolicy": "Across"})
}

fn touched(world: &World) -> Vec<&str> {
    let mut pods = world.touched();
    pods.sort_unstable();
    pods
}

#[test]
fn shards_go_in_parallel_up_to_the_limit_and_each_keeps_its_budget() {
    for (in_flight, peak) in [(1, 1), (2, 2), (6, 3)] {
        let mut world = sharded();
        let task = world.submit(&["restart"], policy(in_flight));
        world.finish_as(task, Reason::Succeeded, "6 succeeded");
        assert_eq!(world.peak(), peak);
    }
}

#[test]
fn a_shard_that_is_sick_holds_only_itself() {
    for (gated, sick) in [(false, "a-0"), (false, "a-1"), (true, "a-1"), (false, "b-1")] {
        let mut world = sharded();
        let restart = world.command("restart");
        restart.needs_health = gated;
        restart.gate = if gated { Verdict::Open } else { Verdict::Ungated };
        world.set_ready(sick, false);
        let task = world.submit_and_run(&["restart"], policy(1), mins(5));
        assert!(
            world.touched().len() == 4 && world.touched().iter().all(|pod| pod[..1] != sick[..1])
        );
        let shard = world.status(task).shards.iter().find(|shard| shard.name == sick[..1]).unwrap();
        assert!(shard.message.as_ref().unwrap().contains(sick), "{shard:?}");
        world.set_ready(sick, true);
        world.finish_as(task, Reason::Succeeded, "6 succeeded");
    }
}

#[test]
fn a_pod_outside_the_job_counts_for_its_own_shard() {
    let mut world = sharded();
    world.command("restart").only = Some(vec!["a-0".to_owned(), "b-0".to_owned()]);
    world.set_ready("a-1", false);
    let task = world.submit_and_run(&["restart"], policy(1), mins(5));
    assert_eq!(world.touched(), ["b-0"]);
    world.assert_waits(
        task,
        Reason::PodsUnavailable,
        "maxUnavailable is 1 in shard a, and down are a-1",
    );
}

#[test]
fn a_pod_whose_gate_stays_closed_keeps_its_place_so_that_a_bad_revision_does_not_spread() {
    for only in [None, Some(&["a-0", "b-0"][..])] {
        let mut world = gated(only);
        let task = world.submit_and_run(&["restart"], policy(1), secs(3));
        world.command("restart").closed_shard = Some("a");
        world.run_for(mins(30));
        assert_eq!(world.touched(), ["a-0"]);
        world.assert_waits(task, Reason::GateClosed, "it lags");
        world.command("restart").closed_shard = None;
        world.finish_as(task, Reason::Succeeded, "");
    }
}

#[test]
fn one_shards_open_gate_proves_no_pod_of_another() {
    let mut world = gated(Some(&["a-0", "b-0", "b-1"]));
    let task = world.submit_and_run(&["restart"], policy(2), secs(3));
    world.command("restart").closed_shard = Some("a");
    world.finish_as(task, Reason::GateTimeout, "has left a-0 out of service");
    assert_eq!(touched(&world), ["a-0", "b-0", "b-1"]);
}

#[test]
fn the_soak_watches_the_gate_of_the_canarys_shard() {
    let mut world = gated(Some(&["a-0", "b-0"]));
    let mut policy = policy(3);
    policy["canary"] = json!({"soak": "10m"});
    let task = world.submit_and_run(&["restart"], policy, mins(5));
    world.command("restart").closed_shard = Some("a");
    world.run_for(mins(30));
    assert_eq!(world.touched(), ["a-0"]);
    world.command("restart").closed_shard = None;
    world.finish_as(task, Reason::Succeeded, "2 succeeded");
}

#[test]
fn a_pod_goes_last_within_its_shard() {
    let mut world = sharded();
    let flush = world.command("flush");
    (flush.job.live_order, flush.leader) = (true, Some("a-1".to_owned()));
    flush.on("b-1", &[Outcome::SucceedAfter(mins(30))]);
    world.submit_and_run(&["flush"], policy(6), mins(5));
    let started = |pod| world.work().find(|effect| effect.subject == pod).unwrap();
    assert!(started("a-0").ends <= started("a-1").started);
}

#[test]
fn each_shard_gets_one_pod_and_a_failure_costs_the_others_nothing() {
    let mut world = sharded();
    let flush = world.command("flush");
    flush.job.one_pod = true;
    flush.on("a-0", &[Outcome::Fail]).on("b-0", &[Outcome::Skip]);
    flush.on("c-0", &[Outcome::Skip]).on("c-1", &[Outcome::Skip]);
    let task = world.submit(&["flush"], policy(1));
    world.finish_as(task, Reason::WorkFailed, "1 succeeded, 2 failed");
    assert_eq!(world.touched(), ["a-0", "b-0", "b-1", "c-0", "c-1"]);
    let shards = &world.status(task).shards;
    assert_eq!(shards.iter().map(|it| it.counts.succeeded).collect::<Vec<_>>(), [0, 1, 0]);
    assert!(shards[2].message.as_ref().unwrap().contains("every pod of shard c was skipped"));
}

#[test]
fn a_task_without_shards_that_shares_the_target_keeps_its_limit_on_all_of_it() {
    let mut world = sharded();
    world.register("other", &[Mode::Restart]).only = Some(vec!["a-0".to_owned()]);
    world.command("restart").only = Some(["b-0", "c-0"].map(str::to_owned).into());
    world.submit_and_run(&["other"], json!({"concurrencyPolicy": "Allow"}), secs(2));
    let mut policy = policy(3);
    policy["concurrencyPolicy"] = json!("Allow");
    world.submit_and_run(&["restart"], policy, secs(5));
    assert_eq!(world.touched(), ["a-0"]);
}

#[test]
fn a_dry_run_shows_the_shards_side_by_side_and_a_pod_without_the_label_is_refused() {
    let (mut world, mut policy) = (sharded(), policy(2));
    policy["dryRun"] = json!(true);
    let task = world.submit(&["restart"], policy);
    world.finish_as(task, Reason::DryRun, "1. a-0, b-0\n  2. a-1, b-1\n  3. c-0\n  4. c-1");
    let task = world.submit(&["restart"], json!({"shardLabel": "typo"}));
    world.finish_as(task, Reason::InvalidSpec, "has no label typo");
    assert!(world.effects.is_empty());
}

#[test]
fn a_shard_whose_pods_are_all_deferred_does_not_hold_the_soak() {
    let mut world = sharded();
    let restart = world.command("restart");
    (restart.job.live_order, restart.deferred) = (true, ["a-0", "a-1"].map(str::to_owned).into());
    let mut policy = policy(1);
    policy["canary"] = json!({"soak": "1m"});
    let task = world.submit_and_run(&["restart"], policy, mins(10));
    assert_eq!(touched(&world), ["b-0", "b-1", "c-0", "c-1"]);
    world.command("restart").deferred.clear();
    world.finish_as(task, Reason::Succeeded, "6 succeeded");
}

#[test]
fn a_run_gives_way_while_a_closed_gate_keeps_every_shard_from_its_turn() {
    let mut world = gated(Some(&["a-0", "b-0"]));
    let task = world.submit_and_run(&["restart"], policy(1), secs(3));
    world.command("restart").closed_shard = Some("a");
    world.run_for(mins(30));
    world.annotate(task, PAUSED, "true");
    world.run_for(secs(5));
    world.assert_waits(task, Reason::Paused, "");
    world.annotate(task, crate::well_known::SUPERSEDED, "true");
    world.finish_as(task, Reason::Superseded, "");
}

#[test]
fn a_pod_that_is_not_ready_is_given_up_only_when_the_other_shards_are_done() {
    for in_flight in [1, 3] {
        let mut world = sharded();
        let restart = world.command("restart");
        restart.on("b-0", &[Outcome::SucceedAfter(mins(12))]);
        world.set_ready("a-0", false);
        let mut policy = policy(in_flight);
        policy["timeouts"] = json!({"attempt": "1h"});
        let task = world.submit(&["restart"], policy);
        world.finish_as(task, Reason::WorkFailed, "a-0: not Ready for 10m");
        assert_eq!(touched(&world), ["b-0", "b-1", "c-0", "c-1"], "{in_flight}");
    }
}

#[test]
fn a_missing_pod_counts_in_every_shard_unless_its_template_names_one() {
    for (label, worked) in [("row", 0), ("set", 2)] {
        let mut world = World::of(&[("a", Kind::Deployment(1)), ("b", Kind::Deployment(1))], 2);
        world.register("drain", &[Mode::Kill]);
        world.delete_pod("a-1");
        world.submit_and_run(
            &["drain"],
            json!({"shardLabel": label, "zonePolicy": "Across"}),
            mins(5),
        );
        assert_eq!(world.touched().len(), worked, "{label}");
    }
}
