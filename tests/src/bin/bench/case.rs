//! What is measured.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

pub const CLEANUP: &str = "/api/v1/ops/keyspace/cleanup";
pub const FEATURES: &str = "/api/v0/metadata/versions/features";
pub const PORT: &str = "mgmt-api-http";

/// Each two pods of a set share a value of it.
pub const SHARD: &str = "shard";
/// Lets the plugin see a task pod by pod, as it does when the work is real.
pub const PAUSE: &str = "100ms";

pub struct Case {
    pub name: &'static str,
    pub kind: Kind,
    pub targets: usize,
    /// The name and size of each target's racks.
    pub racks: &'static [(&'static str, usize)],
    /// Dealt out to the targets in turn.
    pub tasks: usize,
    pub in_flight: usize,
    /// How long a node takes over its job.
    pub work: Duration,
    /// Tasks that are over before the operator starts.
    pub finished: usize,
    pub job: Job,
    /// How many of those a task has.
    pub jobs: usize,
    pub aim: Aim,
    /// Tasks on the first target whose `after` never comes.
    pub waiting: usize,
    /// Deployments in the same namespace, which no task touches.
    pub unrelated_deployments: usize,
    /// The plugin is measured, and not the operator.
    pub verb: Option<Verb>,
    /// StatefulSets of [`UNRELATED_REPLICAS`] pods in the same namespace, which no task touches.
    pub unrelated_sets: usize,
    /// Each target's one task comes from a schedule, and all have the same tick.
    pub scheduled: bool,
    /// The floor and the other operators run it too.
    pub raced: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    CassandraTask,
    PodTask,
}

/// What a PodTask does to each pod.
#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Call,
    /// The call, behind a gate that asks every pod.
    GatedCall,
    DisruptiveCall,
    Restart,
    /// The call, with one pod put last by its labels.
    LastCall,
    /// A request whose answer is kept, with a pause after each pod.
    Query,
}

/// How a PodTask finds its pods.
#[derive(Clone, Copy, PartialEq)]
pub enum Aim {
    Set,
    /// The set, in shards of two pods.
    Shards,
    /// The set, as a member of one pool.
    Pool,
    /// A selector of its own, which finds the same pods as the other tasks' do.
    Selector,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    List,
    Run,
    Watch,
    Logs,
    LogsOfOne,
    Describe,
}

pub const UNRELATED_REPLICAS: usize = 15;

const RACED: Case = Case {
    name: "",
    kind: Kind::CassandraTask,
    targets: 1,
    racks: &three_racks(100),
    tasks: 1,
    in_flight: 1,
    work: Duration::ZERO,
    finished: 0,
    job: Job::Call,
    unrelated_sets: 0,
    jobs: 1,
    aim: Aim::Set,
    waiting: 0,
    unrelated_deployments: 0,
    verb: None,
    scheduled: false,
    raced: true,
};
const ALONE: Case = Case { racks: &three_racks(1), raced: false, ..RACED };
const LARGE: Case = Case { kind: Kind::PodTask, in_flight: 50, ..ALONE };
const SMALL: Case = Case { kind: Kind::PodTask, racks: &[("r1", 3)], ..ALONE };
const RESTART: Case = Case { job: Job::Restart, ..SMALL };
const DISRUPTIVE: Case = Case { job: Job::DisruptiveCall, ..SMALL };
const SCHEDULED: Case = Case { racks: &[("r1", 1)], scheduled: true, ..SMALL };

const SELECTOR: Case = Case { aim: Aim::Selector, ..SMALL };
const SHARDS: Case = Case { aim: Aim::Shards, in_flight: 10, ..DISRUPTIVE };
const POOL: Case = Case { aim: Aim::Pool, racks: &[("r1", 1)], ..SMALL };
const QUERY_25: Case = Case { job: Job::Query, racks: &[("r1", 25)], ..SMALL };
const QUERY_250: Case = Case { racks: &[("r1", 250)], ..QUERY_25 };

