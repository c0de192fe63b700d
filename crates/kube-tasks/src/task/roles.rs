//! Roles that are found by asking the pods.
//!
//! A ranking comes before every start, so only as many pods are asked as it takes to find the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};

use crate::choosers::Chooser;
use crate::runtime::lock::lock;
use crate::runtime::timeout;
use crate::task::packed_pod::PackedPod;
use crate::{Candidates, Result};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const UNWANTED: &str = "it does not meet the job's condition";
const AT_ONCE: usize = 32;

type Ask = dyn Fn(Pod, Client) -> BoxFuture<'static, Result<bool>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Question(Arc<Ask>);

impl Question {
    pub fn new<Fut>(ask: impl Fn(Pod, Client) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<bool>> + Send + 'static,
    {
        Self(Arc::new(move |pod, client| ask(pod, client).boxed()))
    }
}

/// Whether `pod` says yes to every question.
pub(crate) async fn all(questions: &[Question], pod: &Pod, client: &Client) -> Result<bool> {
    for Question(ask) in questions {
        if !timeout::within(TIMEOUT, ask(pod.clone(), client.clone())).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// What the pods that were asked have said, by name.
struct Answers<'a> {
    questions: &'a [Question],
    client: Client,
    given: BTreeMap<String, Result<bool>>,
}

impl<'a> Answers<'a> {
    fn new(questions: &'a [Question], pods: &Candidates) -> Self {
        Self { questions, client: pods.setting.client.clone(), given: BTreeMap::new() }
    }

    fn is(&self, pod: &str, answer: bool) -> bool {
        matches!(self.given.get(pod), Some(Ok(given)) if *given == answer)
    }

    /// Asks `pods` a batch at a time, until one gives the `wanted` answer. Returns whether one has.
    async fn seek(&mut self, pods: Vec<Arc<PackedPod>>, wanted: bool) -> bool {
        let pods = Vec::from_iter(pods.into_iter().filter(|pod| pod.metadata.uid.is_some()));
        for batch in pods.chunks(AT_ONCE) {
            let new = batch.iter().filter(|pod| !self.given.contains_key(pod.name()));
            let new = BTreeMap::from_iter(new.map(|pod| (pod.name().to_owned(), pod.unpack())));
            let answers = join_all(new.values().map(|pod| all(self.questions, pod, &self.client)));
            let answers = answers.await;
            self.given.extend(new.into_keys().zip(answers));
            if batch.iter().any(|pod| self.is(pod.name(), wanted)) {
                return true;
            }
        }
        false
    }

    /// Holds the Ready pods that gave no answer. Any other is waited for anyway, or needs a repair.
    fn hold_the_silent(&self, pods: &mut Candidates) {
        for candidate in pods.pending.iter_mut().filter(|it| it.pod.health.ready_since.is_some()) {
            if let Some(Err(error)) = self.given.get(candidate.name()) {
                candidate.last = Some(format!("it cannot be asked for its role: {error}"));
            }
        }
    }
}

/// The pod that is about to start, and then the others that may.
fn in_turn(pods: &Candidates) -> Vec<Arc<PackedPod>> {
    let mut open = Vec::from_iter(pods.pending.iter().filter(|it| it.reason().is_none()));
    open.sort_by_key(|it| Some(it.position) != pods.setting.next);
    open.into_iter().map(|it| it.pod.clone()).collect()
}

/// For a job on one pod: puts one that says yes first, so that none is skipped before it has to be.
pub(crate) async fn first_willing(mut pods: Candidates, conditions: &[Question]) -> Candidates {
    let mut answers = Answers::new(conditions, &pods);
    answers.seek(in_turn(&pods), true).await;
    answers.hold_the_silent(&mut pods);
    pods.pending.sort_by_key(|it| !answers.is(it.name(), true));
    pods
}

pub(crate) struct LastIf {
    question: Question,
    /// Those whose last answer was yes. They are asked first.
    known: Mutex<BTreeSet<String>>,
}

impl LastIf {
    pub fn new(question: Question) -> Self {
        Self { question, known: Mutex::default() }
    }
}

#[async_trait]
impl Chooser for LastIf {
    async fn choose(&self, pods: Candidates) -> Result<Candidates> {
        let mut answers = Answers::new(std::slice::from_ref(&self.question), &pods);
        answers.seek(in_turn(&pods), false).await;
        let was_last = |pod: &Arc<PackedPod>| lock(&self.known).contains(pod.name());
        let (known, others) = pods.setting.shard.iter().cloned().partition(was_last);
        let has_role = answers.given.values().any(|answer| matches!(answer, Ok(true)))
            || answers.seek(known, true).await
            || answers.seek(others, true).await;

        let mut known = lock(&self.known);
        known.retain(|pod| !answers.given.contains_key(pod));
        known.extend(answers.given.keys().filter(|pod| answers.is(pod, true)).cloned());
        let mut pods =
            pods.put_last(|pod| known.contains(&pod.name_any()), "it says that it goes last");
        if !has_role {
            for candidate in &mut pods.pending {
                candidate.last.get_or_insert("no pod says that it goes last".to_owned());
            }
        }
        answers.hold_the_silent(&mut pods);
        Ok(pods)
    }
}
