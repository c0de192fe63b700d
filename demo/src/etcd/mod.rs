//! A real etcd cluster of local processes, each represented by a Pod.

mod log;
mod member;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube_tasks_testkit::{Cluster, Namespace, eventually};
use serde_json::json;

pub use self::log::DefragRun;
pub use self::member::Member;

/// Three etcd members, each behind a simulated pod of one StatefulSet.
///
/// The cluster needs a controller manager and a node. The members end when this is dropped.
#[derive(Debug)]
pub struct LocalEtcd {
    members: Vec<Member>,
}

impl LocalEtcd {
    /// Starts the members `<name>-0` to `<name>-2`. The first is made leader, so that "leader last"
    /// differs from the order of names.
    pub async fn start(cluster: &Cluster, namespace: &Namespace, name: &str) -> Result<Self> {
        let etcd = Self { members: member::start_all(cluster, namespace, name).await? };
        etcd.make_leader(0).await?;
        Ok(etcd)
    }

    /// The members, in order of their names.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The index of the member that leads. During an election this waits.
    pub async fn leader(&self) -> Result<usize> {
        let find = || async {
            for (index, member) in self.members.iter().enumerate() {
                if member.status().await.is_ok_and(|status| status.leads) {
                    return Some(index);
                }
            }
            None
        };
        Ok(eventually("etcd to have a leader", find).await?)
    }

    /// Hands the lead to the member of this index.
    pub async fn make_leader(&self, index: usize) -> Result<()> {
        let heir = self.members.get(index).context("no such member")?;
        let transfer = json!({"targetID": heir.status().await?.id});
        let leader = &self.members[self.leader().await?];
        leader.call("/v3/maintenance/transfer-leadership", &transfer).await?;
        let leads = || async { heir.status().await.ok().filter(|status| status.leads) };
        eventually(&format!("{} to lead", heir.name()), leads).await?;
        Ok(())
    }

    /// Grows every member's database by about this many megabytes that only a defrag gives back.
    pub async fn bloat(&self, megabytes: usize) -> Result<()> {
        const KEY: &str = "YmxvYXQ="; // "bloat"
        let leader = &self.members[self.leader().await?];
        // In base64, 500 kB of zeros.
        let large = json!({"key": KEY, "value": "AAAA".repeat(500_000 / 3)});
        for _ in 0..megabytes * 2 {
            leader.call("/v3/kv/put", &large).await?;
        }
        let small = json!({"key": KEY, "value": "AAAA"});
        let revision = &leader.call("/v3/kv/put", &small).await?["header"]["revision"];
        leader.call("/v3/kv/compaction", &json!({"revision": revision, "physical": true})).await?;

        // Followers compact in their own time, and pages count as free only after a later write.
        eventually("every member to compact", || async {
            leader.call("/v3/kv/put", &small).await.ok()?;
            let all = try_join_all(self.members.iter().map(Member::status)).await.ok()?;
            let grown = |size| size >= megabytes as u64 * 900_000;
            all.iter().all(|status| grown(status.size) && status.in_use < 400_000).then_some(())
        })
        .await?;
        Ok(())
    }

    /// The bytes of each member's database, as it reports them.
    pub async fn sizes(&self) -> Result<Vec<u64>> {
        try_join_all(self.members.iter().map(Member::size)).await
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::StatefulSet;

    use super::*;

    #[tokio::test]
    async fn a_defrag_shows_in_the_size_and_log_of_that_member_alone() -> Result<()> {
        let cluster = Cluster::shared().await?;
        let namespace = cluster.namespace("etcd").await?;
        let etcd = LocalEtcd::start(cluster, &namespace, "db").await?;
        assert_eq!(etcd.leader().await?, 0);
        let sets = namespace.api::<StatefulSet>();
        eventually("the StatefulSet controller to accept the pods", || async {
            sets.get("db").await.ok()?.status?.ready_replicas.filter(|ready| *ready == 3)
        })
        .await?;

        etcd.bloat(3).await?;
        etcd.members[1].call("/v3/maintenance/defragment", &json!({})).await?;
        for (index, member) in etcd.members().iter().enumerate() {
            let (runs, size) = (member.defrag_runs()?, member.size().await?);
            assert_eq!((runs.len(), size < 1_000_000), (usize::from(index == 1), index == 1));
            assert!(runs.iter().all(|run| run.finished.is_some()));
        }
        Ok(())
    }
}
