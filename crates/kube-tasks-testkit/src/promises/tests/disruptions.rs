//! Disruptions against a past that is made up. The pod `db-1` is evicted at second 100.

use kube_tasks_core::ledger::Ledger;
use kube_tasks_core::spec::Amount;

use super::super::workloads::sources;
use super::*;

pub const TARGET: &str = "target";

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub struct Story {
    pub state: State,
    pub eviction: Disruption,
}

impl Story {
    /// A target of three pods that have been Ready since second 0, when the records begin.
    pub fn new(api_version: &str, plural: &str) -> Self {
        let mut this = Self::aimed_at(api_version, plural);
        this.store(0, plural, "db", json!({"metadata": {"uid": TARGET}, "spec": {"replicas": 3}}));
        for name in ["db-0", "db-1", "db-2"] {
            this.pod(0, name, name, true);
        }
        this
    }

    /// A target that has yet to be stored.
    pub fn aimed_at(api_version: &str, plural: &str) -> Self {
        let mut ledger = task(1, "2p", &[], |_| {})["ledger"].take();
        let target = &mut ledger["run"]["plan"]["target"];
        (target["apiVersion"], target["plural"]) = (json!(api_version), json!(plural));
        target["uid"] = json!(TARGET);
        Self::of(&ledger)
    }

    /// In a cluster that is empty.
    pub fn of(ledger: &Value) -> Self {
        let plan = Ledger::decode(ledger.to_string().as_bytes()).unwrap().run.unwrap().plan;
        let mut state = State::default();
        for source in sources(&plan.target) {
            state.world.entry(source).or_default().whole_since = Some(at(0));
        }
        let eviction = Disruption {
            task: "t".to_owned(),
            plan,
            admitted: at(10),
            pod: "db-1".to_owned(),
            pod_uid: "db-1".to_owned(),
            step: 0,
            begun: false,
            repair: false,
            removes: true,
            budget: Some(Amount::Count(1)),
            shard_label: None,
            in_flight: BTreeSet::new(),
            since: earlier_by_the_excuse(100),
            arrived: at(100),
        };
        Self { state, eviction }
    }

    pub fn store(&mut self, second: i64, plural: &str, name: &str, mut object: Value) {
        let exists = !object.is_null();
        object["metadata"]["name"] = json!(name);
        let mut records = self.state.world.iter_mut();
        let (_, record) = records.find(|(source, _)| source.plural == plural).unwrap();
        record.note(&serde_json::from_value(object).unwrap(), exists, at(second));
    }

    pub fn pod(&mut self, second: i64, name: &str, uid: &str, ready: bool) {
        self.store(second, "pods", name, pod(second, uid, ready));
    }

    fn set(&mut self, second: i64, spec: Value, frozen: &str) {
        let metadata = json!({"uid": TARGET, "annotations": {"kube-tasks.io/frozen": frozen}});
        self.store(second, "statefulsets", "db", json!({"metadata": metadata, "spec": spec}));
    }

    /// The same task has evicted `name`.
    pub fn evicted(&mut self, second: i64, name: &str) {
        let (pod, pod_uid, arrived) = (name.to_owned(), name.to_owned(), at(second));
        let since = earlier_by_the_excuse(second);
        let eviction = Disruption { pod, pod_uid, since, arrived, ..self.eviction.clone() };
        self.state.removals.push(eviction);
    }

    pub fn verdict(mut self, plot: impl FnOnce(&mut Self)) -> String {
        plot(&mut self);
        self.state.complaints(&self.eviction, at(100)).join("\n")
    }
}

fn earlier_by_the_excuse(second: i64) -> Timestamp {
    at(second) - EXCUSE
}

pub fn owned_by(kind: &str, uid: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": "db", "uid": uid, "controller": true}])
}

pub fn pod(second: i64, uid: &str, ready: bool) -> Value {
    let status = if ready { "True" } else { "False" };
    let ready =
        json!({"type": "Ready", "status": status, "lastTransitionTime": at(second).to_string()});
    json!({
        "metadata": {"uid": uid, "ownerReferences": owned_by("StatefulSet", TARGET)},
        "status": {"conditions": [ready]},
    })
}

pub fn verdict(plot: impl FnOnce(&mut Story)) -> String {
    Story::new("apps/v1", "statefulsets").verdict(plot)
}

#[track_caller]
pub fn blames(verdict: String, what: &str) {
    assert!(verdict.contains(what) && verdict.lines().count() == 1, "{verdict:?}");
}

#[test]
fn a_pod_is_down_for_any_cause_once_the_operator_must_have_seen_it() {
    let causes: [fn(&mut Story, i64); 5] = [
        |story, second| story.pod(second, "db-2", "db-2", false),
        |story, second| story.store(second, "pods", "db-2", Value::Null),
        |story, second| {
            let mut pod = pod(0, "db-2", true);
            pod["metadata"]["deletionTimestamp"] = json!(at(second).to_string());
            story.store(second, "pods", "db-2", pod);
        },
        |story, second| {
            story.set(1, json!({"replicas": 3, "minReadySeconds": 30}), "false");
            story.pod(second, "db-2", "db-2", true);
        },
        |story, second| story.set(second, json!({"replicas": 4}), "false"),
    ];
    for cause in causes {
        blames(verdict(|story| cause(story, 93)), "1 were down");
        assert_eq!(verdict(|story| cause(story, 95)), "");
    }
}

