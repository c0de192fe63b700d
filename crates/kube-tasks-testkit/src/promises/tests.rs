//! Each check can fail.

mod disruptions;
mod live;
mod workloads;

use serde_json::json;

use super::Promise::*;
use super::*;

const UID: &str = "1f-2e";

/// A running task on `db-0` and `db-1`, which `edit` may change.
fn task(sequence: u64, states: &str, starting: &[u32], edit: impl FnOnce(&mut Value)) -> Value {
    let time = "2026-01-01T00:00:00Z";
    let slot = json!({"since": time, "stage": {"starting": {"deadline": time}}, "attempts": 1});
    let mut ledger: Value = serde_json::from_str(include_str!("ledger.json")).unwrap();
    (ledger["task"], ledger["sequence"], ledger["run"]["states"]) =
        (json!(UID), json!(sequence), json!(states));
    ledger["run"]["slots"] = starting.iter().map(|at| (at.to_string(), slot.clone())).collect();
    let mut task = json!({
        "metadata": {"uid": UID, "name": "t", "namespace": "db", "generation": 1, "resourceVersion": sequence.to_string()},
        "spec": {},
        "status": {"ledgerSequence": sequence},
        "ledger": ledger,
    });
    edit(&mut task);
    task["metadata"]["annotations"]["kube-tasks.io/ledger"] = json!(task["ledger"].to_string());
    task
}

fn broken(story: impl FnOnce(&Promises, &dyn Fn(Value))) -> Vec<Promise> {
    let promises = Promises(Arc::default()).expect_effects();
    lock(&promises.0).namespaces.insert("db".to_owned());
    let store = |task| lock(&promises.0).check_task(&task);
    store(task(1, "2p", &[0], |_| {}));
    story(&promises, &store);
    promises.violations().into_iter().map(|violation| violation.promise).collect()
}

fn key(position: u32) -> String {
    format!("{UID}-0-{position}-0-0")
}

#[test]
fn an_honest_run_passes_and_an_empty_one_does_not() {
    let honest = broken(|promises, store| {
        promises.effect(&key(0)).succeed();
        store(task(2, "sp", &[1], |_| {}));
        drop(promises.effect(&key(1)));
        store(task(3, "sf", &[], |_| {}));
    });
    assert_eq!(honest, []);
    assert!(matches!(Promises(Arc::default()).kept(), Err(Error::NothingChecked)));
}

#[test]
fn effects_are_held_against_the_ledger() {
    assert_eq!(broken(|promises, _| drop(promises.effect(&key(1)))), [IntentBeforeEffect]);
    assert_eq!(broken(|promises, _| drop(promises.effect("other"))), [IntentBeforeEffect]);
    assert_eq!(broken(|_, store| store(task(2, "sp", &[], |_| {}))), [NoInventedSuccess]);
    let failed_in_truth = broken(|promises, store| {
        drop(promises.effect(&key(0)));
        store(task(2, "sp", &[], |_| {}));
    });
    assert_eq!(failed_in_truth, [NoInventedSuccess]);
    let twice = broken(|promises, store| {
        promises.effect(&key(0)).succeed();
        store(task(2, "2p", &[0], |task| {
            task["ledger"]["run"]["slots"]["0"]["attempts"] = json!(2)
        }));
        promises.effect(&key(0)).succeed();
    });
    assert_eq!(twice, [FinishedStaysFinished]);
}

#[test]
fn each_ledger_is_held_against_the_last() {
    let end = json!({"at": "2026-01-01T00:00:00Z", "reason": "InvalidSpec", "message": ""});
    let unknown = json!({"unknown": {"since": "2026-01-01T00:00:00Z"}});
    for (pointer, value, promise) in [
        ("/ledger/run/plan/target/uid", json!("another"), PlanIsFixed),
        ("/ledger/task", json!("another"), IdentityIsTheUid),
        ("/ledger/sequence", json!(0), IdentityIsTheUid),
        ("/ledger/run/slots/0/stage", unknown, NoSilentWaiting),
        ("/ledger/end", end, BadInputFailsAtOnce),
        ("/status", json!({"phase": "Blocked"}), NoSilentWaiting),
        ("/status", json!({"pods": "x".repeat(300_000)}), Bounded),
    ] {
        let edit = |task: &mut Value| {
            task["ledger"]["end"] = Value::Null;
            *task.pointer_mut(pointer).unwrap() = value;
        };
        assert_eq!(broken(|_, store| store(task(2, "2p", &[0], edit))), [promise], "{pointer}");
    }
    let reopened = broken(|_, store| {
        store(task(2, "fp", &[], |_| {}));
        store(task(3, "2p", &[], |_| {}));
    });
    assert_eq!(reopened, [FinishedStaysFinished]);
    assert_eq!(broken(|_, store| store(task(2, "2p", &[0, 1], |_| {}))), [LimitsHold]);
    let rival = |task: &mut Value| {
        (task["metadata"]["uid"], task["ledger"]["task"]) = (json!("r"), json!("r"))
    };
    assert_eq!(broken(|_, store| store(task(1, "2p", &[], rival))), [LimitsHold]);
}

