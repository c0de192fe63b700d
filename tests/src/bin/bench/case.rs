//! What is measured.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

pub const CLEANUP: &str = "/api/v1/ops/keyspace/cleanup";
const FEATURES: &str = "/api/v0/metadata/versions/features";
pub const PORT: &str = "mgmt-api-http";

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
    scheduled: false,
    raced: true,
};
const ALONE: Case = Case { racks: &three_racks(1), raced: false, ..RACED };
const LARGE: Case = Case { kind: Kind::PodTask, in_flight: 50, ..ALONE };
const SMALL: Case = Case { kind: Kind::PodTask, racks: &[("r1", 3)], ..ALONE };
const RESTART: Case = Case { job: Job::Restart, ..SMALL };
const DISRUPTIVE: Case = Case { job: Job::DisruptiveCall, ..SMALL };
const SCHEDULED: Case = Case { racks: &[("r1", 1)], scheduled: true, ..SMALL };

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
            Kind::PodTask => self.pod_task(target),
        };
        DynamicObject::new(name, &self.kind.resource()).data(json!({ "spec": spec }))
    }

    fn pod_task(&self, target: &str) -> Value {
        let mut spec = json!({
            "target": {"kind": "StatefulSet", "name": format!("cluster1-{target}-r1-sts")},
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
        }
        if matches!(self.job, Job::DisruptiveCall | Job::Restart) {
            spec["maxUnavailable"] = json!(self.in_flight);
            // Half a minute for each pod would hide the engine's own time.
            spec["settle"] = json!("0s");
        }
        if self.in_flight > 1 && self.in_flight == self.pods_per_target() {
            spec["maxInFlight"] = json!("100%");
        }
        spec
    }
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
