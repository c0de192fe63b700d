//! Ledgers as users have stored them. The files are never edited, and must open in every release.

use serde_json::{Value, json};

use super::{Cause, Disruption, Ending, FORMAT, Goal, Impact, Ledger, Role, Stage};
use crate::Reason;
use crate::claim::Left;

fn read(file: &str) -> String {
    let path = format!("{}/src/ledger/golden/{file}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// Whether `new` has all that `old` has.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, it)| keeps(&new[key], it)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// Opens a ledger of an older format, and checks that the migration has lost nothing.
fn migrate(file: &str) -> Ledger {
    let ledger = Ledger::decode(read(file).as_bytes()).unwrap();
    let mut old: Value = serde_json::from_str(&read(file)).unwrap();
    old["format"] = FORMAT.into();
    let jobs = old.pointer_mut("/run/plan/jobs").and_then(Value::as_array_mut);
    // These two have moved into the steps.
    for (index, old) in jobs.into_iter().flatten().filter_map(Value::as_object_mut).enumerate() {
        let (job, _) = ledger.run.as_ref().unwrap().plan.job(index).unwrap();
        let repeatable: Vec<_> = (0..job.work_steps()).map(|it| job.is_repeatable(it)).collect();
        assert_eq!(old.remove("repeatable").unwrap(), json!(repeatable));
        assert_eq!(old.remove("disruptive").unwrap_or(false.into()), job.is_disruptive());
    }
    assert!(keeps(&json!(ledger), &old), "{file} became {}", json!(ledger));
    assert_eq!(Ledger::decode(&ledger.encode().unwrap()).as_ref(), Ok(&ledger));
    ledger
}

#[test]
fn format_1_opens_with_nothing_lost() {
    for name in ["queued", "refused", "running", "succeeded"] {
        migrate(&format!("1/{name}.json"));
    }
    for reason in read("1/reasons.txt").lines() {
        assert_eq!(serde_json::from_value::<Reason>(json!(reason)).unwrap().to_string(), reason);
    }
}

#[test]
fn format_1_keeps_its_meaning() {
    let run = Ledger::decode(read("1/running.json").as_bytes()).unwrap().run.unwrap();
    let (job, roster) = run.plan.job(run.job()).unwrap();
    let pods: Vec<_> = roster.members().iter().map(|pod| &*pod.name).collect();
    assert_eq!(pods[5..], ["db-a-5", "db-a-7", "db-b-2", "db-b-0", "db-b-1", "standby"]);
    let endings = [Ending::Succeeded, Ending::Failed, Ending::Skipped, Ending::Unknown].map(Some);
    assert_eq!((&*job.name, &run.states.as_slice()[1..5]), ("upgrade", &endings[..]));
    assert!(
        matches!(&run.slots[&6].stage, Stage::Running { handle, .. } if handle.id() == "job-17")
    );
    // It did not say which step disrupts or whether there is a gate, so the worst is assumed.
    assert_eq!((job.impact(0), run.gated), (Impact::Replaces, true));
    assert_eq!(run.slots[&6].disruption, Some(Disruption::InPlace));
    // What a ledger leaves out has a meaning too.
    let (plain, _) = run.plan.job(0).unwrap();
    assert_eq!((plain.attempt_timeout().as_secs(), plain.retry.retries()), (3600, 3));
}

#[test]
fn format_2_opens_with_nothing_lost_and_keeps_its_meaning() {
    let open = |name| migrate(&format!("2/{name}.json"));
    assert_eq!(open("waiting").succeeded_before, ["t1".to_owned()].into());
    assert_eq!(open("owing").run.unwrap().owed, [2].into());

    let run = open("cleaning").run.unwrap();
    let ((job, _), slot) = (run.plan.job(0).unwrap(), &run.slots[&2]);
    let end = slot.work_end.as_ref().unwrap();
    assert_eq!((end.ending, slot.rewinds), (Some(Ending::Failed), 1));
    assert_eq!(
        (job.steps[slot.step].role, job.next_cleanup(slot.step, end.ending, slot.reached)),
        (Role::OnFailure, Some(3))
    );
    assert_eq!(run.values.get(&job.values[0], Some("db-2")), Some(r#""12""#));
    assert!(job.live_order && job.one_pod && job.approval && job.steps[1].guarded);
    for reason in read("2/reasons.txt").lines() {
        assert_eq!(serde_json::from_value::<Reason>(json!(reason)).unwrap().to_string(), reason);
    }
}

#[test]
fn format_2_opens_with_work_on_a_selector_that_reads_back_as_several_members() {
    for (name, ending) in [
        ("pending", None),
        ("succeeded", Some(Ending::Succeeded)),
        ("failed", Some(Ending::Failed)),
        ("running", None),
    ] {
        let old = read(&format!("2/split-{name}.json"));
        let run = Ledger::decode(old.as_bytes()).unwrap().run.unwrap();
        assert_eq!((run.finished[0].succeeded, run.states.as_slice()), (1, &[ending][..]));
        assert_eq!(run.pod_name(1, 0), Some("selected-pods"));
        assert_eq!(run.slots.contains_key(&0), name == "running");
    }
}

#[test]
fn format_3_opens_with_nothing_lost_and_keeps_its_meaning() {
    let open = |name| {
        let stored = read(&format!("3/{name}.json"));
        let ledger = Ledger::decode(stored.as_bytes()).unwrap();
        assert_eq!(json!(ledger), serde_json::from_str::<Value>(&stored).unwrap());
        ledger.run.unwrap()
    };
    let run = open("settling");
    let ((job, _), slot) = (run.plan.job(0).unwrap(), &run.slots[&1]);
    assert_eq!(
        [0, 1, 2].map(|step| job.impact(step)),
        [Impact::Disrupts, Impact::Restarts, Impact::Harmless]
    );
    assert!(slot.settles() && slot.disruption == Some(Disruption::Replaced));
    assert_eq!(slot.lineage.as_ref().unwrap().node.as_deref(), Some("log-1"));
    assert_eq!(
        (job.settle_ms, run.soak.canaries.len(), run.plan.workloads.len()),
        (Some(20_000), 1, 2)
    );
    assert!(open("surging").slots[&2].lineage.as_ref().unwrap().new_first);
    assert!(open("gated").out_pods().eq(["web-bbbbb"]));
    assert!(open("left").left_out().eq([("web-bbbbb", Cause::Gate)]));

    let run = open("second-pass");
    let ((pass, _), slot) = (run.plan.job(1).unwrap(), &run.slots[&0]);
    assert_eq!((pass.origin(), &pass.goal), ("roll", &Some(Goal::Revision("7d2f".into()))));
    assert_eq!((&pass.filter, pass.steps[1].executor), (&Some(json!({"zones": ["a"]})), Some(77)));
    assert_eq!([0, slot.reached].map(|it| pass.next_cleanup(1, None, it)), [None, Some(2)]);
    assert_eq!(pass.steps[1].retry.as_ref().unwrap().retries(), 5);
    assert_eq!(run.pod_name(run.missed[0].0, run.missed[0].1), Some("db-2"));
    let run = open("pods-gone");
    assert!(run.lost_pods && run.fell_short && run.plan.job(0).unwrap().0.goal == Some(Goal::Size));
    for reason in read("3/reasons.txt").lines() {
        assert_eq!(serde_json::from_value::<Reason>(json!(reason)).unwrap().to_string(), reason);
    }
}

#[test]
fn the_record_of_a_pod_that_is_left_out_opens_and_one_that_is_damaged_still_holds() {
    let stored = read("3/left-out.json");
    let open = |text: &str| {
        let annotations = [("left.kube-tasks.io/db-0".to_owned(), text.to_owned())].into();
        Left::all_in(&annotations).next().unwrap().1
    };
    assert_eq!(json!(open(&stored)), serde_json::from_str::<Value>(&stored).unwrap());
    assert!(matches!(open("{"), Left { pod, undo: true, lapses: false, .. } if pod == "db-0"));
}
