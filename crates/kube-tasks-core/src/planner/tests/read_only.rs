use super::prelude::*;

fn with_a_query() -> World {
    let mut world = World::new(3);
    world.register("query", &[Mode::Blocking]).job.read_only = true;
    world
}

#[test]
fn it_passes_a_paused_holder_its_queue_and_a_freeze() {
    let mut world = with_a_query();
    world.submit(&["flush"], json!({}));
    world.submit_and_run(&["restart"], json!({}), secs(5));
    world.annotate(0, PAUSED, "true");
    world.change(|cluster| cluster.frozen = Some("incident".to_owned()));
    let query = world.submit_and_run(&["query"], json!({}), mins(5));
    world.assert_ended(query, Reason::Succeeded, "3 succeeded");

    let mixed = world.submit_and_run(&["query", "flush"], json!({}), mins(5));
    world.assert_waits(mixed, Reason::Frozen, "incident");
    assert_eq!(world.work().filter(|effect| effect.task == mixed).count(), 0);
}

#[test]
fn it_holds_up_no_other_task_and_obeys_its_own_pause() {
    let mut world = with_a_query();
    let query = world.submit_and_run(&["query"], json!({}), secs(5));
    world.annotate(query, PAUSED, "true");
    world.run_for(mins(1));
    let restart = world.submit_and_run(&["restart"], json!({}), mins(30));
    world.assert_ended(restart, Reason::Succeeded, "3 succeeded");
    world.assert_waits(query, Reason::Paused, PAUSED);
    assert!(world.holders().is_empty());
}

#[test]
fn it_goes_on_after_a_failure_unless_the_task_says_otherwise() {
    for (policy, counts) in
        [(json!({}), "2 succeeded, 1 failed"), (json!({"stopAfterFailures": 1}), "2 not started")]
    {
        let mut world = with_a_query();
        world.command("query").on("db-0", &[Outcome::Fail]);
        let task = world.submit(&["query"], policy);
        world.finish_as(task, Reason::WorkFailed, counts);
    }
}

#[test]
fn it_waits_for_no_person_when_an_answer_is_lost() {
    let mut world = with_a_query();
    let query = world.submit_and_run(&["query"], json!({}), secs(5));
    world.submit_and_run(&["restart"], json!({}), mins(30));
    world.assert_ended(query, Reason::WorkFailed, "1 unknown");
}

#[test]
fn it_asks_the_other_pods_after_a_crash_has_lost_an_answer() {
    let mut world = with_a_query();
    world.command("query").recoverable = false;
    let query = world.submit_and_run(&["query"], json!({}), secs(5));
    world.crash();
    world.finish_as(query, Reason::WorkFailed, "2 succeeded, 1 unknown");
}

#[test]
fn it_waits_only_a_moment_for_a_missing_pod_unless_the_task_says_otherwise() {
    let mut world = with_a_query();
    world.put_pod("db-1", None);
    let patient = world.submit(&["query"], json!({"timeouts": {"pod": "5m"}}));
    let query = world.submit_and_run(&["query"], json!({}), mins(1));
    world.assert_ended(query, Reason::WorkFailed, "2 succeeded, 1 failed");
    world.assert_waits(patient, Reason::PodMissing, "db-1");
}

#[test]
fn a_broken_pod_that_cannot_be_asked_for_its_role_holds_no_query() {
    let mut world = with_a_query();
    world.set_ready("db-0", false);
    let command = world.command("query");
    command.job.conditional = true;
    command.guards(0, "db-0", &vec![Verdict::Error("no container".to_owned()); 100]);
    let query = world.submit_and_run(&["query"], json!({}), mins(1));
    world.assert_ended(query, Reason::WorkFailed, "2 succeeded, 1 failed");
}
