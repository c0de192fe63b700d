use super::*;

#[test]
fn a_sequence_keeps_the_limits_of_every_step() {
    let step = || crate::Restart::new().work();
    let strict = || step().max_in_flight(1).stop_on_failure().retry(RetryPolicy::never());
    let slow = || step().max_in_flight(5).attempt_timeout(Duration::from_hours(4));
    for work in [step().then(slow()).then(strict()), strict().then(slow()).then(step())] {
        let plan = work.plan().unwrap();
        assert_eq!((plan.max_in_flight, plan.stop_on_failure), (Some(1), true));
        assert_eq!(
            (plan.attempt_timeout_ms, plan.retry),
            (Some(4 * 3_600_000), RetryPolicy::never())
        );
    }
    let hasty = step().attempt_timeout(Duration::from_secs(1));
    let plan = hasty.then(step()).plan().unwrap();
    let own: Vec<_> = plan.steps.iter().map(|step| step.attempt_timeout_ms).collect();
    assert_eq!((plan.attempt_timeout_ms, own), (None, vec![Some(1000), None]));
}

#[test]
fn a_sequence_is_marked_disruptive_up_to_its_restart() {
    let call = || Work::per_pod(|_, _| async { Ok(()) });
    let around = call().then(crate::Restart::new().work()).then(call()).disruptive();
    let impacts = |work: Work| work.steps().map(|step| step.impact).collect::<Vec<_>>();
    assert_eq!(impacts(around), [Impact::Disrupts, Impact::Restarts, Impact::Harmless]);
    assert_eq!(impacts(call().then(call()).disruptive()), [Impact::Disrupts; 2]);
}

#[test]
fn cleanup_undoes_the_last_preparation_first() {
    let step = |name| Work::per_pod(|_, _| async { Ok(()) }).named(name);
    let inner = step("stop").on_failure(step("repair")).finally(step("start"));
    let work = step("drain").finally(step("undrain")).then(inner).finally(step("report"));
    let names: Vec<_> = work.plan().unwrap().steps.into_iter().map(|step| step.name).collect();
    assert_eq!(names, ["drain", "stop", "repair", "start", "undrain", "report"]);
    let slow = step("undrain").attempt_timeout(Duration::from_secs(9));
    let plan = step("drain").finally(slow).plan().unwrap();
    assert_eq!((plan.attempt_timeout_ms, plan.steps[1].attempt_timeout_ms), (None, Some(9000)));
    let error = step("drain").finally(crate::Restart::new().work()).plan().unwrap_err();
    assert!(error.to_string().starts_with("cleanup cannot be disruptive"));
}
