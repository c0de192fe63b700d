//! How a task's room for output is divided among its pods, and among objects.

use kube_tasks_core::ledger::{JobPlan, Plan, Roster};

use super::sink::Stream;

const TASK_BYTES: usize = 4 << 20;
/// In base64 it still fits the 1.5 MiB that etcd takes by default.
const STREAM_BYTES: usize = 1 << 20;
/// An object has the streams that begin within so many bytes.
const OBJECT_BYTES: usize = 512 << 10;
/// What a stream takes beside its bytes.
const RECORD_BYTES: usize = 256;

/// Where the output of one pod in one job goes.
#[derive(Clone)]
pub(super) struct Share {
    pub stream_bytes: usize,
    /// How many pods of the plan come before it.
    rank: usize,
    name: String,
}

impl Share {
    pub fn new(plan: &Plan, job: usize, position: usize) -> Option<Self> {
        let printers = |(job, pods): (&JobPlan, &Roster)| {
            if job.one_pod { pods.shards().len() } else { pods.members().len() }
        };
        let (planned, roster) = plan.job(job)?;
        let own = if planned.one_pod { roster.shard_at(position) } else { position };
        let streams = 2 * plan.jobs().map(printers).sum::<usize>();
        Some(Self {
            stream_bytes: (TASK_BYTES / streams.max(1)).min(STREAM_BYTES),
            rank: plan.jobs().take(job).map(printers).sum::<usize>() + own,
            name: format!("{job}.{}", roster.members().get(position)?.name),
        })
    }

    /// The number of the object that has `stream`.
    pub fn object(&self, stream: Stream) -> usize {
        (2 * self.rank + stream as usize) * (self.stream_bytes + RECORD_BYTES) / OBJECT_BYTES
    }

    pub fn key(&self, stream: Stream) -> String {
        format!("{}.{}", self.name, if stream == Stream::Out { "stdout" } else { "stderr" })
    }
}
