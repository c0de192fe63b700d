//! The room that admission reserves, apart from the pods in flight.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    End, Goal, JobPlan, Ledger, Member, Part, Plan, Roster, Run, Soak, StepPlan, Stop, TargetId,
    Waiting,
};
use crate::pool::Ticket;
use crate::spec::Invalid;
use crate::{Reason, format, limits};

fn pods() -> Roster {
    Roster::new(vec![Member::new("db-0", "")])
}

fn roll(padding: usize, room: usize) -> Result<Plan, Invalid> {
    let job = JobPlan {
        steps: vec![StepPlan::default()],
        args: [("padding".to_owned(), "p".repeat(padding).into())].into_iter().collect(),
        goal: Some(Goal::Revision(String::new())),
        ..JobPlan::default()
    };
    let target = TargetId { key: Default::default(), uid: String::new() };
    Plan::new(target, Vec::new(), true, vec![(job, pods())], room)
}

#[test]
fn a_run_with_every_field_at_its_longest_fits_the_room_that_admission_reserves() {
    let (time, reason) = (Timestamp::MAX, Reason::PrerequisiteFailed);
    let (plan, message) = (roll(0, usize::MAX).unwrap(), "m".repeat(limits::MESSAGE_BYTES));
    let reserved = plan.worst_case_without_slots();
    let note = super::Note {
        job: limits::JOBS,
        pod: limits::PODS,
        ending: super::Ending::Succeeded,
        attempts: u32::MAX,
        text: "n".repeat(limits::NOTE_BYTES),
        step: Some(limits::STEPS),
    };
    let run = Run {
        part: Part::Before,
        notes: vec![note],
        last_end: Some(time),
        blocked: Some(time),
        soaking: Some(time),
        soak: Soak { canaries: [(limits::PODS, "u".repeat(8))].into(), health: Some(u32::MAX) },
        soaked: true,
        resolved: true,
        stop: Some(Stop { reason, message: message.clone(), interrupted: Some(time) }),
        owed: [limits::PODS].into(),
        gated: true,
        missed: vec![(limits::JOBS, limits::PODS); format::LISTED + 1],
        lost_pods: true,
        gaps: vec![(limits::JOBS, limits::PODS, super::Gap::Lost); format::LISTED + 1],
        fell_short: true,
        ..Run::new(Arc::new(plan), time)
    };
    let ledger = Ledger {
        sequence: u64::MAX,
        writer: "w".repeat(limits::NAME_BYTES),
        contested: true,
        pool: Some(Ticket {
            pool: "p".repeat(limits::LABEL_BYTES),
            number: u32::MAX,
            wanted: false,
        }),
        waiting: Some(Waiting { reason, since: time }),
        run: Some(run),
        end: Some(End { at: time, reason, message }),
        ..Ledger::blank(&"u".repeat(36), u64::MAX)
    };
    let bytes = ledger.encode().unwrap().len();
    assert!(bytes <= reserved, "{bytes} bytes, and {reserved} are reserved");
}

#[test]
fn another_pass_of_a_roll_has_no_more_room_than_the_first() {
    for (room, fits) in [(usize::MAX, true), (30_000, false)] {
        let plan = roll(20_000, room).unwrap();
        let pass = plan.job(0).unwrap().0.next_pass("2");
        assert_eq!(plan.with_pass(0, (pass, pods()), Vec::new()).is_ok(), fits);
    }
}