#[test]
fn a_pod_that_was_up_in_between_or_is_not_wanted_is_not_down() {
    let flapped = verdict(|story| {
        for (second, ready) in [(50, false), (96, true), (97, false)] {
            story.pod(second, "db-2", "db-2", ready);
        }
    });
    assert_eq!(flapped, "");
    let shed = verdict(|story| {
        story.set(50, json!({"replicas": 2, "ordinals": {"start": 1}}), "false");
        story.store(51, "pods", "db-0", Value::Null);
    });
    assert_eq!(shed, "");
}

#[test]
fn an_own_eviction_is_never_excused_until_the_successor_is_available() {
    let restarted = |min_ready: u32, records_begin| {
        verdict(|story| {
            story.set(1, json!({"replicas": 3, "minReadySeconds": min_ready}), "false");
            story.evicted(97, "db-0");
            story.pod(98, "db-0", "successor", true);
            story.state.world.values_mut().for_each(|it| it.whole_since = Some(at(records_begin)));
        })
    };
    for records_begin in [0, 96] {
        blames(restarted(3, records_begin), "db-0");
        assert_eq!(restarted(2, records_begin), "");
    }
    blames(verdict(|story| story.evicted(100, "db-0")), "db-0");
}

#[test]
fn nothing_foreign_is_presumed_of_the_time_before_the_records() {
    let unseen = verdict(|story| {
        story.pod(50, "db-2", "db-2", false);
        story.set(50, json!({"replicas": 3}), "audit");
        story.state.world.values_mut().for_each(|record| record.whole_since = Some(at(96)));
    });
    assert_eq!(unseen, "");
}

#[test]
fn the_budget_applies_at_every_step_unless_the_pod_is_down_itself() {
    let later_step = |budget, ready| {
        verdict(|story| {
            (story.eviction.step, story.eviction.budget) = (1, Some(budget));
            story.pod(50, "db-2", "db-2", false);
            story.pod(60, "db-1", "db-1", ready);
        })
    };
    blames(later_step(Amount::Count(1), true), "db-2");
    blames(later_step(Amount::Percent(66), true), "db-2");
    assert_eq!(later_step(Amount::Percent(67), true), "");
    assert_eq!(later_step(Amount::Count(1), false), "");
}

#[test]
fn an_ordered_set_needs_the_lower_ordinals() {
    let with_down = |name: &str, own| {
        verdict(|story| {
            story.eviction.budget = Some(Amount::Count(2));
            story.eviction.in_flight.extend(Option::from(name.to_owned()).filter(|_| own));
            story.set(1, json!({"replicas": 3, "podManagementPolicy": "OrderedReady"}), "false");
            story.pod(50, name, name, false);
        })
    };
    blames(with_down("db-0", false), "OrderedReady");
    assert_eq!([with_down("db-0", true), with_down("db-2", false)], ["", ""]);
}

#[test]
fn a_freeze_counts_from_when_it_was_stored_and_lets_a_sequence_finish() {
    let frozen = |second, step| {
        verdict(|story| {
            (story.eviction.step, story.eviction.begun) = (step, step > 0);
            story.set(second, json!({"replicas": 3}), "audit");
        })
    };
    blames(frozen(93, 0), "frozen");
    assert_eq!([frozen(95, 0), frozen(93, 1)], ["", ""]);
}

#[test]
fn other_workloads_are_short_of_the_pods_that_they_lack() {
    let daemons = |wanted: u32| {
        let status = json!({"desiredNumberScheduled": wanted});
        let set = json!({"metadata": {"uid": TARGET}, "status": status});
        Story::new("apps/v1", "daemonsets").verdict(|it| it.store(1, "daemonsets", "db", set))
    };
    blames(daemons(4), "1 were down");
    assert_eq!(daemons(3), "");

    let deployment = |pods: &[(&str, bool)]| {
        Story::new("apps/v1", "deployments").verdict(|story| {
            let set = json!({"metadata": {"uid": "set", "ownerReferences": owned_by("Deployment", TARGET)}});
            story.store(1, "pods", "db-2", Value::Null);
            story.store(1, "replicasets", "db", set);
            for &(name, ready) in [("db-0", true), ("db-1", true)].iter().chain(pods) {
                let mut pod = pod(1, name, ready);
                pod["metadata"]["ownerReferences"] = owned_by("ReplicaSet", "set");
                story.store(1, "pods", name, pod);
            }
        })
    };
    blames(deployment(&[]), "1 were down");
    blames(deployment(&[("db-x", false)]), "db-x");
    assert_eq!(deployment(&[("db-x", false), ("db-y", true)]), "");
}

#[test]
fn a_custom_target_has_the_pods_that_its_task_names() {
    let without = |name| {
        Story::new("example.com/v1", "fleets").verdict(|story| {
            story.set(1, json!({"replicas": 3}), "false");
            story.store(50, "pods", name, Value::Null);
        })
    };
    blames(without("db-0"), "db-0");
    assert_eq!(without("db-2"), "");
}

#[test]
fn only_the_pods_of_its_own_shard_count_against_a_pod() {
    let with_db_2_gone_from = |shard: &'static str| {
        verdict(|story| {
            story.eviction.shard_label = Some("shard".to_owned());
            for (name, shard) in [("db-0", "b"), ("db-1", "a"), ("db-2", shard)] {
                let mut pod = pod(0, name, true);
                pod["metadata"]["labels"] = json!({"shard": shard});
                story.store(1, "pods", name, pod);
            }
            story.store(50, "pods", "db-2", Value::Null);
        })
    };
    blames(with_db_2_gone_from("a"), "1 were down");
    assert_eq!(with_db_2_gone_from("b"), "");
}
