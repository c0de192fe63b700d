use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, Work, async_trait};
use kube_tasks_testkit::eventually;
use tokio::sync::watch;

/// Stands for the database. It counts effects, and its work outlives any operator.
#[derive(Clone, Default)]
pub struct Receiver(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    /// The pod and the key of each start.
    starts: Vec<(String, String)>,
    running: BTreeSet<String>,
    peak: usize,
    polls: usize,
    held: BTreeSet<String>,
    failures: BTreeMap<String, VecDeque<Error>>,
}

impl Receiver {
    /// Keeps the work on these pods from ending.
    pub fn hold(&self, pods: &[&str]) {
        self.0.send_modify(|state| state.held.extend(pods.iter().map(|&pod| pod.to_owned())));
    }

    pub fn release(&self, pod: &str) {
        self.0.send_modify(|state| assert!(state.held.remove(pod)));
    }

    /// The next run on `pod` that has no failure yet ends with `error`.
    pub fn fail(&self, pod: &str, error: Error) {
        self.0.send_modify(|state| state.failures.entry(pod.into()).or_default().push_back(error));
    }

    /// The pods on which work was started, in order and with repeats.
    pub fn started(&self) -> Vec<String> {
        self.0.borrow().starts.iter().map(|(pod, _)| pod.clone()).collect()
    }

    /// The same from start number `from` on, by name, since parallel calls arrive in any order.
    pub fn started_together(&self, from: usize) -> Vec<String> {
        let mut pods = self.started().split_off(from);
        pods.sort();
        pods
    }

    pub fn started_count(&self) -> usize {
        self.0.borrow().starts.len()
    }

    pub fn keys(&self, pod: &str) -> Vec<String> {
        let state = self.0.borrow();
        state.starts.iter().filter(|start| start.0 == pod).map(|start| start.1.clone()).collect()
    }

    /// The most that ever ran at once.
    pub fn peak(&self) -> usize {
        self.0.borrow().peak
    }

    pub fn polls(&self) -> usize {
        self.0.borrow().polls
    }

    pub async fn until_started(&self, count: usize) {
        let enough = || async { (self.started_count() >= count).then_some(()) };
        eventually(&format!("start number {count}"), enough).await.unwrap();
    }

    pub fn begin(&self, pod: &str, key: &str) {
        self.0.send_modify(|state| {
            state.starts.push((pod.to_owned(), key.to_owned()));
            state.running.insert(key.to_owned());
            state.peak = state.peak.max(state.running.len());
        });
    }

    /// Notes something that is over at once.
    pub fn record(&self, what: &str) {
        self.0.send_modify(|state| state.starts.push((what.to_owned(), String::new())));
    }

    fn end(&self, pod: &str, key: &str) -> Result<()> {
        let mut failure = None;
        self.0.send_modify(|state| {
            state.running.remove(key);
            failure = state.failures.get_mut(pod).and_then(VecDeque::pop_front);
        });
        failure.map_or(Ok(()), Err)
    }

    pub async fn run(&self, pod: &str, key: &str) -> Result<()> {
        self.begin(pod, key);
        drop(self.0.subscribe().wait_for(|state| !state.held.contains(pod)).await);
        self.end(pod, key)
    }

    pub fn blocking_executor(&self) -> impl PodExecutor + use<> {
        let receiver = self.clone();
        move |pod: Pod, attempt: Attempt| {
            let receiver = receiver.clone();
            async move { receiver.run(&pod.name_any(), attempt.key()).await }
        }
    }

    pub fn blocking(&self) -> Work {
        Work::per_pod(self.blocking_executor())
    }

    /// Work that can be looked up by its key, so that no crash leaves it in doubt.
    pub fn polled(&self) -> Work {
        Work::per_pod(self.clone())
    }
}

#[async_trait]
impl PodExecutor for Receiver {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.begin(&pod.name_any(), attempt.key());
        Ok(Outcome::Running(Handle::new(attempt.key())))
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        assert_eq!(handle.id(), attempt.key());
        self.0.send_modify(|state| state.polls += 1);
        if self.0.borrow().held.contains(&pod.name_any()) {
            return Ok(Outcome::Running(handle.clone()));
        }
        Ok(self
            .end(&pod.name_any(), handle.id())
            .map_or_else(Outcome::Failed, |()| Outcome::Succeeded))
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        Ok(if self.keys(&pod.name_any()).iter().any(|key| key == attempt.key()) {
            Outcome::Running(Handle::new(attempt.key()))
        } else {
            Outcome::NotStarted("no such job".to_owned())
        })
    }
}
