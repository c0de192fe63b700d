use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::Patch;
use kube::{Api, ResourceExt};
use kube_tasks::drains::Hold;
use kube_tasks::pods::is_ready;
use kube_tasks::runs::{DesiredRun, Reconciler, Reports, Run, TaskSync};
use kube_tasks::runtime::Metrics;
use kube_tasks::runtime::prometheus_client::encoding::text::encode;
use kube_tasks::runtime::prometheus_client::registry::Registry;
use kube_tasks::{
    Attempt, Controller, Environment, Error, Outcome, Restart, Result, Work, conditions, with_state,
};
use kube_tasks_testkit::{Verb, eventually};
use serde_json::{from_value, json};

use crate::harness::{Fleet, Machines, Operator, Receiver, Scene, cluster_with_machines};

/// The fleet `db`, whose pods are spread over three nodes.
pub struct Site {
    scene: Scene,
    pub machines: Machines,
    pub db: Database,
    wish: Arc<Mutex<(Hold, Option<DesiredRun>)>>,
    conditions: Arc<Mutex<Vec<Condition>>>,
    registry: Arc<Mutex<Registry>>,
}

#[derive(Clone, Default)]
pub struct Database {
    pub primaries: Arc<Mutex<BTreeSet<String>>>,
    silent: Arc<Mutex<BTreeMap<String, usize>>>,
    /// It gets each hand-over when the role has moved.
    pub receiver: Receiver,
}

impl Database {
    pub fn lead(&self, pods: &[&str]) {
        *self.primaries.lock().unwrap() = pods.iter().map(|&pod| pod.to_owned()).collect();
    }

    pub fn primaries(&self) -> Vec<String> {
        Vec::from_iter(self.primaries.lock().unwrap().clone())
    }

    /// The pod answers no more questions.
    pub fn silence(&self, pod: &str) {
        self.silent.lock().unwrap().insert(pod.to_owned(), 0);
    }

    /// How often a silent pod has been asked.
    pub fn unanswered(&self, pod: &str) -> usize {
        self.silent.lock().unwrap()[pod]
    }

    pub fn hold(&self) -> Hold {
        let leads = async |db: Self, pod: Pod| {
            if let Some(asked) = db.silent.lock().unwrap().get_mut(&pod.name_any()) {
                *asked += 1;
                return Err(Error::no_effect("no answer"));
            }
            Ok(db.primaries().contains(&pod.name_any()))
        };
        Hold::asking(with_state(self, leads)).delay(Duration::ZERO).interval(Duration::from_secs(1))
    }

    pub fn work(&self) -> Work {
        Work::per_pod(with_state(self, hand_over)).repeatable().settle(Duration::ZERO)
    }
}

async fn hand_over(db: Database, pod: Pod, attempt: Attempt) -> Result<Outcome> {
    if db.primaries().contains(&pod.name_any()) {
        let mut pods = attempt.shard_pods().await?.into_iter();
        let is_heir =
            |it: &Pod| it.name_any() != pod.name_any() && is_ready(it) && !attempt.is_draining(it);
        let Some(heir) = pods.find(is_heir) else {
            return Ok(Outcome::NotStarted("no heir".into()));
        };
        {
            let mut primaries = db.primaries.lock().unwrap();
            primaries.remove(&pod.name_any());
            primaries.insert(heir.name_any());
        }
        db.receiver.run(&pod.name_any(), attempt.key()).await?;
    }
    Ok(Outcome::Succeeded)
}

impl Deref for Site {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Site {
    /// `db-0` leads.
    pub async fn new(replicas: u16) -> Self {
        let site = Self::for_pods(&Vec::from_iter((0..replicas).map(|n| format!("db-{n}")))).await;
        site.add_set("db", replicas, "a").await;
        site
    }

    pub async fn for_pods(pods: &[impl AsRef<str>]) -> Self {
        let (scene, db) = (Scene::on(cluster_with_machines().await).await, Database::default());
        db.lead(&["db-0"]);
        let (machines, wish) = (Machines::new(&scene.namespace, pods).await, (db.hold(), None));
        Self {
            scene,
            machines,
            db,
            wish: Arc::new(Mutex::new(wish)),
            conditions: Arc::default(),
            registry: Arc::default(),
        }
    }

    /// Three pods whose volume is local to the node.
    pub async fn add_set_with_volume_on(&self, node: usize) {
        let (name, size) = (self.namespace.name(), json!({"storage": "1Gi"}));
        let on_node = json!({"key": "topology.topolvm.io/node", "operator": "In", "values": [self.machines.nodes[node].name()]});
        let volume = json!({"metadata": {"name": name}, "spec": {
            "capacity": size, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }});
        let claim = json!({"metadata": {"name": "data"}, "spec": {
            "volumeName": name, "accessModes": ["ReadWriteOnce"], "resources": {"requests": size},
        }});
        let volumes = Api::<PersistentVolume>::all(self.namespace.client());
        volumes.create(&Default::default(), &from_value(volume).unwrap()).await.unwrap();
        let claims = self.namespace.api::<PersistentVolumeClaim>();
        claims.create(&Default::default(), &from_value(claim).unwrap()).await.unwrap();
        let mount = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        self.namespace
            .stateful_set("db", 3)
            .label("fleet", "db")
            .pod_spec("volumes", mount)
            .create()
            .await
            .unwrap();
    }

