//! An operator for a PostgreSQL primary with two replicas. Its own reconciler asks for a roll when
//! the spec changes, and for a backup when one is named.

mod backup;
mod objects;
mod roll;
mod server;
mod settings;

use std::{collections::BTreeMap, process::ExitCode, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use kube::api::{ListParams, Patch, PatchParams};
use kube::runtime::{self, controller::Action, watcher::Config};
use kube::{Api, Client, CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::runs::{DesiredRun, TaskSync};
use kube_tasks::{error::ErrorKind, operator::Operator, pods::is_ready, *};
use serde::{Deserialize, Serialize};
use serde_json::json;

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
    /// RollProgressing and RollDegraded, and the same for Backup.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The last backup that was verified.
    pub backup: Option<backup::Backup>,
}

type Shared = (Client, TaskSync<Postgres>);

async fn reconcile(db: Arc<Postgres>, shared: Arc<Shared>) -> kube::Result<Action> {
    let ((client, runs), name) = (&*shared, db.name_any());
    let (namespace, apply) = (db.namespace().unwrap_or_default(), PatchParams::apply(NAME).force());
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    services.patch(&name, &apply, &Patch::Apply(objects::service(&db))).await?;
    let members = ListParams::default().labels(&format!("{}={name}", objects::CLUSTER_LABEL));
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace).list(&members).await?.items;
    if pods.iter().any(is_ready) {
        let maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
        maps.patch(&objects::founded_name(&db), &apply, &Patch::Apply(objects::founded(&db)))
            .await?;
    }

    let (mut status, mut reports) = (db.status.clone().unwrap_or_default(), Vec::new());
    let wish = |name, key| DesiredRun::new(name, key).job(TaskJob::new(name));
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
        let roll = wish("roll", Roll::key(&set)).policy(db.spec.rollout.clone());
        reports.push(runs.sync(&db, roll).await);
    }
    if let Some(key) = &db.spec.backup {
        let report = runs.sync(&db, wish("backup", key.clone())).await;
        let verified = report.value(backup::RESULT).filter(|_| report.phase() == Phase::Succeeded);
        status.backup = verified.or(status.backup);
        reports.push(report);
    }
    for condition in reports.iter().flat_map(|report| report.conditions()) {
        conditions::set(&mut status.conditions, condition, Timestamp::now());
    }
    if db.status.as_ref() != Some(&status) {
        let patch =
            json!({"metadata": {"resourceVersion": db.resource_version()}, "status": status});
        let all = Api::<Postgres>::namespaced(client.clone(), &namespace);
        all.patch_status(&name, &Default::default(), &Patch::Merge(patch)).await?;
    }
    let soonest = reports.iter().filter_map(|report| report.requeue_after).min();
    Ok(soonest.map_or_else(Action::await_change, Action::requeue))
}

async fn reconcile_all(environment: Environment, runs: TaskSync<Postgres>) -> Result<()> {
    let shared = Arc::new((environment.client().clone(), runs.clone()));
    let apis = environment.apis::<Postgres>().into_iter().zip(environment.apis::<StatefulSet>());
    let loops = apis.map(|(all, sets)| {
        let own = runtime::Controller::new(all, Config::default()).owns(sets, Config::default());
        let on_error = |_, _: &_, _| Action::requeue(Duration::from_secs(5));
        let results = runs.wake(own).run(reconcile, on_error, shared.clone());
        results.for_each(async |result| _ = result.map_err(|error| eprintln!("{error:?}")))
    });
    join_all(loops).await;
    Ok(())
}

/// Runs the operator.
pub fn main() -> ExitCode {
    // An error with a code is the server's answer, so the statement is not running any more.
    let answered = |error: &tokio_postgres::Error| error.code().map(|_| ErrorKind::PossibleEffect);
    let commands = Controller::new().classify(answered).command("roll", roll::RollOut);
    let (runs, engine) = TaskSync::new(commands.command("backup", backup::BackUp));
    Operator::new(NAME)
        .crd(Postgres::crd())
        .controller(engine)
        .controller(|environment| reconcile_all(environment, runs))
        .allow("postgres.kube-tasks.io", &["postgreses"], &["list", "watch"])
        .allow("postgres.kube-tasks.io", &["postgreses/status"], &["patch"])
        .allow("apps", &["statefulsets"], &["create", "patch"])
        .allow("", &["configmaps", "services"], &["create", "patch"])
        .allow("", &["secrets"], &["get"])
        .main()
}
