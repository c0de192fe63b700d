use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

const REMEMBERED: usize = 1000;

/// The jobs in a Cassandra process's memory, which one thread runs in order.
#[derive(Debug, Default)]
pub(super) struct Jobs {
    pub(super) held: bool,
    pub(super) duration: Duration,
    /// How the next jobs to be submitted will fail.
    pub(super) errors: VecDeque<String>,
    queue: VecDeque<Job>,
    /// The work done by jobs that are forgotten.
    done_before: usize,
}

#[derive(Debug)]
struct Job {
    id: String,
    kind: &'static str,
    submitted: Timestamp,
    due: Timestamp,
    error: Option<String>,
    /// It ended before the present hold began.
    settled: bool,
    /// It does nothing, whatever it reports.
    hollow: bool,
    /// A call waits for it, and all other calls wait for that one.
    blocks: bool,
}

impl Jobs {
    pub(super) fn submit(
        &mut self,
        kind: &'static str,
        result: Result<(), String>,
        hollow: bool,
    ) -> String {
        let submitted = Timestamp::now();
        let due = self.queue.back().map_or(submitted, |job| job.due.max(submitted)) + self.duration;
        let (id, error) = (uuid(), result.err().or_else(|| self.errors.pop_front()));
        if self.queue.len() == REMEMBERED {
            self.queue.pop_front();
        }
        let (settled, blocks) = (false, false);
        self.queue.push_back(Job {
            id: id.clone(),
            kind,
            submitted,
            due,
            error,
            settled,
            hollow,
            blocks,
        });
        id
    }

    pub(super) fn block_on_last(&mut self) {
        if let Some(job) = self.queue.back_mut() {
            job.blocks = true;
        }
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.queue.iter().any(|job| job.blocks && !self.has_ended(job))
    }

    /// Fails the running job, and has those behind it complete without their work.
    pub(super) fn interrupt(&mut self) {
        let ended = self.queue.iter().take_while(|job| self.has_ended(job)).count();
        for (place, job) in self.queue.iter_mut().skip(ended).enumerate() {
            (job.settled, job.hollow, job.due) = (true, true, Timestamp::now());
            if place == 0 {
                job.error = Some("java.lang.RuntimeException: Compaction interrupted".into());
            }
        }
    }

    pub(super) fn work_done(&self) -> usize {
        let worked = |job: &&Job| self.has_ended(job) && job.error.is_none() && !job.hollow;
        self.done_before + self.queue.iter().filter(worked).count()
    }

    pub(super) fn hold(&mut self) {
        let now = Timestamp::now();
        for job in &mut self.queue {
            job.settled |= !self.held && job.due <= now;
        }
        self.held = true;
    }

    pub(super) fn forget(&mut self) {
        self.done_before = self.work_done();
        self.queue.clear();
    }

    pub(super) fn is_waiting(&self, id: &str) -> bool {
        self.queue.iter().any(|job| job.id == id && !self.has_ended(job))
    }

    pub(super) fn describe(&self, id: &str) -> Option<Value> {
        let job = self.queue.iter().find(|job| job.id == id)?;
        let (status, end, error) = match (self.has_ended(job), &job.error) {
            (false, _) => ("WAITING", 0, None),
            (true, None) => ("COMPLETED", job.due.as_millisecond(), None),
            (true, Some(error)) => ("ERROR", job.due.as_millisecond(), Some(error)),
        };
        // The times are strings, whatever the OpenAPI file says.
        Some(json!({
            "id": id,
            "type": job.kind,
            "status": status,
            "submit_time": job.submitted.as_millisecond().to_string(),
            "end_time": end.to_string(),
            "error": error,
            "status_changes": [],
        }))
    }

    fn has_ended(&self, job: &Job) -> bool {
        job.settled || (!self.held && job.due <= Timestamp::now())
    }
}

fn uuid() -> String {
    let random = || RandomState::new().hash_one(());
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
