//! What a task costs, in writes and in bytes.

use std::time::Instant;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::{Attempt, Error, Work};
use kube_tasks_testkit::Verb;
use serde_json::json;

use crate::harness::Scene;

/// The writes other than to status of a polled task, and its reads other than of the target and its
/// workloads.
async fn cost(pods: u16, spec: serde_json::Value, mark: fn(Work) -> Work) -> (usize, usize) {
    let scene = Scene::new(pods).await;
    let _operator = scene.run(mark(scene.receiver.polled()));
    let began = Instant::now();
    scene.submit("t", spec).await;
    scene.settled("t").await;
    scene.event("t", "Succeeded").await;

    let writes = scene.proxy.writes();
    assert!(writes.iter().all(|write| write.code != Some(409)), "a conflict with ourselves");
    let to_status = writes.iter().filter(|write| write.subresource.is_some()).count();
    assert!(to_status as u64 <= began.elapsed().as_secs() + 3, "{to_status} status writes");
    let reads =
        scene.proxy.requests().into_iter().filter(|r| matches!(r.verb, Verb::Get | Verb::List));
    let (of_target, others): (Vec<_>, Vec<_>) =
        reads.partition(|read| ["fleets", "statefulsets"].contains(&&*read.resource));
    assert!(of_target.len() as u64 <= 2 * (began.elapsed().as_secs() / 2 + 3), "{of_target:#?}");
    (writes.len() - to_status, others.len())
}

#[tokio::test]
async fn a_polled_pod_costs_two_writes_and_a_read_only_if_its_work_is_not_repeatable() {
    let few = cost(5, json!({}), Work::repeatable).await;
    let many = cost(45, json!({}), Work::repeatable).await;
    assert_eq!(many.0 - few.0, 2 * 40);
    assert!(few.0 <= 2 * 5 + 13, "{} writes for 5 pods", few.0);
    assert_eq!(many.1, few.1);
    assert_eq!(cost(5, json!({}), |once| once).await, (few.0, few.1 + 5));
}

#[tokio::test]
async fn pods_in_parallel_share_their_writes() {
    let (writes, _) = cost(100, json!({"maxInFlight": 10}), |once| once).await;
    assert!(writes < 100, "{writes} writes");
}

#[tokio::test]
async fn finished_and_waiting_tasks_cost_no_write_when_an_operator_starts() {
    let scene = Scene::new(1).await;
    let operator = scene.run(scene.receiver.polled());
    scene.submit("done", json!({})).await;
    scene.submit("later", json!({"notBefore": "2100-01-01T00:00:00Z"})).await;
    scene.settled("done").await;
    scene.until_waiting("later", "Scheduled").await;
    operator.kill();

    let before = scene.proxy.writes().len();
    let _operator = scene.run(scene.receiver.polled());
    // Its deadline lets more than a status interval pass.
    scene.submit("clock", json!({"fleet": "none", "timeouts": {"target": "2s"}})).await;
    scene.failed("clock", "TargetMissing").await;
    let writes = scene.proxy.writes().split_off(before);
    let stray =
        writes.iter().find(|w| w.resource != "events" && w.name.as_deref() != Some("clock"));
    assert!(stray.is_none(), "{stray:?}");
}

#[tokio::test]
async fn a_thousand_noisy_pods_in_five_jobs_leave_a_small_task() {
    let scene = Scene::empty().await;
    scene.add_idle_pods(1000).await;
    let (receiver, noise) = (scene.receiver.clone(), std::sync::Arc::new("\"x".repeat(512 << 10)));
    let shout = move |pod: Pod, attempt: Attempt| {
        let (receiver, noise) = (receiver.clone(), noise.clone());
        async move {
            receiver.record(pod.metadata.name.as_deref().unwrap());
            attempt.stdout(&*noise);
            // Every pod of the last job fails, with all of that as its message.
            if receiver.started_count() > 4000 { Err(Error::terminal(noise)) } else { Ok(()) }
        }
    };
    let _operator = scene.start(
        kube_tasks::Controller::new()
            .keep_output()
            .command("work", Work::per_pod(shout).repair().repeatable()),
    );
    let jobs = vec![json!({"command": "work"}); 5];
    scene.submit("t", json!({"jobs": jobs, "maxInFlight": 100, "stopAfterFailures": 0})).await;

    assert!(scene.failed("t", "WorkFailed").await.contains("4000 succeeded, 1000 failed"));
    assert_eq!(scene.receiver.started_count(), 5000);
    let status = scene.status("t").await;
    assert!(status.pods[0].message.as_ref().unwrap().ends_with("..."));
    assert!(serde_json::to_vec(&status).unwrap().len() < 32 << 10);
    assert!(scene.ledger("t").await.len() < 32 << 10);
    assert!(
        scene.proxy.writes().iter().all(|write| matches!(write.code, None | Some(200 | 201 | 404)))
    );

    let maps = scene.namespace.api::<kube_tasks::status::TaskOutput>();
    let maps = maps
        .list(&kube::api::ListParams::default().labels("kube-tasks.io/output-of"))
        .await
        .unwrap();
    let tails: Vec<_> = maps.iter().flat_map(|map| &map.spec.tails).collect();
    assert_eq!(tails.len(), 5000);
    assert!(tails.iter().all(|(_, tail)| tail.end() == 1 << 20 && tail.bytes.0.len() == 419));
    let gaps = crate::harness::condition(&status, "OutputTruncated");
    assert!(gaps.reason == "Cut" && gaps.message.ends_with("other pods have gaps too"), "{gaps:?}");
}

/// Workers take turns to write, and no turn may last as long as a handler.
#[tokio::test]
async fn long_work_on_many_targets_keeps_no_other_from_starting() {
    let scene = Scene::empty().await;
    scene.receiver.hold(&["target"]);
    let receiver = scene.receiver.clone();
    let _operator = scene.run(Work::once(move |attempt: Attempt| {
        let receiver = receiver.clone();
        async move { receiver.run("target", attempt.key()).await }
    }));
    let names: Vec<_> = (0..40).map(|number| format!("fleet-{number}")).collect();
    for name in &names {
        scene.add_fleet(name).await;
        scene.submit(name, json!({ "fleet": name })).await;
    }
    scene.receiver.until_started(names.len()).await;

    scene.receiver.release("target");
    for name in &names {
        scene.succeeded(name).await;
    }
    assert_eq!(scene.receiver.started_count(), names.len());
}
