//! Whoever can edit a task can edit its ledger.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::prelude::*;
use super::simulator::{explore, scenario};
use crate::ledger::{DecodeError, Ledger};
use crate::planner::{Preflight, Reply, Request, Stored};
use crate::{Recalled, Status, TaskStatus, view};

#[derive(Clone, Debug)]
enum Damage {
    Byte(Index, u8),
    Cut(Index, usize),
    /// Puts another value of the same type in a field, so that the result often decodes.
    Field(Index, Index),
}

fn damage() -> impl Strategy<Value = Damage> {
    prop_oneof![
        1 => any::<(Index, u8)>().prop_map(|(at, byte)| Damage::Byte(at, byte)),
        1 => (any::<Index>(), 1..40_usize).prop_map(|(at, bytes)| Damage::Cut(at, bytes)),
        10 => any::<(Index, Index)>().prop_map(|(field, value)| Damage::Field(field, value)),
    ]
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

fn substitutes(old: &Value) -> Value {
    match old {
        Value::Bool(old) => json!([!old]),
        Value::Number(_) => json!([0, 1, 2, 5, 200, u32::MAX, u64::MAX]),
        Value::String(old) if old.ends_with('Z') => {
            json!([jiff::Timestamp::MIN, jiff::Timestamp::MAX, "2026-01-05T12:00:00Z"])
        }
        Value::String(old) => match old.as_str() {
            "Before" | "Work" | "After" => json!(["Before", "Work", "After"]),
            "Set" | "Target" => json!(["Pod", "Set", "Target"]),
            names if names.ends_with('}') => json!(["a-{2..0}", "{,é,..}", "c-{7..9}", "a-{0}"]),
            _ => json!(["", "6p", "6s", "6u", "pfpkps", "a"]),
        },
        _ => json!([null]),
    }
}

fn spoil(bytes: &mut Vec<u8>, damage: &Damage) {
    match damage {
        Damage::Byte(at, byte) => *at.get_mut(bytes) = *byte,
        Damage::Cut(at, count) => {
            let at = at.index(bytes.len());
            bytes.drain(at..(at + count).min(bytes.len() - 1));
        }
        Damage::Field(field, value) => {
            let Ok(mut json) = serde_json::from_slice::<Value>(bytes) else { return };
            let mut leaves = leaves(&mut json);
            let field = field.get_mut(&mut leaves);
            **field = value.get(substitutes(field).as_array().unwrap()).clone();
            *bytes = serde_json::to_vec(&json).unwrap();
        }
    }
}

/// Plans without the world's checks, which a forged ledger is free to offend.
fn plan_some_rounds(world: &mut World, task: usize, reports: &[Report]) {
    for report in reports {
        let decision = world.decide(world.tasks[task].operator, world.now);
        let state = &mut world.tasks[task].state;
        for mut step in decision.into_iter().flat_map(|decision| decision.tasks) {
            if step.uid != state.id.uid {
                continue;
            }
            state.commit(&mut step);
            TaskStatus::default().update(&view::progress(state, &step, None, world.now));
            for call in step.calls {
                let reply = match call.request {
                    Request::Preflight { .. } => {
                        Reply::Checked(Preflight::new(Verdict::Open, world.now))
                    }
                    _ => Reply::Attempted(report.clone(), Vec::new()),
                };
                state.memory.deliver(call.id, reply, world.now);
            }
        }
        world.now += secs(4);
    }
}

#[test]
fn a_damaged_ledger_is_refused_or_comes_back_unchanged_and_can_be_planned() {
    let report = select(vec![
        Report::Succeeded,
        Report::Running(crate::Handle::new("h")),
        Report::Failed { message: "no".to_owned(), retry: true },
        Report::NotStarted("no".to_owned()),
        Report::Lost("no".to_owned()),
        Report::Unclear("no".to_owned()),
        Report::TimedOut("no".to_owned()),
        Report::GaveUp("no".to_owned()),
        Report::NotCalled,
    ]);
    let (refused, planned) = (Cell::new(0), Cell::new(0));
    let cases = (scenario(2), vec(vec(damage(), 1..4), 10), vec(report, 12));
    explore(1_000, cases, |(scenario, damages, reports)| {
        let mut world = scenario.play();
        let running = |task: &super::world::Task| task.is_active() && task.state.run().is_some();
        let Some(task) = world.tasks.iter().position(running) else { return };
        let intact = world.ledger(task).encode().unwrap();
        for damages in damages {
            let mut bytes = intact.clone();
            damages.iter().for_each(|damage| spoil(&mut bytes, damage));
            let Ok(ledger) = Ledger::decode(&bytes) else {
                refused.update(|n| n + 1);
                continue;
            };
            assert_eq!(Ledger::decode(&ledger.encode().unwrap()).as_ref(), Ok(&ledger));
            let state = &mut world.tasks[task].state;
            (state.stored, state.memory) = (Stored::Ledger(Box::new(ledger)), Default::default());
            state.recalled = Recalled::Started { sequence: 0 };
            plan_some_rounds(&mut world, task, &reports);
            planned.update(|n| n + 1);
        }
    });
    assert!(refused.get() > 1_000 && planned.get() > 1_000, "{refused:?} {planned:?}");
}

#[test]
fn arbitrary_bytes_are_refused() {
    let start = select(&["", "{\"format\":1,", "{\"format\":1,\"run\":{\"plan\":"][..]);
    explore(5_000, (start, vec(any::<u8>(), 0..100)), |(start, rest)| {
        assert!(Ledger::decode(&[start.as_bytes(), &rest].concat()).is_err());
    });
}

#[test]
fn a_small_ledger_that_claims_a_billion_pods_is_refused() {
    let mut world = World::new(3);
    world.submit_and_run(&["flush"], json!({}), secs(1));
    let intact = String::from_utf8(world.ledger(0).encode().unwrap()).unwrap();
    let many_rosters = format!("\"rosters\":[{}", "[[\"\",[\"p-{1..10000}\"]]],".repeat(4000));
    for (honest, forged) in [
        ("db-{0..2}", "db-{0..999999999}"),
        ("\"3p\"", "\"1000000000p\""),
        ("\"rosters\":[", &many_rosters),
    ] {
        let error = Ledger::decode(intact.replace(honest, forged).as_bytes()).unwrap_err();
        assert!(matches!(&error, DecodeError::Corrupt(why) if why.contains("too many")), "{error}");
    }
}

#[test]
fn a_later_format_is_told_from_corruption_whatever_its_shape() {
    let blank = String::from_utf8(Ledger::blank("uid", 0).encode().unwrap()).unwrap();
    let with_format = |format: u32| blank.replace("\"format\":3", &format!("\"format\":{format}"));
    let huge = json!({"format": 4, "pods": "p".repeat(crate::limits::LEDGER_BYTES)}).to_string();
    for later in [with_format(4), huge] {
        assert_eq!(Ledger::decode(later.as_bytes()), Err(DecodeError::TooNew(4)));
    }
    assert!(matches!(Ledger::decode(with_format(0).as_bytes()), Err(DecodeError::Corrupt(_))));
}
