use std::path::PathBuf;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube_tasks_testkit::{Cluster, Fault, Namespace, Process, Proxy, eventually};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::harness::{Installed, install_crds, upstream_dir, upstream_fixture};
use crate::production::endpoints::LISTEN;

pub const PROGRAM: &str = "dismas-agent";

/// A namespace with the agent installed, and a directory in which its commands run.
pub struct Scene {
    pub cluster: &'static Cluster,
    pub namespace: Namespace,
    pub installed: Installed,
    pub jobs: Api<DynamicObject>,
    pub dir: PathBuf,
}

pub fn kind() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("crd.dismas.org", "v1", "Job"))
}

/// A spec that notes each of its runs under `mark`, and then runs `script`.
pub fn counted(mark: &str, script: &str) -> Value {
    json!({"command": "sh", "args": ["-c", format!("echo {mark} >> runs; {script}")]})
}

impl Scene {
    pub async fn new(flags: &[&str]) -> Self {
        static CRD: OnceCell<()> = OnceCell::const_new();
        let cluster = Cluster::shared().await.unwrap();
        let install = async || match upstream_dir() {
            None => install_crds(cluster, PROGRAM).await,
            Some(_) => {
                let crd =
                    serde_saphyr::from_str(&upstream_fixture("dismas/crd.dismas.org_jobs.yaml"));
                cluster.install_crd(crd.unwrap()).await.unwrap();
            }
        };
        CRD.get_or_init(install).await;
        let namespace = cluster.namespace("dismas").await.unwrap();
        let flags = [&["--allow-command=sh"], flags].concat();
        let installed = Installed::with_flags(cluster, &namespace, PROGRAM, &flags).await;
        let jobs = Api::default_namespaced_with(namespace.client(), &kind());
        let dir = cluster.dir().join(namespace.name());
        std::fs::create_dir(&dir).unwrap();
        Self { cluster, namespace, installed, jobs, dir }
    }

    /// An empty name is as good as none.
    pub fn agent_in(&self, node: &str, pod: &str, proxy: Option<&Proxy>) -> Process {
        self.installed.spawn_with(|command| {
            command.current_dir(&self.dir).env("MY_NODE_NAME", node).env("MY_POD_NAME", pod);
            command.envs(proxy.map(|proxy| ("KUBECONFIG", proxy.kubeconfig())));
        })
    }

    pub fn agent_with_metrics(&self, node: &str) -> Process {
        self.installed.spawn_with(|command| {
            command.current_dir(&self.dir).env("MY_NODE_NAME", node).arg(LISTEN);
        })
    }

    pub fn agent(&self, node: &str) -> Process {
        self.agent_in(node, "pod", None)
    }

    pub async fn submit(&self, name: &str, spec: Value) {
        let job = DynamicObject::new(name, &kind()).data(json!({ "spec": spec }));
        self.jobs.create(&Default::default(), &job).await.unwrap();
    }

    pub async fn patch(&self, name: &str, patch: Value) {
        self.jobs.patch(name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub async fn output(&self, name: &str) -> Value {
        self.jobs.get(name).await.unwrap().data["status"]["output"].clone()
    }

    pub async fn until(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        match eventually("", || async { Some(self.output(name).await).filter(&holds) }).await {
            Ok(output) => output,
            Err(_) => panic!("{name} stayed at {}", json!(self.jobs.get(name).await.unwrap())),
        }
    }

    pub async fn until_stdout(&self, name: &str, node: &str, text: &str) -> Value {
        self.until(name, |output| output["stdouts"][node] == text).await
    }

    pub async fn until_error(&self, name: &str, node: &str) -> String {
        let output = self.until(name, |output| output["errors"][node].is_string()).await;
        output["errors"][node].as_str().unwrap().to_owned()
    }

    /// Returns once `agents` agents have served a Job that is younger than all that was done before.
    pub async fn sync(&self, agents: usize) {
        let name = format!("sync-{}", jiff::Timestamp::now().as_nanosecond());
        self.submit(&name, json!({"command": "sh", "args": ["-c", ":"]})).await;
        self.until(&name, |output| count(&output["stdouts"]) == agents).await;
    }

    pub fn runs(&self) -> Vec<String> {
        let runs = std::fs::read_to_string(self.dir.join("runs")).unwrap_or_default();
        runs.lines().map(str::to_owned).collect()
    }

    /// Submits a Job that hangs in a grandchild, and returns that process's id.
    pub async fn hang(&self, name: &str) -> u32 {
        let script = format!("echo begun; sleep 100 & echo $! > {name}.pid; wait");
        self.submit(name, counted(name, &script)).await;
        let file = self.dir.join(format!("{name}.pid"));
        let id = || async { std::fs::read_to_string(&file).ok()?.strip_suffix('\n')?.parse().ok() };
        eventually("the command's start", id).await.unwrap()
    }
}

/// Patches the Job `j` just before a request is passed on.
pub fn edit_first(jobs: &Api<DynamicObject>, patch: Value) -> Fault {
    let (jobs, patch) = (jobs.clone(), Patch::Merge(patch));
    Fault::pass()
        .before(async move { drop(jobs.patch("j", &Default::default(), &patch).await.unwrap()) })
}

pub fn count(map: &Value) -> usize {
    map.as_object().map_or(0, serde_json::Map::len)
}

pub fn is_alive(process: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|it| !it.contains(") Z "))
}

pub async fn until_dead(process: u32) {
    eventually("the command's end", || async { (!is_alive(process)).then_some(()) }).await.unwrap();
}
