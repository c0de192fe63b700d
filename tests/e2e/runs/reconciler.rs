//! An author's reconciler of fleets, whose wishes are the fleet's annotations.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ListParams, Patch};
use kube::runtime::controller::Action;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{self};
use kube::{Api, ResourceExt};
use kube_tasks::runs::{DesiredRun, Run, RunReport, TaskSync};
use kube_tasks::{Controller, Environment, Phase, Roll, TaskJob, Work};
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use crate::harness::{Fleet, Operator, Scene, waits_for};

/// The annotations are `key`, without which the key is a roll's, `policy`, and `replicas`.
#[derive(Clone, Default)]
pub struct Reconciler(Arc<Mutex<BTreeMap<String, Reports>>>);

/// Each with the key that was asked for.
type Reports = Vec<(String, RunReport)>;

impl Reconciler {
    pub fn run(&self, scene: &Scene<impl Deref<Target = Cluster>>, work: Work) -> Operator {
        self.start(scene, Controller::new().command("work", work))
    }

    pub fn start(
        &self,
        scene: &Scene<impl Deref<Target = Cluster>>,
        commands: Controller<Run>,
    ) -> Operator {
        let this = self.clone();
        let main = async move |environment: Environment| {
            let (runs, engine) = TaskSync::new(commands);
            let (fleets, sets) = (environment.apis().remove(0), environment.apis().remove(0));
            let owner =
                |set: StatefulSet| Some(ObjectRef::new(&set.name_any()).within(&set.namespace()?));
            let controller = runtime::Controller::new(fleets, Default::default()).watches(
                sets.clone(),
                Default::default(),
                owner,
            );
            let again = |_, _: &_, _| Action::requeue(Duration::from_millis(100));
            let reconciling =
                runs.wake(controller).run(reconcile, again, Arc::new((this, sets, runs)));
            tokio::select! {
                stopped = engine.run(environment) => Ok(stopped?),
                _ = reconciling.count() => panic!("the reconciler ended"),
            }
        };
        Operator::start(main, scene.namespace.name(), scene.proxy.config())
    }

    /// Each reconcile of a fleet so far.
    pub fn reports(&self, fleet: &str) -> Reports {
        self.0.lock().unwrap().get(fleet).cloned().unwrap_or_default()
    }

    /// Waits until the last report on `db` is for `key`, and passes.
    pub async fn until(&self, key: &str, holds: impl Fn(&RunReport) -> bool) -> RunReport {
        let found = || async { self.reports("db").pop().filter(|it| it.0 == key && holds(&it.1)) };
        match eventually("", found).await {
            Ok((_, report)) => report,
            Err(_) => panic!("{key} stayed at {:#?}", self.reports("db").pop()),
        }
    }

    pub async fn waits(&self, key: &str, reason: &str) -> RunReport {
        self.until(key, |report| waits_for(&report.status, reason)).await
    }

    pub async fn ends(&self, key: &str, phase: Phase) -> RunReport {
        let report = self.until(key, |report| report.phase().is_final()).await;
        assert_eq!(report.phase(), phase, "{report:#?}");
        report
    }
}

async fn reconcile(
    fleet: Arc<Fleet>,
    shared: Arc<(Reconciler, Api<StatefulSet>, TaskSync<Fleet>)>,
) -> kube::Result<Action> {
    let ((reconciler, sets, runs), wishes) = (&*shared, fleet.annotations());
    let set = sets.get(&fleet.name_any()).await?;
    let key = wishes.get("key").cloned().unwrap_or_else(|| Roll::key(&set));
    let policy = wishes.get("policy").map(|json| serde_json::from_str(json).unwrap());
    let run =
        DesiredRun::new("roll", &key).job(TaskJob::new("work")).policy(policy.unwrap_or_default());
    let report = runs.sync(&fleet, run).await;
    if let Some(wanted) = wishes.get("replicas") {
        let replicas = report.replicas(&set, wanted.parse().unwrap());
        if json!(set.spec)["replicas"] != replicas {
            let patch = json!({"metadata": {"resourceVersion": set.resource_version()}, "spec": {"replicas": replicas}});
            sets.patch(&set.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
        }
    }
    reconciler.0.lock().unwrap().entry(fleet.name_any()).or_default().push((key, report.clone()));
    Ok(report.action())
}

impl<C: Deref<Target = Cluster>> Scene<C> {
    /// Merges these into the annotations of the fleet `db`.
    pub async fn wish(&self, annotations: Value) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        self.namespace.api::<Fleet>().patch("db", &Default::default(), &patch).await.unwrap();
    }

    pub async fn steer(&self, run: &str, key: &str, value: impl Into<Value>) {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value.into()}}}));
        self.namespace.api::<Lease>().patch(run, &Default::default(), &patch).await.unwrap();
    }

    pub async fn runs(&self) -> Vec<Lease> {
        let of_fleets =
            ListParams::default().labels("kube-tasks.io/run-of=fleets.test.kube-tasks.io");
        self.namespace.api::<Lease>().list(&of_fleets).await.unwrap().items
    }

    /// Gives the set `db` another template, and returns the key of its roll.
    pub async fn revise(&self, revision: &str) -> String {
        self.edit_set(
            "db",
            json!({"template": {"metadata": {"annotations": {"revision": revision}}}}),
        )
        .await;
        Roll::key(&self.namespace.api::<StatefulSet>().get("db").await.unwrap())
    }
}
