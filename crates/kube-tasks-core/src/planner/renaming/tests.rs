use serde_json::json;

use super::*;
use crate::ledger::{Slot, Stage};

const NOW: Timestamp = Timestamp::constant(1000, 0);
const MISSING: Successor = Successor::Missing { behind: None };
/// Two pods of the family `web-`, and one of `web-api-`.
const PLANNED: [&str; 3] = ["web-bbbbb", "web-ccccc", "web-api-bbbbb"];

struct World {
    run: Run,
    pods: Pods,
}

impl World {
    /// `nodes` makes the first two a DaemonSet's.
    fn new(nodes: Option<[&str; 2]>) -> Self {
        let target = json!({"apiVersion": "", "kind": "", "plural": "", "namespace": "", "name": "", "uid": ""});
        let plan = json!({
            "target": target, "exclusive": true, "slots": 9,
            "rosters": [[["", PLANNED.map(|name| format!("{{{name}}}"))]]],
            "jobs": [{"name": "", "command": "", "roster": 0, "repeatable": [false], "renames": true}],
        });
        let run =
            json!({"plan": plan, "started": NOW, "part": "Work", "states": "3p", "slots": {}});
        let generated_prefixes = ["web-", "web-api-"].map(str::to_owned).into();
        let pods = Pods { generated_prefixes, ..Pods::default() };
        let mut world = Self { run: serde_json::from_value(run).unwrap(), pods };
        for (at, name) in PLANNED.into_iter().enumerate() {
            world.add(name, true, nodes.and_then(|nodes| nodes.get(at).copied()));
        }
        world
    }

    fn add(&mut self, name: &str, available: bool, node: Option<&str>) {
        let (available_at, daemon_node) = (available.then_some(NOW), node.map(str::to_owned));
        let pod = PodView { created: Some(NOW), available_at, daemon_node, ..PodView::default() };
        self.pods.by_name.insert(name.to_owned(), pod);
    }

    fn restart(&mut self, position: usize) {
        let (lineage, stage) =
            (lineage(&self.run, &self.pods, position), Stage::Starting { deadline: NOW });
        self.run.slots.insert(position, Slot { lineage, stage, ..Slot::new(NOW) });
        self.pods.by_name.remove(PLANNED[position]);
    }

    fn successor(&self, position: usize) -> Successor {
        successor(&self.run, &self.pods, position, NOW)
    }
}

fn replaced(name: &str) -> Successor {
    Successor::Replaced(name.to_owned())
}

fn awaits(name: &str) -> Successor {
    Successor::Renamed(name.to_owned())
}

#[test]
fn each_successor_that_is_available_ends_the_oldest_restart() {
    let mut world = World::new(None);
    world.restart(0);
    world.restart(1);
    let both = |world: &World| [0, 1].map(|at| world.successor(at));
    assert_eq!(both(&world), [MISSING, MISSING]);
    world.add("web-xxxxx", true, None);
    assert_eq!(both(&world), [replaced("web-xxxxx"), MISSING]);
    world.add("web-zzzzz", false, None);
    assert_eq!(both(&world), [replaced("web-xxxxx"), awaits("web-zzzzz")]);
    world.add("web-zzzzz", true, None);
    assert_eq!(world.successor(1), replaced("web-zzzzz"));
}

#[test]
fn a_daemon_sets_successor_is_the_one_on_its_node() {
    let mut world = World::new(Some(["a", "b"]));
    world.restart(0);
    world.restart(1);
    world.add("web-zzzzz", true, Some("b"));
    assert_eq!([0, 1].map(|at| world.successor(at)), [MISSING, replaced("web-zzzzz")]);
    for node in [None, Some("a")] {
        world.add("web-xxxxx", false, node);
        assert_eq!(world.successor(0), awaits("web-xxxxx"));
    }
}

#[test]
fn no_pod_of_another_family_and_none_that_was_there_before_is_a_successor() {
    let mut world = World::new(None);
    world.add("web-ddddd", true, None);
    world.restart(0);
    world.restart(1);
    world.add("web-api-xxxxx", true, None);
    assert_eq!([0, 1].map(|at| world.successor(at)), [MISSING, MISSING]);
    world.add("web-xxxxx", true, None);
    assert_eq!([0, 1].map(|at| world.successor(at)), [replaced("web-xxxxx"), MISSING]);
}

#[test]
fn a_restart_does_not_wait_for_pods_that_are_none_of_its_business() {
    let mut world = World::new(None);
    world.pods.family_sizes.insert("web-".to_owned(), 9);
    world.pods.by_name.remove(PLANNED[1]);
    world.restart(0);
    world.add("web-xxxxx", true, None);
    world.add("web-zzzzz", false, None);
    assert_eq!(world.successor(0), replaced("web-xxxxx"));
}

#[test]
fn only_a_workload_that_is_known_to_be_whole_owes_no_successor() {
    let mut world = World::new(None);
    world.restart(0);
    world.pods.expected = Some(2);
    assert_eq!(world.successor(0), MISSING);
    world.pods.family_sizes.insert("web-".to_owned(), 1);
    assert!(matches!(world.successor(0), Successor::Never(_)));
    world
        .pods
        .by_name
        .insert(PLANNED[0].to_owned(), PodView { leaving: true, ..PodView::default() });
    assert_eq!(world.successor(0), MISSING);
}

#[test]
fn a_daemon_that_never_had_a_node_is_succeeded_by_one_that_has() {
    let mut world = World::new(None);
    world.restart(0);
    world.add("web-xxxxx", true, Some("a"));
    assert_eq!(world.successor(0), replaced("web-xxxxx"));
}
