//! What goes wrong in upstream's reporter, and must not here.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use kube_tasks_testkit::{Fault, Verb, eventually};
use serde_json::json;

use super::scene::{KEEP, Scene};
use super::task::{ACKED, COMPLETED, COUNTER, body, record};

#[tokio::test]
async fn when_attempts_run_out_the_job_is_kept_and_can_be_delivered_again() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter("completion_callback_retry_limit: 2");
    scene.receiver.answer(|it| Some(if it.body["task_guid"] == "a" { 404 } else { 200 }));
    let task = scene.task("a").finish(1).await;
    task.marked("given-up").await;
    let event = task.event("DeliveryGivenUp").await;
    assert!(event.contains("2 attempts") && event.contains("404 Not Found: so I say"), "{event}");
    task.remove_pod().await;
    scene.catch_up().await;
    assert!(!task.read().await.unwrap().labels().contains_key(COMPLETED));
    assert_eq!(scene.receiver.of("a").len(), 2);

    scene.receiver.answer(|_| Some(200));
    let given_up = "kube-tasks.io/delivery=given-up";
    scene.kubectl(&["annotate", "jobs", "-l", given_up, "kube-tasks.io/redeliver=true"]).await;
    task.gone().await;
    let callbacks = scene.receiver.of("a");
    assert_eq!(callbacks.len(), 3);
    assert!(callbacks.iter().all(|it| it.body == body("a", "Error") && it.key() == task.uid));
}

#[tokio::test]
async fn neither_updates_nor_a_restart_shorten_the_backoff() {
    let scene = Scene::new().await;
    let mut reporter = scene.reporter("completion_callback_timeout_seconds: 15");
    scene.receiver.answer(|_| Some(503));
    let task = scene.task("a").finish(0).await;
    task.attempted(2).await;
    reporter.kill().unwrap();
    reporter = scene.reporter("");
    let stirred = || async {
        let noise = json!({"noise": Timestamp::now()});
        task.annotate_pod(noise.clone()).await;
        task.patch(json!({"metadata": {"annotations": noise}})).await;
        Some(scene.receiver.of("a")).filter(|all| all.len() >= 4)
    };
    let callbacks = eventually("four attempts", stirred).await.unwrap();
    for (pair, least) in callbacks.windows(2).zip([1, 3, 9]) {
        let pause = pair[1].at - pair[0].at;
        assert!(pause >= Duration::from_secs(least), "{pause:?} instead of {least} s");
    }
    drop(reporter);
}

#[tokio::test]
async fn an_outage_and_a_restart_lose_nothing_while_a_sidecar_lives_on() {
    let scene = Scene::new().await;
    let reporter = scene.reporter("completion_callback_timeout_seconds: 5");
    scene.receiver.answer(|_| Some(502));
    let task = scene.task("a").by_hand().start().await;
    task.terminate(137, "OOMKilled", Timestamp::now()).await;
    task.attempted(2).await;
    reporter.kill().unwrap();
    assert!(task.marked("pending").await.metadata.deletion_timestamp.is_none());
    task.remove_pod().await;

    scene.receiver.answer(|_| Some(200));
    let _reporter = scene.reporter("");
    task.gone().await;
    let callbacks = scene.receiver.of("a");
    assert!(callbacks.len() >= 3);
    assert!(callbacks.iter().all(|it| it.body == body("a", "OOMKilled") && it.key() == task.uid));
}

#[tokio::test]
async fn what_ended_before_the_start_is_reported_and_waits_only_the_rest_of_its_ttl() {
    let scene = Scene::new().await;
    let task = scene.task("a").by_hand().start().await;
    let expiry = Timestamp::from_second(Timestamp::now().as_second() + 6).unwrap();
    task.terminate(0, "Completed", expiry - SignedDuration::from_hours(1)).await;
    let reporter = scene.reporter("ttl_seconds: 7200");
    task.marked("delivered").await;
    reporter.kill().unwrap();

    let _reporter = scene.reporter("ttl_seconds: 3600");
    task.gone().await;
    assert!(Timestamp::now() >= expiry);
    assert_eq!(scene.receiver.of("a").len(), 1);
}

