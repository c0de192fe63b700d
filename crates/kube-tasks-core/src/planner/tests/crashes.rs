use super::prelude::*;

/// Runs `check` after a fault at each write of a clean run in turn.
fn sweep(build: impl Fn() -> World, check: impl Fn(&World)) {
    let mut clean = build();
    clean.finish();
    for write in 0..clean.writes {
        for fault in [Fault::Refuse, Fault::CrashBefore, Fault::CrashAfter] {
            let mut world = build();
            world.faults = std::iter::repeat_n(None, write).chain([Some(fault)]).collect();
            world.finish();
            check(&world);
        }
    }
}

const SHAPES: [&[Mode]; 4] = [
    &[Mode::Polled],
    &[Mode::Blocking],
    &[Mode::Restart],
    &[Mode::Blocking, Mode::Restart, Mode::Polled],
];

fn running(steps: &[Mode], adjust: impl Fn(&mut Command)) -> World {
    let mut world = World::new(2);
    adjust(world.register("work", steps));
    world.submit(&["work"], json!({}));
    world
}

#[test]
fn work_that_can_be_looked_up_runs_exactly_once_whatever_write_fails() {
    for steps in SHAPES {
        sweep(
            || running(steps, |command| command.recoverable = true),
            |world| {
                world.assert_ended(0, Reason::Succeeded, "2 succeeded");
                assert_eq!(world.touched().len(), 2 * steps.len());
            },
        );
    }
}

#[test]
fn repeatable_work_always_succeeds_whatever_write_fails() {
    for steps in SHAPES {
        sweep(
            || running(steps, |command| _ = command.repeatable()),
            |world| world.assert_ended(0, Reason::Succeeded, "2 succeeded"),
        );
    }
}

#[test]
fn other_work_succeeds_or_is_unknown_and_never_runs_twice() {
    for steps in SHAPES {
        sweep(
            || running(steps, |_| {}),
            |world| {
                assert!(world.touched().len() <= 2 * steps.len());
                if world.phase(0) != Phase::Succeeded {
                    world.assert_ended(0, Reason::OutcomeUnknown, "1 unknown");
                }
            },
        );
    }
}

#[test]
fn a_repeat_after_a_crash_has_the_same_key_and_spends_no_retry() {
    let mut world = World::new(1);
    world.register("compact", &[Mode::Blocking]).repeatable();
    let task = world.submit_and_run(&["compact"], json!({"retries": 0}), secs(5));
    world.crash();
    world.finish();
    let keys: Vec<_> = world.work().map(|effect| &effect.key).collect();
    assert_eq!(keys, [keys[0]; 2]);
    world.assert_ended(task, Reason::Succeeded, "");
}

#[test]
fn work_that_keeps_crashing_the_operator_is_given_up() {
    let mut world = World::new(1);
    world.register("compact", &[Mode::Blocking]).repeatable();
    let task = world.submit(&["compact"], json!({"retries": 0}));
    for _ in 0..30 {
        world.run_for(secs(5));
        world.crash();
    }
    assert_eq!(world.touched().len(), 6);
    world.assert_ended(task, Reason::WorkFailed, "the operator stopped during the attempt");
}

fn unknown_on_the_first_pod() -> World {
    let mut world = World::new(2);
    world.command("flush").on("db-0", &[Outcome::LoseReply]);
    world.submit_and_run(&["flush"], json!({"stopAfterFailures": 0}), mins(60));
    world
}

#[test]
fn an_unknown_outcome_holds_the_task_and_its_target_until_the_deadline() {
    let mut world = unknown_on_the_first_pod();
    let next = world.submit_and_run(&["restart"], json!({}), mins(22 * 60));
    assert_eq!((world.phase(0), world.touched()), (Phase::Blocked, vec!["db-0"]));
    world.assert_waits(0, Reason::OutcomeUnknown, "db-0 is unknown: connection reset");
    world.assert_waits(next, Reason::Queued, "t0");
    world.finish_as(0, Reason::OutcomeUnknown, "work may still be running on db-0");
}

#[test]
fn a_person_settles_an_unknown_outcome() {
    for (word, touched, reason) in [
        ("db-0=succeeded", &["db-0", "db-1"][..], Reason::Succeeded),
        ("db-0=failed", &["db-0", "db-1"], Reason::WorkFailed),
        ("db-0=retry", &["db-0", "db-0", "db-1"], Reason::Succeeded),
    ] {
        let mut world = unknown_on_the_first_pod();
        world.annotate(0, RESOLVE, word);
        world.finish();
        assert_eq!(world.touched(), touched);
        world.assert_ended(0, reason, "");
        assert!(world.tasks[0].annotations.is_empty());
    }
}

