//! The marks on disrupted pods, and the reads that they and narrow watches spare.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::Patch;
use kube_tasks::{Restart, Work};
use kube_tasks_testkit::{Fault, Request, Verb, eventually};
use serde_json::json;

use crate::harness::{Fleet, Scene};

const MARK: &str = "kube-tasks.io/disruption";

async fn marked(scene: &Scene) -> Vec<String> {
    let pods = scene.namespace.api::<Pod>().list(&Default::default()).await.unwrap();
    pods.iter().filter(|pod| pod.annotations().contains_key(MARK)).map(Pod::name_any).collect()
}

fn lists_pods(request: &Request) -> bool {
    (request.verb, &*request.resource) == (Verb::List, "pods")
        && !request.uri.contains("fieldSelector")
}

/// Adds a fleet that selects the pods of `db` too.
async fn add_alias(scene: &Scene, name: &str) {
    let mut alias = Fleet::named(name);
    alias.labels_mut().insert("selects".into(), "db".into());
    scene.namespace.api().create(&Default::default(), &alias).await.unwrap();
}

async fn two_targets(pods: u16) -> Scene {
    let scene = Scene::new(pods).await;
    add_alias(&scene, "alias").await;
    scene
}

#[tokio::test]
async fn disruptions_list_no_pods_unless_marks_are_forbidden() {
    for (forbidden, restarts) in [(false, false), (false, true), (true, false)] {
        let scene = Scene::new(6).await;
        let marks = |it: &Request| it.verb == Verb::Patch && it.resource == "pods";
        scene.proxy.intercept(move |it| {
            if forbidden && marks(it) { Fault::refuse(403) } else { Fault::pass() }
        });
        let call = scene.receiver.polled().repeatable().disruptive();
        let _operator = scene.run(if restarts { Restart::new().work() } else { call });
        scene.submit("t", json!({})).await;
        scene.succeeded("t").await;
        let count = |passes: &dyn Fn(&Request) -> bool| {
            scene.proxy.requests().iter().filter(|it| passes(it)).count()
        };
        let (lists, writes) = (count(&lists_pods), count(&marks));
        // One list fills the cache. On a busy machine a watch can be late for a mark.
        let expected =
            if forbidden { lists >= 7 && writes == 1 } else { lists <= 3 && writes >= 6 };
        assert!(expected, "{lists} lists and {writes} writes");
        assert_eq!(marked(&scene).await, [""; 0]);
    }
}

#[tokio::test]
async fn tasks_on_two_targets_count_each_others_pods_across_a_restart() {
    let scene = two_targets(2).await;
    let work = || scene.receiver.polled().disruptive();
    scene.receiver.hold(&["db-0"]);
    let operator = scene.run(work());
    let jobs = json!([{"command": "work", "pods": {"names": ["db-0"]}}]);
    scene.submit("first", json!({"jobs": jobs, "concurrencyPolicy": "Allow"})).await;
    scene
        .until("first", |status| {
            status.pods.iter().any(|it| it.state == kube_tasks::status::PodState::Running)
        })
        .await;
    operator.kill();

    let _operator = scene.run(work());
    for (task, pod, why) in
        [("same", "db-0", "Chore first is disrupting db-0"), ("other", "db-1", "down are db-0")]
    {
        let jobs = json!([{"command": "work", "pods": {"names": [pod]}}]);
        scene
            .submit(task, json!({"fleet": "alias", "jobs": jobs, "concurrencyPolicy": "Allow"}))
            .await;
        assert!(scene.until_waiting(task, "PodsUnavailable").await.contains(why));
    }
    scene.receiver.release("db-0");
    for task in ["first", "same", "other"] {
        scene.succeeded(task).await;
    }
    assert_eq!(
        (scene.receiver.started_count(), scene.receiver.peak(), marked(&scene).await.len()),
        (3, 1, 0)
    );
}

#[tokio::test]
async fn tasks_that_start_together_on_two_targets_never_have_two_pods_down() {
    let scene = two_targets(4).await;
    for (task, fleet, pods) in [("a", "db", ["db-0", "db-1"]), ("b", "alias", ["db-2", "db-3"])] {
        scene
            .submit(
                task,
                json!({"fleet": fleet, "jobs": [{"command": "work", "pods": {"names": pods}}]}),
            )
            .await;
    }
    scene.receiver.hold(&["db-0", "db-2"]);
    let _operator = scene.run(scene.receiver.polled().disruptive());
    scene.receiver.until_started(1).await;
    let waiting = if scene.receiver.started()[0] == "db-0" { "b" } else { "a" };
    scene.until_waiting(waiting, "Queued").await;
    ["db-0", "db-2"].into_iter().for_each(|pod| scene.receiver.release(pod));
    scene.succeeded("a").await;
    scene.succeeded("b").await;
    assert_eq!((scene.receiver.started_count(), scene.receiver.peak()), (4, 1));
}

#[tokio::test]
async fn the_mark_of_a_dead_task_ends_by_itself() {
    let scene = Scene::new(2).await;
    let until = jiff::Timestamp::now() + Duration::from_secs(5);
    let mark = json!({"by": "Chore dead", "task": "x", "target": "y", "until": until});
    let patch = Patch::Merge(json!({"metadata": {"annotations": {MARK: mark.to_string()}}}));
    scene.namespace.api::<Pod>().patch("db-1", &Default::default(), &patch).await.unwrap();
    let started = move |_, _| async move {
        assert!(jiff::Timestamp::now() >= until);
        Ok(())
    };
    let _operator = scene.run(Work::per_pod(started).disruptive());
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;
}

#[tokio::test]
async fn the_watches_select_the_target_until_a_namespace_has_many() {
    let scene = Scene::new(1).await;
    let _operator = scene.run(scene.receiver.polled());
    let later = |fleet: &str| json!({"fleet": fleet, "notBefore": "2100-01-01T00:00:00Z"});
    scene.submit("t", later("db")).await;
    let reads = |resource: &str| {
        let lists = scene
            .proxy
            .requests()
            .into_iter()
            .filter(|it| it.verb == Verb::List && it.resource == resource);
        lists.map(|it| it.uri.contains("Selector=")).collect::<Vec<_>>()
    };
    // The fleet has a claim, and so has its StatefulSet.
    eventually("the caches", || async { reads("leases").get(1).and(reads("pods").pop()) })
        .await
        .unwrap();
    assert_eq!(["pods", "fleets", "leases"].map(reads).concat(), [true; 4]);
    for n in 0..12 {
        add_alias(&scene, &format!("f{n}")).await;
        scene.submit(&format!("t{n}"), later(&format!("f{n}"))).await;
    }
    eventually("a watch on all fleets", || async {
        reads("fleets").contains(&false).then_some(())
    })
    .await
    .unwrap();
    assert_eq!([reads("fleets").len(), reads("pods").len()], [9, 1]);
}

#[tokio::test]
async fn marks_that_are_slow_to_store_do_not_stop_the_work() {
    let scene = Scene::new(2).await;
    // As behind a webhook that is down, and is ignored after its timeout.
    scene.proxy.intercept(|it| match (it.verb, &*it.resource) {
        (Verb::Patch, "pods") => Fault::pass().before(tokio::time::sleep(Duration::from_secs(6))),
        _ => Fault::pass(),
    });
    let _operator = scene.run(scene.receiver.blocking().disruptive());
    scene.submit("t", json!({})).await;
    scene.succeeded("t").await;
    assert_eq!(scene.receiver.started(), ["db-0", "db-1"]);
}
