use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::PodFilter;
use crate::planner::selection::{self, Candidate};
use crate::planner::{ObservedPod, ObservedSet, ObservedTarget, Pods};

#[test]
fn a_zone_filter_waits_for_a_named_pod_without_a_node_before_it_judges_the_names() {
    let all = [
        Candidate { name: "db-0", zone: "a", has_node: true },
        Candidate { name: "db-1", zone: "", has_node: false },
    ];
    let refusal = |names: [&str; 2]| {
        let filter: PodFilter =
            serde_json::from_value(json!({"names": names, "zones": ["a"]})).unwrap();
        selection::filter(&all, &filter).err().unwrap()
    };
    assert!(refusal(["db-1", "db-2"]).retry);
    assert!(!refusal(["db-0", "db-2"]).retry);
}

#[test]
fn only_a_pod_of_another_revision_shows_a_rollout() {
    let named = |name: &str| ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let (set, data) = (named("db"), json!({"status": {"updateRevision": "new"}}));
    let target = ObservedTarget { kind: "StatefulSet", name: "db", expected: None, rolling: false };
    for (revision, rolling) in [("new", false), ("", false), ("old", true)] {
        let labels = BTreeMap::from([("controller-revision-hash".into(), revision.into())]);
        let metadata = &ObjectMeta { labels: Some(labels), ..named("db-0") };
        let pod = ObservedPod {
            metadata,
            ready_since: None,
            available_at: None,
            ended: false,
            node: None,
        };
        let pods = Pods::new(&target, [pod], &[ObservedSet::read(&set, &data)]);
        assert_eq!(pods.rolling.is_some(), rolling, "{revision:?}");
    }
}
