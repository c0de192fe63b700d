use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::CustomResourceExt;
use kube::api::Patch;
use kube_tasks::conditions;
use kube_tasks_testkit::{Cluster, Namespace, PodServer, Process, eventually, free_addresses};
use serde_json::{Value, json};
use valkey_operator::{Valkey, ValkeyStatus};

use super::kubelet::{Container, Stop, Stops};
use super::member::{Member, PASSWORD};
use super::writers::Writers;
use crate::harness::{Installed, Machines, cluster_with_machines};

/// The cluster `db` with servers for up to three shards, and clients that write all the time.
pub struct Scene {
    pub namespace: Namespace,
    /// `db-0-0`, `db-0-1`, `db-1-0` and so on. The first of each shard begins as its primary.
    pub members: Vec<Member>,
    pub writers: Writers,
    pub operator: Process,
    pub servers: Vec<PodServer>,
    installed: Installed,
    stops: Stops,
    _volumes: tempfile::TempDir,
}

impl Scene {
    pub async fn new(shards: usize) -> Result<Self> {
        let cluster = Cluster::shared().await?;
        Self::on(cluster, cluster.namespace("valkey").await?, shards).await
    }

    /// Three shards. Each node has the primary of one, and the replica of another.
    pub async fn on_machines() -> Result<(Self, Machines)> {
        let cluster = cluster_with_machines().await;
        let namespace = cluster.namespace("valkey").await?;
        let pods = ["db-0-0", "db-0-1", "db-1-0", "db-1-1", "db-2-0", "db-2-1"];
        let machines = Machines::new(&namespace, &pods).await;
        let scene = Self::on(cluster, namespace, 3).await?;
        // A node that has just joined has no slots, so it was free.
        let primaries_are_held = || async {
            for pod in pods {
                (machines.evicts(&scene.namespace, pod, true).await == pod.ends_with('1'))
                    .then_some(())?;
            }
            Some(())
        };
        scene.eventually("the hold", primaries_are_held).await?;
        Ok((scene, machines))
    }

    async fn on(cluster: &'static Cluster, namespace: Namespace, shards: usize) -> Result<Self> {
        cluster.install_crd(Valkey::crd()).await?;
        let volumes = tempfile::tempdir()?;
        let member = |(n, ip)| {
            let name = format!("db-{}-{}", n / 2, n % 2);
            Member { volume: volumes.path().join(&name), name, ip, held_down: Default::default() }
        };
        let members = Vec::from_iter((0_usize..).zip(free_addresses::<6>()).map(member));
        let (mut servers, stops) = (Vec::new(), Stops::default());
        for (n, member) in members.iter().enumerate() {
            let peer = members[n ^ 1].clone();
            let container = Container { member: member.clone(), peer, stops: stops.clone() };
            let pod = namespace.pod(&member.name);
            servers.push(pod.serve(member.ip, &member.volume, container).await?);
        }

        let secret = json!({"metadata": {"name": "db"}, "stringData": {"password": PASSWORD}});
        let secret: Secret = serde_json::from_value(secret)?;
        namespace.api().create(&Default::default(), &secret).await?;
        // Only so that a test can hold a move of slots.
        let settings = json!({"enable-debug-command": "yes"});
        let spec = json!({"image": "valkey", "shards": shards, "settings": settings});
        let spec = serde_json::from_value(spec)?;
        namespace.api().create(&Default::default(), &Valkey::new("db", spec)).await?;
        let installed = Installed::new(cluster, &namespace, "valkey-operator").await;
        let (operator, writers) = (installed.spawn(), Writers::start(&members));
        let scene = Self {
            namespace,
            members,
            writers,
            operator,
            servers,
            installed,
            stops,
            _volumes: volumes,
        };
        scene.until("SlotsProgressing", "Succeeded").await?;
        scene.is_whole(shards).await?;
        Ok(scene)
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        let patch = Patch::Merge(json!({ "spec": spec }));
        self.namespace.api::<Valkey>().patch("db", &Default::default(), &patch).await?;
        Ok(())
    }

    pub fn restart_operator(&mut self) -> Result<()> {
        self.operator.kill()?;
        self.operator = self.installed.spawn();
        Ok(())
    }

    pub fn stops(&self) -> Vec<Stop> {
        self.stops.lock().unwrap().clone()
    }

    /// The reason and the message of a condition, if it is about the present spec.
    pub async fn condition(&self, type_: &str) -> Option<(String, String)> {
        let db = self.namespace.api::<Valkey>().get("db").await.ok()?;
        let it = conditions::find(&db.status.as_ref()?.conditions, type_)?;
        (it.observed_generation == db.metadata.generation)
            .then(|| (it.reason.clone(), it.message.clone()))
    }

    pub async fn until(&self, type_: &str, reason: &str) -> Result<ValkeyStatus> {
        let holds = || async { self.condition(type_).await.filter(|it| it.0 == reason) };
        self.eventually(&format!("{type_} to be {reason}"), holds).await?;
        self.status().await
    }

    pub async fn status(&self) -> Result<ValkeyStatus> {
        Ok(self.namespace.api::<Valkey>().get("db").await?.status.unwrap_or_default())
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
        let mut story = format!("{:?}\n{}", self.status().await?, self.operator.log()?);
        for (member, server) in self.members.iter().zip(&self.servers) {
            let log = server.log()?;
            let lines = Vec::from_iter(log.lines());
            let end = lines[lines.len().saturating_sub(25)..].join("\n");
            story += &format!("== {}\n{end}\n", member.name);
        }
        anyhow::bail!("{error}: {story}")
    }

    /// Makes this member its shard's primary, as a person would.
    pub async fn fail_over(&self, heir: usize) -> Result<()> {
        let follows = || async {
            _ = self.members[heir].ask::<()>("CLUSTER FAILOVER").await;
            self.members[heir ^ 1].streams().await.then_some(())
        };
        self.eventually("a failover", follows).await
    }

    /// How many slots a shard serves.
    pub async fn slots(&self, shard: usize) -> usize {
        join_all(self.members[2 * shard..][..2].iter().map(Member::slots))
            .await
            .iter()
            .flatten()
            .sum()
    }

    /// Waits until the servers are a cluster of just these shards, with even shares and streaming
    /// replicas. Then checks that it takes writes, and that both copies have all that it ever took.
    pub async fn is_whole(&self, shards: usize) -> Result<()> {
        let members = &self.members[..2 * shards];
        let is_formed = || async {
            for (shard, pair) in members.chunks(2).enumerate() {
                let known = [pair[0].known_nodes().await?, pair[1].known_nodes().await?];
                let is_even = self.slots(shard).await.abs_diff(16384 / shards) <= 1;
                let has_replica = pair[0].streams().await != pair[1].streams().await;
                (known == [members.len(); 2] && is_even && has_replica).then_some(())?;
            }
            Some(())
        };
        self.eventually("an even cluster", is_formed).await?;

        let before = self.writers.acknowledged().len();
        let more =
            || async { Some(self.writers.acknowledged()).filter(|it| it.len() > before + 100) };
        let acknowledged = self.eventually("more writes", more).await?;
        for ordinal in 0..2 {
            let has_all = || async {
                let mut kept = BTreeSet::new();
                for member in members.iter().skip(ordinal).step_by(2) {
                    kept.extend(member.keys().await.ok()?);
                }
                acknowledged.is_subset(&kept).then_some(())
            };
            self.eventually("every acknowledged write", has_all).await?;
        }
        println!("{shards} shards have all {} acknowledged writes", acknowledged.len());
        Ok(())
    }
}
