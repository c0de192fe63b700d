use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::PodFilter;
use crate::planner::Blame;
use crate::planner::selection::{self, Candidate};
use crate::pods::{ObservedPod, ObservedTarget, Pods};
use crate::workload::Workload;

#[test]
fn a_zone_filter_waits_for_a_named_pod_without_a_node_before_it_judges_the_names() {
    let candidate = |name, zone, has_node| Candidate {
        name,
        zone,
        shard: "",
        exists: true,
        has_node,
        is_matched: true,
        is_last: false,
    };
    let all = [candidate("db-0", "a", true), candidate("db-1", "", false)];
    let refusal = |names: [&str; 2]| {
        let filter: PodFilter =
            serde_json::from_value(json!({"names": names, "zones": ["a"]})).unwrap();
        selection::filter(&all, &filter).err().unwrap()
    };
    assert_eq!(refusal(["db-1", "db-2"]).blame, Blame::Moment);
    assert_eq!(refusal(["db-0", "db-2"]).blame, Blame::Cluster);
}

#[test]
fn only_a_pod_of_another_revision_shows_a_rollout() {
    let named = |name: &str| ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let (set, data) = (named("db"), json!({"status": {"updateRevision": "new"}}));
    for (revision, rolling) in [("new", false), ("", false), ("old", true)] {
        let labels = BTreeMap::from([("controller-revision-hash".into(), revision.into())]);
        let metadata = &ObjectMeta { labels: Some(labels), ..named("db-0") };
        let pod = ObservedPod {
            trouble: None,
            metadata,
            selected: true,
            health: Default::default(),
            min_ready: None,
            ended: false,
            node: None,
            probe: Default::default(),
            termination: Default::default(),
        };
        let target = ObservedTarget {
            name: "StatefulSet db",
            metadata: &set,
            expected: None,
            rolling: false,
            workloads: Workload::read("StatefulSet", &set, &data, &[]).into_iter().collect(),
            replica_sets: &[],
        };
        let pods = Pods::new(target, [pod], None, jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(pods.rolling.is_some(), rolling, "{revision:?}");
    }
}
