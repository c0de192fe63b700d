//! An operator for a PostgreSQL primary with two replicas. Its own reconciler asks for a roll when
//! the spec changes and for a backup when one is named, and holds the primary against node drains.

mod backup;
mod objects;
mod roll;
mod server;
mod settings;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::{Api, Client, CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::drains::Hold;
use kube_tasks::error::ErrorKind;
use kube_tasks::operator::Operator;
use kube_tasks::pods::is_ready;
use kube_tasks::runs::{DesiredRun, Reconciler, Reports, TaskSync};
use kube_tasks::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::server::Servers;

const NAME: &str = "postgres-operator";

/// A PostgreSQL cluster. The Secret of the same name has the superuser's `password`.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "postgres.kube-tasks.io", version = "v1", kind = "Postgres", namespaced)]
#[kube(plural = "postgreses", status = "PostgresStatus", doc = "A PostgreSQL cluster")]
pub struct PostgresSpec {
    /// An image with PostgreSQL 14 or later on its PATH. Keep the major version.
    pub image: String,
    /// Server settings, such as work_mem.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// When and how carefully the pods are replaced.
    #[serde(default)]
    pub rollout: Policy,
    /// Each new name asks for one backup.
    pub backup: Option<String>,
}

/// What the operator reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PostgresStatus {
    /// RollProgressing and RollDegraded, and the same for Backup and NodeDrain.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The last backup that was verified.
    pub backup: Option<backup::Backup>,
}

async fn reconcile(db: Arc<Postgres>, runs: TaskSync<Postgres>, client: Client) -> Result<Action> {
    let name = db.name_any();
    let (namespace, apply) = (db.namespace().unwrap_or_default(), PatchParams::apply(NAME).force());
    let servers = Servers::named(Api::namespaced(client.clone(), &namespace), &name).await;
    // Without the password no pod can be asked, so all are held and status says why.
    let leads = move |pod| {
        let servers = servers.clone();
        async move { roll::leads(servers?, pod).await }
    };
    let drains = runs.hold(&db, Hold::asking(leads).policy(db.spec.rollout.clone()));
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    services.patch(&name, &apply, &Patch::Apply(objects::service(&db))).await?;
    let members = ListParams::default().labels(&format!("{}={name}", objects::CLUSTER_LABEL));
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace).list(&members).await?.items;
    if pods.iter().any(is_ready) {
        let maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
        maps.patch(&objects::founded_name(&db), &apply, &Patch::Apply(objects::founded(&db)))
            .await?;
    }

    let (mut status, mut reports) = (db.status.clone().unwrap_or_default(), Reports::from(&drains));
    // The template stays as it is, or any replica that restarted would stay down.
    if let Some(why) = settings::refusal(&objects::arguments(&db), &pods) {
        for (type_, holds) in [("RollProgressing", false), ("RollDegraded", true)] {
            let draft = conditions::Draft::new(type_, holds, "SettingRefused").message(&why);
            let draft = draft.observed_generation(db.metadata.generation);
            conditions::set(&mut status.conditions, draft, Timestamp::now());
        }
    } else {
        let sets = Api::<StatefulSet>::namespaced(client.clone(), &namespace);
        let set = sets.patch(&name, &apply, &Patch::Apply(objects::stateful_set(&db))).await?;
        let roll = DesiredRun::new("roll", Roll::key(&set)).job("roll");
        reports = reports.and(&runs.sync(&db, roll.policy(db.spec.rollout.clone())).await);
    }
    if let Some(key) = &db.spec.backup {
        let report = runs.sync(&db, DesiredRun::new("backup", key).job("backup")).await;
        let verified = report.value(backup::RESULT).filter(|_| report.phase() == Phase::Succeeded);
        status.backup = verified.or(status.backup);
        reports = reports.and(&report);
    }
    reports.set_conditions(&mut status.conditions);
    if db.status.as_ref() != Some(&status) {
        let patch =
            json!({"metadata": {"resourceVersion": db.resource_version()}, "status": status});
        let all = Api::<Postgres>::namespaced(client.clone(), &namespace);
        all.patch_status(&name, &Default::default(), &Patch::Merge(patch)).await?;
    }
    Ok(reports.action())
}

/// Runs the operator.
pub fn main() -> ExitCode {
    // An error with a code is the server's answer, so the statement is not running any more.
    let answered = |error: &tokio_postgres::Error| error.code().map(|_| ErrorKind::PossibleEffect);
    let commands = Controller::new().classify(answered).command("roll", roll::command());
    let (runs, engine) =
        TaskSync::new(commands.command("backup", backup::command).on_drain(roll::for_drain()));
    Operator::new(NAME)
        .crd(Postgres::crd())
        .controller(engine)
        .controller(Reconciler::new(runs, reconcile).owns::<StatefulSet>())
        .allow("apps", &["statefulsets"], &["create", "patch"])
        .allow("", &["configmaps", "services"], &["create", "patch"])
        .allow("", &["secrets"], &["get"])
        .main()
}
