//! The reporter is killed, and another carries on.

use std::sync::Arc;

use futures::FutureExt;
use kube_tasks_testkit::{CrashSweep, eventually};

use super::scene::Scene;
use super::task::{Task, body};

/// A crash that cost an attempt would leave none for the success.
const SETTINGS: &str = "completion_callback_retry_limit: 2\ncompletion_callback_timeout_seconds: 5";

/// Refuses the first callback, and returns the failed task that it belongs to.
async fn troubled_task(scene: &Scene<'_>, mut on_callback: impl FnMut() + Send + 'static) -> Task {
    let mut statuses = vec![500];
    scene.receiver.answer(move |_| {
        on_callback();
        statuses.pop().or(Some(200))
    });
    scene.task("a").start().await
}

async fn is_reported(scene: &Scene<'_>, task: &Task) {
    let held = || async { task.read().await?.metadata.finalizers };
    eventually("the finalizer", held).await.unwrap();
    task.exit(1).await;
    task.gone().await;
    let callbacks = scene.receiver.of("a");
    assert!((2..=3).contains(&callbacks.len()), "{callbacks:?}");
    assert!(callbacks.iter().all(|it| it.body == body("a", "Error") && it.key() == task.uid));
}

/// A kill after a write is also one before a callback, and the other way round.
#[tokio::test]
#[ignore = "a long sweep, which .ci/run runs"]
async fn a_kill_before_or_after_any_write_loses_nothing() {
    let sweep = CrashSweep::new().run(async |trial| {
        let scene = Scene::new().await;
        let (proxy, task) = (scene.cluster.proxy().await?, troubled_task(&scene, || {}).await);
        let start = async || anyhow::Ok(scene.reporter_behind(&proxy, SETTINGS));
        trial.operate(&proxy, start, is_reported(&scene, &task).map(Ok)).await
    });
    let kills = sweep.await.unwrap().len();
    assert!(kills >= 12, "{kills} kills");
}

#[tokio::test]
async fn a_kill_during_any_callback_loses_nothing() {
    for callback in 1..=2 {
        let scene = Scene::new().await;
        let reporter = Arc::new(scene.reporter(SETTINGS));
        let (victim, mut callbacks) = (reporter.clone(), 0);
        let kill = move || {
            callbacks += 1;
            if callbacks == callback {
                victim.kill().unwrap();
            }
        };
        let task = troubled_task(&scene, kill).await;
        let restart = async {
            eventually("the kill", || async { reporter.try_wait().unwrap() }).await.unwrap();
            scene.reporter(SETTINGS)
        };
        let ((), _successor) = tokio::join!(is_reported(&scene, &task), restart);
    }
}
