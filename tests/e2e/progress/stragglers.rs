//! A pod that is not there holds up no more than it must.

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube_tasks_testkit::{Cluster, eventually};
use serde_json::json;

use crate::harness::Scene;
use crate::podtask::scene::{Scene as PodTasks, get};
use crate::podtask::story::{disrupt, selecting};

#[tokio::test]
async fn harmless_work_passes_a_pod_that_is_not_ready_and_names_it_at_the_end() {
    let scene = Scene::new(3).await;
    scene.namespace.pod("db-0").hold_unready().await.unwrap();
    let _operator = scene.run(scene.receiver.polled());
    scene.submit("t", json!({"timeouts": {"pod": "1s"}})).await;
    let message = scene.failed("t", "WorkFailed").await;
    assert!(message.contains("2 succeeded") && message.contains("db-0: not Ready"), "{message}");

    scene.submit("patient", json!({})).await;
    scene.until_waiting("patient", "PodNotReady").await;
    scene.namespace.pod("db-0").release().await.unwrap();
    scene.succeeded("patient").await;
    assert_eq!(scene.receiver.started(), ["db-1", "db-2", "db-1", "db-2", "db-0"]);
}

#[tokio::test]
async fn a_selectors_task_lets_its_namespace_go() {
    let scene = PodTasks::with_db(1).await;
    let cluster = Cluster::shared().await.unwrap();
    // The operator of a namespace would lose its rights with it.
    let _operator = scene.installed.spawn_with(|command| {
        command.env("KUBECONFIG", cluster.kubeconfig());
    });
    scene.web.hold("/copy");
    let job = json!({"steps": [disrupt("/drain"), get("/copy")], "finally": [get("/undrain")]});
    let spec =
        json!({"target": selecting("app", "db"), "jobs": [job], "timeouts": {"grace": "1s"}});
    scene.start("t", spec).await;
    scene.called("/copy").await;
    scene.web.fail("/undrain");
    let namespaces = Api::<Namespace>::all(scene.namespace.client());
    namespaces.delete(scene.namespace.name(), &Default::default()).await.unwrap();
    let gone = || async { scene.tasks.get_opt("t").await.unwrap().is_none().then_some(()) };
    eventually("the task to go", gone).await.unwrap();
}
