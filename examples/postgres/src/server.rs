//! Talks to the servers of one cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{Api, ResourceExt};
use kube_tasks::pods::pod_address;
use kube_tasks::runs::Run;
use kube_tasks::{Context, Error, Result};
use tokio_postgres::types::PgLsn;
use tokio_postgres::{Client, Config, NoTls};

#[derive(Clone)]
pub struct Servers(Config);

#[derive(Clone, Copy)]
pub struct State {
    pub is_primary: bool,
    pub streams: bool,
    /// How far its WAL goes.
    pub lsn: u64,
    /// How much of that it has applied.
    pub replayed: u64,
}

/// By the name of the pod.
pub type Survey = BTreeMap<String, Result<State>>;

pub fn primary(survey: &Survey) -> Option<(&String, &State)> {
    let mut states = survey.iter().filter_map(|(name, state)| Some((name, state.as_ref().ok()?)));
    states.find(|(_, state)| state.is_primary)
}

impl Servers {
    pub async fn of(cx: &Context<Run>) -> Result<Self> {
        Self::named(cx.api(), cx.task().owner()).await
    }

    pub async fn named(secrets: Api<Secret>, cluster: &str) -> Result<Self> {
        let secret = secrets.get(cluster).await?;
        let password = secret.data.unwrap_or_default().remove("password");
        let password = password.ok_or_else(|| Error::terminal("the Secret has no password"))?;
        let mut config = Config::new();
        config.user("postgres").password(password.0).connect_timeout(Duration::from_secs(3));
        Ok(Self(config))
    }

    pub async fn connect(&self, pod: &Pod) -> Result<Client> {
        let (address, mut config) = (pod_address(pod, "postgres")?, self.0.clone());
        config.hostaddr(address.ip()).port(address.port());
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    /// Runs a shell command beside the server, in its data directory. It must have no `'`.
    pub async fn shell(&self, pod: &Pod, command: &str) -> Result<()> {
        let statement = format!("COPY (SELECT WHERE false) TO PROGRAM '{command}'");
        Ok(self.connect(pod).await?.batch_execute(&statement).await?)
    }

    pub async fn state(&self, pod: &Pod) -> Result<State> {
        let query = "SELECT NOT pg_is_in_recovery(),
            EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'),
            CASE WHEN pg_is_in_recovery()
                THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
                ELSE pg_current_wal_lsn() END,
            CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END";
        let row = self.connect(pod).await?.query_one(query, &[]).await?;
        let lsn = |column| row.try_get::<usize, PgLsn>(column).map(u64::from);
        let (is_primary, streams) = (row.try_get(0)?, row.try_get(1)?);
        Ok(State { is_primary, streams, lsn: lsn(2)?, replayed: lsn(3)? })
    }

    pub async fn survey(&self, pods: impl IntoIterator<Item = Pod>) -> Survey {
        let ask = async |pod: Pod| (pod.name_any(), self.state(&pod).await);
        join_all(pods.into_iter().map(ask)).await.into_iter().collect()
    }
}
