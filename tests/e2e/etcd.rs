//! The etcd example, as a process, against real etcd members.

use etcd_operator::EtcdTask;
use k8s_openapi::api::core::v1::Pod;
use kube::CustomResourceExt;
use kube_tasks::Phase;
use kube_tasks_demo::LocalEtcd;
use kube_tasks_testkit::{Cluster, Signal, eventually};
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
    etcd.members()[1].process()?.signal(Signal::Stop)?;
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

    etcd.members()[1].process()?.signal(Signal::Cont)?;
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

#[tokio::test]
async fn a_scale_in_removes_each_member_before_its_pod_even_the_leader() -> anyhow::Result<()> {
    let cluster = Cluster::shared().await?;
    cluster.install_crd(EtcdTask::crd()).await?;
    let namespace = cluster.namespace("etcd").await?;
    let etcd = LocalEtcd::start(cluster, &namespace, "etcd").await?;
    etcd.make_leader(2).await?;
    for pod in ["etcd-1", "etcd-2"] {
        namespace.pod(pod).linger().await?;
    }
    let _operator = Installed::new(cluster, &namespace, "etcd-operator").await.spawn();

    let (tasks, pods) = (namespace.api::<EtcdTask>(), namespace.api::<Pod>());
    let job = json!({"command": "scale-in", "args": {"replicas": 1}});
    // etcd refuses to remove a member during the first seconds of its peers' connections.
    let spec = json!({"cluster": "etcd", "jobs": [job], "retries": 10});
    tasks.create(&Default::default(), &EtcdTask::new("t", serde_json::from_value(spec)?)).await?;
    for (pod, left) in [("etcd-2", &["etcd-0", "etcd-1"][..]), ("etcd-1", &["etcd-0"])] {
        let lowered = || async { pods.get(pod).await.ok()?.metadata.deletion_timestamp };
        let lowered = eventually("the lowering", lowered).await;
        assert!(lowered.is_ok(), "{:#?}", tasks.get("t").await?.status);
        assert_eq!(etcd.members()[0].member_names().await?, left);
        namespace.pod(pod).release().await?;
    }
    let ended = || async { tasks.get("t").await.ok()?.status?.phase.filter(|it| it.is_final()) };
    assert_eq!(eventually("the end", ended).await?, Phase::Succeeded);
    assert_eq!(etcd.leader().await?, 0);
    Ok(())
}