#[tokio::test]
async fn a_pod_without_a_terminated_container_is_reported_as_failed() {
    let scene = Scene::new().await;
    let unseen = scene.task("unseen").by_hand().start().await;
    unseen.remove_pod().await;
    let _reporter = scene.reporter("");
    let vanished = scene.task("vanished").by_hand().start().await;
    vanished.marked("pending").await;
    vanished.remove_pod().await;
    let evicted = scene.task("evicted").by_hand().start().await;
    evicted.set_pod_status(json!({"phase": "Failed", "reason": "Evicted"})).await;
    let stuck = scene.task("stuck").edit(|job| {
        job["spec"]["activeDeadlineSeconds"] = json!(3);
        job["spec"]["template"]["spec"]["schedulingGates"] = json!([{"name": "test/never"}]);
        job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(0);
    });
    for (task, reason) in [
        (unseen, "PodVanished"),
        (vanished, "PodVanished"),
        (evicted, "Evicted"),
        (stuck.start().await, "DeadlineExceeded"),
    ] {
        assert_eq!(scene.receiver.until(&task.name, 1).await[0].body, body(&task.name, reason));
        task.gone().await;
    }
}

#[tokio::test]
async fn a_hung_receiver_holds_up_no_other_task_and_times_out() {
    let scene = Scene::new().await;
    let reporter = scene.reporter("completion_callback_timeout_seconds: 3600");
    scene.receiver.answer(|it| (!it.line.contains("hung")).then_some(200));
    // More than may talk to the API server at once.
    let guids: Vec<_> = (0..18).map(|index| format!("hung-{index}")).collect();
    futures::future::join_all(guids.iter().map(|guid| scene.task(guid).finish(0))).await;
    futures::future::join_all(guids.iter().map(|guid| scene.receiver.until(guid, 1))).await;
    scene.task("quick").finish(0).await.gone().await;
    reporter.kill().unwrap();

    let _reporter = scene.reporter("completion_callback_timeout_seconds: 1");
    let task = scene.task("hung").finish(0).await;
    assert!(task.event("DeliveryFailed").await.contains("no answer within 1s"));
}

#[tokio::test]
async fn a_failed_write_of_the_acknowledgement_sends_nothing_again() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy().await.unwrap();
    let mut faults =
        vec![Fault::lose_reply(), Fault::refuse(409), Fault::cut(), Fault::refuse(500)];
    proxy.intercept(move |request| {
        let is_ack = request.body["metadata"]["labels"][COMPLETED] == "true";
        is_ack.then(|| faults.pop()).flatten().unwrap_or_else(Fault::pass)
    });
    // The failures outlast the time for which an attempt is taken to be in flight.
    let _reporter = scene.reporter_behind(&proxy, "completion_callback_timeout_seconds: 3");
    scene.task("a").finish(0).await.gone().await;
    let writes = proxy.writes();
    assert!(
        writes.iter().filter(|it| it.body["metadata"]["labels"][COMPLETED] == "true").count() >= 4
    );
    assert_eq!(scene.receiver.of("a").len(), 1);
}

#[tokio::test]
async fn a_stale_cache_sends_nothing_again_and_an_idle_reporter_writes_nothing() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy().await.unwrap();
    let task = scene.task("a").by_hand().start().await;
    let reporter = scene.reporter_behind(&proxy, KEEP);
    task.marked("pending").await;
    proxy.watches_of("jobs").hold();
    task.terminate(0, "Completed", Timestamp::now()).await;
    task.marked("delivered").await;
    let conflicts = || proxy.writes().iter().filter(|it| it.code == Some(409)).count();
    let before = conflicts();
    let stirred = || async {
        task.annotate_pod(json!({"noise": Timestamp::now()})).await;
        (conflicts() >= before + 3).then_some(())
    };
    eventually("three passes on the stale Job", stirred).await.unwrap();
    assert_eq!(scene.receiver.of("a").len(), 1);

    task.until_pod(|pod| pod.unwrap().annotations().contains_key(ACKED)).await;
    reporter.kill().unwrap();
    let proxy = scene.cluster.proxy().await.unwrap();
    let _reporter = scene.reporter_behind(&proxy, KEEP);
    scene.catch_up().await;
    let names = [Some(task.name), Some(task.pod)];
    assert!(proxy.requests().iter().all(|it| !names.contains(&it.name)));
}

