use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kube_tasks_testkit::{Cluster, Namespace, Process};
use serde_json::{Value, json};

/// An example's binary, with the rights that its own manifests give it in one namespace.
pub struct Installed<C = &'static Cluster> {
    cluster: C,
    program: &'static str,
    namespace: String,
    flags: Vec<String>,
    kubeconfig: PathBuf,
    /// The objects of its manifests, as the API server has accepted them.
    pub objects: Vec<Value>,
}

pub const ELECTION: &str = "KUBE_TASKS_LEADER_ELECTION";

/// The command that runs an example's `main`, without an election, so that no test waits for the
/// Lease of a process that it has killed.
pub fn example(cluster: &Cluster, program: &str) -> Command {
    let mut command = cluster.command(env!("CARGO_BIN_EXE_example"));
    command.env("EXAMPLE", program).env(ELECTION, "false");
    command
}

/// What the example's `crds` prints.
pub fn printed_crds(cluster: &Cluster, program: &str) -> Vec<CustomResourceDefinition> {
    let output = example(cluster, program).arg("crds").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_saphyr::from_slice_multiple(&output.stdout).unwrap()
}

pub async fn install_crds(cluster: &Cluster, program: &str) {
    static PRINTED: Mutex<BTreeMap<String, Vec<CustomResourceDefinition>>> =
        Mutex::new(BTreeMap::new());
    let print = || printed_crds(cluster, program);
    let crds = PRINTED.lock().unwrap().entry(program.into()).or_insert_with(print).clone();
    for crd in crds {
        cluster.install_crd(crd).await.unwrap();
    }
}

/// The test runs the binary itself, so the Deployment and what serves it are only checked.
async fn apply_rights(cluster: &Cluster, manifests: &[u8]) -> Vec<Value> {
    let mut accepted = Vec::new();
    let client = cluster.client().unwrap();
    for object in serde_saphyr::from_slice_multiple::<DynamicObject>(manifests).unwrap() {
        let kind = GroupVersionKind::try_from(object.types.clone().unwrap()).unwrap();
        let dry_run =
            ["Deployment", "PodDisruptionBudget", "Service"].contains(&kind.kind.as_str());
        let params =
            PatchParams { dry_run, ..PatchParams::apply("tests").force().validation_strict() };
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match object.namespace() {
            Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let applied = api.patch(&object.name_any(), &params, &Patch::Apply(&object)).await;
        accepted.push(json!(applied.unwrap()));
    }
    accepted
}

impl<C: Deref<Target = Cluster>> Installed<C> {
    pub async fn new(cluster: C, namespace: &Namespace, program: &'static str) -> Self {
        Self::with_flags(cluster, namespace, program, &[]).await
    }

    /// `flags` go to `manifests` and to every run. Each policy would slow every request to the shared
    /// cluster, and binds neither the operator nor the administrator that most tests are.
    pub async fn with_flags(
        cluster: C,
        namespace: &Namespace,
        program: &'static str,
        flags: &[&str],
    ) -> Self {
        Self::with_options(cluster, namespace, program, flags, &["--without-policy"]).await
    }

    /// `options` go to `manifests` alone.
    pub async fn with_options(
        cluster: C,
        namespace: &Namespace,
        program: &'static str,
        flags: &[&str],
        options: &[&str],
    ) -> Self {
        let namespace = namespace.name().to_owned();
        let mut manifests = example(&cluster, program);
        manifests.env_remove(ELECTION).args(flags).args([
            "manifests",
            "-n",
            &namespace,
            "--install-namespace",
            &namespace,
        ]);
        let printed = manifests.args(options).output().unwrap();
        assert!(printed.status.success(), "{printed:?}");
        let objects = apply_rights(&cluster, &printed.stdout).await;
        let kubeconfig = cluster.service_account_kubeconfig(&namespace, program).await.unwrap();
        let flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        Self { cluster, program, namespace, flags, kubeconfig, objects }
    }

    pub fn into_kubeconfig(self) -> PathBuf {
        self.kubeconfig
    }

    /// Runs it with exactly the rights of its service account.
    pub fn spawn(&self) -> Process {
        self.spawn_with(|_| {})
    }

    /// Like `spawn`, with more arguments or another environment.
    pub fn spawn_with(&self, edit: impl FnOnce(&mut Command)) -> Process {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let log = format!("{}-{}.log", self.namespace, RUNS.fetch_add(1, Ordering::Relaxed));
        let mut command = example(&self.cluster, self.program);
        command.env("KUBECONFIG", &self.kubeconfig).args(&self.flags).args(["-n", &self.namespace]);
        edit(&mut command);
        Process::spawn(&mut command, self.cluster.dir().join(log)).unwrap()
    }
}
