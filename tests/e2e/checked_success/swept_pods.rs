//! A cleaner that deletes each pod as it ends does not take its success away.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::Work;
use kube_tasks_testkit::eventually;
use serde_json::json;

use crate::harness::Scene;
use crate::jobs::scene::Scene as Jobs;
use crate::podtask::story::has_ended;

#[tokio::test]
async fn a_job_whose_succeeded_pod_is_swept_away_at_once_has_succeeded() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let (scene, _operator) = Jobs::running(json!(names.map(|name| json!({"name": name})))).await;
    let pods = scene.namespace.api::<Pod>();
    for name in names {
        let pod = scene.pod(name).await;
        scene.namespace.pod(&pod).exit(0).await.unwrap();
        let ended = || async {
            (json!(pods.get(&pod).await.ok()?.status)["phase"] == "Succeeded").then_some(())
        };
        eventually("the pod's end", ended).await.unwrap();
        pods.delete(&pod, &Default::default()).await.unwrap();
    }
    let is_over =
        |state: &String| ["Succ", "Unknown", "Fail"].iter().any(|it| state.starts_with(it));
    let status = scene.until(|it| it.jobs.len() == 6 && it.jobs.values().all(is_over)).await;
    assert!(status.jobs.values().all(|it| it.starts_with("Succeeded")), "{:?}", status.jobs);
}

#[tokio::test]
async fn a_pods_job_whose_succeeded_pod_is_swept_away_at_once_has_succeeded() {
    let scene = Scene::new(3).await;
    let spec = json!({"template": {"spec": {"containers": [{"name": "work", "image": "work"}]}}});
    let run =
        kube_tasks::executors::RunJob::new(move |_| serde_json::from_value(spec.clone()).unwrap());
    let _operator = scene.run(Work::per_pod(run));
    scene.submit("t", json!({"timeouts": {"unknown": "2s"}})).await;
    let pods = scene.namespace.api::<Pod>();
    let workers = kube::api::ListParams::default().labels("job-name");
    let sweep = || async {
        for pod in pods.list(&workers).await.unwrap() {
            match json!(pod.status)["phase"].as_str() {
                Some("Running") => drop(scene.namespace.pod(&pod.name_any()).exit(0).await),
                Some("Succeeded") => drop(pods.delete(&pod.name_any(), &Default::default()).await),
                _ => {}
            }
        }
        has_ended(&scene.status("t").await).then_some(())
    };
    eventually("the task's end", sweep).await.unwrap();
    scene.succeeded("t").await;
}
