//! A namespace with its StatefulSets, and the operators that serve it.

use anyhow::{Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_tasks_testkit::{Cluster, Namespace, Process, Proxy};

/// `cargo run` builds only this binary, so it plays the operator too.
const ROLE: &str = "KUBE_TASKS_SOAK_OPERATOR";
pub const SETS: [&str; 2] = ["a", "b"];

pub fn is_operator() -> bool {
    std::env::var_os(ROLE).is_some()
}

pub async fn install_crds(cluster: &Cluster) -> Result<()> {
    let printed = cluster.command(std::env::current_exe()?).env(ROLE, "1").arg("crds").output()?;
    ensure!(printed.status.success(), "cannot print the CRDs: {printed:?}");
    for crd in serde_saphyr::from_slice_multiple(&printed.stdout)? {
        cluster.install_crd(crd).await?;
    }
    Ok(())
}

pub struct Site<'a> {
    cluster: &'a Cluster,
    proxy: &'a Proxy,
    pub namespace: Namespace,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, proxy: &'a Proxy, namespace: Namespace) -> Self {
        Self { cluster, proxy, namespace }
    }

    pub async fn create_sets(&self, port: u16) -> Result<()> {
        for name in SETS {
            self.namespace.stateful_set(name, 5).port("admin", port).create().await?;
        }
        Ok(())
    }

    pub fn operator(&self, elects: bool) -> Result<Process> {
        let (mut command, name) =
            (self.proxy.command(std::env::current_exe()?), self.namespace.name());
        command.env(ROLE, "1").args(["-n", name, "--lease-duration=3s"]);
        command.arg(format!("--leader-election={elects}"));
        Ok(Process::spawn(&mut command, self.cluster.dir().join(format!("{name}.log")))?)
    }

    pub fn tasks(&self) -> Api<DynamicObject> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTask"));
        Api::namespaced_with(self.namespace.client(), self.namespace.name(), &kind)
    }
}
