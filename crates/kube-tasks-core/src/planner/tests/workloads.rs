use jiff::SignedDuration;

use super::prelude::*;

fn done(world: &World) -> u32 {
    world.status(0).counts.unwrap().succeeded
}

/// Two restarts are under way, and only the test brings their successors.
fn two_restarts(kind: Kind) -> World {
    let mut world = World::of(&[("web", kind), ("webapi", Kind::Deployment(1))], 3);
    let restart = world.command("restart");
    restart.only = Some(["web-bbbbb", "web-bbbbc"].map(str::to_owned).into());
    restart.takes = secs(1);
    world.change(|cluster| cluster.boot = mins(30));
    world.submit_and_run(&["restart"], json!({"maxInFlight": 2, "maxUnavailable": 2}), mins(1));
    assert_eq!((world.touched().len(), done(&world)), (2, 0));
    world
}

#[test]
fn every_kind_is_restarted_whatever_the_clocks_say() {
    for kind in [Kind::StatefulSet, Kind::Deployment(0), Kind::Deployment(1), Kind::DaemonSet] {
        for skew in [-180, 0, 180].map(SignedDuration::from_secs) {
            let mut world = World::of(&[("db", kind)], 3);
            world.change(|it| (it.skew, it.min_ready, it.boot) = (skew, secs(8), secs(12)));
            world.start_operators();
            let began = world.now;
            world.submit(&["restart"], json!({}));
            world.run_until(World::is_done);
            world.assert_ended(0, Reason::Succeeded, "3 succeeded");
            let cluster = &world.cluster;
            assert!(cluster.wanted().all(|place| cluster.is_up(&place, world.now)));
            assert!(cluster.pods.values().all(|pod| pod.created > began), "{kind:?}, {skew}");
        }
    }
}

#[test]
fn a_deployments_successor_ends_the_oldest_restart_and_a_daemon_that_of_its_node() {
    for (kind, waiting) in [(Kind::Deployment(2), "web-bbbbc"), (Kind::DaemonSet, "web-bbbbb")] {
        let mut world = two_restarts(kind);
        world.set_ready("web-1", true);
        world.run_for(mins(1));
        assert_eq!((done(&world), world.pod_status(0, waiting).state), (1, PodState::Running));
        world.set_ready("web-0", true);
        world.run_for(mins(1));
        world.assert_ended(0, Reason::Succeeded, "2 succeeded");
    }
}

#[test]
fn no_pod_of_another_workload_and_none_that_was_there_before_is_a_successor() {
    for kind in [Kind::Deployment(2), Kind::DaemonSet] {
        let mut world = two_restarts(kind);
        world.recreate_pod("webapi-0");
        world.set_ready("webapi-0", true);
        world.set_ready("web-2", false);
        world.set_ready("web-2", true);
        world.run_for(mins(5));
        assert_eq!(done(&world), 0);
    }
}

#[test]
fn a_restart_does_not_wait_for_a_pod_that_was_missing_before() {
    let mut world = World::of(&[("web", Kind::Deployment(2))], 3);
    world.delete_pod("web-2");
    world.submit_and_finish(&["restart"], json!({"maxUnavailable": 2}));
    world.assert_ended(0, Reason::Succeeded, "2 succeeded");
}

#[test]
fn a_workload_that_has_shrunk_owes_no_successor() {
    for kind in [Kind::StatefulSet, Kind::Deployment(1), Kind::DaemonSet] {
        let mut world = World::of(&[("web", kind)], 2);
        world.command("restart").descending = true;
        world.submit_and_run(&["restart"], json!({}), secs(5));
        world.scale("web", 1);
        world.finish_as(0, Reason::Succeeded, "1 succeeded, 1 skipped");
    }
}

#[test]
fn a_deployment_that_lets_no_pod_be_down_always_has_one_that_serves() {
    let mut world = World::of(&[("web", Kind::Deployment(0))], 1);
    world.change(|cluster| (cluster.readiness, cluster.boot) = (Readiness::Unprobed, secs(25)));
    world.submit(&["restart"], json!({}));
    for second in 0..120 {
        world.run_for(secs(1));
        assert!(world.cluster.is_up("web-0", world.now), "no pod serves after {second}s");
    }
    world.assert_ended(0, Reason::Succeeded, "1 succeeded");
    assert_eq!((world.cluster.pods.len(), world.cluster.uid_of("web-bbbbb")), (1, None));
}

