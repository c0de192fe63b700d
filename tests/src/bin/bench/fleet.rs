//! A cluster of its own for one case. It runs no controller, so only the operator is at work.

use std::process::Command;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client};
use kube_tasks_testkit::Cluster;
use kube_tasks_tests::cassandra::{Layout, Node, objects};
use serde_json::{from_value, json};

use crate::case::Case;
use crate::contender::Contender;
use crate::pod;

/// A datacenter of one pod, on which a first task shows that an operator is up.
pub const WARM_UP: &str = "warm-up";
/// How many objects are created at a time.
pub const AT_ONCE: usize = 8;

pub struct Fleet {
    pub cluster: Cluster,
    pub tasks: Api<DynamicObject>,
    pub nodes: Vec<Node>,
    /// The size of one pod, as the API server sends it.
    pub pod_bytes: usize,
    _warm_up: Vec<Node>,
}

pub fn target_name(index: usize) -> String {
    format!("dc{index}")
}

impl Fleet {
    pub async fn create(case: &Case, ours: &Contender) -> Result<Self> {
        let cluster = Cluster::builder().start().await?;
        let client = cluster.client()?;
        let printed = Command::new(&ours.program).arg("crds").output()?;
        ensure!(printed.status.success(), "{} printed no CRDs", ours.program.display());
        let mut crds = serde_saphyr::from_slice_multiple(&printed.stdout)?;
        let GroupVersionKind { group, version, kind } = datacenter_kind();
        crds.push(from_value(objects::schemaless_crd(&group, &version, &kind))?);
        // Upstream installs it too. While it is absent, the operator keeps looking for it.
        let schedules =
            objects::schemaless_crd("control.k8ssandra.io", "v1alpha1", "ScheduledTask");
        crds.push(from_value(schedules)?);
        for crd in crds {
            cluster.install_crd(crd).await?;
        }

        let warm_up = datacenter(&client, WARM_UP, &[("r1", 1)]).await?;
        let mut nodes = Vec::new();
        for index in 0..case.targets {
            nodes.extend(datacenter(&client, &target_name(index), case.racks).await?);
        }
        nodes.iter().for_each(|node| node.set_job_duration(case.work));
        let sample = Api::<Pod>::default_namespaced(client.clone()).get(nodes[0].name()).await?;
        let pod_bytes = serde_json::to_vec(&sample)?.len();
        let tasks = Api::default_namespaced_with(client, &case.kind.resource());
        let fleet = Self { cluster, tasks, nodes, pod_bytes, _warm_up: warm_up };
        let finished = stream::iter(0..case.finished).map(|n| fleet.add_finished_task(case, n));
        finished.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        Ok(fleet)
    }

    async fn add_finished_task(&self, case: &Case, number: usize) -> Result<()> {
        let name = format!("finished-{number}");
        self.tasks.create(&Default::default(), &case.task(&name, &target_name(0))).await?;
        let now = format!("{:.0}", jiff::Timestamp::now());
        let status =
            json!({"startTime": now, "completionTime": now, "succeeded": self.nodes.len()});
        let patch = Patch::Merge(json!({ "status": status }));
        self.tasks.patch_status(&name, &Default::default(), &patch).await?;
        Ok(())
    }
}

fn datacenter_kind() -> GroupVersionKind {
    GroupVersionKind::gvk("cassandra.datastax.com", "v1beta1", "CassandraDatacenter")
}

async fn datacenter(client: &Client, name: &str, racks: &[(&str, usize)]) -> Result<Vec<Node>> {
    let layout = Layout { name, racks, ..Layout::default() };
    let resource = ApiResource::from_gvk(&datacenter_kind());
    let datacenters = Api::<DynamicObject>::default_namespaced_with(client.clone(), &resource);
    datacenters.create(&Default::default(), &from_value(objects::datacenter(&layout))?).await?;
    let sets = Api::<StatefulSet>::default_namespaced(client.clone());
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let mut nodes = Vec::new();
    for &(rack, size) in racks {
        let set = from_value(objects::stateful_set(&layout, rack, size, 8080))?;
        let set = sets.create(&Default::default(), &set).await?;
        let add_pod = async |ordinal| -> Result<Node> {
            let name = format!("{}-{ordinal}", objects::set_name(&layout, rack));
            let node = Node::listen(name, 0, None).await?;
            pods.create(&Default::default(), &from_value(pod::manifest(&set, &node))?).await?;
            let status = Patch::Merge(pod::status(&node));
            pods.patch_status(node.name(), &Default::default(), &status).await?;
            Ok(node)
        };
        let added = stream::iter(0..size).map(&add_pod).buffered(AT_ONCE);
        nodes.extend(added.try_collect::<Vec<_>>().await?);
    }
    Ok(nodes)
}
