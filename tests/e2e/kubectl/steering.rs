//! Each verb that steers, by its effect on the pods.

use kube_tasks::Phase;
use kube_tasks_testkit::{Cluster, Fault, eventually};

use super::plugin::{exit_code, has_row, prints, running};
use crate::harness::waits_for;

#[tokio::test]
async fn a_task_is_frozen_paused_trimmed_and_resumed() {
    let (scene, plugin, _operator) = running(4).await;
    plugin.ok("freeze sts/db --reason incident-7").await;
    let run = plugin.spawn("run sts/db --name t --http admin/a");
    prints(&run, "incident-7").await;
    plugin.refuses("resume t", "frozen").await;
    plugin.refuses("freeze podtask/t", "is a task").await;

    assert_eq!(plugin.ok("pause t").await, "podtask/t paused\n");
    assert_eq!(plugin.ok("pause t").await, "podtask/t is already paused\n");
    assert_eq!(plugin.ok("thaw statefulset/db").await, "statefulset/db thawed\n");
    scene.until("t", |status| waits_for(status, "Paused")).await;
    has_row(&plugin.ok("list").await, "podtask/t statefulset/db Pending - Paused");
    plugin.refuses("skip t db-9", "no pod db-9").await;
    plugin.ok("skip t db-1").await;
    plugin.ok("skip t db-3").await;
    assert_eq!(scene.web.lines(), [""; 0]);

    assert_eq!(plugin.ok("resume t").await, "podtask/t resumed\n");
    assert_eq!(exit_code(&run).await, Some(0));
    assert_eq!(scene.web.lines().len(), 2);
    has_row(&plugin.ok("describe t").await, "db-1 - http skipped");
    for verb in ["pause t", "resume t", "cancel t", "skip t db-0", "resolve t db-0 retry"] {
        plugin.refuses(verb, "has already ended as Succeeded").await;
    }
    plugin.refuses("retry t", "nothing to retry").await;
}

#[tokio::test]
async fn the_brakes_hold_on_a_task_that_changes_before_every_request() {
    let (scene, plugin, _operator) = running(2).await;
    plugin.ok("freeze sts/db").await;
    plugin.ok("run sts/db --name t --http admin/a --detach").await;
    scene.until("t", |status| waits_for(status, "Frozen")).await;
    let (proxy, tasks) =
        (Cluster::shared().await.unwrap().proxy().await.unwrap(), scene.tasks.clone());
    let mut edits = 0;
    proxy.intercept(move |request| {
        edits += 1;
        let edit = kube::api::Patch::Merge(
            serde_json::json!({"metadata": {"labels": {"n": edits.to_string()}}}),
        );
        let tasks = tasks.clone();
        let churn = async move { drop(tasks.patch("t", &Default::default(), &edit).await) };
        if request.is_write() { Fault::pass().before(churn) } else { Fault::pass() }
    });
    let distant = plugin.through(proxy.kubeconfig());
    for verb in
        ["pause t --request-timeout 0", "skip t db-1 --request-timeout 30", "resume t", "cancel t"]
    {
        distant.ok(verb).await;
    }
    scene.ends("t", Phase::Cancelled).await;
}

#[tokio::test]
async fn a_cancelled_task_exits_with_3_and_its_rest_can_be_retried() {
    let (scene, plugin, _operator) = running(2).await;
    let run = plugin.spawn("run sts/db --name t --http admin/a --pause-between-pods 1h");
    prints(&run, "waiting: PauseBetweenPods").await;
    plugin.refuses("skip t db-0", "has ended").await;
    plugin.refuses("retry t", "has not ended").await;
    plugin.ok("cancel t").await;
    assert_eq!(exit_code(&run).await, Some(3));

    plugin.refuses("retry t", "--unfinished").await;
    has_row(&plugin.tells("retry t --unfinished").await, "created for db-1");
    assert_eq!(scene.web.lines().len(), 2);
}

