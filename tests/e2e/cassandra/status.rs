//! What dashboards and parent operators read.

use jiff::{SignedDuration, Timestamp};
use kube_tasks_tests::cassandra::Layout;
use serde_json::{Value, json};

use super::scene::{Scene, until_posted};
use super::task::{STATUS_LABEL, condition, is_true, pod_error, upstream_conditions};

#[tokio::test]
async fn a_task_carries_upstreams_metadata_defaults_and_status() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let spec = json!({
        "clusterName": "_My Big_/Ring!",
        "datacenterName": "ignored",
        "additionalLabels": {"team": "data base!"},
        "additionalAnnotations": {"note": "as it is!"},
    });
    let layout = Layout { cluster: "MyBigRing", racks: &[("r1", 2)], spec, ..Layout::default() };
    let dc = scene.create(layout).await;
    let [first, second] = &dc.nodes[..] else { panic!() };
    second.hold();
    let task = scene.task(&dc, "cleanup", json!({})).label("mine", "kept").submit().await;

    let job = task.job_id(second.name()).await;
    let running = task.read().await;
    let mut labels = json!({
        STATUS_LABEL: "active",
        "cassandra.datastax.com/cluster": "MyBigRing",
        "cassandra.datastax.com/datacenter": "dc1",
        "app.kubernetes.io/managed-by": "cass-operator",
        "app.kubernetes.io/created-by": "cass-operator",
        "app.kubernetes.io/name": "cassandra",
        "app.kubernetes.io/instance": "cassandra-MyBigRing",
        "app.kubernetes.io/version": "4.0.1",
        "team": "database",
        "mine": "kept",
    });
    assert_eq!(running["metadata"]["labels"], labels);
    assert_eq!(running["metadata"]["annotations"]["note"], "as it is!");
    let owner = &running["metadata"]["ownerReferences"][0];
    assert_eq!(
        json!([owner["kind"], owner["uid"], owner["controller"]]),
        json!(["CassandraDatacenter", scene.read(&dc).await["metadata"]["uid"], true])
    );
    assert_eq!(running["spec"]["restartPolicy"], "OnFailure");
    assert_eq!(running["spec"]["concurrencyPolicy"], "Forbid");
    let status = &running["status"];
    assert_eq!(json!([status["active"], status["succeeded"]]), json!([1, 1]));
    assert!(status["startTime"].is_string() && status["completionTime"].is_null());
    assert_eq!(status["podStatuses"][first.name()]["status"], "COMPLETED");
    assert_eq!(status["podStatuses"][second.name()]["status"], "RUNNING");
    assert!(status["podStatuses"][second.name()]["startTime"].is_string());
    assert!(is_true(&running, "Running") && is_true(&running, "Admitted"));
    assert_eq!(upstream_conditions(&running), ["Running"]);

    second.release();
    let ended = task.succeeded(2).await;
    assert_eq!(second.polls()[0], job);
    labels[STATUS_LABEL] = "completed".into();
    assert_eq!(ended["metadata"]["labels"], labels);
    assert_eq!(ended["status"]["startTime"], status["startTime"]);
    assert_eq!(ended["status"]["podStatuses"][second.name()]["status"], "COMPLETED");
    assert_eq!(upstream_conditions(&ended), ["Running", "Complete"]);
    for kind in ["Running", "Complete"] {
        let condition = condition(&ended, kind);
        assert_eq!(json!([condition["reason"], condition["message"]]), json!([kind, ""]));
    }
}

#[tokio::test]
async fn a_failed_pod_is_retried_as_the_spec_says_and_does_not_stop_the_rest() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 2)]).await;
    let draft = || scene.task(&dc, "cleanup", json!({}));
    for (draft, attempts) in [
        (draft(), 2),
        (draft().spec("retries", 2), 3),
        (draft().spec("retries", 0), 1),
        (draft().spec("restartPolicy", "Never").spec("retries", 2), 1),
    ] {
        let before = dc.posted().len();
        dc.nodes[0].fail_jobs(attempts, "disk full");
        let task = draft.submit().await.counted(1, 1).await;
        assert_eq!(dc.posted()[before..], [vec![0; attempts], vec![1]].concat());
        assert!(pod_error(&task, dc.nodes[0].name()).contains("disk full"));
        assert_eq!(upstream_conditions(&task), ["Running", "Complete", "Failed"]);
        let failed = &task["status"]["conditions"][2];
        assert_eq!(failed["type"], "Failed");
        assert_eq!(failed["reason"], "Failed");
        assert_eq!(failed["message"], "1 pods failed during processing");
    }
}

