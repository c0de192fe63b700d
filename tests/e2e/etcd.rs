//! The etcd example, as a process, against real etcd members.

use etcd_operator::EtcdTask;
use kube::CustomResourceExt;
use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Signal, eventually};
use kube_tasks_tests::LocalEtcd;
use serde_json::json;

use crate::harness::{Installed, waits_for};

#[tokio::test]
async fn defrag_waits_for_a_healthy_cluster_under_the_rights_that_it_asks_for() -> anyhow::Result<()>
{
    let cluster = Cluster::shared().await?;
    cluster.install_crd(EtcdTask::crd()).await?;
    let namespace = cluster.namespace("etcd").await?;
    let etcd = LocalEtcd::start(cluster, &namespace, "etcd").await?;
    let installed = Installed::new(cluster, &namespace, "etcd-operator").await;
    let _operator = installed.spawn();

    // The member hangs once the plan is made, and its pod stays Ready.
    let tasks = namespace.api::<EtcdTask>();
    let spec =
        json!({"cluster": "etcd", "jobs": [{"command": "defrag"}], "pauseBetweenPods": "1h"});
    tasks.create(&Default::default(), &EtcdTask::new("t", serde_json::from_value(spec)?)).await?;
    let status = async || tasks.get("t").await.ok()?.status;
    eventually("the pause", || async {
        status().await.filter(|s| waits_for(s, "PauseBetweenPods"))
    })
    .await?;
    etcd.members()[1].process().signal(Signal::Stop)?;
    let no_pause = kube::api::Patch::Merge(json!({"spec": {"pauseBetweenPods": null}}));
    tasks.patch("t", &Default::default(), &no_pause).await?;
    let held =
        eventually("the gate", || async { status().await.filter(|s| waits_for(s, "GateClosed")) })
            .await?;
    assert!(held.waiting.unwrap().message.contains("etcd-1 is not healthy"));
    let runs = || {
        etcd.members().iter().map(|member| member.defrag_runs().unwrap().len()).collect::<Vec<_>>()
    };
    assert_eq!(runs(), [0, 1, 0]);

    etcd.members()[1].process().signal(Signal::Cont)?;
    eventually("the end", || async {
        status().await.filter(|s| s.phase == Some(Phase::Succeeded))
    })
    .await?;
    assert_eq!(runs(), [1, 1, 1]);
    Ok(())
}

#[tokio::test]
async fn the_leader_goes_last_though_the_lead_moves_to_the_next_member_in_line()
-> anyhow::Result<()> {
    let cluster = Cluster::shared().await?;
    cluster.install_crd(EtcdTask::crd()).await?;
    let namespace = cluster.namespace("etcd").await?;
    let etcd = LocalEtcd::start(cluster, &namespace, "etcd").await?;
    let _operator = Installed::new(cluster, &namespace, "etcd-operator").await.spawn();

    let tasks = namespace.api::<EtcdTask>();
    let spec =
        json!({"cluster": "etcd", "jobs": [{"command": "defrag"}], "canary": {"approval": true}});
    tasks.create(&Default::default(), &EtcdTask::new("t", serde_json::from_value(spec)?)).await?;
    let phase =
        async |wanted| tasks.get("t").await.ok()?.status.filter(|it| it.phase == Some(wanted));
    let stopped = eventually("the stop after etcd-1", || phase(Phase::Blocked)).await?;
    assert_eq!((&*stopped.pods[0].name, stopped.pods[0].deferred), ("etcd-0", Some(true)));

    etcd.make_leader(2).await?;
    let approval =
        json!({"metadata": {"annotations": {kube_tasks::annotations::APPROVE: "defrag/canary"}}});
    tasks.patch("t", &Default::default(), &kube::api::Patch::Merge(approval)).await?;
    eventually("the end", || phase(Phase::Succeeded)).await?;
    let began = |member: usize| etcd.members()[member].defrag_runs().unwrap()[0].started;
    assert!(began(1) < began(0) && began(0) < began(2));
    Ok(())
}
