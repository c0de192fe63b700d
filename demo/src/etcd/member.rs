use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::http::PodHttp;
use kube_tasks_testkit::{
    Binary, Cluster, Namespace, PodServer, Process, ServerProgram, eventually, free_addresses,
    free_ports,
};
use serde_json::{Value, json};

use super::{DefragRun, log};

/// One process of a [`LocalEtcd`](crate::LocalEtcd).
#[derive(Debug)]
pub struct Member {
    name: String,
    pod: Pod,
    server: PodServer,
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

    /// Its process, to freeze or kill. The Pod of a frozen one stays Ready.
    pub fn process(&self) -> Result<Arc<Process>> {
        self.server.process().with_context(|| format!("{} is not running", self.name))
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
        log::defrag_runs(&self.server.log()?)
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

struct Etcd {
    program: PathBuf,
    clients: SocketAddr,
    peers: SocketAddr,
    everyone: String,
}

impl ServerProgram for Etcd {
    async fn command(&self, pod: &Pod) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        // etcd reads variables as flags.
        command.env_clear().args([
            &format!("--name={}", pod.name_any()),
            &format!("--listen-client-urls=http://{}", self.clients),
            &format!("--advertise-client-urls=http://{}", self.clients),
            &format!("--listen-peer-urls=http://{}", self.peers),
            &format!("--initial-advertise-peer-urls=http://{}", self.peers),
            &format!("--initial-cluster={}", self.everyone),
            // A busy machine must not cause an election.
            "--election-timeout=3000",
            "--logger=zap",
            "--unsafe-no-fsync",
        ]);
        Ok(command)
    }

    async fn is_ready(&self, _: &Pod) -> bool {
        tokio::net::TcpStream::connect(self.clients).await.is_ok()
    }
}

/// Returns once every member knows a leader.
pub(super) async fn start_all(
    cluster: &Cluster,
    namespace: &Namespace,
    set: &str,
) -> Result<Vec<Member>> {
    let (addresses, [client, peer]) = (free_addresses::<3>(), free_ports()?);
    let everyone = [0, 1, 2].map(|n| format!("{set}-{n}=http://{}:{peer}", addresses[n])).join(",");
    let mut servers = Vec::new();
    for (n, ip) in addresses.into_iter().enumerate() {
        let etcd = Etcd {
            program: Binary::Etcd.path().await?,
            clients: (ip, client).into(),
            peers: (ip, peer).into(),
            everyone: everyone.clone(),
        };
        let name = format!("{set}-{n}");
        let dir = cluster.dir().join(namespace.name()).join(&name);
        servers.push((namespace.pod(&name).serve(ip, dir, etcd).await?, name));
    }
    let created = namespace.stateful_set(set, 3).on_delete().port("client", client).create().await;
    let logs = || servers.iter().flat_map(|(server, _)| server.log()).collect::<String>();
    created.with_context(logs)?;

    let (http, mut members) = (PodHttp::builder().port("client").build()?, Vec::new());
    for (server, name) in servers {
        let pod = namespace.pod(&name).ready().await?;
        let member = Member { name, pod, server, http: http.clone() };
        let led = || async { member.status().await.ok().filter(|status| status.has_leader) };
        eventually(&format!("{} to know a leader", member.name), led).await?;
        members.push(member);
    }
    Ok(members)
}
