//! Commands in real containers.

use kube_tasks_testkit::RealNode;

use super::plugin::{Plugin, Said};
use crate::podtask::scene::Scene;

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn run_execs_across_a_stateful_set_and_logs_shows_each_pod() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let scene = Scene::on(node.cluster(), &["--allow-exec"]).await;
        let data = node.cluster().dir().join("data");
        scene.namespace.stateful_set("db", 3).host_path(&data, "/data").create().await?;
        let _operator = scene.operator();
        let plugin = Plugin::new(node.cluster(), &scene.namespace);
        let run = async |flags: &str, script: &str| {
            let mut command = plugin.command(&format!("run sts/db {flags} -- sh -c"));
            command.arg(script);
            Said::by(command).await
        };

        let script = r#"hostname | tee -a /data/ran; printf '\033[31mred\033[0m\n' >&2"#;
        let said = run("--name t --gate-exec true", script).await;
        assert_eq!(said.code, 0, "{said:#?}");
        assert_eq!(std::fs::read_to_string(data.join("ran"))?, "db-0\ndb-1\ndb-2\n");
        let each = ["db-0", "db-1", "db-2"].map(|pod| format!("[{pod}] {pod}\n[{pod}] red\n"));
        assert_eq!(plugin.ok("logs t").await, each.concat());

        let said = run("--name bad", "echo disk is full >&2; exit 28").await;
        assert!(said.code == 1 && said.out.contains("28"), "{said:#?}");
        assert_eq!(plugin.ok("logs bad").await, "[db-0] disk is full\n");
        Ok(())
    })
    .await
}
