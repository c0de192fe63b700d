use kube_tasks_testkit::RealNode;
use serde_json::json;

use super::scene::Scene;
use super::task::{body, record};

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_reports_an_exit_code_while_a_sidecar_lives_on() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster()).await;
        let _reporter = scene.reporter(super::scene::KEEP);
        for (guid, code, reason) in [("good", 0, ""), ("bad", 7, "Error")] {
            let container = |name, script: &str| {
                json!({"name": name, "image": RealNode::BUSYBOX, "command": ["sh", "-c", script]})
            };
            let containers =
                [container("proxy", "sleep 3600"), container("opi-task", &format!("exit {code}"))];
            let task = scene.task(guid);
            let task = task.edit(|job| job["spec"]["template"]["spec"]["containers"] = json!(containers));
            let task = task.start().await;
            let job = task.marked("delivered").await;
            assert_eq!(record(&job)["completion"]["exitCode"], code);
            assert_eq!(scene.receiver.of(guid)[0].body, body(guid, reason));

            let pod = json!(task.pods.get(&task.pod).await?);
            let mut statuses = pod["status"]["containerStatuses"].as_array().unwrap().iter();
            let sidecar = statuses.find(|status| status["name"] == "proxy").unwrap();
            assert!(sidecar["state"]["running"].is_object(), "{sidecar}");
        }
        Ok(())
    })
    .await
}
