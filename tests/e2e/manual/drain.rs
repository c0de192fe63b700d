//! The example of the page on node drains, against a real `kubectl drain`.

include!("drain_example.rs");

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube_tasks_testkit::{Cluster, LocalOperator, eventually};

mod db {
    use std::sync::Mutex;

    use super::*;

    /// The UID of the pod that has given the role up, once db-1 has it.
    pub static DEMOTED: Mutex<Option<String>> = Mutex::new(None);

    pub async fn is_primary(pod: Pod) -> Result<bool> {
        Ok(pod.name_any() == if DEMOTED.lock().unwrap().is_some() { "db-1" } else { "db-0" })
    }

    pub async fn switch_over(from: &Pod, to: &Pod) -> Result<()> {
        assert_eq!(to.name_any(), "db-1");
        *DEMOTED.lock().unwrap() = from.uid();
        Ok(())
    }
}

#[tokio::test]
async fn the_primary_hands_over_before_it_leaves_its_node() -> anyhow::Result<()> {
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
    let namespace = cluster.namespace("drain").await?;
    cluster.node("second").await?;
    namespace.pod("db-1").place_on(["second"]).await?;
    namespace.stateful_set("db", 2).create().await?;
    let (pods, budgets) = (namespace.api::<Pod>(), namespace.api::<PodDisruptionBudget>());
    let primary = pods.get("db-0").await?.uid();
    let _operator = LocalOperator::start(cluster.config(), |client| operate(client.into()))?;
    eventually("the hold", || async { budgets.get("db-drain-held").await.ok() }).await?;

    let drained = cluster.kubectl().args(["drain", "testkit", "--timeout=2m"]).output().await?;
    assert!(drained.status.success(), "{drained:?}");
    assert_eq!(*db::DEMOTED.lock().unwrap(), primary);
    assert_ne!(namespace.pod("db-0").ready().await?.uid(), primary);
    Ok(())
}
