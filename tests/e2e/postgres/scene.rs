use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::api::Patch;
use kube::{Api, CustomResourceExt};
use kube_tasks::conditions;
use kube_tasks_testkit::{Cluster, Namespace, PodServer, Process, eventually, free_addresses};
use postgres_operator::{Postgres, PostgresStatus};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::kubelet::{Container, Deletions, Member, PASSWORD};
use crate::harness::{Installed, Machines, cluster_with_machines};

/// The cluster `db` with `db-0` as its primary, and a client that writes all the time.
pub struct Scene {
    pub namespace: Namespace,
    pub members: Vec<Member>,
    pub installed: Installed,
    pub operator: Process,
    servers: Vec<PodServer>,
    deletions: Deletions,
    acknowledged: Arc<Mutex<BTreeSet<i32>>>,
    _background: JoinSet<()>,
    _volumes: tempfile::TempDir,
}

impl Scene {
    pub async fn new() -> Result<Self> {
        let cluster = Cluster::shared().await?;
        Self::on(cluster, cluster.namespace("postgres").await?).await
    }

    /// With each member on a node of its own.
    pub async fn on_machines() -> Result<(Self, Machines)> {
        let cluster = cluster_with_machines().await;
        let namespace = cluster.namespace("postgres").await?;
        let machines = Machines::new(&namespace, &["db-0", "db-1", "db-2"]).await;
        let scene = Self::on(cluster, namespace).await?;
        scene.until("NodeDrainDegraded", "AsExpected").await?;
        Ok((scene, machines))
    }

    async fn on(cluster: &'static Cluster, namespace: Namespace) -> Result<Self> {
        cluster.install_crd(Postgres::crd()).await?;
        let volumes = tempfile::tempdir()?;
        let (addresses, deletions) = (free_addresses::<3>(), Deletions::default());
        let members: Vec<_> = (0..3)
            .map(|n| Member {
                name: format!("db-{n}"),
                ip: addresses[n],
                volume: volumes.path().join(n.to_string()),
                held_down: Default::default(),
            })
            .collect();
        let peers = Vec::from_iter(members.iter().map(|it| it.ip.to_string())).join(",");
        let (mut servers, mut background) = (Vec::new(), JoinSet::new());
        std::fs::set_permissions(volumes.path(), Permissions::from_mode(0o755))?;
        for member in &members {
            let container = Container {
                member: member.clone(),
                config_maps: namespace.api(),
                peers: peers.clone(),
                deletions: deletions.clone(),
            };
            let pod = namespace.pod(&member.name);
            servers.push(pod.serve(member.ip, &member.volume, container).await?);
            std::fs::set_permissions(&member.volume, Permissions::from_mode(0o777))?;
        }

        let secret = json!({"metadata": {"name": "db"}, "stringData": {"password": PASSWORD}});
        namespace
            .api::<Secret>()
            .create(&Default::default(), &serde_json::from_value(secret)?)
            .await?;
        let settings = json!({
            "fsync": "off", "shared_buffers": "8MB", "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap", "wal_retrieve_retry_interval": "100ms",
        });
        let spec = serde_json::from_value(json!({"image": "postgres", "settings": settings}))?;
        namespace.api().create(&Default::default(), &Postgres::new("db", spec)).await?;
        let installed = Installed::new(cluster, &namespace, "postgres-operator").await;
        let (operator, acknowledged) = (installed.spawn(), Arc::default());
        for member in &members {
            namespace.pod(&member.name).ready().await?;
        }
        members[0].connect().await?.batch_execute("CREATE TABLE commits (n int)").await?;
        background.spawn(write(members.clone(), Arc::clone(&acknowledged)));
        let (_background, _volumes) = (background, volumes);
        Ok(Self {
            namespace,
            members,
            installed,
            operator,
            servers,
            deletions,
            acknowledged,
            _background,
            _volumes,
        })
    }

    fn api(&self) -> Api<Postgres> {
        self.namespace.api()
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        Ok(self
            .api()
            .patch("db", &Default::default(), &Patch::Merge(json!({ "spec": spec })))
            .await
            .map(drop)?)
    }

