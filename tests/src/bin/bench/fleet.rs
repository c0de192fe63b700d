//! A cluster of its own for one case. It runs no controller, so only the operator is at work.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client};
use kube_tasks_testkit::Cluster;
use kube_tasks_tests::cassandra::{Layout, Node, objects};
use serde_json::{from_value, json};

use crate::case::Kind;
use crate::case::{Case, UNRELATED_REPLICAS};
use crate::contender::Contender;
use crate::pod::Template;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use kube::{Resource, ResourceExt};

/// A datacenter of one pod, on which a first task shows that an operator is up.
pub const WARM_UP: &str = "warm-up";
/// The label of the tasks that wait beside the measured one.
pub const WAITING: &str = "waiting";
/// How many objects are created at a time.
pub const AT_ONCE: usize = 8;

pub struct Fleet {
    pub cluster: Cluster,
    pub tasks: Api<DynamicObject>,
    pub pods: Api<Pod>,
    pub nodes: Vec<Node>,
    /// Of every pod that has a node, by name.
    pub templates: HashMap<String, Template>,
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

        let mut templates = HashMap::new();
        let warm_up = datacenter(&client, WARM_UP, &[("r1", 1)], &mut templates).await?;
        let mut nodes = Vec::new();
        for name in (0..case.targets).map(target_name) {
            nodes.extend(datacenter(&client, &name, case.racks, &mut templates).await?);
        }
        nodes.iter().for_each(|node| node.set_job_duration(case.work));
        let unrelated = stream::iter(0..case.unrelated_sets).map(|n| unrelated_set(&client, n));
        unrelated.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        let unrelated =
            stream::iter(0..case.unrelated_deployments).map(|n| unrelated_deployment(&client, n));
        unrelated.buffer_unordered(AT_ONCE).try_collect::<()>().await?;

        let pods = Api::<Pod>::default_namespaced(client.clone());
        let sample = pods.get(nodes[0].name()).await?;
        let pod_bytes = serde_json::to_vec(&sample)?.len();
        let tasks = Api::default_namespaced_with(client, &case.kind.resource());
        let fleet = Self { cluster, tasks, pods, nodes, templates, pod_bytes, _warm_up: warm_up };
        let finished = stream::iter(0..case.finished).map(|n| fleet.add_finished_task(case, n));
        finished.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        let waiting = stream::iter(0..case.waiting).map(|n| fleet.add_waiting_task(case, n));
        waiting.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        Ok(fleet)
    }

    async fn add_waiting_task(&self, case: &Case, number: usize) -> Result<()> {
        let mut task = case.task(&format!("waiting-{number}"), &target_name(0));
        task.data["spec"]["after"] = json!(["never"]);
        task.labels_mut().insert(WAITING.into(), "true".into());
        self.tasks.create(&Default::default(), &task).await?;
        Ok(())
    }

    async fn add_finished_task(&self, case: &Case, number: usize) -> Result<()> {
        let name = format!("finished-{number}");
        self.tasks.create(&Default::default(), &case.task(&name, &target_name(0))).await?;
        let now = format!("{:.0}", jiff::Timestamp::now());
        let mut status = json!({"startTime": now, "completionTime": now});
        match case.kind {
            Kind::CassandraTask => status["succeeded"] = json!(self.nodes.len()),
            Kind::PodTask => status["phase"] = json!("Succeeded"),
        }
        let patch = Patch::Merge(json!({ "status": status }));
        self.tasks.patch_status(&name, &Default::default(), &patch).await?;
        Ok(())
    }
}

pub fn datacenter_kind() -> GroupVersionKind {
    GroupVersionKind::gvk("cassandra.datastax.com", "v1beta1", "CassandraDatacenter")
}

pub async fn datacenter(
    client: &Client,
    name: &str,
    racks: &[(&str, usize)],
    templates: &mut HashMap<String, Template>,
) -> Result<Vec<Node>> {
    let layout = Layout { name, racks, ..Layout::default() };
    let resource = ApiResource::from_gvk(&datacenter_kind());
    let datacenters = Api::<DynamicObject>::default_namespaced_with(client.clone(), &resource);
    datacenters.create(&Default::default(), &from_value(objects::datacenter(&layout))?).await?;
    let sets = Api::<StatefulSet>::default_namespaced(client.clone());
    let pods = Api::<Pod>::default_namespaced(client.clone());
    let mut nodes = Vec::new();
    for &(rack, size) in racks {
        let set = from_value(objects::stateful_set(&layout, rack, size, 8080))?;
        let set = Arc::new(sets.create(&Default::default(), &set).await?);
        let add_pod = async |ordinal| -> Result<(Node, Template)> {
            let name = format!("{}-{ordinal}", objects::set_name(&layout, rack));
            let node = Node::listen(name.clone(), 0, None).await?;
            let template = Template { set: set.clone(), name, address: node.address() };
            template.create(&pods).await?;
            template.make_ready(&pods).await?;
            Ok((node, template))
        };
        let added = stream::iter(0..size).map(&add_pod).buffered(AT_ONCE);
        for (node, template) in added.try_collect::<Vec<_>>().await? {
            nodes.push(node);
            templates.insert(template.name.clone(), template);
        }
    }
    Ok(nodes)
}

/// Its pods weigh as much as the others, and have no nodes.
async fn unrelated_set(client: &Client, number: usize) -> Result<()> {
    let layout = Layout { name: &format!("other{number}"), cluster: "other", ..Layout::default() };
    let set = from_value(objects::stateful_set(&layout, "r1", UNRELATED_REPLICAS, 8080))?;
    let sets = Api::<StatefulSet>::default_namespaced(client.clone());
    let set = Arc::new(sets.create(&Default::default(), &set).await?);
    let pods = Api::<Pod>::default_namespaced(client.clone());
    for ordinal in 0..UNRELATED_REPLICAS {
        let name = format!("{}-{ordinal}", objects::set_name(&layout, "r1"));
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8080);
        let template = Template { set: set.clone(), name, address };
        template.create(&pods).await?;
        template.make_ready(&pods).await?;
    }
    Ok(())
}

/// With the ReplicaSet that its controller would make.
async fn unrelated_deployment(client: &Client, number: usize) -> Result<()> {
    let (name, labels) = (format!("web{number}"), json!({"app": format!("web{number}")}));
    let mut object = json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}},
        },
    });
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let deployment = deployments.create(&Default::default(), &from_value(object.clone())?).await?;
    object["metadata"]["ownerReferences"] = json!([deployment.controller_owner_ref(&())]);
    let sets = Api::<ReplicaSet>::default_namespaced(client.clone());
    sets.create(&Default::default(), &from_value(object)?).await?;
    Ok(())
}
