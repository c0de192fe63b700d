//! Drain, work and `finally`, counted at the receiver.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_tasks::executors::Handle;
use kube_tasks::status::PodState;
use kube_tasks::{
    Attempt, Controller, Error, Outcome, PodExecutor, Result, ValueKey, Work, annotations,
    async_trait,
};
use kube_tasks_testkit::{CrashSweep, Promises};
use serde_json::json;

use crate::harness::{Receiver, Scene};

/// Differs at each drain, so that cleanup can only get it right by reading the stored one.
const TICKET: ValueKey<usize> = ValueKey::per_pod("ticket");

#[derive(Clone, Default)]
struct Balancer(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    /// The ticket of each pod that is drained.
    drained: BTreeMap<String, usize>,
    drains: usize,
    most_drained: usize,
    outcomes: Vec<PodState>,
}

impl Balancer {
    fn around(&self, work: Work) -> Work {
        let (draining, undraining) = (self.0.clone(), self.0.clone());
        let drain = move |pod: Pod, attempt: Attempt| {
            let pool = &mut *draining.lock().unwrap();
            pool.drains += 1;
            pool.drained.insert(pod.name_any(), pool.drains);
            pool.most_drained = pool.most_drained.max(pool.drained.len());
            std::future::ready(attempt.set_value(TICKET, &pool.drains))
        };
        let undrain = move |pod: Pod, attempt: Attempt| {
            let (mut pool, ticket) = (undraining.lock().unwrap(), attempt.value(TICKET).unwrap());
            pool.outcomes.push(attempt.work_outcome().unwrap().0);
            pool.drained.retain(|name, held| *name != pod.name_any() || Some(*held) != ticket);
            std::future::ready(Ok(()))
        };
        let drain = Work::per_pod(drain).stores(TICKET).repeatable().disruptive();
        drain.then(work.named("work")).finally(Work::per_pod(undrain))
    }

    #[track_caller]
    fn assert_undrained(&self, pods: usize) {
        let pool = self.0.lock().unwrap();
        assert_eq!((&pool.drained, pool.most_drained), (&BTreeMap::new(), 1));
        assert!(pool.drains >= pods && pool.outcomes.len() >= pods);
        assert!(pool.outcomes.iter().all(|&outcome| outcome == PodState::Failed));
    }
}

/// The receiver's work, which stops when it is told to.
struct Stoppable(Receiver);

#[async_trait]
impl PodExecutor for Stoppable {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.start(pod, attempt).await
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        self.0.poll(pod, attempt, handle).await
    }

    async fn cancel(&self, _: &Pod, _: &Attempt, _: &Handle) -> Result<Outcome> {
        Ok(Outcome::Failed(Error::terminal("stopped")))
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        self.0.recover(pod, attempt).await
    }
}

/// Kills a finished controller at every point of `story`, which takes `pods` through their work.
async fn sweep(pods: u16, work: impl Fn(&Scene) -> Work, story: impl AsyncFn(&Scene)) {
    let trials = CrashSweep::new().run(async |trial| {
        let (scene, balancer) = (Scene::new(pods).await, Balancer::default());
        let promises = Promises::check(&scene.proxy, [&scene.namespace]);
        let start = async || {
            let controller = Controller::new().command("work", balancer.around(work(&scene)));
            anyhow::Ok(scene.start(controller.around_calls(trial.kills())))
        };
        trial.operate(&scene.proxy, start, story(&scene).map(Ok)).await?;
        balancer.assert_undrained(pods.into());
        anyhow::Ok(promises.kept()?)
    });
    let kills = trials.await.unwrap();
    assert!(kills.iter().filter(|(point, ())| point.to_string().contains("call")).count() >= 6);
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn work_that_always_fails_has_one_pod_drained_at_a_time_and_none_in_the_end() {
    let fails = |_: Pod, _: Attempt| async { Err::<(), _>(Error::terminal("disk is full")) };
    let story = async |scene: &Scene| {
        scene.submit("t", json!({"stopAfterFailures": 0, "maxInFlight": 2})).await;
        let message = scene.failed("t", "WorkFailed").await;
        assert!(message.contains("2 failed; db-0, in work: disk is full"), "{message}");
    };
    sweep(2, |_| Work::per_pod(fails).repeatable(), story).await;
}

async fn begin(scene: &Scene) {
    scene.receiver.hold(&["db-0"]);
    scene.submit("t", json!({})).await;
    scene.receiver.until_started(1).await;
}

fn stoppable(scene: &Scene) -> Work {
    Work::per_pod(Stoppable(scene.receiver.clone()))
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_cancel_undrains() {
    sweep(1, stoppable, async |scene: &Scene| {
        begin(scene).await;
        scene.annotate("t", annotations::CANCEL, "true").await;
        scene.failed("t", "Cancelled").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_deletion_undrains() {
    sweep(1, stoppable, async |scene: &Scene| {
        begin(scene).await;
        scene.delete("t").await;
        scene.until_gone("t").await;
    })
    .await;
}

#[tokio::test]
async fn cleanup_that_is_given_up_is_named_in_status_and_in_a_warning() {
    let scene = Scene::new(2).await;
    let promises = Promises::check(&scene.proxy, [&scene.namespace]);
    let undrain = |_: Pod, _: Attempt| async { Err::<(), _>(Error::terminal("no route")) };
    let _operator =
        scene.run(scene.receiver.blocking().finally(Work::per_pod(undrain).named("undrain")));
    scene.submit("t", json!({"stopAfterFailures": 0, "timeouts": {"cleanup": "1s"}})).await;

    assert!(scene.failed("t", "CleanupFailed").await.contains("cleanup is still owed on db-0"));
    let pod = scene.status("t").await.pods.remove(0);
    assert_eq!(
        (&*pod.name, pod.cleanup_owed, pod.step.as_deref()),
        ("db-0", Some(true), Some("undrain"))
    );
    let event = scene.event("t", "CleanupOwed").await;
    assert_eq!(event.type_.unwrap(), "Warning");
    assert_eq!(event.note.unwrap(), "db-0 still owes its cleanup, from undrain on: no route");
    assert_eq!(scene.receiver.started(), ["db-0"]);
    promises.kept().unwrap();
}