    /// Waits until the condition has this reason for the present spec.
    pub async fn until(&self, type_: &str, reason: &str) -> Result<PostgresStatus> {
        let holds = || async {
            let db = self.api().get("db").await.ok()?;
            let it = conditions::find(&db.status.as_ref()?.conditions, type_)?;
            (it.reason == reason && it.observed_generation == db.metadata.generation)
                .then_some(db.status?)
        };
        self.eventually(reason, holds).await
    }

    /// Waits for `probe`. A wait in vain shows the status, and the ends of all logs.
    pub async fn eventually<T, F: Future<Output = Option<T>>>(
        &self,
        what: &str,
        probe: impl FnMut() -> F,
    ) -> Result<T> {
        let error = match eventually(what, probe).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let status = self.api().get("db").await?.status;
        let servers = (0..3).map(|n| self.log(n)).collect::<Result<String>>()?;
        anyhow::bail!("{error}: {status:#?}\n{}\n{servers}", self.operator.log()?)
    }

    /// The last lines of a member's containers.
    pub fn log(&self, member: usize) -> Result<String> {
        let log = self.servers[member].log()?;
        // The client that writes all the time tries replicas too.
        let lines = Vec::from_iter(log.lines().filter(|line| !line.contains("INSERT")));
        Ok(format!("== db-{member}\n{}\n", lines[lines.len().saturating_sub(80)..].join("\n")))
    }

    pub async fn primaries(&self) -> Vec<usize> {
        let mut found = Vec::new();
        for (n, member) in self.members.iter().enumerate() {
            found.extend((member.is_primary().await == Some(true)).then_some(n));
        }
        found
    }

    /// Moves the role as a failover manager would.
    pub async fn fail_over(&self, from: usize, to: usize) -> Result<()> {
        let (old, heir) = (&self.members[from], &self.members[to]);
        let streams = || async {
            heir.ask("SELECT status FROM pg_stat_wal_receiver")
                .await
                .ok()
                .filter(|it| it == "streaming")
        };
        self.eventually("the heir to stream", streams).await?;
        old.shell("touch standby.signal && pg_ctl stop -W").await?;
        self.eventually("the demotion", || async { old.is_primary().await.filter(|it| !it) })
            .await?;
        assert_eq!(heir.ask("pg_promote()").await?, "true");
        Ok(())
    }

    /// Waits for the roll, checks what must hold after any, and returns the pods that it replaced.
    pub async fn rolled_to(&self, work_mem: &str) -> Result<Vec<String>> {
        self.until("RollProgressing", "Succeeded").await?;
        let [primary] = self.primaries().await[..] else { panic!("there is not one primary") };
        let written = self.acknowledged.lock().unwrap().len();
        let more = || async {
            Some(self.acknowledged.lock().unwrap().clone()).filter(|all| all.len() > written)
        };
        let acknowledged = self.eventually("another commit", more).await?;
        let rows =
            self.members[primary].connect().await?.query("SELECT n FROM commits", &[]).await?;
        let kept: BTreeSet<i32> = rows.iter().map(|row| row.get(0)).collect();
        assert_eq!(Vec::from_iter(acknowledged.difference(&kept)), [&0; 0], "commits were lost");
        let last = format!("SELECT n FROM commits WHERE n = {}", acknowledged.last().unwrap());
        for member in &self.members {
            assert_eq!(member.ask("current_setting('work_mem')").await?, work_mem);
            self.eventually("replication", || async { member.ask(&last).await.ok() }).await?;
        }
        let deletions = self.deletions.lock().unwrap().clone();
        assert!(deletions.iter().all(|(_, was_primary)| !was_primary), "{deletions:?}");
        Ok(deletions.into_iter().map(|(name, _)| name).collect())
    }
}

/// Commits on whichever member takes the write.
async fn write(members: Vec<Member>, acknowledged: Arc<Mutex<BTreeSet<i32>>>) {
    let mut numbers = 0..;
    for member in members.iter().cycle() {
        if let Ok(client) = member.connect().await {
            for n in numbers.by_ref() {
                if client.execute("INSERT INTO commits VALUES ($1)", &[&n]).await.is_err() {
                    break;
                }
                acknowledged.lock().unwrap().insert(n);
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
