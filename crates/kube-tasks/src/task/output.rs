//! Tails of the pods' output, kept in objects that the task owns.

pub(crate) mod resource;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::ledger::{Plan, Run};
use kube_tasks_core::well_known::OUTPUT_OF;

use self::resource::{TaskOutput, TaskOutputSpec};
use crate::blanking::{Filter, Secrets};
use crate::runtime::lock::lock;
use crate::runtime::object::upsert;
use crate::runtime::timeout;
use crate::{Result, text};

/// The output of one task, which its pods share equally.
const TASK_BYTES: usize = 4 << 20;
const POD_BYTES: usize = 16 << 10;
const OBJECT_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    Out,
    Err,
}

/// The output of one task that is unsaved, or may still grow.
#[derive(Clone, Default)]
pub(super) struct Outputs(Arc<Mutex<BTreeMap<(Destination, Stream), Tail>>>);

/// Where the output of one pod in one job goes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Destination {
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

type Append = dyn Fn(Stream, &[u8]) + Send + Sync;

#[derive(Clone)]
pub(crate) struct OutputSink(Arc<Append>);

/// Passes on what is safe, and the rest when it is dropped.
struct Blanking {
    next: OutputSink,
    filters: Mutex<[Filter; 2]>,
}

impl Drop for Blanking {
    fn drop(&mut self) {
        for stream in [Stream::Out, Stream::Err] {
            self.next.append(stream, &lock(&self.filters)[stream as usize].finish());
        }
    }
}

impl Blanking {
    fn append(&self, stream: Stream, bytes: &[u8]) {
        self.next.append(stream, &lock(&self.filters)[stream as usize].push(bytes));
    }
}

impl OutputSink {
    pub fn append(&self, stream: Stream, bytes: &[u8]) {
        self.0(stream, bytes);
    }

    pub fn blanking(self, secrets: &Secrets) -> Self {
        let filters = Mutex::new([(); 2].map(|()| Filter::new(secrets.clone())));
        let blanking = Blanking { next: self, filters };
        Self(Arc::new(move |stream, bytes| blanking.append(stream, bytes)))
    }
}

impl Outputs {
    fn append(&self, place: &Destination, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() || place.stream_bytes == 0 {
            return;
        }
        let mut tails = lock(&self.0);
        let tail = tails.entry((place.clone(), stream)).or_default();
        text::extend_tail(&mut tail.bytes, bytes, place.stream_bytes);
        tail.unsaved = true;
    }

    pub fn sink(&self, plan: &Plan, job: usize, position: usize, pod: &str) -> OutputSink {
        let pod_bytes = (TASK_BYTES / plan.pods().max(1)).min(POD_BYTES);
        let earlier: usize = plan.jobs().take(job).map(|(_, pods)| pods.members().len()).sum();
        let key_bytes = pod.len() + "100..stdout".len();
        let place = Destination {
            shard: (earlier + position) * pod_bytes / OBJECT_BYTES,
            job,
            position,
            pod: pod.to_owned(),
            stream_bytes: (pod_bytes / 2).saturating_sub(key_bytes),
        };
        let outputs = self.clone();
        OutputSink(Arc::new(move |stream, bytes| outputs.append(&place, stream, bytes)))
    }

    pub fn is_saved(&self) -> bool {
        lock(&self.0).values().all(|tail| !tail.unsaved)
    }

    /// Writes what is unsaved, once. Output is not worth holding the work up for.
    pub async fn save(&self, client: &Client, task: &TaskId, run: Option<&Run>) {
        let mut shards: BTreeMap<usize, BTreeMap<String, ByteString>> = BTreeMap::new();
        lock(&self.0).retain(|(place, stream), tail| {
            if std::mem::take(&mut tail.unsaved) {
                let suffix = if *stream == Stream::Out { "stdout" } else { "stderr" };
                let key = format!("{}.{}.{suffix}", place.job, place.pod);
                let text = text::tail(&tail.bytes, place.stream_bytes);
                shards.entry(place.shard).or_default().insert(key, ByteString(text.into()));
            }
            run.is_some_and(|run| run.job() == place.job && run.slots.contains_key(&place.position))
        });
        for (shard, data) in shards {
            if let Err(error) = write(client, task, shard, data).await {
                tracing::warn!(error = error.to_string(), "cannot save the pods' output");
            }
        }
    }
}

async fn write(
    client: &Client,
    task: &TaskId,
    shard: usize,
    tails: BTreeMap<String, ByteString>,
) -> Result<()> {
    let TaskId { api_version, kind, name, uid, .. } = task.clone();
    let owner = OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() };
    let api = Api::namespaced(client.clone(), &task.namespace);
    let name = format!("task-output-{}-{shard}", task.uid);
    let metadata = ObjectMeta {
        name: Some(name),
        labels: Some([(OUTPUT_OF.to_owned(), task.uid.clone())].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    timeout::api(upsert(&api, &TaskOutput { metadata, spec: TaskOutputSpec { tails } })).await
}