#[tokio::test]
async fn a_finished_pod_keeps_its_retries_and_times_across_a_kill() {
    let (scene, dc, operator) = Scene::running(&[("r1", 3)]).await;
    dc.nodes[0].fail_jobs(2, "disk full");
    dc.nodes[1].fail_jobs(3, "disk full");
    dc.nodes[2].hold();
    let task = scene.task(&dc, "cleanup", json!({})).spec("retries", 2).submit().await;
    task.job_id(dc.nodes[2].name()).await;
    operator.kill().unwrap();
    dc.nodes[2].release();
    let _operator = scene.operator();

    let status = &task.counted(2, 1).await["status"];
    let pods: Vec<_> = dc.nodes.iter().map(|node| &status["podStatuses"][node.name()]).collect();
    let retries: Value = pods.iter().map(|pod| pod["retries"].clone()).collect();
    assert_eq!(retries, json!([2, 2, null]), "{status}");
    let times = pods.iter().flat_map(|pod| [&pod["startTime"], &pod["completionTime"]]);
    let times = [&status["startTime"]].into_iter().chain(times).chain([&status["completionTime"]]);
    let times: Option<Vec<_>> = times.map(Value::as_str).collect();
    assert!(times.is_some_and(|times| times.is_sorted()), "{status}");
}

#[tokio::test]
async fn pod_statuses_are_whole_at_the_end_of_a_large_run() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 64)]).await;
    let (failing, last) = (&dc.nodes[3], &dc.nodes[63]);
    failing.fail_jobs(2, "disk full");
    last.hold();
    let task = scene.task(&dc, "flush", json!({})).spec("maxConcurrentPods", 32).submit().await;
    let counted = |task: &Value| task["status"]["succeeded"] == 62 && task["status"]["failed"] == 1;
    let running = task.until(counted).await;
    assert_eq!(running["status"]["podStatuses"][last.name()]["status"], "RUNNING");
    assert!(pod_error(&running, failing.name()).contains("disk full"));

    last.release();
    let ended = task.counted(63, 1).await;
    for node in dc.nodes.iter().filter(|node| node.name() != failing.name()) {
        assert_eq!(ended["status"]["podStatuses"][node.name()]["status"], "COMPLETED");
        assert_eq!(node.posts().len(), 1);
    }
    assert!(pod_error(&ended, failing.name()).contains("disk full"));
}

#[tokio::test]
async fn a_task_is_deleted_after_its_ttl_which_defaults_to_a_day_and_is_off_at_zero() {
    let (scene, dc, operator) = Scene::running(&[("r1", 1)]).await;
    let draft = || scene.task(&dc, "flush", json!({}));
    let kept = draft().spec("ttlSecondsAfterFinished", 0).submit().await;
    kept.succeeded(1).await;

    // A day cannot be waited for, so these two were finished by upstream.
    let finished = async |hours| {
        let task = draft().label(STATUS_LABEL, "completed");
        let task = task.submit().await;
        let time = format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(hours));
        let complete = json!({
            "type": "Complete", "status": "True", "reason": "Complete", "message": "",
            "lastTransitionTime": time,
        });
        task.patch_status(
            json!({"startTime": time, "completionTime": time, "conditions": [complete]}),
        )
        .await;
        task
    };
    operator.kill().unwrap();
    let (recent, old) = (finished(23).await, finished(25).await);
    let status = recent.read().await["status"].clone();
    let _operator = scene.operator();
    old.gone().await;

    let brief = draft().spec("ttlSecondsAfterFinished", 1).submit().await;
    until_posted(&dc, 2).await;
    brief.gone().await;
    kept.succeeded(1).await;
    assert_eq!(recent.read().await["status"], status);
    assert_eq!(dc.posted(), [0, 0]);
}
