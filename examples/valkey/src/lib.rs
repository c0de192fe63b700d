//! An operator for Valkey Cluster, with one StatefulSet for each shard. Its own reconciler asks for
//! rolls, backups and moves of slots, and holds the primaries against node drains.

mod backup;
mod join;
mod objects;
mod reconcile;
mod remove;
mod roll;
mod server;
mod slots;
mod topology;

use std::collections::BTreeMap;
use std::process::ExitCode;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ListParams;
use kube::core::Selector;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::error::ErrorKind;
use kube_tasks::operator::Operator;
use kube_tasks::runs::{Reconciler, Run, TaskSync};
use kube_tasks::{Controller, Policy, Result, Target};
use serde::{Deserialize, Serialize};

const NAME: &str = "valkey-operator";

type Context = kube_tasks::Context<Run<Valkey>>;

/// A Valkey cluster. The Secret of the same name has its `password`.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "valkey.kube-tasks.io", version = "v1", kind = "Valkey", namespaced)]
#[kube(plural = "valkeys", status = "ValkeyStatus", doc = "A Valkey cluster")]
pub struct ValkeySpec {
    /// An image with Valkey 9 or later on its PATH.
    pub image: String,
    /// How many shards share the slots. Each has a primary and a replica.
    #[schemars(range(min = 1, max = 100))]
    pub shards: u16,
    /// Server settings, such as maxmemory.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// When and how carefully the pods are replaced. Here maxInFlight defaults to all shards at once.
    #[serde(default)]
    pub rollout: Policy,
    /// Each new name asks for one backup of each shard.
    pub backup: Option<String>,
}

/// What the operator reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ValkeyStatus {
    /// RollProgressing and RollDegraded, and the same for Slots, Remove, Backup and NodeDrain.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The latest backup, by shard.
    #[serde(default)]
    pub backup: Vec<backup::ShardBackup>,
}

impl Valkey {
    fn members(&self) -> Selector {
        Selector::from_iter([(objects::CLUSTER_LABEL.to_owned(), self.name_any())])
    }
}

impl Target for Valkey {
    fn selector(&self) -> Result<Selector> {
        Ok(self.members())
    }

    fn stateful_sets(&self) -> ListParams {
        ListParams::default().labels_from(&self.members())
    }
}

/// Runs the operator.
pub fn main() -> ExitCode {
    // An error with a code is the server's answer, so the command is not running any more.
    let answered = |error: &redis::RedisError| error.code().map(|_| ErrorKind::PossibleEffect);
    let commands = Controller::new()
        .classify(answered)
        .command("roll", roll::command())
        .command("backup", backup::command)
        .command("slots", slots::command())
        .command("remove", remove::command())
        .on_drain(roll::for_drain());
    let (runs, engine) = TaskSync::new(commands);
    Operator::new(NAME)
        .crd(Valkey::crd())
        .controller(engine)
        .controller(Reconciler::new(runs, reconcile::reconcile).owns::<StatefulSet>())
        .allow("apps", &["statefulsets"], &["create", "patch", "delete"])
        .allow("", &["secrets"], &["get"])
        .main()
}
