//! `--keep`: the cluster as a playground for `kubectl task`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use console::style;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use kube_tasks_testkit::{Binary, Namespace};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::roles::{self, PLUGIN, PODTASK_OPERATOR};
use crate::story::Stage;

const ZONE: &str = "topology.kubernetes.io/zone";
const SUGGESTIONS: &str = "\
  kubectl task list
  kubectl task run sts/etcd --http client/v3/maintenance/defragment -d '{}' --gate-http client/health
  kubectl task plan sts/web --restart --canary 1 --soak 10s
  kubectl task run sts/web --restart --pause-between-pods 2s";

pub async fn until_interrupted(stage: &Stage) -> Result<()> {
    let Stage { cluster, namespace, .. } = stage;
    let crds = cluster.command(roles::install(cluster, PODTASK_OPERATOR)?).arg("crds").output()?;
    for crd in serde_saphyr::from_slice_multiple(&crds.stdout).context("read the CRDs")? {
        cluster.install_crd(crd).await?;
    }
    let operator = roles::start(cluster, PODTASK_OPERATOR)?;
    namespace.stateful_set("web", 6).create().await?;
    assign_zones(namespace).await?;
    roles::install(cluster, PLUGIN)?;
    roles::link(cluster, "kubectl", &Binary::Kubectl.path().await?)?;

    let mut interrupt = signal(SignalKind::interrupt())?;
    let (kubeconfig, cache) = (write_kubeconfig(stage)?, cluster.dir().join("kubectl-cache"));
    println!("\n{}\n", style("The cluster stays up. In another terminal:").bold());
    println!("  export KUBECONFIG='{}'", kubeconfig.display());
    println!("  export KUBECACHEDIR='{}'", cache.display());
    println!("  export PATH='{}':\"$PATH\"\n", roles::bin(cluster).display());
    println!("  {SUGGESTIONS}\n");
    println!("docs/tutorial.md has more. No container runs here, so there is no exec.");
    println!("{}", style("Press Ctrl-C to remove it all.").bold());
    loop {
        tokio::select! {
            _ = interrupt.recv() => return Ok(()),
            () = tokio::time::sleep(Duration::from_millis(250)) => {}
        }
        if let Some(exit) = operator.try_wait()? {
            bail!("{PODTASK_OPERATOR} ended with {exit}; its log:\n{}", operator.log()?);
        }
        // A pod may go between the list and the patch; its successor has its turn next time.
        let _ = assign_zones(namespace).await;
    }
}

/// The administrator's, with the demo's namespace as the default.
fn write_kubeconfig(Stage { cluster, namespace, .. }: &Stage) -> Result<PathBuf> {
    let mut config: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    config["contexts"][0]["context"]["namespace"] = json!(namespace.name());
    let path = cluster.dir().join("kubeconfig");
    // A copy has the original's narrow permissions.
    std::fs::copy(cluster.kubeconfig(), &path)?;
    std::fs::write(&path, config.to_string())?;
    Ok(path)
}

/// There is only one node, so the pods of `web` are told which zones they are in.
async fn assign_zones(namespace: &Namespace) -> Result<()> {
    let pods = namespace.api::<Pod>();
    for pod in
        pods.list_metadata(&ListParams::default().labels(&format!("app=web,!{ZONE}"))).await?
    {
        let name = pod.name_any();
        let ordinal: usize = name.trim_start_matches("web-").parse()?;
        let zone = ["zone-a", "zone-b", "zone-c"][ordinal % 3];
        let patch = Patch::Merge(json!({"metadata": {"labels": {ZONE: zone}}}));
        pods.patch_metadata(&name, &Default::default(), &patch).await?;
    }
    Ok(())
}