#[test]
fn one_word_settles_one_doubt_even_if_the_annotation_stays() {
    let mut world = unknown_on_the_first_pod();
    world.command("flush").on("db-0", &[Outcome::LoseReply]);
    world.refused = Some(Write::Metadata);
    world.annotate(0, RESOLVE, "db-0=retry");
    world.run_for(secs(20));
    world.crash();
    world.run_for(secs(20));
    assert_eq!((world.phase(0), world.touched()), (Phase::Blocked, vec!["db-0", "db-0"]));
}

#[test]
fn a_word_on_a_pod_that_is_not_in_doubt_changes_nothing() {
    let mut world = unknown_on_the_first_pod();
    world.annotate(0, RESOLVE, "db-1=succeeded");
    world.run_for(mins(1));
    assert_eq!(world.status(0).counts.unwrap().succeeded, 0);
    assert!(world.tasks[0].notices.iter().any(|notice| notice.reason == "ResolutionIgnored"));
}

#[test]
fn a_handle_that_cannot_be_stored_starts_no_second_copy() {
    for (repeatable, reason) in [(false, Reason::OutcomeUnknown), (true, Reason::WorkFailed)] {
        let mut world = World::new(1);
        let flush = world.command("flush");
        (flush.handle_bytes, flush.job.steps[0].repeatable) = (1000, repeatable);
        let task = world.submit_and_finish(&["flush"], json!({}));
        world.assert_ended(task, reason, "handle is over 256 bytes");
        assert_eq!(world.touched(), ["db-0"]);
    }
}

#[test]
fn restarts_in_doubt_do_not_wait_for_each_other_under_a_lowered_budget() {
    for (tasks, width) in [(1, 2), (2, 1)] {
        let mut world = World::new(2);
        world.command("restart").repeatable();
        let policy = |most| json!({"concurrencyPolicy": "Allow", "maxInFlight": width, "maxUnavailable": most});
        world.register("other", &[Mode::Restart]).repeatable().only = Some(vec!["db-1".to_owned()]);
        for command in &["restart", "other"][..tasks] {
            world.submit(&[command], policy(2));
        }
        world.run_until(|world| world.touched().len() == 2);
        world.crash();
        (0..tasks).for_each(|task| world.set_policy(task, policy(1)));
        world.finish();
        (0..tasks).for_each(|task| world.assert_ended(task, Reason::Succeeded, ""));
    }
}

#[test]
fn output_is_not_whole_if_its_step_is_left_without_being_seen_to_end() {
    let ends = [
        (RESOLVE, "db-0=succeeded", true),
        (RESOLVE, "db-0=failed", true),
        (CANCEL, "abandon", true),
        (RESOLVE, "db-0=retry", false),
    ];
    for (key, value, is_lost) in ends {
        for (keeps_output, is_deleted) in [(true, false), (true, true), (false, false)] {
            let mut world = World::new(1);
            world.command("flush").on("db-0", &[Outcome::Hang]);
            let task = world.submit(&["flush"], json!({"timeouts": {"attempt": "1m"}}));
            world.tasks[task].state.keeps_output = keeps_output;
            world.run_for(secs(5));
            if is_deleted {
                world.recreate_pod("db-0");
            }
            world.run_for(mins(5));
            world.annotate(task, key, value);
            world.finish();
            let gap = crate::conditions::find(&world.status(task).conditions, "OutputTruncated");
            let expected = (is_lost && keeps_output).then_some("Lost");
            assert_eq!(gap.map(|it| &*it.reason), expected, "{value} {keeps_output} {is_deleted}");
        }
    }
}

#[test]
fn output_is_not_whole_if_the_retry_of_an_unseen_step_never_starts() {
    let gaps = [(SKIP, "db-0"), (CANCEL, "true")].map(|(key, value)| {
        let mut world = World::new(2);
        world.command("flush").on("db-0", &[Outcome::Hang]);
        let task = world.submit(&["flush"], json!({"timeouts": {"attempt": "1m"}}));
        world.tasks[task].state.keeps_output = true;
        world.run_for(mins(5));
        world.assert_waits(task, Reason::OutcomeUnknown, "db-0");
        world.annotate(task, PAUSED, "true");
        world.annotate(task, RESOLVE, "db-0=retry");
        world.run_for(secs(5));
        world.annotate(task, key, value);
        world.run_for(secs(5));
        world.unannotate(task, PAUSED);
        world.finish();
        assert_eq!(world.work().filter(|it| it.subject == "db-0").count(), 1);
        let gap = crate::conditions::find(&world.status(task).conditions, "OutputTruncated");
        (world.phase(task), gap.map(|it| it.reason.clone()))
    });
    let lost = || Some("Lost".to_owned());
    assert_eq!(gaps, [(Phase::Succeeded, lost()), (Phase::Cancelled, lost())]);
}