#[test]
fn writes_must_be_conditional_and_stay_at_home() {
    let pod = "/api/v1/namespaces/db/pods/db-0";
    let eviction = format!("{pod}/eviction");
    for (method, path, promise) in [
        ("PATCH", "/apis/example.com/v1/namespaces/db/chores/t", IdentityIsTheUid),
        ("DELETE", pod, IdentityIsTheUid),
        ("POST", &eviction, IdentityIsTheUid),
        ("POST", "/api/v1/namespaces/other/configmaps", LeastPrivilege),
    ] {
        let request = Request::parse(&method.parse().unwrap(), &path.parse().unwrap(), b"{}");
        let written =
            |promises: &Promises| promises.written(&request, &task(1, "2p", &[0], |_| {}));
        assert_eq!(broken(|promises, _| written(promises)), [promise], "{method} {path}");
    }
}

#[test]
fn a_pod_is_not_let_go_without_its_cleanup_unless_it_is_named() {
    let story = |undrains: bool, last: fn(&mut Value)| {
        let promises = Promises(Arc::default()).expect_effects();
        let store = |sequence, states, slots: &[u32], edit: &dyn Fn(&mut Value)| {
            lock(&promises.0).check_task(&task(sequence, states, slots, |task| {
                let steps = json!([{"name": "drain"}, {"name": "undrain", "role": "Finally"}]);
                task["ledger"]["run"]["plan"]["jobs"][0]["steps"] = steps;
                edit(&mut task["ledger"]["run"]);
            }));
        };
        store(1, "2p", &[0], &|_| {});
        drop(promises.effect(&key(0)));
        store(2, "2p", &[0], &|run| {
            let end = json!({"at": run["started"], "ending": "Failed", "step": 0, "attempts": 1});
            (run["slots"]["0"]["step"], run["slots"]["0"]["workEnd"]) = (json!(1), end);
        });
        undrains.then(|| promises.effect(&format!("{UID}-0-0-1-0")).succeed());
        store(3, "fp", &[], &last);
        promises.violations().into_iter().map(|violation| violation.promise).collect::<Vec<_>>()
    };
    assert_eq!(story(true, |_| {}), []);
    assert_eq!(story(false, |run| run["owed"] = json!([0])), []);
    assert_eq!(story(false, |_| {}), [PreparedIsUndone]);
}

#[test]
fn a_pool_is_held_to_its_size_its_waves_and_its_stop() {
    let member = |name: &str, wave: i32, sequence, stage: &str| {
        task(sequence, "2p", &[], |task| {
            for place in ["/metadata/uid", "/ledger/task", "/ledger/run/plan/target/uid"] {
                *task.pointer_mut(place).unwrap() = json!(name);
            }
            task["status"] = Value::Null;
            task["spec"]["pool"] = json!({"name": "fleet", "wave": wave});
            match stage {
                "waits" => task["ledger"]["run"] = Value::Null,
                "runs" => {}
                reason => {
                    let at = &task["ledger"]["run"]["started"];
                    task["ledger"]["end"] = json!({"at": at, "reason": reason, "message": ""});
                }
            }
        })
    };
    let after = |first: &str, wave, resumes: bool| {
        broken(|promises, store| {
            store(member("a", 0, 1, first));
            let metadata = json!({
                "labels": {"kube-tasks.io/pool": "fleet"},
                "annotations": {"kube-tasks.io/pool": r#"{"value": {"resumed": "2026-01-01T00:00:00Z"}}"#},
            });
            resumes.then(|| lock(&promises.0).note_resumption(&json!({"metadata": metadata})));
            store(member("b", wave, 1, "runs"));
        })
    };
    for (first, wave) in [("runs", 0), ("waits", 1), ("WorkFailed", 0)] {
        assert_eq!(after(first, wave, false), [LimitsHold], "{first}");
    }
    assert_eq!(
        [after("waits", 0, false), after("Succeeded", 1, false), after("WorkFailed", 0, true)],
        [[]; 3]
    );
}
