use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};
use kube_tasks_core::planner::Verb;
use kube_tasks_core::time::{after, between};
use serde::{Deserialize, Serialize};

use crate::runtime::timeout;
use crate::store::{AnnotationStore, StoreError};
use crate::task::executor::call::{POLL_INTERVAL, Unended, call, run_to_end};
use crate::task::target::ready_since;
use crate::{Attempt, Error, PodExecutor, Result, text};

const ERROR_BYTES: usize = 512;
/// How often a pod that keeps changing is read again.
const CONFLICTS: usize = 20;

/// Runs an executor once each time a pod becomes Ready, and records the verdict on the pod.
///
/// The intent is stored before the call, so neither a stale cache nor a restart repeats it. If the
/// operator dies during the call, the verdict is a failure that says so. Kubernetes stamps readiness
/// to the second, so two transitions within one second count as one.
///
/// If `start` ends with an [unknown](Error::unknown) error, the work is looked up once with
/// [`recover`](PodExecutor::recover), and followed to its end if it is found.
///
/// It needs no controller, and `get` and `patch` on `pods`.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::executors::ReadyAction;
/// use kube_tasks::{Attempt, Result};
/// # async fn warm_caches(_: Pod, _: Attempt) -> Result<()> { Ok(()) }
///
/// async fn reconcile(client: &kube::Client, pod: &Pod) -> Result<()> {
///     let action = ReadyAction::new("example.com/warmed", warm_caches);
///     if let Some(error) = action.run(client, pod).await?.and_then(|verdict| verdict.error) {
///         println!("still cold: {error}");
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct ReadyAction {
    store: AnnotationStore<Record>,
    executor: Arc<dyn PodExecutor>,
    timeout: Duration,
}

/// How a [`ReadyAction`] went.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ReadyVerdict {
    /// When the pod became Ready.
    pub ready_since: Timestamp,
    /// When the action began.
    pub started: Timestamp,
    /// `None` if it was seen to succeed.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// Until the action has ended, this says that its end was not seen.
    verdict: ReadyVerdict,
    running: bool,
}

impl ReadyAction {
    /// Keeps its record in the pod's annotation `key`.
    pub fn new(key: impl Into<String>, executor: impl PodExecutor) -> Self {
        let (store, executor) = (AnnotationStore::with_key(key), Arc::new(executor));
        Self { store, executor, timeout: Duration::from_secs(30) }
    }

    /// How long the action may take. The default is 30 seconds. Polled work is then told to stop.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The last verdict that `pod` carries. Makes no request.
    pub fn verdict(&self, pod: &Pod) -> Result<Option<ReadyVerdict>> {
        let record = self.store.read(&pod.metadata)?;
        let in_flight = |record: &Record| record.running && !self.remaining(record).is_zero();
        Ok(record.filter(|record| !in_flight(record)).map(|record| record.verdict))
    }

    /// Runs the action if it is due, and returns the last verdict. `pod` may come from a cache. If
    /// nothing is due, no request is made; a run that another process began is waited for.
    pub async fn run(&self, client: &Client, pod: &Pod) -> Result<Option<ReadyVerdict>> {
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        let (mut pod, mut conflicts) = (pod.clone(), 0);
        loop {
            let record = self.store.read(&pod.metadata)?;
            let is_new = |&since: &Timestamp| {
                record.as_ref().is_none_or(|record| record.verdict.ready_since != since)
            };
            match (ready_since(&pod).filter(is_new), record) {
                (_, Some(record)) if record.running && !self.remaining(&record).is_zero() => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
                (None, record) => return Ok(record.map(|record| record.verdict)),
                (Some(since), _) => match self.act(client, &pods, &pod, since).await {
                    Err(StoreError::Conflict) if conflicts < CONFLICTS => conflicts += 1,
                    Err(StoreError::Gone) => return Ok(None),
                    verdict => return Ok(Some(verdict?)),
                },
            }
            match timeout::api(pods.get_opt(&pod.name_any())).await? {
                Some(live) if live.uid() == pod.uid() => pod = live,
                _ => return Ok(None),
            }
        }
    }

    fn remaining(&self, record: &Record) -> Duration {
        let left = between(Timestamp::now(), after(record.verdict.started, self.timeout));
        // A start in the future is an edit or a wrong clock, and not worth waiting for.
        if left > self.timeout * 2 { Duration::ZERO } else { left }
    }

    async fn act(
        &self,
        client: &Client,
        pods: &Api<Pod>,
        pod: &Pod,
        ready_since: Timestamp,
    ) -> Result<ReadyVerdict, StoreError> {
        let (started, unseen) = (Timestamp::now(), "its end was not seen".to_owned());
        let verdict = ReadyVerdict { ready_since, started, error: Some(unseen) };
        let intent = Record { verdict: verdict.clone(), running: true };
        let stored = self.store.write(pods, &pod.metadata, &intent).await?;

        let attempt =
            Attempt::standalone(client, &ready_since.as_second().to_string(), pod, self.timeout);
        let mut unended = None;
        let running = run_to_end(&*self.executor, pod, &attempt, self.timeout, &mut unended);
        let mut result = timeout::within(self.timeout, running).await;
        if let (Err(error), Some(work)) = (&result, unended) {
            result = Err(self.abandon(pod, &attempt, work, error).await);
        }
        let error = result.err().map(|error| text::cut(&error.to_string(), ERROR_BYTES));
        let verdict = ReadyVerdict { error, ..verdict };
        let conclude = |record: Option<Record>| match record {
            Some(later) if later.verdict.started != started => later,
            _ => Record { verdict: verdict.clone(), running: false },
        };
        match self.store.update(pods, &stored, conclude).await {
            Ok(_) | Err(StoreError::Gone) => Ok(verdict),
            Err(error) => Err(error),
        }
    }

    /// Tells polled work to stop, and adds what is known of it to `error`.
    async fn abandon(&self, pod: &Pod, attempt: &Attempt, work: Unended, error: &Error) -> Error {
        let (handle, limit) = (Some(&work.handle), timeout::API_TIMEOUT);
        let _ = call(&*self.executor, pod, attempt, Verb::Cancel, handle, limit).await;
        let why = work.obstacle.map(|why| format!(": {why}")).unwrap_or_default();
        Error::unknown(format!("{error}; it was told to stop, and may still be running{why}"))
    }
}

crate::runtime::debug_fields!(ReadyAction, |it| { store: it.store, timeout: it.timeout });

#[test]
fn stored_records_still_open() {
    let action = ReadyAction::new("example.com/warmed", |_: Pod, _: Attempt| async { Ok(()) });
    crate::store::golden::assert_opens(&action.store, "example.com/warmed", "ready-action");
}
