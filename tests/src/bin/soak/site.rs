//! A namespace with its StatefulSets, and the operators that serve it.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube_tasks_testkit::{Cluster, Namespace, Process, Proxy};
use serde_json::{Value, json};

use crate::chore::{self, Chore};

/// `cargo run` builds only this binary, so it plays the operators too.
const ROLE: &str = "KUBE_TASKS_SOAK_OPERATOR";
/// The first is `Parallel`, and the second `OrderedReady`.
pub const SETS: [&str; 2] = ["a", "b"];
pub const REPLICAS: u16 = 4;

/// The kind of task that a site has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    PodTask,
    Chore,
}

/// Runs an operator, if this process was started as one.
pub fn play_operator() -> Option<ExitCode> {
    let role = std::env::var_os(ROLE)?;
    Some(if role == "Chore" { chore::operator() } else { kube_tasks_cli::podtask_operator() })
}

pub async fn install_crds(cluster: &Cluster) -> Result<()> {
    let mut command = cluster.command(std::env::current_exe()?);
    let printed = command.env(ROLE, "PodTask").arg("crds").output()?;
    ensure!(printed.status.success(), "cannot print the CRDs: {printed:?}");
    for crd in serde_saphyr::from_slice_multiple(&printed.stdout)? {
        cluster.install_crd(crd).await?;
    }
    Ok(cluster.install_crd(chore::crd()?).await?)
}

pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub proxy: &'a Proxy,
    pub namespace: Namespace,
    pub kind: Kind,
    /// The receiver's.
    pub port: u16,
}

impl Site<'_> {
    pub async fn create_sets(&self) -> Result<()> {
        let set = |name| self.namespace.stateful_set(name, REPLICAS).port("admin", self.port);
        tokio::try_join!(set(SETS[0]).create(), set(SETS[1]).ordered_ready().create())?;
        Ok(())
    }

    pub async fn patch_set(&self, name: &str, patch: &Value) -> Result<()> {
        let sets = self.namespace.api::<StatefulSet>();
        sets.patch(name, &Default::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub fn operator(&self, elects: bool) -> Result<Process> {
        let (mut command, name) =
            (self.proxy.command(std::env::current_exe()?), self.namespace.name());
        command.env(ROLE, self.resource().kind).args(["-n", name, "--lease-duration=3s"]);
        command.arg(format!("--leader-election={elects}"));
        Ok(Process::spawn(&mut command, self.cluster.dir().join(format!("{name}.log")))?)
    }

    pub fn tasks(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.namespace.client(), self.namespace.name(), &self.resource())
    }

    pub fn task(&self, spec: Value) -> DynamicObject {
        let mut task = DynamicObject::new("", &self.resource()).data(json!({"spec": spec}));
        (task.metadata.name, task.metadata.generate_name) = (None, Some("soak-".to_owned()));
        task
    }

    fn resource(&self) -> ApiResource {
        match self.kind {
            Kind::Chore => ApiResource::erase::<Chore>(&()),
            Kind::PodTask => {
                ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTask"))
            }
        }
    }
}
