use super::prelude::*;

/// db-2 is broken. `restart` waits for it, and `mend` is a repair.
fn broken() -> World {
    let mut world = World::new(3);
    world.set_ready("db-2", false);
    world.register("mend", &[Mode::Restart]).job.repair = true;
    world
}

fn work_of(world: &World) -> Vec<String> {
    world.work().map(|effect| format!("t{} {}", effect.task, effect.subject)).collect()
}

#[test]
fn only_a_repair_passes_a_task_that_waits_for_a_pod_and_that_task_then_goes_on() {
    let mut world = broken();
    world.command("mend").only = Some(vec!["db-2".to_owned()]);
    world.submit(&["restart"], json!({}));
    world.submit_and_run(&["flush"], json!({}), mins(5));
    world.assert_waits(1, Reason::Queued, "t0");
    world.submit_to(1, &["mend"], json!({}));
    world.run_for(secs(5));
    world.assert_waits(0, Reason::Queued, "letting Backup t2 pass");
    world.finish();
    assert_eq!(work_of(&world)[..5], ["t2 db-2", "t0 db-0", "t0 db-1", "t0 db-2", "t1 db-0"]);
}

#[test]
fn a_task_that_has_a_pod_half_way_lets_nothing_pass() {
    let mut world = broken();
    world.set_ready("db-2", true);
    world.register("cycle", &[Mode::Drain, Mode::Restart, Mode::Blocking]);
    world.submit_and_run(&["cycle"], json!({}), secs(5));
    world.set_ready("db-2", false);
    world.submit_and_run(&["mend"], json!({}), mins(5));
    world.assert_waits(1, Reason::Queued, "t0");
    assert_eq!(work_of(&world), ["t0 db-0"]);
}

#[test]
fn two_tasks_that_yield_keep_still_and_their_timeouts_run() {
    let mut world = broken();
    world.command("mend").only = Some(vec!["db-0".to_owned()]);
    world.submit(&["restart"], json!({"timeouts": {"gate": "10m"}}));
    world.submit_and_run(&["mend"], json!({}), mins(1));
    world.run_without_writes(mins(5));
    world.run_for(mins(5));
    world.assert_ended(0, Reason::GateTimeout, "db-2");
}

#[test]
fn a_repair_that_could_share_the_target_passes_the_line_too() {
    let mut world = broken();
    world.submit(&["restart"], json!({"concurrencyPolicy": "Allow"}));
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["mend"], json!({"concurrencyPolicy": "Allow"}), secs(15));
    assert_eq!(work_of(&world), ["t2 db-2"]);
}

#[test]
fn a_task_that_yields_has_no_healthy_pod_in_its_claim() {
    let mut world = World::new(2);
    world.command("restart").gate = Verdict::Closed("no quorum".to_owned());
    world.submit(&["restart"], json!({}));
    let held = |world: &World| {
        let holder = &world.leases.values().next().unwrap().1.holders[0];
        (holder.yields, holder.pods.len())
    };
    world.run_for(secs(5));
    assert_eq!(held(&world), (false, 1));
    world.run_for(mins(1));
    assert_eq!(held(&world), (true, 0));
    world.command("restart").gate = Verdict::Open;
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-1"]);
}

#[test]
fn a_repeat_that_waits_for_a_broken_pod_lets_its_repair_take_that_first() {
    let mut world = World::new(2);
    world.register("mend", &[Mode::Kill, Mode::Restart]).repeatable().job.repair = true;
    world.submit_and_run(&["mend"], json!({}), secs(5));
    world.set_ready("db-1", false);
    world.crash();
    world.finish();
    assert_eq!(world.touched(), ["db-0", "db-1", "db-1", "db-0", "db-0"]);
}

#[test]
fn a_task_that_was_passed_sends_no_cleanup_into_the_repair() {
    let mut world = World::new(1);
    let cycle = world.register("cycle", &[Mode::Drain]).cleans_up(Role::Finally, Mode::Blocking);
    cycle.on("db-0", &[Outcome::Refuse; 99]);
    world.register("mend", &[Mode::Drain, Mode::Restart, Mode::Blocking]).job.repair = true;
    world.submit(&["cycle"], json!({}));
    world.submit(&["mend"], json!({}));
    world.run_until(|world| world.work().count() == 1);
    world.annotate(0, CANCEL, "true");
    world.finish();
    assert_eq!(work_of(&world), ["t1 db-0"; 3]);
    world.assert_ended(0, Reason::Cancelled, "1 not started");
}