#[tokio::test]
async fn unknown_outcomes_are_resolved_and_a_failure_is_retried() {
    let (scene, plugin, operator) = running(2).await;
    let requests = async |count| {
        let enough = || async { (scene.web.lines().len() == count).then_some(()) };
        eventually(&format!("{count} requests"), enough).await.unwrap();
    };
    plugin.ok("run sts/db --name t --http admin/hang --max-in-flight 2 --detach").await;
    requests(2).await;
    plugin.refuses("resolve t db-0 failed", "no unknown outcome on db-0").await;
    operator.kill().unwrap();
    let _operator = scene.operator();
    scene.until("t", |status| status.counts.is_some_and(|counts| counts.unknown == 2)).await;
    has_row(&plugin.ok("describe t").await, "resolve podtask/t db-0 succeeded|failed|retry");

    plugin.ok("resolve t db-0 succeeded").await;
    plugin.ok("resolve t db-1 failed").await;
    assert!(scene.ends("t", Phase::Failed).await.contains("1 succeeded, 1 failed"));
    assert_eq!(plugin.ask("watch t").await.code, 1);
    let retried = plugin.ask("retry t --detach -o name").await;
    has_row(&retried.err, "created for db-1");
    requests(3).await;
    has_row(
        &plugin.ok(&format!("cancel {} --abandon", retried.out.trim())).await,
        "db-1 may go on",
    );
}

#[tokio::test]
async fn a_rollback_neither_lifts_a_freeze_nor_brings_one_back() {
    let (scene, plugin, _operator) = running(1).await;
    let kubectl = async |line: &str| {
        let mut kubectl = Cluster::shared().await.unwrap().kubectl();
        let kubectl = kubectl.args(["-n", scene.namespace.name()]).args(line.split(' '));
        let output = kubectl.output().await.unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let roll = async |line: &str| {
        kubectl(line).await;
        kubectl("rollout status deploy/web --timeout 60s").await;
    };
    let annotations = async || kubectl("get deploy/web -o jsonpath={.metadata.annotations}").await;
    let run = format!("run deploy/web --http {}/a --detach --name", scene.web.port);
    roll("create deployment web --image one").await;
    roll("set image deploy/web *=two").await;
    plugin.ok("freeze deploy/web --reason incident-7").await;
    // A released operator reads only this, and the Deployment's controller copies it.
    assert!(annotations().await.contains(r#""kube-tasks.io/frozen":"incident-7""#));
    kubectl("rollout status deploy/web --timeout 60s").await;

    roll("rollout undo deploy/web").await;
    plugin.ok(&format!("{run} held")).await;
    let held = scene.until("held", |it| waits_for(it, "Frozen") || it.start_time.is_some()).await;
    assert!(held.waiting.unwrap().message.contains("incident-7"));
    assert_eq!(plugin.ok("thaw deploy/web").await, "deployment/web thawed\n");
    scene.ends("held", Phase::Succeeded).await;

    roll("rollout undo deploy/web").await;
    assert!(annotations().await.contains("incident-7"));
    plugin.ok(&format!("{run} free")).await;
    scene.ends("free", Phase::Succeeded).await;
}

#[tokio::test]
async fn approve_releases_one_stop_at_a_time() {
    let (scene, plugin, _operator) = running(2).await;
    let job = serde_json::json!({"name": "a b", "http": {"port": "admin"}, "approval": true});
    scene.submit("t", serde_json::json!({"jobs": [job], "canary": {"approval": true}})).await;
    for (stop, done) in [("a b", 0), ("a b/canary", 1)] {
        let waits = |it: &kube_tasks::status::WaitStatus| it.message.ends_with(stop);
        scene
            .until("t", |it| it.phase == Some(Phase::Blocked) && it.waiting.iter().any(waits))
            .await;
        assert_eq!(scene.web.lines().len(), done);
        assert!(plugin.ok("describe t").await.contains("approve podtask/t"));
        assert_eq!(plugin.ok("approve t").await, format!("podtask/t approved at {stop}\n"));
    }
    scene.ends("t", Phase::Succeeded).await;
    plugin.ok("freeze sts/db").await;
    plugin.ok("run sts/db --name u --http admin/a --detach").await;
    plugin.refuses("approve u", "awaits no approval").await;
}
