//! A view that is updated in steps is the one that would have been made anew.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{from_value, json};

use super::*;

const NAMES: [&str; 7] = ["db-01", "db-0", "db-1", "db-2", "db-7", "agent-bcdfg", "other-bcdfg"];

#[derive(Clone, Debug)]
struct Pod {
    metadata: ObjectMeta,
    health: Health,
    selected: bool,
}

/// A name, and what has it from then on.
fn change() -> impl Strategy<Value = (&'static str, Option<Pod>)> {
    let rarely = || prop::bool::weighted(0.15);
    let owner = prop::option::weighted(0.1, select(&["db", "agent", "other"][..]));
    let traits = (0..3u8, prop::option::of(0..2i64), rarely(), rarely(), owner);
    (select(&NAMES[..]), prop::option::weighted(0.8, traits)).prop_map(|(name, traits)| {
        let pod = traits.map(|(life, ready, is_deleted, is_stray, owner)| {
            let stem = name.split('-').next().unwrap();
            let metadata = from_value(json!({
                "name": name, "generateName": format!("{stem}-"), "uid": format!("{name}/{life}"),
                "deletionTimestamp": is_deleted.then_some("2026-01-05T12:00:00Z"),
                "ownerReferences": [{
                    "apiVersion": "apps/v1", "kind": kind(owner.unwrap_or(stem)), "controller": true,
                    "name": owner.unwrap_or(stem), "uid": owner.unwrap_or(stem),
                }],
            }));
            let ready_since = ready.map(|second| Timestamp::from_second(second).unwrap());
            Pod { metadata: metadata.unwrap(), health: Health { ready_since, restarts: 0 }, selected: !is_stray }
        });
        (name, pod)
    })
}

fn kind(workload: &str) -> &'static str {
    if workload == "db" { "StatefulSet" } else { "DaemonSet" }
}

fn target(metadata: &ObjectMeta, replicas: u32) -> ObservedTarget<'_> {
    let workload = |name: &str| {
        let metadata = from_value(json!({"name": name, "uid": name})).unwrap();
        let data = json!({"spec": {"replicas": replicas, "minReadySeconds": 2}});
        Workload::read(kind(name), &metadata, &data, &[]).unwrap()
    };
    let workloads = vec![workload("db"), workload("agent")];
    ObservedTarget {
        name: "all",
        metadata,
        expected: None,
        rolling: false,
        workloads,
        replica_sets: &[],
    }
}

fn observe(pod: &Pod) -> ObservedPod<'_> {
    ObservedPod {
        metadata: &pod.metadata,
        selected: pod.selected,
        health: pod.health,
        min_ready: Some(Duration::ZERO),
        ended: false,
        node: None,
        probe: Probe::default(),
        termination: Duration::ZERO,
        trouble: None,
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_update_gives_what_a_fresh_view_would(changes in prop::collection::vec((change(), select(&[3, 3, 3, 3, 2][..])), 30)) {
        let (metadata, mut all) = (ObjectMeta::default(), BTreeMap::<_, Pod>::new());
        let mut view = Pods::new(target(&metadata, 3), [], None, Timestamp::UNIX_EPOCH);
        for (((name, pod), replicas), second) in changes.into_iter().zip(10..) {
            let (now, target) = (Timestamp::from_second(second).unwrap(), || target(&metadata, replicas));
            all.remove(name);
            all.extend(pod.map(|pod| (name, pod)));
            // Those without the labels come last, and are observed each time.
            let (selected, strays): (Vec<_>, Vec<_>) = all.values().partition(|pod| pod.selected);
            let fresh = Pods::new(target(), selected.iter().chain(&strays).map(|pod| observe(pod)), Some(&view), now);
            let changed = all.get(name).filter(|pod| pod.selected).into_iter().chain(strays);
            view = match view.has_shape_of(&target()) {
                true => view.updated(target(), [name], changed.map(observe), now),
                false => fresh.clone(),
            };
            prop_assert_eq!(&view.by_name, &fresh.by_name);
            prop_assert_eq!(format!("{:?}", view.workloads), format!("{:?}", fresh.workloads));
            prop_assert_eq!(view.census(), fresh.census());
            let mut unavailable = Vec::from_iter(view.unavailable(now).map(|(name, _)| name));
            unavailable.sort_unstable();
            let scanned = fresh.by_name.iter().filter(|(_, pod)| !pod.is_available(now));
            prop_assert_eq!(unavailable, Vec::from_iter(scanned.map(|(name, _)| name)));
        }
    }
}