#[test]
fn a_nodes_clock_does_not_settle_a_successor_for_an_operator_that_has_just_started() {
    let mut world = World::of(&[("web", Kind::Deployment(0))], 1);
    let behind = SignedDuration::from_mins(-3);
    world.change(|it| (it.readiness, it.boot, it.skew) = (Readiness::Unprobed, secs(25), behind));
    world.start_operators();
    world.submit_and_run(&["restart"], json!({}), secs(12));
    world.crash();
    world.run_for(secs(25));
    assert_eq!(world.cluster.pods.len(), 2);
}

#[test]
fn the_next_task_waits_for_the_unprobed_successor_of_a_restart_that_was_abandoned() {
    let mut world = World::of(&[("web", Kind::Deployment(1))], 2);
    world.change(|cluster| (cluster.readiness, cluster.boot) = (Readiness::Unprobed, secs(25)));
    (0..2).for_each(|_| _ = world.submit(&["restart"], json!({})));
    world.run_for(secs(5));
    world.annotate(0, CANCEL, "abandon");
    world.run_for(secs(30));
    assert_eq!(world.touched().len(), 1);
    world.finish();
    assert_eq!((world.phase(1), world.left().count()), (Phase::Succeeded, 0));
}

#[test]
fn a_restart_is_refused_if_old_and_new_pods_must_not_overlap() {
    let mut world = World::of(&[("web", Kind::Recreate)], 2);
    world.submit_and_finish(&["restart"], json!({}));
    world.assert_ended(0, Reason::InvalidSpec, "Deployment web has the strategy Recreate");
}

#[test]
fn a_daemon_that_its_node_would_not_take_again_is_left_alone_and_named() {
    let mut world = World::of(&[("log", Kind::DaemonSet)], 3);
    world.taint("log-1", true);
    world.submit_and_finish(&["restart"], json!({}));
    world.assert_ended(0, Reason::Succeeded, "2 succeeded, 1 skipped; not covered: log-bbbbc");
    assert!(world.cluster.is_up("log-1", world.now));
}

#[test]
fn a_workload_that_has_lost_every_pod_may_be_down_in_another_zone() {
    let mut world = World::of(&[("db", Kind::StatefulSet), ("web", Kind::Deployment(1))], 1);
    world.delete_pod("web-0");
    world.submit_and_run(&["restart"], json!({"maxUnavailable": 2}), mins(1));
    world.assert_waits(0, Reason::PodsUnavailable, "a missing pod may be of another zone");
}

#[test]
fn the_repair_of_a_deployment_with_no_ready_pod_waits_for_each_successor() {
    let mut world = World::of(&[("web", Kind::Deployment(2))], 3);
    ["web-0", "web-1", "web-2"].iter().for_each(|pod| world.set_ready(pod, false));
    world.command("restart").job.repair = true;
    world.submit_and_finish(&["restart"], json!({"maxInFlight": 2, "maxUnavailable": 2}));
    world.assert_ended(0, Reason::Succeeded, "3 succeeded");
}

#[test]
fn a_task_on_one_workload_keeps_to_the_budget_of_a_wider_one_beside_it() {
    let mut world = World::of(&[("a", Kind::StatefulSet), ("b", Kind::StatefulSet)], 1);
    world.only[1] = Some("b".to_owned());
    world.cluster.boot = mins(1);
    world.submit_to(0, &["restart"], json!({"concurrencyPolicy": "Allow"}));
    world.run_for(secs(5));
    world.submit_to(1, &["restart"], json!({"concurrencyPolicy": "Allow"}));
    world.run_for(secs(20));
    assert_eq!(world.touched(), ["a-0"]);
    world.finish();
    assert_eq!(world.touched(), ["a-0", "b-0", "b-0"]);
}
