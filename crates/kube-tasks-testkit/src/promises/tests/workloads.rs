//! Each workload's own rules, and what the node knows, in the past of [`Story`].

use kube_tasks_core::selector;
use kube_tasks_core::spec::Amount;

use super::disruptions::{Story, TARGET, at, blames, owned_by, pod, verdict};
use super::*;
use crate::node::{Outage, Server};

/// Makes these labels the ledger's target.
pub fn select(ledger: &mut Value, labels: &str) {
    ledger["format"] = json!(2);
    let target = &mut ledger["run"]["plan"]["target"];
    target["apiVersion"] = json!(format!("{}/v1", selector::GROUP));
    (target["kind"], target["plural"]) = (json!(selector::KIND), json!("selectors"));
    (target["name"], target["uid"]) = (json!(labels), json!(labels));
}

impl Story {
    fn selecting() -> Self {
        let mut ledger = task(1, "2p", &[], |_| {})["ledger"].take();
        select(&mut ledger, "tier=data");
        Self::of(&ledger)
    }

    /// With one ReplicaSet, and `pods` Ready pods such as `db-0`.
    fn deployment(&mut self, name: &str, replicas: u8, pods: u8, max_unavailable: Value) {
        let uid = if name == "db" { TARGET } else { name };
        let spec = json!({
            "replicas": replicas,
            "strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": max_unavailable}},
            "template": {"metadata": {"labels": {"tier": "data"}}},
        });
        self.store(1, "deployments", name, json!({"metadata": {"uid": uid}, "spec": spec}));
        let set =
            json!({"uid": format!("{name}-set"), "ownerReferences": owned_by("Deployment", uid)});
        self.store(1, "replicasets", name, json!({"metadata": set}));
        (0..pods).for_each(|n| self.replica(1, name, &format!("{name}-{n}")));
    }

    fn replica(&mut self, second: i64, of: &str, name: &str) {
        let mut pod = pod(second, name, true);
        pod["metadata"]["ownerReferences"] = owned_by("ReplicaSet", &format!("{of}-set"));
        pod["metadata"]["ownerReferences"][0]["name"] = json!(of);
        self.store(second, "pods", name, pod);
    }

    /// The pod with this UID does not serve between these seconds.
    fn outage(&mut self, uid: &str, started: i64, (from, until): (i64, i64), lag: Option<u64>) {
        let outages = vec![Outage { from: at(from), until: at(until) }];
        let (started, lag) = (at(started), lag.map(Duration::from_secs));
        self.state.servers.start(uid, Server { started, lag, outages, crash: None });
    }

    /// Some task's disruptive call was under way on `db-0` at second 90.
    fn called(&mut self) {
        self.state.check_task(&task(1, "2p", &[0], |_| {}));
        let promises = Promises(Arc::new(Mutex::new(std::mem::take(&mut self.state))));
        drop(promises.effect(&key(0)));
        self.state = std::mem::take(&mut lock(&promises.0));
        let receipt = &mut self.state.tasks.get_mut(UID).unwrap().receipts[0];
        (receipt.disrupts, receipt.time) = (true, at(89)..at(91));
    }
}

#[test]
fn a_pod_that_a_call_took_out_is_down_until_it_serves_and_no_other_outage_shows_before_its_probe() {
    let with = |outage, lag| {
        verdict(|story| {
            story.called();
            story.outage("db-0", 0, outage, lag);
        })
    };
    blames(with((90, 101), Some(30)), "db-0");
    blames(with((90, 101), None), "db-0");
    assert_eq!(with((90, 99), Some(30)), "", "it is back");
    assert_eq!(with((92, 101), Some(30)), "", "it has another cause");
    assert_eq!(with((90, 101), Some(5)), "", "its node is late");
}

#[test]
fn nothing_is_lost_with_a_pod_that_does_not_serve() {
    let harmless = verdict(|story| {
        story.pod(50, "db-2", "db-2", false);
        story.outage("db-1", 0, (99, 200), None);
    });
    assert_eq!(harmless, "");
}

#[test]
fn a_start_up_counts_only_after_a_tasks_own_removal() {
    let starting = |own: bool| {
        verdict(|story| {
            own.then(|| story.evicted(60, "db-0"));
            story.pod(61, "db-0", "successor", true);
            story.outage("successor", 61, (61, 120), None);
        })
    };
    blames(starting(true), "db-0");
    assert_eq!(starting(false), "");
}

