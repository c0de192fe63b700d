//! A namespace with its workloads, and the operators that serve it.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube_tasks_testkit::{Cluster, Namespace, Process, Proxy, WorkloadBuilder};
use serde_json::{Value, json};

use crate::chore::{self, Chore};
use crate::receiver::Receiver;

/// `cargo run` builds only this binary, so it plays the operators too.
const ROLE: &str = "KUBE_TASKS_SOAK_OPERATOR";
/// The first is `Parallel`, and the second `OrderedReady`.
pub const SETS: [&str; 2] = ["a", "b"];
pub const REPLICAS: u16 = 4;
/// The StatefulSets' pods have it with the value `on`, unless they are drained.
pub const TRAFFIC: &str = "traffic";
/// By the default strategy, the first lets no pod be down and the second one.
const RENAMING: [Workload; 3] = [
    Workload { kind: "Deployment", name: "pair", replicas: Some(2) },
    Workload { kind: "Deployment", name: "fleet", replicas: Some(4) },
    Workload { kind: "DaemonSet", name: "agent", replicas: None },
];

/// One whose pods get new names.
#[derive(Clone, Copy)]
pub struct Workload {
    pub kind: &'static str,
    pub name: &'static str,
    pub replicas: Option<u16>,
}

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
    pub receiver: &'a Receiver,
}

impl Site<'_> {
    /// A Chore can only target a StatefulSet.
    pub fn renaming(&self) -> &'static [Workload] {
        if self.kind == Kind::PodTask { &RENAMING } else { &[] }
    }

    pub async fn create_workloads(&self) -> Result<()> {
        let namespace = &self.namespace;
        let set = |name| {
            self.equip(namespace.stateful_set(name, REPLICAS), "data").pod_label(TRAFFIC, "on")
        };
        tokio::try_join!(set(SETS[0]).create(), set(SETS[1]).ordered_ready().create())?;
        for &Workload { name, replicas, .. } in self.renaming() {
            match replicas {
                Some(count) => {
                    drop(self.equip(namespace.deployment(name, count), "edge").create().await?)
                }
                None => drop(self.equip(namespace.daemon_set(name), "edge").create().await?),
            }
        }
        namespace.start_up_time("app", SETS[1], Duration::from_millis(500))?;
        Ok(namespace.start_up_time("tier", "edge", Duration::from_millis(500))?)
    }

    /// Ready lags two seconds behind the truth.
    fn equip<K>(&self, builder: WorkloadBuilder<K>, tier: &str) -> WorkloadBuilder<K> {
        let probe =
            json!({"tcpSocket": {"port": "admin"}, "periodSeconds": 1, "failureThreshold": 2});
        let builder = builder.port("admin", self.receiver.port).pod_label("tier", tier);
        builder.container("readinessProbe", probe)
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<()> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        let api = Api::<DynamicObject>::default_namespaced_with(self.namespace.client(), &kind);
        api.patch(name, &Default::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub fn operator(&self, elects: bool) -> Result<Process> {
        let (mut command, name) =
            (self.proxy.command(std::env::current_exe()?), self.namespace.name());
        command.env(ROLE, self.resource().kind).args(["-n", name, "--lease-duration=3s"]);
        command.arg(format!("--leader-election={elects}")).args(["--lease-namespace", name]);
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
