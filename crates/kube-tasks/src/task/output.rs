//! Tails of the pods' output, kept in objects that the task owns.

pub(crate) mod resource;
mod share;
mod sink;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::ledger::{Gap, Run};
use kube_tasks_core::output::Tail;
use kube_tasks_core::planner::{AttemptCall, Verb};
use kube_tasks_core::well_known::OUTPUT_OF;

use self::resource::{TaskOutput, TaskOutputSpec};
use self::share::Share;
pub(crate) use self::sink::{LastLine, OutputSink, Piece, RESULT_BYTES, Stream};
use crate::runtime::lock::lock;
use crate::runtime::object::upsert;
use crate::runtime::timeout;
use crate::{Error, Result};

const STREAMS: [Stream; 2] = [Stream::Out, Stream::Err];
/// How long a result waits for its output to be stored, unless the last one has waited in vain.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// The output of one task that is unsaved, or may still grow.
#[derive(Clone)]
pub(super) struct Outputs(Arc<Shared>);

struct Shared {
    api: Api<TaskOutput>,
    task: TaskId,
    /// By job and position.
    pods: Mutex<BTreeMap<(usize, usize), Printed>>,
    /// One write at a time, which takes along all that has gathered.
    writing: tokio::sync::Mutex<()>,
    is_failing: AtomicBool,
}

/// What one pod has printed in one job.
struct Printed {
    share: Share,
    tails: [Tail; 2],
    /// The outline of each tail as it is stored.
    saved: [(u64, bool, Option<i32>, u32); 2],
}

impl Printed {
    fn new(share: Share, tails: [Tail; 2]) -> Self {
        Self { share, saved: tails.each_ref().map(Tail::outline), tails }
    }

    fn unsaved(&self) -> impl Iterator<Item = Stream> {
        STREAMS
            .into_iter()
            .filter(|&it| self.tails[it as usize].outline() != self.saved[it as usize])
    }

    /// What a failed try has printed moves to stderr, so that stdout has each step's answer once.
    fn begin(&mut self, step: usize, attempt: &str, resumes: bool) {
        let [out, err] = &mut self.tails;
        if out.step == step && out.attempt != attempt && !resumes && out.end() > out.attempt_offset
        {
            err.bytes.0.extend(out.take_attempt());
            out.rewrites = out.rewrites.wrapping_add(1);
        }
        for tail in self.tails.iter_mut().filter(|it| it.step != step || it.attempt != attempt) {
            (tail.step, tail.attempt, tail.attempt_offset) = (step, attempt.to_owned(), tail.end());
        }
    }

    fn take(&mut self, piece: Piece<'_>, is_cleanup: bool) {
        // Stdout has only the work's answer.
        let index = |stream| (if is_cleanup { Stream::Err } else { stream }) as usize;
        match piece {
            Piece::Bytes(stream, bytes) => {
                let tail = &mut self.tails[index(stream)];
                tail.bytes.0.extend(bytes);
                // To trim at every piece would move all that is kept each time.
                if tail.bytes.0.len() > 2 * self.share.stream_bytes {
                    tail.trim(self.share.stream_bytes);
                }
            }
            Piece::Skipped(stream, bytes) => self.tails[index(stream)].skip(bytes),
            Piece::Rewind => self.tails.iter_mut().for_each(|tail| drop(tail.take_attempt())),
            Piece::Lost => self.tails[Stream::Out as usize].lost = true,
            Piece::Exit(_) if is_cleanup => {}
            Piece::Exit(code) => {
                self.tails[Stream::Err as usize].exit_code = (code != 0).then_some(code)
            }
        }
    }

    fn gap(&self) -> Option<Gap> {
        if self.unsaved().next().is_some() || self.tails.iter().any(|tail| tail.lost) {
            return Some(Gap::Lost);
        }
        self.tails.iter().any(|tail| tail.dropped > 0).then_some(Gap::Cut)
    }
}

impl Outputs {
    pub fn new(client: &Client, task: &TaskId) -> Self {
        Self(Arc::new(Shared {
            api: Api::namespaced(client.clone(), &task.namespace),
            task: task.clone(),
            pods: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
            is_failing: AtomicBool::new(false),
        }))
    }