#[test]
fn of_two_repeats_that_of_the_broken_pod_goes_first() {
    let mut world = World::new(2);
    world.register("mend", &[Mode::Blocking, Mode::Restart]).repeatable().job.repair = true;
    world.submit_and_run(&["mend"], json!({"maxInFlight": 2}), secs(1));
    world.set_ready("db-1", false);
    world.run_for(secs(1));
    world.crash();
    world.finish();
    assert_eq!(world.touched()[..3], ["db-0", "db-1", "db-1"]);
}

#[test]
fn a_broken_pod_that_has_begun_makes_room_for_one_before_it_in_an_ordered_set() {
    let mut world = World::new(2);
    world.cluster.ordered = true;
    world.set_ready("db-1", false);
    world.register("mend", &[Mode::Blocking, Mode::Restart]).job.repair = true;
    world.submit_and_run(&["mend"], json!({}), secs(1));
    world.set_ready("db-0", false);
    world.finish();
    assert_eq!(world.touched(), ["db-1", "db-0", "db-0", "db-1"]);
}

/// `move` is for db-2 alone.
fn submit_urgent(world: &mut World, operator: usize) -> usize {
    world.register("move", &[Mode::Restart]).only = Some(vec!["db-2".to_owned()]);
    let task = world.submit_to(operator, &["move"], json!({}));
    world.tasks[task].state.is_urgent = true;
    task
}

#[test]
fn an_urgent_task_goes_at_the_next_pod_of_any_operators_task_and_ahead_of_the_line() {
    for operator in 0..2 {
        let mut world = World::new(3);
        world.submit(&["restart"], json!({}));
        world.submit(&["flush"], json!({}));
        world.run_until(|world| world.work().count() == 1);
        submit_urgent(&mut world, operator);
        world.finish();
        assert_eq!(work_of(&world)[..3], ["t0 db-0", "t2 db-2", "t0 db-1"]);
    }
}

#[test]
fn an_urgent_task_passes_one_that_waits_for_a_person() {
    for policy in [json!({"canary": {"approval": true}}), json!({"pauseBetweenPods": "1h"})] {
        let mut world = World::new(3);
        world.submit_and_run(&["restart"], policy, mins(5));
        let urgent = submit_urgent(&mut world, 1);
        world.run_for(mins(5));
        world.assert_ended(urgent, Reason::Succeeded, "");
        assert_eq!(work_of(&world), ["t0 db-0", "t1 db-2"]);
    }
}

#[test]
fn an_urgent_task_that_is_stuck_holds_nothing_up_and_goes_once_it_can() {
    let mut world = World::new(3);
    world.submit(&["restart"], json!({"pauseBetweenPods": "2m"}));
    world.run_until(|world| world.work().count() == 1);
    submit_urgent(&mut world, 0);
    world.command("move").gate = Verdict::Closed("no heir".to_owned());
    world.run_until(|world| world.work().count() == 2);
    world.command("move").gate = Verdict::Open;
    world.finish();
    assert_eq!(work_of(&world), ["t0 db-0", "t0 db-1", "t1 db-2", "t0 db-2"]);
}

#[test]
fn a_task_does_not_begin_a_pod_that_is_held_and_so_lets_its_hand_over_pass() {
    let mut world = World::new(3);
    world.register("both", &[Mode::Blocking, Mode::Restart]);
    world.cluster.held.insert("db-2".to_owned());
    world.submit_and_run(&["both"], json!({}), mins(10));
    world.assert_waits(0, Reason::Refused, "PodDisruptionBudget held holds it");
    let urgent = submit_urgent(&mut world, 1);
    world.run_for(mins(5));
    world.assert_ended(urgent, Reason::Succeeded, "");
    world.cluster.held.clear();
    world.finish();
    assert_eq!(work_of(&world)[4..], ["t1 db-2", "t0 db-2", "t0 db-2"]);
}
