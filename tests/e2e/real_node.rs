//! The engine against real containers. Scenarios share a node, because one takes seconds to start.

mod crash_loop;
mod exec;
mod process;
mod proxy;
pub mod restart;
mod serving;
mod shell;

use anyhow::Result;
use kube_tasks_testkit::{Cluster, RealNode};

type Scene<'a> = crate::harness::Scene<&'a Cluster>;

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_runs_commands_and_proxies_requests() -> Result<()> {
    RealNode::run(async |node| {
        let shell = shell::Shell::new(node).await;
        tokio::join!(
            exec::reports_the_exit_code_and_output(&shell),
            exec::passes_arguments_as_data(&shell),
            exec::keeps_no_output_when_told_so(&shell),
            exec::fails_for_good_without_container_or_program(&shell),
            exec::listens_through_the_grace(&shell),
            exec::times_out_as_unknown(&shell),
            exec::runs_outside_the_engine(&shell),
            exec::takes_standard_input_to_its_end(&shell),
            proxy::reaches_a_pod(node),
        );
        // These measure or disturb what the others share.
        exec::takes_a_flood_in_bounded_memory(&shell).await;
        exec::runs_once_if_the_upgrade_goes_unanswered(&shell).await;
        exec::a_durable_one_is_found_if_its_start_goes_unanswered(&shell).await;
        exec::runs_once_if_the_connection_is_cut(&shell).await;
        exec::is_unknown_if_the_kubelet_dies(&shell).await;
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_restarts_etcd_across_a_crash() -> Result<()> {
    RealNode::run(restart::loses_no_write).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_stops_a_restart_whose_first_pod_crashes_after_ready() -> Result<()> {
    RealNode::run(crash_loop::stops_a_restart).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_stops_a_roll_at_a_revision_that_crashes_and_heals_after_a_revert() -> Result<()>
{
    RealNode::run(crash_loop::heals_after_a_revert).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_kills_the_members_of_etcd_one_at_a_time() -> Result<()> {
    RealNode::run(serving::etcd_keeps_its_quorum).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_lets_slow_pods_with_no_probe_settle() -> Result<()> {
    RealNode::run(serving::slow_pods_with_no_probe_settle).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_restarts_a_deployment_of_one_replica_without_a_gap() -> Result<()> {
    RealNode::run(serving::a_single_replica_has_no_gap).await
}

#[tokio::test]
#[ignore = "needs Linux and root"]
async fn real_node_refuses_an_eviction_while_another_pod_is_in_a_disruptive_command() -> Result<()>
{
    RealNode::run(serving::a_budget_counts_a_pod_in_a_command).await
}
