//! From the files of a release to a cluster that has nothing left, by the commands of the manual.

use std::path::Path;
use std::process::Command;

use kube_tasks_testkit::{RealNode, eventually};
use serde_json::Value;

use super::{output, tools};
use crate::harness::shell::{Shell, blocks};
use crate::snapshots::committed;

const PAGE: &str = include_str!("../../../docs/install.md");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The first commands under this heading.
fn commands(heading: &str) -> String {
    let section = PAGE.split_once(&format!("# {heading}\n")).unwrap().1;
    format!("IMAGE=localhost/podtask-operator:{VERSION}\n{}", blocks(section, "sh")[0].trim())
}

/// Packs the programs in `BINARIES`, or else the test build, into `dir/dist`,
/// and unpacks the plugin as krew would.
fn release(dir: &Path, bin: &Path) {
    let (built, dist) = (dir.join("built"), dir.join("dist"));
    std::fs::create_dir(&built).unwrap();
    for name in ["podtask-operator", "kubectl-task"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_example"), built.join(name)).unwrap();
    }
    let built = std::env::var_os("BINARIES").map_or(built, Into::into);
    let mut script = Command::new(committed(".ci/release"));
    output(script.env("BINARIES", built).arg("https://example.invalid/r/").arg(&dist));
    output(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&dist));

    let krew = std::fs::read_to_string(dist.join("task.yaml")).unwrap();
    let platform = &serde_saphyr::from_str::<Value>(&krew).unwrap()["spec"]["platforms"][0];
    let text = |field: &str| platform[field].as_str().unwrap();
    let archive = dist.join(text("uri").strip_prefix("https://example.invalid/r/").unwrap());
    assert!(output(Command::new("sha256sum").arg(&archive)).starts_with(text("sha256")));
    output(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(bin).arg(text("bin")));
}

#[tokio::test]
#[ignore = "needs Linux, root and Helm"]
async fn a_release_is_installed_upgraded_in_mid_task_and_removed() -> anyhow::Result<()> {
    RealNode::run(async |node| {
        let (cluster, dir) = (node.cluster(), node.cluster().dir());
        let (shop, data) = (cluster.namespace("shop").await?, dir.join("data"));
        let shell = Shell::new(cluster, shop.name()).await;
        shell.link("helm", format!("{}/helm", tools()));
        std::os::unix::fs::symlink(committed("deploy"), dir.join("deploy"))?;
        release(dir, &shell.bin);
        let image = std::fs::read_dir(dir.join("dist"))?.map(|it| it.unwrap().path());
        let mut image = image.filter(|path| path.to_string_lossy().ends_with(".oci.tar"));
        node.import_archive(image.next().unwrap()).await?;
        node.connect_pods_to_api_server().await?;

        shop.stateful_set("db", 3).host_path(&data, "/data").create().await?;

        let all = "kubectl get $(kubectl api-resources --verbs=list -o name | grep -v '^events' \
            | paste -sd,) -A -o name | grep -E 'podtask|kube-tasks' || true";
        assert_eq!(shell.run(all).await, "");

        shell.run("kubectl create namespace kube-tasks").await;
        shell.run("kubectl label namespace kube-tasks pod-security.kubernetes.io/enforce=restricted").await;
        shell.run(&commands("Install")).await;

        let work = "hostname >> /data/ran; until [ -e /data/go ] || [ $(hostname) != db-1 ]; do sleep 1; done";
        shell.run(&format!("kubectl task run sts/db --name t --durable --detach -- sh -c '{work}'")).await;
        let ran = || std::fs::read_to_string(data.join("ran")).unwrap_or_default();
        eventually("the second pod", || async { ran().contains("db-1").then_some(()) }).await?;

        let pods = "kubectl get pods -n kube-tasks -o name";
        let old = shell.run(pods).await;
        shell.run("kubectl create quota limits -n kube-tasks --hard limits.cpu=4,limits.memory=4Gi").await;
        let limits = "--set resources.limits.cpu=1,resources.limits.memory=1Gi";
        shell.run(&format!("{} {limits}", commands("Upgrade"))).await;
        let are_new = || async { shell.run(pods).await.lines().all(|it| !old.contains(it)).then_some(()) };
        eventually("the old replicas to go", are_new).await?;
        assert_eq!(ran(), "db-0\ndb-1\n");
        std::fs::write(data.join("go"), "")?;
        shell.run("kubectl task watch podtask/t --timeout 1m").await;
        assert_eq!(ran(), "db-0\ndb-1\ndb-2\n");

        assert!(shell.run(all).await.contains("lease.coordination.k8s.io/kube-tasks-"));
        shell.run(&commands("Uninstall")).await;
        assert_eq!(shell.run(all).await, "");
        let left = shell.run("kubectl get pods,statefulsets -o yaml").await;
        assert!(left.contains("db-2") && !left.contains("kube-tasks.io/"), "{left}");
        Ok(())
    })
    .await
}
