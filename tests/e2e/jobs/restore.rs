//! Controllers that live on while etcd is restored, so that versions go backwards.

use kube::api::Patch;
use kube_tasks::agent::{Agent, AgentController, AgentReport};
use kube_tasks::jobs::{JobController, JobPolicy};
use kube_tasks::{Environment, Result, async_trait};
use kube_tasks_testkit::{Verb, eventually};
use serde_json::json;

use super::batch::Batch;
use super::scene::Scene;
use crate::harness::{Receiver, Rewind};

fn environment(scene: &Scene, rewind: &Rewind) -> Environment {
    Environment::new(rewind.client.clone()).namespaces([scene.namespace.name()])
}

async fn until_watching(scene: &Scene, count: usize) {
    let watches = || scene.proxy.requests().iter().filter(|it| it.verb == Verb::Watch).count();
    eventually("the watches", || async { (watches() >= count).then_some(()) }).await.unwrap();
}

#[tokio::test]
async fn an_owner_and_its_jobs_are_believed_when_their_versions_go_back() {
    let scene = Scene::new(JobPolicy::new(), json!([{"name": "a"}])).await;
    let rewind = Rewind::behind(&scene.proxy);
    let controller = JobController::<Batch, _>::with_data(scene.hooks.clone());
    let story = async {
        scene.until_job("a", "Running").await;
        until_watching(&scene, 4).await;
        rewind.now(&scene.proxy);
        scene.exit("a", 0).await;
        scene.until_job("a", "Succeeded").await;
        scene.desire(json!([{"name": "c"}])).await;
        assert_eq!(scene.created(), ["a", "c"]);
    };
    tokio::select! {
        ended = controller.run(environment(&scene, &rewind)) => panic!("it ended: {ended:?}"),
        () = story => {}
    }
}

struct Counter(Receiver);

#[async_trait]
impl Agent for Counter {
    type Resource = Batch;
    const RESULTS: &[&str] = &[];
    const ERRORS: &str = "jobs";

    async fn run(&self, _: Batch) -> Result<AgentReport> {
        self.0.record("run");
        Ok(AgentReport::new().with("jobs", "done"))
    }
}

#[tokio::test]
async fn an_agent_puts_back_a_result_that_a_restore_took() {
    let scene = Scene::new(JobPolicy::new(), json!([])).await;
    let (rewind, runs) = (Rewind::behind(&scene.proxy), Receiver::default());
    let controller = AgentController::new(Counter(runs.clone()), "node");
    let story = async {
        scene.until_job("node", "done").await;
        until_watching(&scene, 1).await;
        // As in a real restore, no watch shows the loss.
        scene.proxy.watches().drop_events();
        let loss = Patch::Merge(json!({"status": {"jobs": null}}));
        scene.owners.patch_status("b", &Default::default(), &loss).await.unwrap();
        rewind.now(&scene.proxy);
        scene.until_job("node", "done").await;
        assert_eq!(runs.started(), ["run"]);
    };
    tokio::select! {
        ended = controller.run(environment(&scene, &rewind)) => panic!("it ended: {ended:?}"),
        () = story => {}
    }
}
