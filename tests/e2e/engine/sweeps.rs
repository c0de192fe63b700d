//! A kill before and after every write and every handler call, for each kind of work.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::{
    Attempt, Outcome, Phase, PodExecutor, Restart, Result, Work, annotations, async_trait,
};
use kube_tasks_testkit::{CrashSweep, Promises, Trial, eventually};
use serde_json::json;

use crate::harness::{Receiver, Scene};

const PODS: [&str; 2] = ["db-0", "db-1"];

/// Makes the executors of one trial, and keeps the receiver of each.
#[derive(Clone)]
struct Kit {
    trial: Trial,
    promises: Promises,
    receivers: Arc<Mutex<Vec<Receiver>>>,
}

struct Counted<E>(Kit, E);

impl Kit {
    fn receiver(&self) -> Receiver {
        let receiver = Receiver::default();
        self.receivers.lock().unwrap().push(receiver.clone());
        receiver
    }

    fn blocking(&self) -> Work {
        Work::per_pod(Counted(self.clone(), self.receiver().blocking_executor()))
    }

    fn polled(&self) -> Work {
        Work::per_pod(Counted(self.clone(), self.receiver()))
    }

    fn sequence(&self) -> Work {
        self.blocking().then(Restart::new().work()).then(self.polled())
    }
}

#[async_trait]
impl<E: PodExecutor> PodExecutor for Counted<E> {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let effect = async {
            self.0.promises.effect(attempt.key()).succeed();
            self.1.start(pod, attempt).await
        };
        match self.0.trial.call(effect).await {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        match self.0.trial.call(self.1.poll(pod, attempt, handle)).await {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.1.recover(pod, attempt).await
    }
}

/// Over all trials of a sweep.
#[derive(Debug, Default, PartialEq)]
struct Cost {
    /// Effects that came a second time, each under its first key.
    repeats: usize,
    /// Trials in which a person had to look at the receiver.
    questions: usize,
}

/// Every trial must succeed, with each effect on each pod, and `evictions` on each.
async fn sweep(evictions: usize, work: impl Fn(&Kit) -> Work) -> Cost {
    let trials = CrashSweep::new().run(async |trial| {
        let scene = Scene::new(2).await;
        let promises = Promises::check(&scene.proxy, [&scene.namespace]);
        let kit = Kit { trial: trial.clone(), promises, receivers: Arc::default() };
        let work = work(&kit);
        let receivers = kit.receivers.lock().unwrap().clone();
        let start = async || Ok::<_, anyhow::Error>(scene.run(work.clone()));
        let asked = trial
            .operate(&scene.proxy, start, async { Ok(finish(&scene, &receivers).await) })
            .await?;

        kit.promises.kept()?;
        let mut repeats = 0;
        for pod in PODS {
            for keys in receivers.iter().map(|receiver| receiver.keys(pod)) {
                assert!(
                    matches!(&keys[..], [_]) || matches!(&keys[..], [a, b] if a == b),
                    "{keys:?}"
                );
                repeats += keys.len() - 1;
            }
            let mut writes = scene.proxy.writes();
            writes.retain(|write| write.name.as_deref() == Some(pod) && write.code == Some(201));
            assert_eq!(writes.len(), evictions, "{writes:?}");
        }
        anyhow::Ok(Cost { repeats, questions: asked.into() })
    });
    let trials = trials.await.unwrap();
    assert!(trials.len() >= 24, "{} kills", trials.len());
    trials.iter().fold(Cost::default(), |sum, (_, cost)| Cost {
        repeats: sum.repeats + cost.repeats,
        questions: sum.questions + cost.questions,
    })
}

/// Runs a task to its success. Returns whether an unknown outcome had to be settled on the way.
async fn finish(scene: &Scene, receivers: &[Receiver]) -> bool {
    scene.submit("t", json!({})).await;
    let stops = |phase: Phase| phase.is_final() || phase == Phase::Blocked;
    let status = scene.until("t", |status| status.phase.is_some_and(stops)).await;
    let asked = status.phase == Some(Phase::Blocked);
    if asked {
        let pod = &status.pods[0].name;
        let verdict = if receivers[0].keys(pod).is_empty() { "retry" } else { "succeeded" };
        scene.annotate("t", annotations::RESOLVE, format!("{pod}={verdict}")).await;
    }
    scene.succeeded("t").await;
    let released = || async { scene.task("t").await.finalizers().is_empty().then_some(()) };
    eventually("the finalizer's removal", released).await.unwrap();
    asked
}

/// A kill between an effect and its record, after the call or before the next write, on each pod.
const REPEATS: Cost = Cost { repeats: 4, questions: 0 };
/// Those, and as many between the intent and the effect.
const QUESTIONS: Cost = Cost { repeats: 0, questions: 8 };

#[tokio::test]
async fn polled_work_runs_once() {
    assert_eq!(sweep(0, Kit::polled).await, Cost::default());
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn repeatable_polled_work_runs_once() {
    assert_eq!(sweep(0, |kit| kit.polled().repeatable()).await, Cost::default());
}

#[tokio::test]
async fn blocking_work_is_neither_repeated_nor_assumed_done() {
    assert_near(sweep(0, Kit::blocking).await, QUESTIONS);
}

#[tokio::test]
async fn repeatable_blocking_work_runs_again_under_the_same_key() {
    assert_near(sweep(0, |kit| kit.blocking().repeatable()).await, REPEATS);
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_restart_evicts_each_pod_once() {
    assert_eq!(sweep(1, |_| Restart::new().work()).await, Cost::default());
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_repeatable_restart_evicts_each_pod_once() {
    assert_eq!(sweep(1, |_| Restart::new().work().repeatable()).await, Cost::default());
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_sequence_resumes_at_its_step() {
    assert_near(sweep(1, Kit::sequence).await, QUESTIONS);
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_repeatable_sequence_repeats_only_its_blocking_step() {
    assert_near(sweep(1, |kit| kit.sequence().repeatable()).await, REPEATS);
}

/// The kills around calls always hit their mark. Those around writes can land on a neighbour, since
/// status is written by the clock.
fn assert_near(cost: Cost, usual: Cost) {
    let near = |count, usual: usize| (usual / 2..=usual * 3).contains(&count);
    assert!(near(cost.repeats, usual.repeats) && near(cost.questions, usual.questions), "{cost:?}");
}
