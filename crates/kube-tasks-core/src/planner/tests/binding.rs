use super::prelude::*;

#[test]
fn a_pod_that_is_replaced_between_two_steps_starts_over_or_fails() {
    for repeatable in [true, false] {
        let mut world = World::new(1);
        let backup = world.register("backup", &[Mode::Polled, Mode::Polled]);
        backup.job.steps[0].repeatable = repeatable;
        backup.guards(1, "db-0", &[]).guarded.insert("db-0".to_owned());
        world.submit_and_run(&["backup"], json!({}), secs(15));
        world.recreate_pod("db-0");
        world.command("backup").guarded.clear();
        world.finish();
        if repeatable {
            assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 1", "db-0 step 2"]);
        } else {
            assert_eq!(world.steps(), ["db-0 step 1"]);
            world.assert_ended(0, Reason::WorkFailed, "the pod was replaced between two steps");
        }
    }
}

#[test]
fn cleanup_follows_a_pod_that_its_drain_has_taken_out_of_the_selector() {
    for kind in [Kind::StatefulSet, Kind::Deployment(1)] {
        let mut world = World::of(&[("db", kind)], 2);
        world.register("cycle", &[Mode::Drain]).cleans_up(Role::Finally, Mode::Polled).unlabels =
            true;
        world.submit_and_finish(&["cycle"], json!({}));
        world.assert_ended(0, Reason::Succeeded, "2 succeeded");
        assert!(world.cluster.drained.is_empty() && world.left().next().is_none());
    }
}

#[test]
fn a_canary_that_is_replaced_during_its_soak_proves_nothing() {
    for kind in [Kind::StatefulSet, Kind::Deployment(1)] {
        let mut world = World::of(&[("db", kind)], 3);
        world.submit_and_run(&["restart"], json!({"canary": {"soak": "10m"}}), mins(5));
        world.evict("db-0");
        world.finish_as(0, Reason::CanaryLost, "did not outlast its soak");
        assert_eq!(world.touched().len(), 1);
    }
}

#[test]
fn a_workload_that_is_created_again_is_not_the_one_that_was_planned() {
    let mut world = World::zoned(&["a", "b"], 1);
    world.submit_and_run(&["restart"], json!({}), secs(5));
    world.annotate(0, PAUSED, "true");
    world.run_for(mins(1));
    world.change(|cluster| cluster.sets.get_mut("b").unwrap().incarnation += 1);
    world.unannotate(0, PAUSED);
    world.finish_as(0, Reason::TargetGone, "StatefulSet b was deleted");
    assert_eq!(world.touched(), ["a-0"]);
}

#[test]
fn targets_that_share_a_workload_exclude_each_other_or_share_its_budget() {
    for (concurrency, turns) in [("Forbid", Some(2)), ("Allow", None)] {
        let mut world = World::zoned(&["a", "b"], 2);
        world.only[1] = Some("b".to_owned());
        world.start_operators();
        world.lag = secs(1);
        world.command("restart").descending = true;
        for operator in [0, 1] {
            world.submit_to(operator, &["restart"], json!({"concurrencyPolicy": concurrency}));
        }
        world.finish();
        let own: Vec<_> = world.work().filter(|effect| effect.subject.starts_with('b')).collect();
        assert!(own.len() == 4 && own.windows(2).all(|pair| pair[0].ends <= pair[1].started));
        assert!(turns.is_none_or(|turns| world.turns().len() == turns));
    }
}