#[tokio::test]
async fn a_result_outlives_a_pod_that_is_gone_before_its_end_is_seen() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy().await.unwrap();
    let _reporter = scene.reporter_behind(&proxy, "");
    let task = scene.task("a").by_hand().start().await;
    scene.catch_up().await;
    proxy.watches().hold();
    task.terminate(0, "Completed", Timestamp::now()).await;
    task.remove_pod().await;
    proxy.watches_of("pods").release();
    assert_eq!(scene.receiver.until("a", 1).await[0].body, body("a", ""));
}

#[tokio::test]
async fn a_result_is_not_taken_from_pods_that_lag_behind_their_job() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy().await.unwrap();
    let _reporter = scene.reporter_behind(&proxy, "");
    let task = scene.task("a").start().await;
    task.marked("pending").await;
    proxy.watches_of("pods").hold();
    task.exit(2).await;
    assert_eq!(scene.receiver.until("a", 1).await[0].body, body("a", "Error"));
}

#[tokio::test]
async fn two_jobs_of_one_guid_are_each_reported_and_deleted() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter("");
    let twin = scene.task("a").edit(|job| job["metadata"]["name"] = json!("twin")).start().await;
    let first = scene.task("a").finish(0).await;
    first.gone().await;
    assert!(!twin.marked("pending").await.labels().contains_key(COMPLETED));
    twin.exit(1).await;
    twin.gone().await;
    let callbacks = scene.receiver.of("a");
    assert_eq!(callbacks.iter().map(|it| it.key()).collect::<Vec<_>>(), [&first.uid, &twin.uid]);
}

#[tokio::test]
async fn the_first_count_needs_no_key_to_exist() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy().await.unwrap();
    // As strict as can be about JSON patches, which are lists.
    proxy.intercept(|it| if it.body.is_array() { Fault::refuse(422) } else { Fault::pass() });
    let _reporter = scene.reporter_behind(&proxy, KEEP);
    let bare = scene.task("a").edit(|job| job["spec"]["template"]["metadata"] = json!({}));
    let task = bare.finish(0).await;
    task.until_pod(|pod| pod.unwrap().annotations().get(COUNTER).is_some_and(|it| it == "1")).await;
    assert!(proxy.writes().iter().all(|it| it.verb != Verb::Patch || it.code != Some(422)));
}

#[tokio::test]
async fn what_upstream_has_acknowledged_or_counted_is_taken_over() {
    let scene = Scene::new().await;
    let mut tasks = Vec::new();
    for (guid, annotations, state, sent) in [
        ("acked", json!({COUNTER: "1", ACKED: "true"}), "delivered", 0),
        ("counted", json!({COUNTER: "1"}), "given-up", 1),
        ("spent", json!({COUNTER: "2"}), "given-up", 0),
        ("garbled", json!({COUNTER: "many", ACKED: "no"}), "given-up", 2),
    ] {
        let task = scene.task(guid).finish(0).await;
        task.annotate_pod(annotations).await;
        tasks.push((task, state, sent));
    }
    scene.receiver.answer(|_| Some(500));
    let _reporter = scene.reporter(&format!("{KEEP}\ncompletion_callback_retry_limit: 2"));
    for (task, state, sent) in tasks {
        let job = task.marked(state).await;
        assert_eq!(scene.receiver.of(&task.name).len(), sent, "{}: {}", task.name, record(&job));
        assert_eq!(job.labels().contains_key(COMPLETED), state == "delivered");
    }
}
