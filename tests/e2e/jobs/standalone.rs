//! The sync without a controller of ours.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::Controller;
use kube::runtime::controller::Action;
use kube_tasks::jobs::{JobPolicy, JobState, JobSync};
use kube_tasks::{Environment, RetryPolicy};
use kube_tasks_testkit::{Fault, Verb, eventually};
use serde_json::json;

use super::batch::{Batch, Hooks};
use super::scene::{Scene, pods_of};

type Sync = JobSync<Batch, Hooks>;

fn sync_for(scene: &Scene) -> Sync {
    let environment = Environment::new(scene.proxy.client()).namespaces([scene.namespace.name()]);
    JobSync::with_data(environment, scene.hooks.clone())
}

#[tokio::test]
async fn it_runs_inside_a_reconciler_that_watches_no_job() {
    let jobs = json!([{"name": "a"}, {"name": "c"}]);
    let scene = Scene::new(JobPolicy::new().max_in_flight(1), jobs).await;
    let sync = Arc::new(sync_for(&scene));
    let reconcile = async |owner: Arc<Batch>, sync: Arc<Sync>| {
        Ok::<_, Infallible>(sync.sync(&owner).await.action())
    };
    let controller = sync.wake(Controller::new(scene.owners.clone(), Default::default())).run(
        reconcile,
        |_, _, _| Action::await_change(),
        sync,
    );
    let story = async {
        scene.exit("a", 0).await;
        scene.exit("c", 1).await;
        eventually("two results", || async { scene.results().get(1).cloned() }).await.unwrap();
    };
    tokio::select! {
        _ = controller.count() => panic!("the controller ended"),
        () = story => assert_eq!(scene.results(), ["a 1 1 Succeeded", "c 1 1 Failed"]),
    }
}

#[tokio::test]
async fn an_owner_that_is_out_of_date_neither_prunes_nor_runs_again() {
    let scene = Scene::new(JobPolicy::new(), json!([{"name": "old"}])).await;
    let stale = scene.owners.get("b").await.unwrap();
    scene.patch(json!({"spec": {"jobs": json!([{"name": "new"}]).to_string()}})).await;
    let current = scene.owners.get("b").await.unwrap();
    let sync = sync_for(&scene);
    assert_eq!(sync.sync(&current).await.jobs[0].state, JobState::Running);

    for sync in [sync, sync_for(&scene)] {
        assert!(sync.sync(&stale).await.requeue_after.is_some());
        assert_eq!(scene.created(), ["new"]);
        assert_eq!(scene.job_writes(), 1);
    }
}

#[tokio::test]
async fn a_sync_of_500_unchanged_jobs_makes_no_request() {
    let job = |n| json!({"name": format!("job-{n}"), "spec": {"suspend": true}});
    let scene = Scene::new(JobPolicy::new(), (0..500).map(job).collect()).await;
    let report = sync_for(&scene).sync(&scene.owners.get("b").await.unwrap()).await;
    assert_eq!((report.errors(), scene.created().len()), (vec![], 500));

    let (sync, owner) = (sync_for(&scene), scene.owners.get("b").await.unwrap());
    sync.sync(&owner).await;
    // The lists and watches of this sync's start, and the events of the first, go on beside it.
    let requests = || {
        let requests = scene.proxy.requests().into_iter().filter(|r| r.verb != Verb::Watch);
        requests.filter(|r| r.body["reason"] != "JobCreated").count()
    };
    let three_watches_each = || async {
        (scene.proxy.requests().iter().filter(|r| r.verb == Verb::Watch).count() >= 6).then_some(())
    };
    eventually("the watches", three_watches_each).await.unwrap();
    let before = requests();
    let report = sync.sync(&owner).await;
    assert_eq!(requests(), before);
    assert_eq!(report.jobs.iter().filter(|job| job.state == JobState::Running).count(), 500);
    assert_eq!(scene.job_writes(), 500);
}

#[tokio::test]
async fn a_retry_that_falls_due_during_a_slow_write_asks_for_a_sync_at_once() {
    let delay = Duration::from_secs(3);
    let policy = JobPolicy::new().retry(RetryPolicy::exponential(1, delay));
    let scene = Scene::new(policy, json!([{"name": "a", "repeatable": true}])).await;
    sync_for(&scene).sync(&scene.owners.get("b").await.unwrap()).await;
    scene.patch_job("a", json!({"metadata": {"finalizers": null}})).await;
    scene.jobs.delete("a", &kube::api::DeleteParams::background()).await.unwrap();
    let gone = || async { pods_of(&scene.namespace, "a").await.is_empty().then_some(()) };
    eventually("the end of its pod", gone).await.unwrap();

    scene.proxy.intercept(move |request| match request.body.to_string().contains("Reported") {
        true => Fault::pass().after(async move { tokio::time::sleep(delay).await }),
        false => Fault::pass(),
    });
    let report = sync_for(&scene).sync(&scene.owners.get("b").await.unwrap()).await;
    let is_retried = scene.created().len() == 2;
    assert!(is_retried || report.requeue_after == Some(Duration::ZERO), "{report:?}");
}
