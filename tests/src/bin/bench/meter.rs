//! What one process uses, counted from outside.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use kube_tasks_testkit::{Process, Proxy, Verb};
use kube_tasks_tests::Usage;
use serde::Serialize;

/// From the creation of the first task, or from the tick, to the end of the last.
#[derive(Default, Serialize)]
pub struct Figures {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Over the process's whole life.
    pub peak_mib: f64,
    /// The bodies of all replies, with the events of watches.
    pub bytes_read: u64,
    /// The same over the process's whole life, which shows caches that were filled before.
    pub bytes_read_in_all: u64,
    pub reads: usize,
    /// Those of the reads that list tasks.
    pub task_lists: usize,
    pub writes: usize,
    pub conflicts: usize,
    /// By verb and resource.
    pub requests: BTreeMap<String, usize>,
    pub node_calls: usize,
    /// Jobs that nodes were given beyond one for each task.
    pub repeated_jobs: usize,
    /// Tasks that ended after a later one of their target.
    pub overtaken_tasks: usize,
    pub skipped_ticks: usize,
    pub largest_task_bytes: usize,
    pub pod_bytes: usize,
}

/// The default counts from the start of a process.
#[derive(Default)]
pub struct Meter {
    cpu: Duration,
    bytes: u64,
}

impl Meter {
    pub fn start(proxy: &Proxy, process: &Process) -> Result<Self> {
        proxy.clear();
        Ok(Self { cpu: Usage::of(process)?.cpu, bytes: proxy.reply_bytes() })
    }

    pub fn read(&self, proxy: &Proxy, usage: Usage, took: Duration) -> Figures {
        let (requests, mut by_kind) = (proxy.requests(), BTreeMap::new());
        for request in &requests {
            let part =
                request.subresource.as_ref().map_or(String::new(), |part| format!("/{part}"));
            let kind = format!("{:?} {}{part}", request.verb, request.resource).to_lowercase();
            *by_kind.entry(kind).or_default() += 1;
        }
        let lists = requests.iter().filter(|it| it.verb == Verb::List);
        Figures {
            seconds: took.as_secs_f64(),
            cpu_seconds: (usage.cpu - self.cpu).as_secs_f64(),
            peak_mib: usage.peak_kib as f64 / 1024.0,
            bytes_read: proxy.reply_bytes() - self.bytes,
            bytes_read_in_all: proxy.reply_bytes(),
            task_lists: lists.filter(|it| it.resource.ends_with("tasks")).count(),
            reads: requests.iter().filter(|it| matches!(it.verb, Verb::Get | Verb::List)).count(),
            writes: requests.iter().filter(|it| it.is_write()).count(),
            conflicts: requests.iter().filter(|it| it.code == Some(409)).count(),
            requests: by_kind,
            ..Figures::default()
        }
    }
}
