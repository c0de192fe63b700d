//! A run's key, its wish and its values mean what its owner meant.

use kube_tasks::runs::{DesiredRun, Run, TaskSync};
use kube_tasks::{Attempt, Controller, Phase, TaskJob, ValueKey, Work};
use kube_tasks_testkit::eventually;
use serde_json::{Value, json};

use crate::harness::{Fleet, Operator, Scene};
use crate::runs::owners::restore;
use crate::runs::reconciler::Reconciler;

#[tokio::test]
async fn the_keys_of_an_owner_from_before_a_restore_do_not_collide_with_its_new_generations() {
    let (scene, reconciler) = (Scene::new(1).await, Reconciler::default());
    scene.wish(json!({"key": "1"})).await;
    let operator = reconciler.run(&scene, scene.receiver.polled());
    for generation in ["1", "2", "3"] {
        scene.wish(json!({ "key": generation })).await;
        reconciler.ends(generation, Phase::Succeeded).await;
    }
    operator.kill();
    restore(&scene, "1").await;

    let reconciler = Reconciler::default();
    let _operator = reconciler.run(&scene, scene.receiver.polled());
    for generation in ["1", "2", "3"] {
        scene.wish(json!({ "key": generation })).await;
        reconciler.ends(generation, Phase::Succeeded).await;
    }
    assert_eq!(scene.receiver.started_count(), 6);
}

#[tokio::test]
async fn a_report_gives_each_value_as_it_was_set() {
    const NONE: ValueKey<Option<String>> = ValueKey::per_task("none");
    const WORD: ValueKey<Option<String>> = ValueKey::per_task("word");
    const NUMBER: ValueKey<Value> = ValueKey::per_task("number");
    let (scene, reconciler) = (Scene::new(1).await, Reconciler::default());
    let set = |_, attempt: Attempt| async move {
        attempt.set_value(NONE, &None)?;
        attempt.set_value(WORD, &Some("null".to_owned()))?;
        attempt.set_value(NUMBER, &json!(7))
    };
    scene.wish(json!({"key": "a"})).await;
    let _operator =
        reconciler.run(&scene, Work::per_pod(set).stores(NONE).stores(WORD).stores(NUMBER));
    let report = reconciler.ends("a", Phase::Succeeded).await;
    assert_eq!(
        (report.value(NONE), report.value(WORD), report.value(NUMBER)),
        (Some(None), Some(Some("null".to_owned())), Some(json!(7)))
    );
}

#[tokio::test]
async fn a_run_keeps_a_given_order_and_asking_again_writes_nothing() {
    let scene = Scene::new(2).await;
    scene.receiver.hold(&["db-0", "db-1"]);
    let (runs, engine) =
        TaskSync::new(Controller::<Run<Fleet>>::new().command("work", scene.receiver.polled()));
    let _runs = Operator::start(engine, scene.namespace.name(), scene.proxy.config());
    let owner = scene.namespace.api::<Fleet>().get("db").await.unwrap();
    let mut job = TaskJob::new("work").on_pods(["db-1", "db-0"]);
    job.pods.as_mut().unwrap().in_given_order = true;
    let sync = || runs.sync(&owner, DesiredRun::new("roll", "a").job(job.clone()));
    let running = || async { (sync().await.phase() == Phase::Running).then_some(()) };
    eventually("the run", running).await.unwrap();
    scene.receiver.until_started(1).await;
    let edits = scene.proxy.writes().into_iter().filter(|it| {
        it.verb == kube_tasks_testkit::Verb::Patch
            && !it.body["metadata"]["annotations"]["kube-tasks.io/spec"].is_null()
    });
    assert_eq!((edits.count(), scene.receiver.started()), (0, vec!["db-1".to_owned()]));
}
