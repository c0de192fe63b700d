use super::prelude::*;

fn why(answer: fn(String) -> Verdict) -> Verdict {
    answer("it leads".to_owned())
}

/// A step down, and then a guarded restart.
fn guarded(pods: u32, answers: &[Verdict]) -> World {
    let mut world = World::new(pods);
    world.register("roll", &[Mode::Blocking, Mode::Restart]).guards(1, "db-0", answers);
    world
}

fn guard_questions(world: &mut World) -> usize {
    world.command("roll").questions.iter().filter(|call| call.question.guard).count()
}

#[test]
fn a_guard_is_asked_again_after_each_refusal_and_can_send_the_pod_back() {
    let mut world = guarded(1, &[Verdict::Open, why(Verdict::StartOver)]);
    world.command("roll").on("db-0", &[Outcome::Succeed, Outcome::Refuse]);
    world.submit_and_finish(&["roll"], json!({}));
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 step 1", "db-0 step 2"]);
    assert_ne!(world.effects[1].key, world.effects[2].key);
    assert_eq!((world.phase(0), guard_questions(&mut world)), (Phase::Succeeded, 3));
}

#[test]
fn a_pod_that_is_sent_back_for_ever_fails() {
    let mut world = guarded(1, &vec![why(Verdict::StartOver); 99]);
    world.submit_and_finish(&["roll"], json!({}));
    world.assert_ended(0, Reason::WorkFailed, "started over 10 times: it leads");
    assert_eq!(world.steps(), ["db-0 step 1"; 11]);
}

#[test]
fn a_guard_that_waits_says_why_and_holds_no_other_pod_that_has_begun() {
    let mut world = guarded(2, &[]);
    world.command("roll").guarded.insert("db-0".to_owned());
    world.submit_and_run(&["roll"], json!({"maxInFlight": 2, "maxUnavailable": 2}), mins(10));
    world.assert_waits(0, Reason::GuardClosed, "db-0 has to wait: it lags");
    assert_eq!(world.steps(), ["db-0 step 1", "db-1 step 1", "db-1 step 2"]);
    world.command("roll").guarded.clear();
    world.finish();
    assert_eq!(world.phase(0), Phase::Succeeded);
}

#[test]
fn a_skip_by_a_guard_or_a_person_pays_the_cleanup_only_of_a_pod_that_has_begun() {
    let mut world = guarded(3, &[Verdict::Open, why(Verdict::Skip)]);
    let roll = world.command("roll").cleans_up(Role::Finally, Mode::Blocking);
    roll.guards(0, "db-1", &[why(Verdict::Skip)]).guards(1, "db-2", &[Verdict::Open]);
    roll.guarded.insert("db-2".to_owned());
    world.submit_and_run(&["roll"], json!({}), mins(10));
    world.annotate(0, SKIP, "db-2");
    world.finish();
    assert_eq!(world.steps(), ["db-0 step 1", "db-0 cleanup 1", "db-2 step 1", "db-2 cleanup 1"]);
    world.assert_ended(0, Reason::Succeeded, "3 skipped; not covered: db-2");
}

#[test]
fn a_guard_is_asked_again_if_the_intent_was_slow_to_store() {
    let mut world = guarded(1, &[Verdict::Open, why(Verdict::Skip)]);
    world.submit(&["roll"], json!({}));
    world.run_until(|world| world.commands["roll"].questions.iter().any(|it| it.question.guard));
    world.faults.extend([Some(Fault::Slow(secs(6))); 3]);
    world.run_for(mins(1));
    assert!(guard_questions(&mut world) > 1);
    assert_eq!(world.steps(), ["db-0 step 1"]);
}

#[test]
fn a_gate_learns_how_far_the_job_is_and_which_attempt_a_crash_cut_short() {
    let mut world = World::new(2);
    world.register("promote", &[Mode::Blocking]).repeatable().gate = Verdict::Open;
    world.submit_and_run(&["promote"], json!({}), secs(15));
    world.crash();
    world.finish();
    let questions = world.command("promote").questions.iter();
    let seen: Vec<_> = questions.map(|call| (call.counts.succeeded, call.resumes)).collect();
    assert_eq!(seen, [(0, false), (1, false), (1, true)]);
}
