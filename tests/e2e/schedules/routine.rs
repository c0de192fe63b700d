use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, CustomResource, CustomResourceExt, ResourceExt};
use kube_tasks::schedule::{Schedule, ScheduleController, ScheduleSpec, ScheduleStatus};
use kube_tasks::{Controller, Work};
use kube_tasks_testkit::{Verb, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::harness::{Chore, ChoreSpec, Operator, Scene};

pub const EVERY_SECOND: &str = "* * * * * *";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.kube-tasks.io", version = "v1", kind = "Routine", namespaced)]
#[kube(status = "ScheduleStatus")]
pub struct RoutineSpec {
    template: ChoreSpec,
    #[serde(flatten)]
    timing: ScheduleSpec,
}

impl Schedule for Routine {
    type Task = Chore;

    fn timing(&self) -> ScheduleSpec {
        self.spec.timing.clone()
    }

    fn task(&self) -> Chore {
        assert_ne!(self.spec.template.fleet, "panic");
        Chore::new("", self.spec.template.clone())
    }
}

/// A scene with the routine `r`.
pub struct Planned {
    pub scene: Scene,
    pub api: Api<DynamicObject>,
}

impl Planned {
    pub async fn new(replicas: u16, spec: Value) -> Self {
        let scene = if replicas == 0 { Scene::empty().await } else { Scene::new(replicas).await };
        scene.cluster.install_crd(Routine::crd()).await.unwrap();
        let kind = ApiResource::erase::<Routine>(&());
        let api = Api::default_namespaced_with(scene.namespace.client(), &kind);
        let template = json!({"fleet": "db", "jobs": [{"command": "work"}]});
        let routine = DynamicObject::new("r", &kind)
            .data(json!({"spec": {"schedule": EVERY_SECOND, "template": template}}));
        api.create(&Default::default(), &routine).await.unwrap();
        let planned = Self { scene, api };
        planned.edit(spec).await;
        planned
    }

    /// With one tick a year, a second after its creation. Returns the name of that task too.
    pub async fn once(spec: Value) -> (Self, String) {
        let planned = Self::new(0, spec).await;
        let created = planned.api.get("r").await.unwrap().creation_timestamp().unwrap();
        let tick = created.0 + Duration::from_secs(1);
        planned.edit(json!({"schedule": tick.strftime("%S %M %H %d %m *").to_string()})).await;
        (planned, format!("r-{}", tick.as_second()))
    }

    pub async fn edit(&self, spec: Value) {
        let patch = Patch::Merge(json!({ "spec": spec }));
        self.api.patch("r", &Default::default(), &patch).await.unwrap();
    }

    pub fn scheduler(&self) -> Operator {
        let Scene { namespace, proxy, .. } = &self.scene;
        Operator::start(ScheduleController::<Routine>::new(), namespace.name(), proxy.config())
    }

    /// Runs the tasks, past the proxy.
    pub fn engine(&self, work: Work) -> Operator {
        let Scene { namespace, cluster, .. } = &self.scene;
        let tasks = Controller::<Chore>::new().command("work", work);
        Operator::start(tasks, namespace.name(), cluster.config())
    }

    pub async fn until(&self, holds: impl Fn(&ScheduleStatus) -> bool) -> ScheduleStatus {
        let read = || async { self.api.get("r").await.unwrap() };
        let look = || async {
            serde_json::from_value(read().await.data["status"].take()).ok().filter(&holds)
        };
        match eventually("", look).await {
            Ok(status) => status,
            Err(_) => panic!("the routine stayed at {}", json!(read().await)),
        }
    }

    /// Waits until `Ready` has this reason for the current spec, and returns its message.
    pub async fn until_reason(&self, reason: &str) -> String {
        let generation = self.api.get("r").await.unwrap().metadata.generation;
        let holds = |status: &ScheduleStatus| {
            status.observed_generation == generation && status.conditions[0].reason == reason
        };
        self.until(holds).await.conditions.remove(0).message
    }

    /// The tasks that the API server has created, with repeats.
    pub fn created(&self) -> Vec<String> {
        let writes = self.scene.proxy.writes().into_iter();
        let creates = writes.filter(|it| {
            it.verb == Verb::Create && it.resource == "chores" && it.code == Some(201)
        });
        creates.map(|it| it.body["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn until_created(&self, count: usize) -> Vec<String> {
        let enough = || async { Some(self.created()).filter(|names| names.len() >= count) };
        eventually(&format!("task number {count}"), enough).await.unwrap()
    }

    pub async fn until_tasks(&self, names: &[String]) {
        let same = || async {
            let tasks =
                self.scene.namespace.api::<Chore>().list(&Default::default()).await.unwrap();
            tasks.iter().map(Chore::name_any).eq(names.iter().cloned()).then_some(())
        };
        eventually(&format!("exactly the tasks {names:?}"), same).await.unwrap();
    }

    pub async fn delete_tasks(&self) {
        let tasks = self.scene.namespace.api::<Chore>();
        tasks.delete_collection(&Default::default(), &Default::default()).await.unwrap();
    }
}
