//! What is kept from one sync of an owner to the next. Losing it costs only requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube_tasks_core::jobs::Obstacle;
use tokio::sync::Notify;

use super::JobContext;
use super::context::Reads;
use super::engine::{DELAYS, Engine, loaded};
use crate::Result;
use crate::runtime::backoff::Backoff;
use crate::runtime::cache::Subscription;
use crate::runtime::lock::lock;
use crate::runtime::own_writes::Reply;

/// Longer than a watch can lag before it is started anew.
const FRESH_FOR: Duration = Duration::from_secs(900);

pub(super) struct Memory {
    /// Notified when something that the last sync read has changed.
    pub wake: Arc<Notify>,
    jobs: Subscription<Job>,
    pods: Subscription<Pod>,
    /// Keeps the watches that the hooks read.
    pub reads: Reads,
    /// The owner's version before an unbroken series of our writes, and its metadata after it.
    pub written: Option<(Reply, ObjectMeta, Reply)>,
    /// The sequence number of the spare record, once it has been read.
    pub spare: Option<u64>,
    fresh: BTreeMap<String, Fresh>,
    /// The names for which `fresh` overruled the cache in this sync.
    pub ahead_of_cache: Vec<(String, Reply)>,
    /// By the name of the Job.
    pub failed_steps: BTreeMap<String, FailedStep>,
    /// Desired names that were looked up live, for a Job to adopt.
    pub sought: BTreeSet<String>,
    pub reported: BTreeSet<(String, String, u32)>,
    /// By the Job's UID: why it has no pod, and when to look again.
    pub refusals: BTreeMap<String, (Option<Obstacle>, Timestamp)>,
    /// Paces syncs that fail as a whole.
    pub backoff: Backoff,
}

/// A Job as the API server last showed it to us, which the cache may not know yet.
struct Fresh {
    job: Arc<Job>,
    gone: bool,
    reply: Reply,
}

/// A step that failed, and is not tried again until its backoff is over.
pub(super) struct FailedStep {
    pub backoff: Backoff,
    /// Whether the request is known to have had no effect.
    pub refused: bool,
    /// The fingerprint of the Job that was desired. If that changes, the backoff is dropped.
    pub desired: String,
}

impl Memory {
    pub fn new<D>(engine: &Engine<D>, owner: &ObjectMeta) -> Self {
        let uid = owner.uid.as_deref().unwrap_or_default();
        let (client, wake) = (engine.environment.client(), Arc::new(Notify::new()));
        let namespace = owner.namespace.as_deref().unwrap_or_default();
        let jobs = kube::Api::namespaced(client.clone(), namespace);
        let pods = kube::Api::namespaced(client.clone(), namespace);
        Self {
            jobs: engine.jobs.subscribe_to_group(jobs, uid, &wake),
            pods: engine.pods.subscribe_to_group(pods, uid, &wake),
            wake,
            reads: Reads::new(),
            written: None,
            spare: None,
            fresh: BTreeMap::new(),
            ahead_of_cache: Vec::new(),
            failed_steps: BTreeMap::new(),
            sought: BTreeSet::new(),
            reported: BTreeSet::new(),
            refusals: BTreeMap::new(),
            backoff: Backoff::new(DELAYS),
        }
    }

    pub fn context<D>(&self, engine: &Arc<Engine<D>>, owner: ObjectReference) -> JobContext<D> {
        let (reads, alarm) = Default::default();
        JobContext { engine: engine.clone(), owner, wake: self.wake.clone(), reads, alarm }
    }

    /// Keeps the watches that this sync has read, and lets go of the others.
    pub fn keep_reads<D>(&mut self, context: &JobContext<D>) {
        self.reads = lock(&context.reads).clone();
    }

    /// `seen` with our later writes, if they are recent and nothing else lies between.
    pub fn owner<'a>(&'a self, seen: &'a ObjectMeta) -> &'a ObjectMeta {
        let Some((before, after, reply)) = &self.written else { return seen };
        let is_ours = reply.is_recent() && reply.is_ahead_of(seen) && !before.is_ahead_of(seen);
        if is_ours { after } else { seen }
    }

    pub fn note_write(&mut self, before: &ObjectMeta, after: &ObjectMeta) {
        let first = match self.written.take() {
            Some((first, last, _)) if last.resource_version == before.resource_version => first,
            _ => Reply::of(before),
        };
        self.written = Some((first, after.clone(), Reply::of(after)));
    }

    pub async fn pods(&self) -> Result<Vec<Arc<Pod>>> {
        loaded(|| self.pods.list()).await
    }

    /// The pods that had done their work when somebody deleted them.
    pub fn swept_pods(&self) -> Vec<Arc<Pod>> {
        self.pods.past()
    }

    /// The cached Jobs, none older than what we have seen of it. One that the cache lacks is left
    /// out, because it may have been deleted since.
    pub async fn jobs(&mut self) -> Result<BTreeMap<String, Arc<Job>>> {
        let cached = loaded(|| self.jobs.list()).await?;
        self.fresh.retain(|_, fresh| fresh.reply.age() < FRESH_FOR);
        self.ahead_of_cache.clear();
        let latest = |job: Arc<Job>| {
            let name = job.name_any();
            let overrules = |fresh: &&Fresh| {
                (fresh.gone && fresh.job.uid() == job.uid())
                    || fresh.reply.is_ahead_of(&job.metadata)
            };
            let Some(fresh) = self.fresh.get(&name).filter(overrules) else {
                return Some((name, job));
            };
            self.ahead_of_cache.push((name.clone(), fresh.reply));
            (!fresh.gone).then(|| (name, fresh.job.clone()))
        };
        Ok(cached.into_iter().filter_map(latest).collect())
    }

    pub fn note(&mut self, job: Arc<Job>) {
        self.fresh
            .insert(job.name_any(), Fresh { reply: Reply::of(&job.metadata), job, gone: false });
    }

    pub fn note_absent(&mut self, name: &str) {
        if let Some(fresh) = self.fresh.get_mut(name) {
            fresh.gone = true;
            fresh.reply = Reply::of(&fresh.job.metadata);
        }
    }
}
