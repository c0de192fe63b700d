//! The objects that an operator on each interface serves, and the proof that it has served them.

use std::collections::{HashMap, HashSet};
use std::pin::pin;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::Patch;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use kube_tasks::completion::DELIVERY;
use kube_tasks_testkit::Cluster;
use kube_tasks_tests::cassandra::objects;
use serde::de::DeserializeOwned;
use serde_json::{from_value, json};

use super::Interface;
use super::operators::{Widget, WidgetSpec, job};
use crate::case::set_name;
use crate::fleet::{self, AT_ONCE, target_name};
use crate::trial::SILENCE;

/// The node of every pod.
const NODE: &str = "worker";

pub struct World {
    pub cluster: Cluster,
    client: Client,
    interface: Interface,
    size: usize,
}

fn owner_name(number: usize) -> String {
    set_name(&target_name(number))
}

impl World {
    pub async fn create(interface: Interface, size: usize) -> Result<Self> {
        let cluster = Cluster::builder().start().await?;
        let kind = fleet::datacenter_kind();
        for (group, version, kind) in
            [("example.com", "v1", "Widget"), (&kind.group, &kind.version, &kind.kind)]
        {
            cluster.install_crd(from_value(objects::schemaless_crd(group, version, kind))?).await?;
        }
        let world = Self { client: cluster.client()?, cluster, interface, size };
        let added = stream::iter(0..size).map(|number| world.add(number));
        added.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        Ok(world)
    }

    async fn add(&self, number: usize) -> Result<()> {
        let name = owner_name(number);
        match self.interface {
            Interface::Courier => {
                self.api::<Job>().create(&Default::default(), &from_value(job(&name))?).await?;
                return Ok(());
            }
            Interface::Drains => self.add_node(number).await?,
            _ => {}
        }
        if number > 0 && matches!(self.interface, Interface::Agent | Interface::Drains) {
            return Ok(());
        }
        if matches!(self.interface, Interface::Runs | Interface::Drains) {
            fleet::datacenter(
                &self.client,
                &target_name(number),
                &[("r1", 1)],
                &mut HashMap::new(),
            )
            .await?;
        }
        self.api()
            .create(&Default::default(), &Widget::new(&name, WidgetSpec { key: "1".into() }))
            .await?;
        Ok(())
    }

    /// With the fifty images that a kubelet lists.
    async fn add_node(&self, number: usize) -> Result<()> {
        let name = if number == 0 { NODE.to_owned() } else { format!("node-{number}") };
        let image = |n: u8| json!({"names": [format!("example.com/image-{n}@sha256:{n:064}")], "sizeBytes": 1});
        let node = json!({"metadata": {"name": name}, "status": {"images": Vec::from_iter((0..50).map(image))}});
        Api::<Node>::all(self.client.clone())
            .create(&Default::default(), &from_value(node)?)
            .await?;
        Ok(())
    }

    /// Ends each Job as soon as it is seen, in place of its controller. Returns only with an error.
    pub async fn end_jobs(&self) -> Result<()> {
        let (jobs, mut seen) = (self.api::<Job>(), HashSet::new());
        let all = watcher(jobs.clone(), Default::default()).applied_objects().err_into();
        let new = all.try_filter(|job| std::future::ready(seen.insert(job.uid())));
        let end = async |job: Job| {
            self.add_ended_pod(&job).await?;
            let now = format!("{:.0}", jiff::Timestamp::now());
            let conditions =
                ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
            let status = json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
            let patch = Patch::Merge(json!({ "status": status }));
            jobs.patch_status(&job.name_any(), &Default::default(), &patch).await?;
            Ok(())
        };
        new.try_for_each_concurrent(AT_ONCE, &end).await
    }

    async fn add_ended_pod(&self, job: &Job) -> Result<()> {
        let mut pod = json!(job.spec)["template"].take();
        pod["metadata"]["generateName"] = json!(format!("{}-", job.name_any()));
        pod["metadata"]["ownerReferences"] = json!([job.controller_owner_ref(&())]);
        let pods = Api::<Pod>::default_namespaced(self.client.clone());
        let name = pods.create(&Default::default(), &from_value(pod)?).await?.name_any();
        let container = json!({
            "name": "work", "image": "work", "imageID": "", "ready": false, "restartCount": 0,
            "state": {"terminated": {"exitCode": 0}},
        });
        let status = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}});
        pods.patch_status(&name, &Default::default(), &Patch::Merge(status)).await?;
        Ok(())
    }

    pub async fn until_all_are_served(&self) -> Result<()> {
        match self.interface {
            Interface::Courier => self.until(self.size, "", is_delivered).await,
            Interface::Drains => self.until(1, "", |_: &PodDisruptionBudget| true).await,
            Interface::Agent => self.until(1, "", |it| self.is_done(it, "1")).await,
            Interface::Runs | Interface::Jobs => {
                self.until(self.size, "", |it| self.is_done(it, "1")).await
            }
        }
    }

    /// Gives one owner a new key, adds one Job or cordons one node, and waits until that is served.
    pub async fn change_one(&self) -> Result<()> {
        if self.interface == Interface::Courier {
            self.add(self.size).await?;
            return self.until(1, &owner_name(self.size), is_delivered).await;
        }
        let (name, patch) = (owner_name(0), Patch::Merge(json!({"spec": {"key": "2"}})));
        self.api::<Widget>().patch(&name, &Default::default(), &patch).await?;
        if self.interface == Interface::Drains {
            Api::<Node>::all(self.client.clone()).cordon(NODE).await?;
        }
        self.until(1, &name, |it| self.is_done(it, "2")).await
    }

    fn is_done(&self, widget: &Widget, key: &str) -> bool {
        let Some(status) = &widget.status else { return false };
        let results = status["results"].as_object().into_iter().flat_map(|it| it.values());
        status["done"] == key || results.filter(|it| *it == key).count() == self.size
    }

    /// Waits until so many objects pass. With a `name`, it looks at no other.
    async fn until<K: Watched>(
        &self,
        count: usize,
        name: &str,
        passes: impl Fn(&K) -> bool,
    ) -> Result<()> {
        let field_selector = (!name.is_empty()).then(|| format!("metadata.name={name}"));
        let config = watcher::Config { field_selector, ..Default::default() };
        let mut changes = pin!(watcher(self.api::<K>(), config).applied_objects());
        let mut passed = HashSet::new();
        while passed.len() < count {
            let change = tokio::time::timeout(SILENCE, changes.try_next()).await;
            let object = change.context("the operator is stuck")??.context("no watch")?;
            passed.extend(passes(&object).then(|| object.name_any()));
        }
        Ok(())
    }

    fn api<K: Watched>(&self) -> Api<K> {
        Api::default_namespaced(self.client.clone())
    }
}

trait Watched:
    Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>
    + Clone
    + std::fmt::Debug
    + DeserializeOwned
    + Send
    + 'static
{
}

impl Watched for Job {}
impl Watched for PodDisruptionBudget {}
impl Watched for Widget {}

fn is_delivered(job: &Job) -> bool {
    job.labels().get(DELIVERY).is_some_and(|state| state == "delivered")
}
