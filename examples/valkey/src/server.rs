//! Talks to the nodes of one cluster.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, ResourceExt};
use kube_tasks::pods::pod_address;
use kube_tasks::{Error, Result};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, InfoDict, ToRedisArgs};

use crate::Context;
use crate::topology::{self, Entry, Topology};

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(5));

#[derive(Clone)]
pub struct Servers {
    password: Vec<u8>,
}

/// A connection to one run of a server, and what that said when it was opened.
pub struct Node {
    pub pod: Pod,
    pub id: String,
    pub own: Entry,
    pub topology: Topology,
    /// It is a replica that has all of its primary's data, and streams the rest.
    pub streams: bool,
    pub connection: MultiplexedConnection,
}

impl Node {
    pub async fn ask<T: FromRedisValue>(&self, name: &str, args: impl ToRedisArgs) -> Result<T> {
        let answer = redis::cmd(name).arg(args).query_async(&mut self.connection.clone()).await;
        answer.map_err(|error| Error::from(error).context(self.pod.name_any()))
    }

    pub async fn cluster(&self, args: impl ToRedisArgs) -> Result<()> {
        self.ask("CLUSTER", args).await
    }

    pub fn follows(&self, other: &Self) -> bool {
        self.own.follows.as_ref() == Some(&other.id)
    }
}

impl Servers {
    pub async fn of(cx: &Context) -> Result<Self> {
        Self::named(cx.api(), cx.task().owner()).await
    }

    pub async fn named(secrets: Api<Secret>, cluster: &str) -> Result<Self> {
        let secret = secrets.get(cluster).await?;
        let password = secret.data.unwrap_or_default().remove("password");
        let password = password.ok_or_else(|| Error::terminal("the Secret has no password"))?;
        Ok(Self { password: password.0 })
    }

    pub async fn node(&self, pod: &Pod) -> Result<Node> {
        self.open(pod).await.map_err(|error| Error::before_effect(error).context(pod.name_any()))
    }

    /// Fails unless all of them answer.
    pub async fn nodes(&self, pods: &[Pod]) -> Result<Vec<Node>> {
        try_join_all(pods.iter().map(|pod| self.node(pod))).await
    }

    /// The pods that answer, and pass `test`.
    pub async fn names_where(&self, pods: Vec<Pod>, test: fn(&Node) -> bool) -> Vec<String> {
        let nodes = join_all(pods.iter().map(|pod| self.node(pod))).await;
        nodes.into_iter().flatten().filter(test).map(|node| node.pod.name_any()).collect()
    }

    async fn open(&self, pod: &Pod) -> Result<Node> {
        let address = pod_address(pod, "valkey")?;
        let client = Client::open((address.ip().to_string(), address.port()))?;
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(TIMEOUT)
            .set_response_timeout(TIMEOUT);
        let mut connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let mut questions = redis::pipe();
        questions.cmd("AUTH").arg(&self.password).ignore().cmd("INFO").arg("replication");
        questions.cmd("CLUSTER").arg("MYID").cmd("CLUSTER").arg("NODES");
        let (info, id, nodes): (InfoDict, String, String) =
            questions.query_async(&mut connection).await?;
        let topology = topology::parse(&nodes);
        let own = topology.get(&id).ok_or_else(|| Error::no_effect("it does not list itself"))?;
        let streams = info.get::<String>("master_link_status").as_deref() == Some("up");
        Ok(Node { pod: pod.clone(), id, own: own.clone(), topology, streams, connection })
    }
}
