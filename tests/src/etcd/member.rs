use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube_tasks::http::PodHttp;
use kube_tasks_testkit::{Binary, Cluster, Process, eventually, free_ports};
use serde_json::{Value, json};

use super::{DefragRun, log, objects};

/// Nothing reserves a port between its choice and etcd's bind.
const PORT_TRIES: usize = 5;

/// One process of a [`LocalEtcd`](crate::LocalEtcd).
#[derive(Debug)]
pub struct Member {
    name: String,
    pub(super) pod: Pod,
    process: Process,
    http: PodHttp,
}

pub(super) struct Status {
    pub(super) id: Value,
    pub(super) has_leader: bool,
    pub(super) leads: bool,
    pub(super) size: u64,
    pub(super) in_use: u64,
}

impl Member {
    /// Its name, which is also that of its Pod.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its process, to freeze or kill. The Pod stays Ready regardless.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The bytes of its database, as it reports them.
    pub async fn size(&self) -> Result<u64> {
        Ok(self.status().await?.size)
    }

    /// The members of its cluster, as it reports them, in order.
    pub async fn member_names(&self) -> Result<Vec<String>> {
        let list = self.call("/v3/cluster/member/list", &json!({})).await?;
        let members = list["members"].as_array().into_iter().flatten();
        let mut names: Vec<_> =
            members.filter_map(|it| it["name"].as_str().map(str::to_owned)).collect();
        names.sort();
        Ok(names)
    }

    /// Every defrag that its own log shows.
    pub fn defrag_runs(&self) -> Result<Vec<DefragRun>> {
        log::defrag_runs(&self.process.log()?)
    }

    pub(super) async fn status(&self) -> Result<Status> {
        let mut reply = self.call_within("/v3/maintenance/status", &json!({}), 3).await?;
        let bytes = |field: &str| {
            let number = reply[field].as_str().and_then(|text| text.parse().ok());
            number.with_context(|| format!("{} reports no {field}", self.name))
        };
        let (size, in_use) = (bytes("dbSize")?, bytes("dbSizeInUse")?);
        let (id, leader) = (reply["header"]["member_id"].take(), &reply["leader"]);
        Ok(Status { has_leader: leader.is_string(), leads: *leader == id, id, size, in_use })
    }

    pub(super) async fn call(&self, path: &str, body: &Value) -> Result<Value> {
        self.call_within(path, body, 30).await
    }

    async fn call_within(&self, path: &str, body: &Value, seconds: u64) -> Result<Value> {
        let request = self.http.post(&self.pod, path).json(body);
        Ok(request
            .timeout(Duration::from_secs(seconds))
            .send()
            .await?
            .error_for_status()?
            .json()?)
    }
}

/// Returns once every member knows a leader.
pub(super) async fn start_all(cluster: &Cluster, dir: &Path, set: &str) -> Result<Vec<Member>> {
    let mut tries = 1;
    loop {
        let members = spawn_all(cluster, &dir.join(tries.to_string()), set).await?;
        let dead = eventually("etcd's members to elect a leader", || async {
            let dead = members.iter().find(|member| !matches!(member.process.try_wait(), Ok(None)));
            if dead.is_none() {
                for member in &members {
                    member.status().await.ok().filter(|status| status.has_leader)?;
                }
            }
            Some(dead)
        });
        let Some(dead) = dead.await? else { return Ok(members) };
        let log = dead.process.log()?;
        if tries == PORT_TRIES || !log.contains("address already in use") {
            bail!("{} stopped; its log ends: {}", dead.name, log.lines().last().unwrap_or(""));
        }
        tries += 1;
    }
}

async fn spawn_all(cluster: &Cluster, dir: &Path, set: &str) -> Result<Vec<Member>> {
    std::fs::create_dir(dir).with_context(|| format!("create {}", dir.display()))?;
    let program = Binary::Etcd.path().await?;
    let http = PodHttp::builder().port("client").build()?;
    let ports = free_ports::<6>()?;
    let (clients, peers) = ports.split_at(3);
    let url = |port: u16| format!("http://127.0.0.1:{port}");
    let everyone: Vec<_> = (0..3).map(|n| format!("{set}-{n}={}", url(peers[n]))).collect();

    let spawn = |n: usize| {
        let name = format!("{set}-{n}");
        let mut command = cluster.command(&program);
        // etcd reads variables as flags.
        command.env_clear().arg("--data-dir").arg(dir.join(&name)).args([
            &format!("--name={name}"),
            &format!("--listen-client-urls={}", url(clients[n])),
            &format!("--advertise-client-urls={}", url(clients[n])),
            &format!("--listen-peer-urls={}", url(peers[n])),
            &format!("--initial-advertise-peer-urls={}", url(peers[n])),
            &format!("--initial-cluster={}", everyone.join(",")),
            // A busy machine must not cause an election.
            "--election-timeout=3000",
            "--logger=zap",
            "--unsafe-no-fsync",
        ]);
        let process = Process::spawn(&mut command, dir.join(format!("{name}.log")))?;
        Ok(Member { pod: objects::pod(set, &name, clients[n])?, name, process, http: http.clone() })
    };
    (0..3).map(spawn).collect()
}
