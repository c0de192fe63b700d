use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::completion::{Answer, Rules};
use tokio::sync::Semaphore;

use super::mirror::Mirror;
use super::{Reporter, controller, pass};
use crate::error::StdError;
use crate::runtime::lock::lock;
use crate::runtime::timeout;
use crate::{Environment, Result, RetryPolicy};

/// After a restart, thousands of Jobs may be due at once.
const API_REQUESTS_AT_ONCE: usize = 16;
/// The API server keeps an event for an hour by default.
const WARN_AGAIN: Duration = Duration::from_mins(30);

/// Delivers the completions of Jobs to a [`Reporter`], at least once.
#[must_use = "a courier does nothing until it is run or synced"]
pub struct Courier {
    pub(super) reporter: Box<dyn Reporter>,
    pub(crate) rules: Rules,
    pub(super) labels: Vec<(String, String)>,
    pub(crate) mirror: Option<Mirror>,
    /// By Job UID, the answers that are not stored yet, so that a failed write causes no repeat.
    answers: Mutex<HashMap<String, Answer>>,
    /// By Job UID, when it was last said to be blocked.
    warnings: Mutex<HashMap<String, Instant>>,
    requests: Semaphore,
}

impl Courier {
    /// Makes ten attempts of up to 30 s. The first pause is 1 s, and each is three times the last
    /// up to 30 minutes, which comes to 78 minutes.
    pub fn new(reporter: impl Reporter) -> Self {
        Self {
            reporter: Box::new(reporter),
            rules: Rules::default(),
            labels: Vec::new(),
            mirror: None,
            answers: Mutex::default(),
            warnings: Mutex::default(),
            requests: Semaphore::new(API_REQUESTS_AT_ONCE),
        }
    }

    /// Sets the number of attempts and the pauses between them.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.rules.retry = policy.into();
        self
    }

    /// Sets the number of attempts, the first included, and keeps the pauses.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.rules.retry = self.rules.retry.with_retries(attempts.saturating_sub(1));
        self
    }

    /// Limits each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.rules.timeout = timeout;
        self
    }

    /// Limits how long an undelivered completion holds up the deletion of its Job, after which
    /// there is one last attempt. The default is 10 minutes, from when the deletion is first seen.
    /// A Job that had not ended is held for 30 s at most, since its pods run on meanwhile.
    pub fn hold_deletion(mut self, limit: Duration) -> Self {
        self.rules.hold = limit;
        self
    }

    /// Deletes a Job and its pods once it is delivered and has been finished for `age`. A Job that
    /// has an owner is left to that owner.
    pub fn delete_after(mut self, age: Duration) -> Self {
        self.rules.delete_after = Some(age);
        self
    }

    /// Adds a label to each Job, in the write that records its delivery.
    pub fn label_delivered(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Takes over from a reporter that keeps its state in two annotations of the pod: a count of
    /// attempts, and `true` once delivered. Both are read when the completion is recorded, and
    /// are kept up to date so that you can go back to that reporter.
    pub fn mirror_on_pod(self, attempts: impl Into<String>, delivered: impl Into<String>) -> Self {
        let mirror = Mirror { attempts: attempts.into(), delivered: delivered.into() };
        Self { mirror: Some(mirror), ..self }
    }

    /// Does what is due for one Job, and says when to call again if nothing changes.
    ///
    /// Call it whenever the Job or one of its pods changes, on a courier that you keep between
    /// calls. Both may come from a stale cache. Pods of other Jobs are ignored, and none are needed
    /// unless a container is followed or a sidecar injected. With nothing due, it makes no request.
    /// Otherwise it may take as long as an attempt, so sync Jobs side by side.
    ///
    /// ```no_run
    /// use k8s_openapi::api::batch::v1::Job;
    /// use kube::runtime::controller::Action;
    /// use kube_tasks::{Result, completion::Courier};
    ///
    /// async fn reconcile(job: &Job, courier: &Courier, client: kube::Client) -> Result<Action> {
    ///     let again = courier.sync(client, job, &[]).await?;
    ///     Ok(again.map_or_else(Action::await_change, Action::requeue))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the API server fails, or the Job's record is unreadable: call again later. A failed
    /// attempt is no error.
    pub async fn sync(
        &self,
        environment: impl Into<Environment>,
        job: &Job,
        pods: &[Pod],
    ) -> Result<Option<Duration>> {
        pass::sync(self, &environment.into(), job, pods).await
    }

    /// Watches Jobs and their pods, and syncs each, until a shutdown. It may also be dropped at any
    /// moment.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let (courier, environment) = (Arc::new(self), environment.into());
        environment.check()?;
        let scopes = environment.apis().into_iter().zip(environment.apis());
        let scopes =
            scopes.map(|(jobs, pods)| controller::serve(&courier, &environment, jobs, pods));
        futures::future::try_join_all(scopes).await.map(drop)
    }

    pub(super) fn answers(&self) -> MutexGuard<'_, HashMap<String, Answer>> {
        lock(&self.answers)
    }

    /// Notes a warning about this Job, and says whether it is the first for a while.
    pub(super) fn note_warning(&self, uid: &str) -> bool {
        let mut warnings = lock(&self.warnings);
        warnings.retain(|_, at| at.elapsed() < WARN_AGAIN);
        !warnings.contains_key(uid) && warnings.insert(uid.to_owned(), Instant::now()).is_none()
    }

    /// Makes one request to the API server. `None` if the object has changed or gone.
    pub(super) async fn request<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<Option<T>> {
        let _permit = self.requests.acquire().await?;
        timeout::api_unless(&[404, 409], request).await
    }
}

crate::runtime::debug_fields!(Courier, |it| { rules: it.rules });
