use super::prelude::*;

fn left(world: &World) -> Vec<&str> {
    world.left().map(|left| left.pod.as_str()).collect()
}

/// The first task has drained db-0 and given up the undrain. `restart` is for db-1.
fn left_drained() -> World {
    let mut world = World::new(2);
    let cycle = world.register("cycle", &[Mode::Drain]).cleans_up(Role::Finally, Mode::Blocking);
    cycle.on("db-0 cleanup", &[Outcome::Fail; 99]);
    world.command("restart").only = Some(vec!["db-1".to_owned()]);
    world.submit_and_finish(&["cycle"], json!({}));
    world.assert_ended(0, Reason::CleanupFailed, "kubectl task put-back db-0");
    world.command("cycle").script.clear();
    world
}

#[test]
fn a_pod_that_is_left_out_holds_disruptive_work_until_a_person_puts_it_back() {
    let mut world = left_drained();
    world.delete(0);
    let harmless = world.submit_and_finish(&["flush"], json!({}));
    world.assert_ended(harmless, Reason::Succeeded, "2 succeeded");
    let next = world.submit_to(1, &["restart"], json!({}));
    world.recreate_pod("db-0");
    world.run_for(mins(90));
    world.assert_waits(next, Reason::PodLeftOut, "PodTask t0 has left db-0 out of service");
    world.assert_waits(next, Reason::PodLeftOut, "kubectl task put-back db-0 -n default");
    world.undrain("db-0");
    world.put_back("db-0");
    world.finish_as(next, Reason::Succeeded, "1 succeeded");
}

#[test]
fn only_work_that_undoes_something_cures_a_pod_that_is_left_drained() {
    for (cleanup, is_cured) in
        [(None, false), (Some(Role::OnFailure), false), (Some(Role::Finally), true)]
    {
        let mut world = left_drained();
        let cure = world.register("cure", &[Mode::Restart]);
        cure.only = Some(vec!["db-0".to_owned()]);
        cleanup.into_iter().for_each(|role| _ = cure.cleans_up(role, Mode::Blocking));
        let task = world.submit_and_finish(&["cure"], json!({}));
        world.assert_ended(task, Reason::Succeeded, "");
        assert_eq!(left(&world).is_empty(), is_cured, "{cleanup:?}");
    }
}

#[test]
fn a_repair_takes_the_pod_that_is_left_out_first() {
    let mut world = left_drained();
    let cycle = world.command("cycle");
    (cycle.job.repair, cycle.descending) = (true, true);
    let before = world.touched().len();
    world.submit_and_finish(&["cycle"], json!({}));
    assert_eq!(world.touched()[before..], ["db-0", "db-0", "db-1", "db-1"]);
}

#[test]
fn the_record_of_a_pod_that_is_gone_for_good_is_dropped() {
    let mut world = left_drained();
    world.scale("db", 0);
    world.command("restart").job.scope = Scope::Target;
    world.submit_and_finish(&["restart"], json!({}));
    assert_eq!((world.phase(1), left(&world)), (Phase::Succeeded, vec![]));
}

#[test]
fn the_record_of_a_pod_that_was_late_lapses_unless_its_task_had_a_gate() {
    for (gate, lapses) in [(Verdict::Ungated, true), (Verdict::Open, false)] {
        let mut world = World::new(2);
        world.change(|cluster| cluster.readiness = Readiness::Lags(secs(20)));
        world.command("restart").on("db-0", &[Outcome::Hang]).repeatable().gate = gate;
        world.submit_and_finish(&["restart"], json!({}));
        world.command("restart").only = Some(vec!["db-1".to_owned()]);
        world.submit_and_run(&["restart"], json!({}), mins(1));
        world.recreate_pod("db-0");
        world.run_for(secs(19));
        assert_eq!((world.touched(), left(&world)), (vec!["db-0"], vec!["db-0"]));
        world.run_for(mins(5));
        assert_eq!((world.phase(1) == Phase::Succeeded, left(&world).is_empty()), (lapses, lapses));
    }
}

#[test]
fn a_pod_that_is_skipped_between_its_drain_and_its_undrain_is_left_out() {
    let mut world = World::new(2);
    let cycle = world.register("cycle", &[Mode::Drain, Mode::Polled, Mode::Polled]);
    cycle.guards(1, "db-0", &[Verdict::Skip("it leads".to_owned())]);
    world.submit_and_run(&["cycle"], json!({}), mins(5));
    world.assert_waits(0, Reason::PodLeftOut, "its work stopped between two steps");
    assert_eq!(world.touched(), ["db-0"]);
}

#[test]
fn work_that_outlasts_its_grace_holds_the_next_task() {
    let mut world = World::new(2);
    world.register("kill", &[Mode::Kill]).on("db-0", &[Outcome::Hang]).repeatable();
    world.command("restart").descending = true;
    world.submit(&["kill"], json!({}));
    world.submit_and_run(&["restart"], json!({}), mins(120));
    world.assert_waits(1, Reason::PodLeftOut, "db-0 out of service, since its work was not seen");
}

#[test]
fn a_repair_takes_a_pod_that_is_down_before_one_that_was_left_out_and_needs_room() {
    let mut world = left_drained();
    world.set_ready("db-1", false);
    world.register("mend", &[Mode::Restart, Mode::Blocking]).job.repair = true;
    let mend = world.submit_and_finish(&["mend"], json!({}));
    let pods = world.work().filter(|it| it.task == mend).map(|it| &*it.subject);
    assert_eq!(Vec::from_iter(pods), ["db-1", "db-1", "db-0", "db-0"]);
}

#[test]
fn a_dry_run_names_a_pod_that_is_left_out_even_if_that_would_go_first() {
    let mut world = left_drained();
    world.command("restart").only = None;
    let plan = world.submit_and_finish(&["restart"], json!({"dryRun": true}));
    world.assert_ended(plan, Reason::DryRun, "PodTask t0 has left db-0 out of service");
}