pub const CASES: &[Case] = &[
    Case { name: "serial-30", racks: &three_racks(10), ..RACED },
    Case { name: "serial-120", racks: &three_racks(40), ..RACED },
    Case { name: "serial-300", ..RACED },
    Case { name: "parallel-300", in_flight: 10, ..RACED },
    Case { name: "working-9", racks: &three_racks(3), work: Duration::from_secs(1), ..RACED },
    Case { name: "podtask-500", racks: &[("r1", 500)], ..LARGE },
    Case { name: "podtask-5000", racks: &[("r1", 5000)], ..LARGE },
    Case { name: "queue-100", targets: 20, tasks: 100, ..ALONE },
    Case { name: "queue-1000", targets: 200, tasks: 1000, ..ALONE },
    Case { name: "idle-10000", tasks: 0, finished: 10_000, ..ALONE },
    Case { name: "restart-100", racks: &[("r1", 100)], ..RESTART },
    Case { name: "restart-1000", racks: &[("r1", 1000)], ..RESTART },
    Case { name: "disruptive-100", racks: &[("r1", 100)], ..DISRUPTIVE },
    Case { name: "disruptive-1000", racks: &[("r1", 1000)], ..DISRUPTIVE },
    Case { name: "disruptive-10000", racks: &[("r1", 10_000)], in_flight: 100, ..DISRUPTIVE },
    Case { name: "alone-3", ..SMALL },
    Case { name: "crowded-3", unrelated_sets: 200, ..SMALL },
    Case { name: "gate-30", racks: &[("r1", 30)], in_flight: 30, job: Job::GatedCall, ..SMALL },
    Case { name: "schedules-20", targets: 20, tasks: 20, ..SCHEDULED },
    Case { name: "schedules-200", targets: 200, tasks: 200, ..SCHEDULED },
    Case { name: "last-15", racks: &[("r1", 15)], job: Job::LastCall, ..SMALL },
    Case { name: "last-150", racks: &[("r1", 150)], job: Job::LastCall, ..SMALL },
    Case { name: "overlap-4", tasks: 4, ..SELECTOR },
    Case { name: "overlap-40", tasks: 40, ..SELECTOR },
    Case { name: "deployments-20", unrelated_deployments: 20, ..SELECTOR },
    Case { name: "deployments-200", unrelated_deployments: 200, ..SELECTOR },
    Case { name: "jobs-10", jobs: 10, ..SMALL },
    Case { name: "jobs-100", jobs: 100, ..SMALL },
    Case { name: "waiting-100", racks: &[("r1", 100)], waiting: 100, ..SMALL },
    Case { name: "waiting-1000", racks: &[("r1", 100)], waiting: 1000, ..SMALL },
    Case { name: "shards-30", racks: &[("r1", 60)], ..SHARDS },
    Case { name: "shards-300", racks: &[("r1", 600)], ..SHARDS },
    Case { name: "pool-100", targets: 100, tasks: 100, ..POOL },
    Case { name: "pool-1000", targets: 1000, tasks: 1000, ..POOL },
    Case { name: "list-100", verb: Some(Verb::List), finished: 100, ..SMALL },
    Case { name: "list-1000", verb: Some(Verb::List), finished: 1000, ..SMALL },
    Case { name: "run-25", verb: Some(Verb::Run), ..QUERY_25 },
    Case { name: "run-250", verb: Some(Verb::Run), ..QUERY_250 },
    Case { name: "watch-25", verb: Some(Verb::Watch), ..QUERY_25 },
    Case { name: "watch-250", verb: Some(Verb::Watch), ..QUERY_250 },
    Case { name: "logs-25", verb: Some(Verb::Logs), ..QUERY_25 },
    Case { name: "logs-250", verb: Some(Verb::Logs), ..QUERY_250 },
    Case { name: "logs-of-one-25", verb: Some(Verb::LogsOfOne), ..QUERY_25 },
    Case { name: "logs-of-one-250", verb: Some(Verb::LogsOfOne), ..QUERY_250 },
    Case { name: "describe-25", verb: Some(Verb::Describe), ..QUERY_25 },
    Case { name: "describe-250", verb: Some(Verb::Describe), ..QUERY_250 },
];

const fn three_racks(size: usize) -> [(&'static str, usize); 3] {
    [("r1", size), ("r2", size), ("r3", size)]
}

impl Case {
    pub fn pods_per_target(&self) -> usize {
        self.racks.iter().map(|(_, size)| size).sum()
    }

    /// A cleanup of the datacenter `target`, or a PodTask on its first rack.
    pub fn task(&self, name: &str, target: &str) -> DynamicObject {
        let spec = match self.kind {
            Kind::CassandraTask => json!({
                "datacenter": {"name": target, "namespace": "default"},
                "jobs": [{"name": "cleanup", "command": "cleanup"}],
                "maxConcurrentPods": self.in_flight,
            }),
            Kind::PodTask => self.pod_task(name, target),
        };
        DynamicObject::new(name, &self.kind.resource()).data(json!({ "spec": spec }))
    }

    fn pod_task(&self, name: &str, target: &str) -> Value {
        let mut spec = json!({
            "target": {"kind": "StatefulSet", "name": set_name(target)},
            "jobs": [{"http": {
                "port": PORT, "method": "POST", "path": CLEANUP,
                "headers": {"Content-Type": "application/json"}, "body": "{}",
            }}],
            "maxInFlight": self.in_flight,
        });
        match self.job {
            Job::Call => {}
            Job::GatedCall => spec["gate"] = json!({"http": {"port": PORT, "path": FEATURES}}),
            Job::DisruptiveCall => spec["jobs"][0]["disruptive"] = json!(true),
            Job::Restart => spec["jobs"] = json!([{"restart": {}}]),
            Job::LastCall => {
                let labels = json!({"statefulset.kubernetes.io/pod-name": format!("{}-0", set_name(target))});
                spec["jobs"][0]["pods"] = json!({"last": {"matchLabels": labels}});
            }
            Job::Query => {
                spec["jobs"] = json!([{"http": {"port": PORT, "path": FEATURES}}]);
                spec["pauseBetweenPods"] = json!(PAUSE);
            }
        }
        spec["jobs"] = json!(vec![&spec["jobs"][0]; self.jobs]);
        match self.aim {
            Aim::Set => {}
            Aim::Shards => spec["shardLabel"] = json!(SHARD),
            Aim::Pool => spec["pool"] = json!({"name": "bench", "maxRunning": 10}),
            Aim::Selector => {
                spec["target"] = json!({"selector": {
                    "matchLabels": {"cassandra.datastax.com/datacenter": target},
                    "matchExpressions": [{"key": name, "operator": "DoesNotExist"}],
                }});
            }
        }
        if matches!(self.job, Job::DisruptiveCall | Job::Restart) {
            spec["maxUnavailable"] =
                json!(if self.aim == Aim::Shards { 1 } else { self.in_flight });
            // Half a minute for each pod would hide the engine's own time.
            spec["settle"] = json!("0s");
        }
        if self.in_flight > 1 && self.in_flight == self.pods_per_target() {
            spec["maxInFlight"] = json!("100%");
        }
        spec
    }
}

/// The StatefulSet of the first rack of a datacenter.
pub fn set_name(target: &str) -> String {
    format!("cluster1-{target}-r1-sts")
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&match self {
            Self::CassandraTask => {
                GroupVersionKind::gvk("control.k8ssandra.io", "v1alpha1", "CassandraTask")
            }
            Self::PodTask => GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTask"),
        })
    }
}
