use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_tasks_testkit::{Cluster, Namespace, Process, eventually};

use super::plugin::Plugin;
use crate::harness::{Installed, Web, install_crds};
use crate::podtask::scene::PROGRAM;

/// The namespaces `a-…`, `b-…` and so on, and an operator for them that has another as its home.
pub struct Fleet {
    pub home: Namespace,
    pub namespaces: Vec<Namespace>,
    /// A call has its namespace's letter, as in `a /flush`.
    pub web: Web,
    /// The name of the StatefulSet of one pod that each has. No other test has it, so `-A` is safe.
    pub set: String,
    installed: Installed,
}

impl Fleet {
    pub async fn new(count: usize) -> Self {
        let cluster = Cluster::shared().await.unwrap();
        install_crds(cluster, PROGRAM).await;
        let (home, web) = (cluster.namespace("home").await.unwrap(), Web::start().await);
        let (set, mut namespaces) = (home.name().replace("home", "db"), Vec::new());
        for letter in ('a'..).take(count).map(String::from) {
            let namespace = cluster.namespace(&letter).await.unwrap();
            let address = web.address_for(&letter).await;
            namespace.pod(&format!("{set}-0")).reserve_address(address).await.unwrap();
            let builder = namespace.stateful_set(&set, 1).pod_label("fleet", &set);
            builder.port("admin", web.port).create().await.unwrap();
            namespaces.push(namespace);
        }
        let options = ["--without-policy", "-n", &names(&namespaces)];
        let installed = Installed::with_options(cluster, &home, PROGRAM, &[], &options).await;
        Self { home, namespaces, web, set, installed }
    }

    pub fn operator(&self) -> Process {
        self.installed.spawn_with(|command| {
            command.args(["-n", &self.names()]);
        })
    }

    pub fn name(&self, at: usize) -> &str {
        self.namespaces[at].name()
    }

    /// As `-n` takes them.
    pub fn names(&self) -> String {
        names(&self.namespaces)
    }

    /// It gives no `-n` of its own.
    pub async fn plugin(&self) -> Plugin<'static> {
        Plugin::shared(&self.home).await.in_namespaces(None)
    }

    pub fn api(namespace: &Namespace) -> Api<DynamicObject> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kube-tasks.io", "v1", "PodTask"));
        Api::namespaced_with(namespace.client(), namespace.name(), &kind)
    }

    pub async fn tasks(&self) -> Vec<DynamicObject> {
        let mut all = Vec::new();
        for namespace in &self.namespaces {
            all.extend(Self::api(namespace).list(&Default::default()).await.unwrap());
        }
        all
    }

    /// The one pool of all tasks.
    pub async fn pool(&self) -> String {
        let tasks = self.tasks().await;
        let mut pools: Vec<_> = tasks.iter().map(|it| &it.data["spec"]["pool"]["name"]).collect();
        pools.dedup();
        assert_eq!(pools.len(), 1, "{pools:?}");
        pools[0].as_str().unwrap().to_owned()
    }

    /// Waits until each task waits for that reason, or else has that phase.
    pub async fn reaches(&self, expected: &[&str]) {
        let states = async || -> Vec<String> {
            let state = |task: DynamicObject| {
                let status = &task.data["status"];
                let word = status["waiting"]["reason"].as_str().or(status["phase"].as_str());
                word.unwrap_or_default().to_owned()
            };
            self.tasks().await.into_iter().map(state).collect()
        };
        let reached = eventually("", || async { (states().await == expected).then_some(()) }).await;
        assert!(reached.is_ok(), "{:?} is not {expected:?}", states().await);
    }
}

fn names(namespaces: &[Namespace]) -> String {
    namespaces.iter().map(Namespace::name).collect::<Vec<_>>().join(",")
}