#[test]
fn a_node_whose_clock_is_ahead_keeps_no_pod_down() {
    assert_eq!(verdict(|story| story.store(50, "pods", "db-2", pod(230, "db-2", true))), "");
}

#[test]
fn a_deployment_that_lets_no_pod_be_down_gets_its_new_pod_first() {
    let restart = |replicas, max_unavailable: Value, plot: fn(&mut Story)| {
        Story::aimed_at("apps/v1", "deployments").verdict(|story| {
            story.deployment("db", replicas, replicas, max_unavailable);
            plot(story);
        })
    };
    fn surge(story: &mut Story) {
        let mut old = pod(1, "db-1", true);
        old["metadata"]["ownerReferences"] = owned_by("Deployment", TARGET);
        story.store(97, "pods", "db-1", old);
        story.replica(98, "db", "db-new");
    }
    blames(restart(3, json!("25%"), |_| {}), "lets none be down");
    blames(restart(4, json!(0), |_| {}), "lets none be down");
    blames(
        restart(2, json!(0), |story| story.store(100, "pods", "db-1", Value::Null)),
        "lets none",
    );
    assert_eq!([restart(4, json!("25%"), |_| {}), restart(2, json!(1), |_| {})], ["", ""]);
    assert_eq!(restart(2, json!("25%"), surge), "");
    let too_late = restart(2, json!("25%"), |story| {
        story.replica(100, "db", "db-new");
        story.outage("db-new", 101, (101, 101), None);
    });
    blames(too_late, "lets none be down");
    let too_soon = restart(2, json!("25%"), |story| {
        surge(story);
        story.outage("db-new", 98, (98, 110), None);
    });
    blames(too_soon, "lets none be down");
}

#[test]
fn a_selector_adds_up_what_each_workload_lacks() {
    let with = |db: (u8, u8), web: (u8, u8), budget| {
        Story::selecting().verdict(|story| {
            story.eviction.budget = Some(Amount::Count(budget));
            story.deployment("db", db.0, db.1, json!(1));
            story.deployment("web", web.0, web.1, json!(1));
        })
    };
    blames(with((3, 2), (2, 3), 1), "1 were down");
    blames(with((3, 2), (2, 1), 2), "2 were down");
    assert_eq!([with((2, 2), (2, 3), 1), with((2, 3), (2, 1), 1)], ["", ""]);
}

#[test]
fn a_selector_answers_for_other_targets_removals_and_for_each_workloads_freeze() {
    let with = |plot: fn(&mut Story)| {
        Story::selecting().verdict(|story| {
            story.deployment("db", 2, 2, json!(1));
            story.deployment("web", 2, 2, json!(1));
            plot(story);
        })
    };
    let other_target = with(|story| {
        story.evicted(100, "web-0");
        story.state.removals[0].plan = Story::new("apps/v1", "deployments").eviction.plan;
    });
    blames(other_target, "web-0");
    fn frozen(story: &mut Story, created: i64) {
        let annotations = json!({"kube-tasks.io/frozen": "audit"});
        let metadata =
            json!({"annotations": annotations, "creationTimestamp": at(created).to_string()});
        let spec = json!({"template": {"metadata": {"labels": {"tier": "data"}}}});
        story.store(50, "statefulsets", "log", json!({"metadata": metadata, "spec": spec}));
    }
    blames(with(|story| frozen(story, 5)), "frozen");
    assert_eq!(with(|story| frozen(story, 50)), "", "it came after the admission");
}

#[test]
fn a_daemon_stays_on_a_node_that_would_not_take_it_again() {
    let tainted = |second, tolerations: Value| {
        Story::new("apps/v1", "daemonsets").verdict(|story| {
            let mut daemon = pod(0, "db-1", true);
            daemon["metadata"]["ownerReferences"] = owned_by("DaemonSet", TARGET);
            daemon["spec"] = json!({"nodeName": "n", "tolerations": tolerations});
            story.store(1, "pods", "db-1", daemon);
            story.store(1, "nodes", "n", json!({}));
            let taints = json!([{"key": "busy", "effect": "NoSchedule"}]);
            story.store(second, "nodes", "n", json!({"spec": {"taints": taints}}));
        })
    };
    blames(tainted(93, json!([])), "taint");
    assert_eq!([tainted(95, json!([])), tainted(93, json!([{"operator": "Exists"}]))], ["", ""]);
}
