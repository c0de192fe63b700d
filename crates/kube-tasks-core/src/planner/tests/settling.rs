use super::prelude::*;
use crate::time::between;

/// With the command `kill`, after which a server takes 12 seconds to start.
fn probed(readiness: Readiness) -> World {
    let mut world = World::new(2);
    world.change(|cluster| (cluster.readiness, cluster.boot) = (readiness, secs(12)));
    world.register("kill", &[Mode::Kill]);
    world
}

/// The seconds from the end of the work on the first pod to the start on the second.
fn gap(world: &mut World) -> u64 {
    world.finish_as(0, Reason::Succeeded, "2 succeeded");
    let work: Vec<_> = world.work().collect();
    between(work[0].ends, work[1].started).as_secs()
}

#[test]
fn a_pod_settles_for_as_long_as_its_probe_can_lag_unless_it_is_seen_to_return() {
    for (readiness, command, seconds) in [
        (Readiness::Unprobed, "kill", 30),
        (Readiness::Unprobed, "restart", 30),
        (Readiness::Lags(secs(20)), "kill", 20),
        (Readiness::Lags(secs(8)), "kill", 12),
        (Readiness::Lags(secs(20)), "restart", 12),
    ] {
        let mut world = probed(readiness);
        world.submit(&[command], json!({}));
        assert_eq!(gap(&mut world), seconds, "{command} with {readiness:?}");
    }
}

#[test]
fn the_policy_overrides_the_works_time_to_settle_and_that_overrides_the_probes() {
    for (policy, seconds) in [(json!({}), 15), (json!({"settle": "2m"}), 120)] {
        let mut world = probed(Readiness::Unprobed);
        world.command("kill").job.settle_ms = Some(15_000);
        world.submit(&["kill"], policy);
        assert_eq!(gap(&mut world), seconds);
    }
}

#[test]
fn a_pod_that_falters_while_it_settles_starts_its_time_anew() {
    let mut world = probed(Readiness::Unprobed);
    world.submit_and_run(&["kill"], json!({}), secs(35));
    world.assert_waits(0, Reason::Settling, "db-0 has to stay available for 30s");
    world.crash();
    world.restart_in_place("db-0", true);
    assert_eq!(gap(&mut world), 56);
}

#[test]
fn a_pod_that_waits_for_a_retry_is_still_out() {
    let mut world = probed(Readiness::Unprobed);
    world.command("kill").on("db-0", &[Outcome::Flake]);
    world.submit_and_finish(&["kill"], json!({"maxInFlight": 2}));
    assert_eq!(world.touched(), ["db-0", "db-0", "db-1"]);
}

#[test]
fn the_gate_has_to_open_after_the_last_pod_too() {
    for opens in [true, false] {
        let mut world = World::new(1);
        world.command("restart").gate = Verdict::Open;
        world.submit_and_run(&["restart"], json!({}), secs(5));
        world.command("restart").gate = Verdict::Closed("no quorum".to_owned());
        world.run_for(mins(9));
        world.assert_waits(0, Reason::GateClosed, "has not opened after db-0: no quorum");
        if opens {
            world.command("restart").gate = Verdict::Open;
        }
        world.finish_as(0, if opens { Reason::Succeeded } else { Reason::GateTimeout }, "");
        assert_eq!(world.left().count(), usize::from(!opens));
    }
}