    /// The sink of one call, which goes on from what an earlier process has stored.
    pub async fn open(&self, call: &AttemptCall) -> Result<OutputSink> {
        let place = (call.job, call.position);
        let share = Share::new(&call.plan, call.job, call.position);
        let share = share.ok_or_else(|| Error::terminal("the pod is not in the plan"))?;
        let (capacity, round) =
            (share.stream_bytes, call.key.rsplit('-').next().unwrap_or_default());
        let is_first = (call.verb, call.step, round, call.number) == (Verb::Start, 0, "0", 1);
        let mut tails = <[Tail; 2]>::default();
        if !is_first && !lock(&self.0.pods).contains_key(&place) {
            // Work is not held up for its output.
            tails = self.read(&share).await.unwrap_or_else(|error| {
                tracing::warn!(error = error.to_string(), "cannot read the pod's earlier output");
                tails[Stream::Out as usize].lost = true;
                tails
            });
        }
        let resumes = call.plan.job(call.job).is_some_and(|(job, _)| job.is_resumable(call.step));
        let mut pods = lock(&self.0.pods);
        let printed = pods.entry(place).or_insert_with(|| Printed::new(share, tails));
        printed.begin(call.step, &format!("{round}-{}", call.number), resumes);
        let (shared, is_cleanup) = (self.0.clone(), call.work_end.is_some());
        Ok(OutputSink::new(capacity, move |piece| {
            lock(&shared.pods).entry(place).and_modify(|printed| printed.take(piece, is_cleanup));
        }))
    }

    async fn read(&self, share: &Share) -> Result<[Tail; 2]> {
        let (mut stored, objects) = (BTreeMap::new(), STREAMS.map(|stream| share.object(stream)));
        for object in BTreeSet::from(objects) {
            let found = timeout::api(self.0.api.get_opt(&self.name(object))).await?;
            stored.extend(found.into_iter().flat_map(|output| output.spec.tails));
        }
        Ok(STREAMS.map(|stream| stored.remove(&share.key(stream)).unwrap_or_default()))
    }

    /// Stores a pod's output before its result can be, and says what it lacks.
    pub async fn settle(&self, job: usize, position: usize) -> Option<Gap> {
        let look = |at: &dyn Fn(&Printed) -> bool| {
            lock(&self.0.pods).get(&(job, position)).is_some_and(at)
        };
        let saving = async {
            while look(&|printed| printed.unsaved().next().is_some()) {
                if !self.save().await {
                    if self.0.is_failing.load(Ordering::Relaxed) {
                        break;
                    }
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
        };
        if tokio::time::timeout(PATIENCE, saving).await.is_err() {
            self.0.is_failing.store(true, Ordering::Relaxed);
        }
        lock(&self.0.pods).get(&(job, position))?.gap()
    }

    pub fn is_saved(&self) -> bool {
        lock(&self.0.pods).values().all(|printed| printed.unsaved().next().is_none())
    }

    /// Saves what running work has printed, and forgets the pods that have ended.
    pub async fn flush(&self, run: Option<&Run>) {
        self.save().await;
        lock(&self.0.pods).retain(|(job, position), _| {
            run.is_some_and(|run| run.job() == *job && run.slots.contains_key(position))
        });
    }

    /// Writes what is unsaved, once. Returns whether all of that is stored.
    async fn save(&self) -> bool {
        let _turn = self.0.writing.lock().await;
        let mut objects: BTreeMap<usize, (BTreeMap<String, Tail>, Vec<_>)> = BTreeMap::new();
        for (&place, printed) in lock(&self.0.pods).iter_mut() {
            for stream in Vec::from_iter(printed.unsaved()) {
                let (share, tail) = (&printed.share, &mut printed.tails[stream as usize]);
                tail.trim(share.stream_bytes);
                let (tails, outlines) = objects.entry(share.object(stream)).or_default();
                outlines.push((place, stream, tail.outline()));
                tails.insert(share.key(stream), tail.clone());
            }
        }
        let mut is_stored = true;
        for (object, (tails, outlines)) in objects {
            if let Err(error) = self.write(object, tails).await {
                tracing::warn!(error = error.to_string(), "cannot save the pods' output");
                is_stored = false;
                continue;
            }
            self.0.is_failing.store(false, Ordering::Relaxed);
            for (place, stream, outline) in outlines {
                lock(&self.0.pods)
                    .entry(place)
                    .and_modify(|it| it.saved[stream as usize] = outline);
            }
        }
        is_stored
    }

    fn name(&self, object: usize) -> String {
        format!("task-output-{}-{object}", self.0.task.uid)
    }

    async fn write(&self, object: usize, tails: BTreeMap<String, Tail>) -> Result<()> {
        let TaskId { api_version, kind, name, uid, .. } = self.0.task.clone();
        let metadata = ObjectMeta {
            name: Some(self.name(object)),
            labels: Some([(OUTPUT_OF.to_owned(), uid.clone())].into()),
            owner_references: Some(vec![OwnerReference {
                api_version,
                kind,
                name,
                uid,
                ..OwnerReference::default()
            }]),
            ..ObjectMeta::default()
        };
        let output = TaskOutput { metadata, spec: TaskOutputSpec { tails } };
        timeout::api(upsert(&self.0.api, &output)).await
    }
}
