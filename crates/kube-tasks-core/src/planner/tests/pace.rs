use proptest::prelude::*;

use super::prelude::*;
use super::simulator::explore;
use crate::time::between;

#[test]
fn fifty_eligible_pods_never_overshoot_a_limit_of_two_under_write_conflicts() {
    let conflicts = prop::collection::vec(prop::option::weighted(0.3, Just(Fault::Refuse)), 400);
    let seconds = prop::collection::vec(1..4_u64, 50);
    explore(1_000, (conflicts, seconds), |(conflicts, seconds)| {
        let mut world = World::new(50);
        world.faults = conflicts.into();
        for (pod, seconds) in seconds.into_iter().enumerate() {
            let takes = Outcome::SucceedAfter(secs(seconds) / 4);
            world.command("flush").on(&format!("db-{pod}"), &[takes]);
        }
        world.submit_and_finish(&["flush"], json!({"maxInFlight": 2}));
        assert_eq!((world.touched().len(), world.peak()), (50, 2));
    });
}

#[test]
fn three_racks_run_one_at_a_time_six_pods_wide_and_a_freed_slot_refills_at_once() {
    let mut world = World::zoned(&["a", "b", "c"], 100);
    world.command("flush").on("a-0", &[Outcome::SucceedAfter(mins(30))]);
    let task = world.submit_and_run(&["flush"], json!({"maxInFlight": 6}), mins(29));
    assert_eq!(world.touched().len(), 100, "the rest of the rack passes its slowest pod");
    world.finish();
    assert_eq!(world.peak(), 6);
    world.assert_ended(task, Reason::Succeeded, "300 succeeded");
}

#[test]
fn pods_of_several_zones_run_together_if_the_policy_says_so() {
    let mut world = World::zoned(&["a", "b"], 2);
    world.submit_and_finish(&["flush"], json!({"maxInFlight": "100%", "zonePolicy": "Across"}));
    assert_eq!(world.peak(), 4);
}

#[test]
fn the_limit_can_be_changed_during_the_run_but_not_beyond_that_of_the_command() {
    let mut world = World::new(20);
    world.command("flush").job.max_in_flight = Some(4);
    let task = world.submit_and_run(&["flush"], json!({}), secs(5));
    world.set_policy(task, json!({"maxInFlight": 10}));
    world.run_for(secs(1));
    assert_eq!(world.touched().len(), 4);
    world.set_policy(task, json!({}));
    world.run_for(secs(14));
    assert_eq!(world.touched().len(), 5);
}

#[test]
fn retries_obey_a_policy_that_was_tightened_while_they_rested() {
    for tighter in [json!({"zonePolicy": "Across"}), json!({"maxInFlight": 2})] {
        let mut world = World::zoned(&["a", "b"], 1);
        world.command("flush").on("a-0", &[Outcome::Flake]).on("b-0", &[Outcome::Flake]);
        let policy = json!({"maxInFlight": 2, "zonePolicy": "Across", "retryDelay": "1m"});
        let task = world.submit_and_run(&["flush"], policy, secs(30));
        world.set_policy(task, tighter);
        world.finish();
        let work: Vec<_> = world.work().collect();
        assert!(work[2].ends <= work[3].started);
    }
}

#[test]
fn the_pause_between_pods_survives_a_restart_and_does_not_follow_the_last() {
    let mut world = World::new(2);
    world.register("compact", &[Mode::Blocking]);
    let task = world.submit_and_run(&["compact"], json!({"pauseBetweenPods": "5m"}), mins(3));
    world.assert_waits(task, Reason::PauseBetweenPods, "5m");
    world.crash();
    world.run_for(mins(2) + secs(21));
    world.assert_ended(task, Reason::Succeeded, "");
    let work: Vec<_> = world.work().collect();
    assert_eq!(between(work[0].ends, work[1].started).as_secs(), 300);
}

#[test]
fn a_closing_window_lets_its_pod_finish_and_status_gives_the_next_opening() {
    let mut world = World::new(300);
    // 120 pods start within six hours, and the last of them ends after those.
    world.register("compact", &[Mode::Blocking]).takes = secs(181);
    let window = json!({"start": "22:00", "end": "04:00", "timeZone": "Europe/Berlin"});
    let task = world.submit_and_run(&["compact"], json!({"windows": [window]}), mins(60));
    world.assert_waits(task, Reason::OutsideWindow, "opens at 2026-01-05T21:00:00Z");
    world.run_for(mins(23 * 60));
    world.assert_waits(task, Reason::OutsideWindow, "opens at 2026-01-06T21:00:00Z");
    assert_eq!(world.status(task).progress.as_deref(), Some("120/300"));
    let until = world.status(task).waiting.clone().unwrap().until.unwrap().0;
    world.finish();
    assert_eq!(world.work().nth(120).unwrap().started, until);
    world.assert_ended(task, Reason::Succeeded, "300 succeeded");
}
