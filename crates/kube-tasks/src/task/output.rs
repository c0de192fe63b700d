//! Tails of the pods' output, kept in ConfigMaps that the task owns.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ObjectMeta, Patch};
use kube::{Api, Client};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::ledger::{Plan, Run};
use kube_tasks_core::well_known::OUTPUT_OF;

use crate::runtime::lock::lock;
use crate::runtime::timeout;
use crate::{Result, text};

/// The output of one task, which its pods share equally.
const TASK_BYTES: usize = 4 << 20;
const POD_BYTES: usize = 16 << 10;
const CONFIG_MAP_BYTES: usize = 512 << 10;

pub(crate) fn output_rule() -> PolicyRule {
    crate::rbac::rule("", &["configmaps"], &["create", "patch"])
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// The output of one task that is unsaved, or may still grow.
#[derive(Clone, Default)]
pub(super) struct Outputs(Arc<Mutex<BTreeMap<(Place, Stream), Tail>>>);

/// Where the output of one pod in one job goes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    shard: usize,
    job: usize,
    position: usize,
    pod: String,
    stream_bytes: usize,
}

#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    unsaved: bool,
}

#[derive(Clone)]
pub(crate) struct OutputSink(Outputs, Place);

impl OutputSink {
    pub fn append(&self, stream: Stream, bytes: &[u8]) {
        let Self(Outputs(tails), place) = self;
        if bytes.is_empty() || place.stream_bytes == 0 {
            return;
        }
        let mut tails = lock(tails);
        let tail = tails.entry((place.clone(), stream)).or_default();
        text::extend_tail(&mut tail.bytes, bytes, place.stream_bytes);
        tail.unsaved = true;
    }
}

impl Outputs {
    pub fn sink(&self, plan: &Plan, job: usize, position: usize, pod: &str) -> OutputSink {
        let pod_bytes = (TASK_BYTES / plan.pods().max(1)).min(POD_BYTES);
        let earlier: usize = plan.jobs().take(job).map(|(_, pods)| pods.members().len()).sum();
        let key_bytes = pod.len() + "100..stdout".len();
        let place = Place {
            shard: (earlier + position) * pod_bytes / CONFIG_MAP_BYTES,
            job,
            position,
            pod: pod.to_owned(),
            stream_bytes: (pod_bytes / 2).saturating_sub(key_bytes),
        };
        OutputSink(self.clone(), place)
    }

    pub fn is_saved(&self) -> bool {
        lock(&self.0).values().all(|tail| !tail.unsaved)
    }

    /// Writes what is unsaved, once. Output is not worth holding the work up for.
    pub async fn save(&self, client: &Client, task: &TaskId, run: Option<&Run>) {
        let mut shards: BTreeMap<usize, BTreeMap<String, String>> = BTreeMap::new();
        lock(&self.0).retain(|(place, stream), tail| {
            if std::mem::take(&mut tail.unsaved) {
                let suffix = if *stream == Stream::Out { "stdout" } else { "stderr" };
                let key = format!("{}.{}.{suffix}", place.job, place.pod);
                let text = text::tail(&tail.bytes, place.stream_bytes);
                shards.entry(place.shard).or_default().insert(key, text);
            }
            run.is_some_and(|run| run.job() == place.job && run.slots.contains_key(&place.position))
        });
        for (shard, data) in shards {
            if let Err(error) = write(client, task, shard, data).await {
                tracing::warn!(%error, "cannot save the pods' output");
            }
        }
    }
}

async fn write(
    client: &Client,
    task: &TaskId,
    shard: usize,
    data: BTreeMap<String, String>,
) -> Result<()> {
    let TaskId { api_version, kind, name, uid, .. } = task.clone();
    let owner = OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() };
    let api = Api::<ConfigMap>::namespaced(client.clone(), &task.namespace);
    let name = format!("task-output-{}-{shard}", task.uid);
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        labels: Some([(OUTPUT_OF.to_owned(), task.uid.clone())].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    let map = ConfigMap { metadata, data: Some(data), ..ConfigMap::default() };
    let (params, patch) = (Default::default(), Patch::Merge(&map));
    if timeout::api_unless(&[404], api.patch_metadata(&name, &params, &patch)).await?.is_none() {
        timeout::api(api.create(&Default::default(), &map)).await?;
    }
    Ok(())
}
