use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_tasks_testkit::{Namespace, eventually};
use serde_json::{Value, json};

use super::{Authority, Node, objects};

/// What a [`Datacenter`] is to consist of.
#[derive(Debug)]
pub struct Layout<'a> {
    /// The object's name.
    pub name: &'a str,
    /// The cluster's name, as labels have it.
    pub cluster: &'a str,
    /// Each rack's name and size.
    pub racks: &'a [(&'a str, usize)],
    /// The names of each pod's volume claims.
    pub volumes: &'a [&'a str],
    /// With one, the nodes speak only mutual TLS.
    pub authority: Option<&'a Authority>,
    /// Without the named port, the nodes listen on 8080.
    pub named_port: bool,
    /// Fields to set in the object's spec.
    pub spec: Value,
}

impl Default for Layout<'_> {
    fn default() -> Self {
        Self {
            name: "dc1",
            cluster: "cluster1",
            racks: &[("r1", 1)],
            volumes: &[],
            authority: None,
            named_port: true,
            spec: json!({}),
        }
    }
}

/// A CassandraDatacenter with a StatefulSet for each rack, and a [`Node`] for each pod.
#[derive(Debug)]
pub struct Datacenter {
    /// The object's name.
    pub name: String,
    /// The StatefulSets' names, in the layout's order.
    pub sets: Vec<String>,
    /// In the layout's order of racks, then by ordinal.
    pub nodes: Vec<Node>,
}

impl Datacenter {
    /// Returns once every pod is Ready. The cluster needs the CRD and the simulated node.
    pub async fn create(namespace: &Namespace, layout: Layout<'_>) -> Result<Self> {
        let object = serde_json::from_value(objects::datacenter(&layout))?;
        Self::api(namespace).create(&Default::default(), &object).await?;
        let tls = layout.authority.map(Authority::acceptor).transpose()?;
        let api = namespace.api::<StatefulSet>();
        let mut port = if layout.named_port { 0 } else { 8080 };
        let (mut sets, mut nodes) = (Vec::new(), Vec::new());
        for &(rack, size) in layout.racks {
            let set = objects::set_name(&layout, rack);
            for ordinal in 0..size {
                let node = Node::listen(format!("{set}-{ordinal}"), port, tls.clone()).await?;
                node.set_datacenter(layout.name);
                port = node.address().port();
                namespace.pod(node.name()).reserve_address(*node.address().ip()).await?;
                nodes.push(node);
            }
            let object = serde_json::from_value(objects::stateful_set(&layout, rack, size, port))?;
            api.create(&Default::default(), &object).await?;
            sets.push(set);
        }
        for (set, &(_, size)) in sets.iter().zip(layout.racks) {
            eventually(&format!("the pods of {set}"), || async {
                let ready = api.get(set).await.ok()?.status?.ready_replicas?;
                (usize::try_from(ready) == Ok(size)).then_some(())
            })
            .await?;
        }
        Ok(Self { name: layout.name.to_owned(), sets, nodes })
    }

    /// The CassandraDatacenters of a namespace.
    pub fn api(namespace: &Namespace) -> Api<DynamicObject> {
        let kind =
            GroupVersionKind::gvk("cassandra.datastax.com", "v1beta1", "CassandraDatacenter");
        Api::default_namespaced_with(namespace.client(), &ApiResource::from_gvk(&kind))
    }

    /// The index of the node that received each `POST`, in order of arrival.
    pub fn posted(&self) -> Vec<usize> {
        let mut posts = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            posts.extend(node.posts().iter().map(|post| (post.at, index)));
        }
        posts.sort();
        posts.into_iter().map(|(_, index)| index).collect()
    }
}
