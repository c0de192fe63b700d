//! The examples that open the pages for those who run tasks.

use kube_tasks_testkit::{Cluster, Process, RealNode};

use crate::harness::shell::{Shell, blocks};
use crate::harness::{Web, example, install_crds};

/// `podtask-operator` on all namespaces, and a shell with the plugin.
async fn install<'a>(cluster: &'a Cluster, namespace: &str) -> (Process, Shell<'a>) {
    install_crds(cluster, "podtask-operator").await;
    let (mut operator, log) = (example(cluster, "podtask-operator"), cluster.dir().join("o.log"));
    let shell = Shell::new(cluster, namespace).await;
    shell.link("kubectl-task", env!("CARGO_BIN_EXE_example"));
    (Process::spawn(operator.arg("--allow-exec"), log).unwrap(), shell)
}

async fn own_cluster() -> Cluster {
    Cluster::builder().controller_manager(true).node(true).start().await.unwrap()
}

#[tokio::test]
async fn the_runbook_and_the_stuck_task_work_as_written() -> anyhow::Result<()> {
    let (cluster, web) = (own_cluster().await, Web::start().await);
    let namespace = cluster.namespace("shop").await?;
    let (_operator, shell) = install(&cluster, namespace.name()).await;
    namespace.stateful_set("db", 2).port("admin", web.port).create().await?;
    namespace.pod("db-0").set_label("role", Some("primary")).await?;

    let page = include_str!("../../../docs/runbook.md");
    std::fs::write(cluster.dir().join("friday.yaml"), blocks(page, "yaml")[0])?;
    shell.run(blocks(page, "sh")[0]).await;
    let posts = || Vec::from_iter(web.lines().into_iter().filter(|it| it.starts_with("POST")));
    assert_eq!(posts(), ["POST /drain", "POST /undrain"].repeat(2));
    let history = shell.run("kubectl task history friday").await;
    assert!(history.rfind("db-1").unwrap() < history.find("db-0").unwrap(), "{history}");

    let page = include_str!("../../../docs/troubleshooting.md");
    web.answer("/helthy", 404);
    let said = shell.run(blocks(page, "sh")[0]).await;
    assert!(said.contains(blocks(page, "text")[0].trim().trim_end_matches("...")), "{said}");
    assert_eq!(posts().len(), 4);
    Ok(())
}

#[tokio::test]
async fn the_fleet_is_restarted_as_written() -> anyhow::Result<()> {
    let cluster = own_cluster().await;
    let (mut script, mut uids) =
        (blocks(include_str!("../../../docs/fleet.md"), "sh")[0].to_owned(), Vec::new());
    let (_operator, shell) = install(&cluster, "default").await;
    for name in ["staging", "blog", "shop", "wiki"] {
        let namespace = cluster.namespace(name).await?;
        namespace.stateful_set("db", 1).create().await?;
        uids.extend(namespace.pod("db-0").ready().await?.metadata.uid);
        script = script.replace(name, namespace.name());
    }
    shell.run(&script).await;
    let pods = shell.run("kubectl get pods -A -o jsonpath='{.items[*].metadata.uid}'").await;
    assert!(pods.split(' ').count() == 4 && !uids.iter().any(|uid| pods.contains(uid)), "{pods}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_backs_up_as_written() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let (namespace, data) =
            (node.cluster().namespace("shop").await?, node.cluster().dir().join("data"));
        let (_operator, shell) = install(node.cluster(), namespace.name()).await;
        shell
            .run(
                r#"mkdir data && cd data
            printf '#!/bin/sh\n[ $(hostname) != db-0 ]' > is-replica
            printf '#!/bin/sh\nhostname >> /data/ran; echo $(hostname).tar' > backup
            chmod +x *"#,
            )
            .await;
        let path = serde_json::json!([{"name": "PATH", "value": "/bin:/data"}]);
        namespace
            .stateful_set("db", 3)
            .host_path(&data, "/data")
            .container("env", path)
            .create()
            .await?;

        let page = include_str!("../../../docs/backups.md");
        assert_eq!(shell.run(blocks(page, "sh")[0]).await, "db-1.tar\n");
        std::fs::write(node.cluster().dir().join("backup.yaml"), blocks(page, "yaml")[0])?;
        let nightly = "kubectl apply -f backup.yaml >&2; kubectl task trigger backup";
        assert_eq!(shell.run(nightly).await, "db-1.tar\n");
        assert_eq!(std::fs::read_to_string(data.join("ran"))?, "db-1\ndb-1\n");
        Ok(())
    })
    .await
}
