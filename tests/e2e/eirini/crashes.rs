//! The reporter is killed, and another carries on.

use std::sync::Arc;

use kube_tasks_testkit::{Fault, Process, eventually};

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

/// Whether `reporter` died before the Job was gone. Either way the result arrives.
async fn dies(scene: &Scene<'_>, reporter: &Process, task: &Task) -> bool {
    let is_dead = || reporter.try_wait().unwrap().is_some();
    let seen = || async {
        (is_dead() || !task.read().await?.metadata.finalizers.unwrap_or_default().is_empty())
            .then_some(())
    };
    eventually("a kill or the first write", seen).await.unwrap();
    task.exit(1).await;
    let ended = || async { (is_dead() || task.read().await.is_none()).then_some(()) };
    eventually("a kill or the end", ended).await.unwrap();
    let died = is_dead();
    let _successor = died.then(|| scene.reporter(SETTINGS));
    task.gone().await;
    let callbacks = scene.receiver.of("a");
    assert!((2..=3).contains(&callbacks.len()), "{callbacks:?}");
    assert!(callbacks.iter().all(|it| it.body == body("a", "Error") && it.key() == task.uid));
    died
}

async fn kill_at_each_write(is_applied: bool) {
    for write in 1.. {
        let scene = Scene::new().await;
        let proxy = scene.cluster.proxy().await.unwrap();
        let reporter = Arc::new(scene.reporter_behind(&proxy, SETTINGS));
        let (victim, mut writes) = (reporter.clone(), 0);
        proxy.intercept(move |request| {
            let counts = request.is_write() && request.resource != "events";
            writes += usize::from(counts);
            let victim = victim.clone();
            let kill = async move { drop(victim.kill()) };
            match (counts && writes == write, is_applied) {
                (false, _) => Fault::pass(),
                (true, true) => Fault::pass().after(kill),
                (true, false) => Fault::cut().before(kill),
            }
        });
        let task = troubled_task(&scene, || {}).await;
        if !dies(&scene, &reporter, &task).await {
            return assert!(write > 6, "only {write} writes were tried");
        }
    }
}

/// Which covers a kill right after each callback.
#[tokio::test]
async fn a_kill_before_any_write_loses_nothing() {
    kill_at_each_write(false).await;
}

/// Which covers a kill right before each callback.
#[tokio::test]
async fn a_kill_after_any_write_loses_nothing() {
    kill_at_each_write(true).await;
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
        assert!(dies(&scene, &reporter, &task).await);
    }
}