    pub async fn wish(&self, hold: Hold, run: Option<DesiredRun>) {
        *self.wish.lock().unwrap() = (hold, run);
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {"at": jiff::Timestamp::now()}}}));
        self.namespace.api::<Fleet>().patch("db", &Default::default(), &patch).await.unwrap();
    }

    /// Returns once the pods are sorted. The command `restart` hands over too.
    pub async fn operate(&self) -> Operator {
        let restart =
            self.db.work().then(self.receiver.blocking().repeatable()).then(Restart::new().work());
        self.operate_with(Controller::new().command("restart", restart).on_drain(self.db.work()))
            .await
    }

    pub async fn operate_with(&self, commands: Controller<Run<Fleet>>) -> Operator {
        self.conditions.lock().unwrap().clear();
        let (wish, shown) = (self.wish.clone(), self.conditions.clone());
        let reconcile = move |fleet: Arc<Fleet>, runs: TaskSync<Fleet>, _| {
            let ((hold, run), shown) = (wish.lock().unwrap().clone(), shown.clone());
            async move {
                let mut reports = Reports::from(&runs.hold(&fleet, hold));
                if let Some(run) = run {
                    reports = reports.and(&runs.sync(&fleet, run).await);
                }
                reports.set_conditions(&mut shown.lock().unwrap());
                Ok(reports.action())
            }
        };
        let mut registry = Registry::default();
        let metrics = Metrics::register(&mut registry);
        *self.registry.lock().unwrap() = registry;
        let main = async move |environment: Environment| {
            let environment = environment.metrics(metrics);
            let (runs, engine) = TaskSync::new(commands);
            let reconciler = Reconciler::new(runs, reconcile).run(environment.clone());
            Ok(tokio::try_join!(engine.run(environment), reconciler).map(drop)?)
        };
        let operator = Operator::start(main, self.namespace.name(), self.proxy.config());
        self.until_condition("NodeDrainProgressing", "").await;
        operator
    }

    /// Returns its message. An empty `reason` stands for any.
    pub async fn until_condition(&self, type_: &str, reason: &str) -> String {
        let found = || async {
            let all = self.conditions.lock().unwrap();
            let found =
                conditions::find(&all, type_).filter(|it| reason.is_empty() || it.reason == reason);
            found.map(|it| it.message.clone())
        };
        let message = eventually("", found).await;
        message.unwrap_or_else(|_| {
            panic!("no {type_} {reason}: {:#?}", self.conditions.lock().unwrap())
        })
    }

    /// What holds a drain now.
    pub async fn progress(&self) -> String {
        self.until_condition("NodeDrainProgressing", "").await
    }

    /// Drains the node with kubectl, and says what holds it if that takes too long.
    pub async fn drain(&self, node: usize) {
        let patience = Duration::from_secs(75);
        match tokio::time::timeout(patience, self.machines.drain(node).ends()).await {
            Ok(ended) => ended.unwrap(),
            Err(_) => panic!("the drain hangs: {:?}", self.progress().await),
        }
    }

    /// Sets a brake on the latest run of this name.
    pub async fn annotate_run(&self, name: &str, key: &str) {
        let leases = self.namespace.api::<Lease>();
        let run = || async {
            let all = leases.list(&Default::default()).await.unwrap();
            all.iter().map(ResourceExt::name_any).filter(|it| it.contains(name)).max()
        };
        let run = eventually("the run", run).await.unwrap();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: "true"}}}));
        leases.patch(&run, &Default::default(), &patch).await.unwrap();
    }

    /// What the metric of the alert `NodeDrainHeld` says.
    pub fn held_since(&self) -> Option<jiff::Timestamp> {
        let mut text = String::new();
        encode(&mut text, &self.registry.lock().unwrap()).unwrap();
        let labels =
            format!(r#"kind="Fleet",task_namespace="{}",owner="db""#, self.namespace.name());
        let series = format!("kube_tasks_drain_held_since_timestamp_seconds{{{labels}}} ");
        let seconds = text.lines().find_map(|line| line.strip_prefix(&series))?;
        jiff::Timestamp::from_second(seconds.parse().unwrap()).ok()
    }

    /// The pods that the operator has deleted, in order.
    pub fn removed(&self) -> Vec<String> {
        let writes = self.proxy.writes().into_iter();
        writes
            .filter(|it| it.verb == Verb::Delete && it.resource == "pods")
            .filter_map(|it| it.name)
            .collect()
    }

    pub async fn budgets(&self) -> Vec<String> {
        let all = self.namespace.api::<PodDisruptionBudget>().list(&Default::default()).await;
        all.unwrap().iter().map(ResourceExt::name_any).collect()
    }

    /// The pods whose eviction the API server would allow now.
    pub async fn evictable(&self) -> Vec<String> {
        let mut allowed = Vec::new();
        for pod in self.namespace.api::<Pod>().list(&Default::default()).await.unwrap() {
            if self.machines.evicts(&self.namespace, &pod.name_any(), true).await {
                allowed.push(pod.name_any());
            }
        }
        allowed
    }

    pub async fn until_evictable(&self, pods: &[&str]) {
        let fits = || async { (self.evictable().await == pods).then_some(()) };
        if eventually("", fits).await.is_err() {
            panic!("{:?} can be evicted, and not {pods:?}", self.evictable().await);
        }
    }
}
