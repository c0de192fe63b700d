//! Asks one server directly.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, FromRedisValue, InfoDict};
use tokio::sync::watch;

pub const PASSWORD: &str = "it's secret";

/// One node, through all the pods of its name.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub ip: Ipv4Addr,
    pub volume: PathBuf,
    /// While this is set, no container is started.
    pub held_down: watch::Sender<bool>,
}

impl Member {
    pub async fn connect(&self) -> Result<MultiplexedConnection> {
        let client = redis::Client::open((self.ip.to_string(), 6379))?;
        // The default is too short for a busy machine, and for a write that a failover holds.
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        redis::cmd("AUTH").arg(PASSWORD).exec_async(&mut connection).await?;
        Ok(connection)
    }

    pub async fn ask<T: FromRedisValue>(&self, words: &str) -> Result<T> {
        let mut command = redis::Cmd::new();
        command.arg(Vec::from_iter(words.split(' ')));
        Ok(command.query_async(&mut self.connect().await?).await?)
    }

    /// `None` if it does not answer.
    pub async fn info(&self, field: &str) -> Option<String> {
        self.ask::<InfoDict>("INFO all").await.ok()?.get(field)
    }

    pub async fn streams(&self) -> bool {
        self.info("master_link_status").await.as_deref() == Some("up")
    }

    pub async fn known_nodes(&self) -> Option<usize> {
        self.ask::<InfoDict>("CLUSTER INFO").await.ok()?.get("cluster_known_nodes")
    }

    /// Fails while it has a key of another shard's slots, which no client could read.
    pub async fn keys(&self) -> Result<Vec<String>> {
        let (keys, mut reads): (Vec<String>, _) = (self.ask("KEYS *").await?, redis::pipe());
        reads.cmd("READONLY");
        keys.iter().for_each(|key| _ = reads.get(key));
        reads.exec_async(&mut self.connect().await?).await?;
        Ok(keys)
    }

    /// Keeps each move of its slots from finishing. Writes to those slots go on.
    pub async fn hold_moves(&self, held: bool) -> Result<()> {
        self.ask(&format!("DEBUG SLOTMIGRATION PREVENT-PAUSE {}", u8::from(held))).await
    }

    pub async fn has_held_move(&self) -> bool {
        let moves = self.ask::<Vec<Vec<String>>>("CLUSTER GETSLOTMIGRATIONS").await;
        moves.unwrap_or_default().concat().iter().any(|word| word == "waiting-to-pause")
    }

    /// How many slots it serves as a primary.
    pub async fn slots(&self) -> Option<usize> {
        let nodes: String = self.ask("CLUSTER NODES").await.ok()?;
        let ranges = nodes.lines().find(|line| line.contains("myself"))?.split(' ').skip(8);
        let size = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            last.parse::<usize>().unwrap() + 1 - first.parse::<usize>().unwrap()
        };
        Some(ranges.map(size).sum())
    }
}
