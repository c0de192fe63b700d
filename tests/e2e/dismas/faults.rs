//! A command runs once for each spec, and its result belongs to that spec.

use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::DynamicObject;
use kube_tasks_testkit::{Fault, Process, eventually};
use serde_json::json;

use super::scene::{Scene, counted, edit_first, kind};

#[tokio::test]
async fn names_that_join_to_the_same_text_are_two_jobs() {
    let scene = Scene::new(&[]).await;
    let (client, longer) = (scene.namespace.client(), format!("{}-b", scene.namespace.name()));
    let namespace = serde_json::from_value(json!({"metadata": {"name": longer}})).unwrap();
    Api::<Namespace>::all(client.clone()).create(&Default::default(), &namespace).await.unwrap();
    let job = DynamicObject::new("c", &kind()).data(json!({"spec": counted("same", "")}));
    Api::namespaced_with(client, &longer, &kind()).create(&Default::default(), &job).await.unwrap();
    scene.submit("b-c", counted("same", "")).await;
    let _agent = scene.installed.spawn_with(|command| {
        command.current_dir(&scene.dir).args(["-n", &longer]).env("MY_NODE_NAME", "n");
        command.env("KUBECONFIG", scene.cluster.kubeconfig());
    });
    eventually("two runs", || async { (scene.runs().len() == 2).then_some(()) }).await.unwrap();
}

#[tokio::test]
async fn a_job_that_is_made_again_runs_again_even_from_a_copy() {
    let scene = Scene::new(&[]).await;
    let _agent = scene.agent("n");
    scene.submit("j", counted("j", "echo hello")).await;
    scene.until_stdout("j", "n", "hello\n").await;
    let mut copy = scene.jobs.get("j").await.unwrap();
    (copy.metadata.uid, copy.metadata.resource_version) = (None, None);
    scene.jobs.delete("j", &Default::default()).await.unwrap();
    scene.jobs.create(&Default::default(), &copy).await.unwrap();
    scene.until_stdout("j", "n", "hello\n").await;
    assert_eq!(scene.runs(), ["j", "j"]);
}

#[tokio::test]
async fn each_spec_runs_once_and_an_old_error_goes() {
    let scene = Scene::new(&[]).await;
    let _agent = scene.agent("n");
    scene.submit("j", counted("a", "echo a; exit 1")).await;
    scene.until_error("j", "n").await;
    scene.patch("j", json!({"spec": counted("b", "echo b")})).await;
    assert_eq!(scene.until_stdout("j", "n", "b\n").await["errors"]["n"], json!(null));
    scene.patch("j", json!({"spec": counted("a", "echo a; exit 1")})).await;
    scene.until_stdout("j", "n", "a\n").await;

    // As `kubectl replace` does.
    scene.patch("j", json!({"metadata": {"annotations": null, "labels": {"new": "label"}}})).await;
    let recorded = || async { scene.jobs.get("j").await.unwrap().metadata.annotations };
    let record = eventually("the record", recorded).await.unwrap();
    assert!(record["replica.kube-tasks.io/n"].contains(r#""generation":3"#), "{record:?}");
    scene.until_stdout("j", "n", "a\n").await;
    assert_eq!(scene.runs(), ["a", "b", "a"]);
}

#[tokio::test]
async fn a_result_is_kept_through_failed_writes() {
    let scene = Scene::new(&[]).await;
    let proxy = scene.cluster.proxy().await.unwrap();
    let mut refusals = [409, 500, 403, 422].into_iter().cycle().take(9);
    proxy.intercept(move |request| match (request.is_write(), &request.subresource) {
        (true, Some(_)) => refusals.next().map_or_else(Fault::lose_reply, Fault::refuse),
        (true, None) => Fault::lose_reply(),
        _ => Fault::pass(),
    });
    let _agent = scene.agent_in("n", "pod", Some(&proxy));
    scene.submit("j", counted("j", "echo hello")).await;
    scene.until_stdout("j", "n", "hello\n").await;
    assert_eq!(scene.runs(), ["j"]);
}

#[tokio::test]
async fn old_output_never_lands_on_a_newer_spec() {
    let scene = Scene::new(&[]).await;
    let proxy = scene.cluster.proxy().await.unwrap();
    proxy.watches().hold();
    let jobs = scene.jobs.clone();
    proxy.intercept(move |request| match request.subresource {
        Some(_) => edit_first(&jobs, json!({"spec": counted("new", "echo new")})),
        None => Fault::pass(),
    });
    scene.submit("j", counted("old", "echo old")).await;
    let _agent = scene.agent_in("n", "pod", Some(&proxy));
    let answer = || async { proxy.writes().get(1)?.code };
    assert_eq!(eventually("the old result's write", answer).await.unwrap(), 422);
    assert_eq!(scene.output("j").await, json!(null));
    proxy.watches().release();
    scene.until_stdout("j", "n", "new\n").await;
    assert_eq!(scene.runs(), ["old", "new"]);
}

#[tokio::test]
async fn a_new_spec_prunes_the_nodes_that_have_left() {
    let scene = Scene::new(&[]).await;
    let (_stays, leaves) = (scene.agent("stays"), scene.agent("leaves"));
    scene.submit("j", counted("old", "exit 1")).await;
    scene.until_error("j", "leaves").await;
    leaves.kill().unwrap();
    scene.patch("j", json!({"spec": counted("new", "echo new")})).await;
    scene.until_stdout("j", "stays", "new\n").await;
    let job = json!(scene.jobs.get("j").await.unwrap());
    let left = json!([job["status"], job["metadata"]["annotations"]]).to_string();
    assert!(!left.contains("leaves"), "{left}");
}

#[tokio::test]
async fn the_agent_may_die_before_or_after_each_write() {
    // The intent and the result. Only where the result was never stored is the outcome unknown.
    for (write, applied, runs, known) in
        [(1, false, 1, true), (1, true, 0, false), (2, false, 1, false), (2, true, 1, true)]
    {
        let scene = Scene::new(&[]).await;
        let proxy = scene.cluster.proxy().await.unwrap();
        let victim = Arc::new(OnceLock::<Process>::new());
        let (mut writes, in_hook) = (0, victim.clone());
        proxy.intercept(move |request| {
            writes += usize::from(request.is_write());
            let victim = in_hook.clone();
            let kill = async move { victim.wait().kill().map(drop).unwrap() };
            match (request.is_write() && writes == write, applied) {
                (false, _) => Fault::pass(),
                (true, true) => Fault::pass().after(kill),
                (true, false) => Fault::cut().before(kill),
            }
        });
        scene.submit("j", counted("j", "echo hello")).await;
        victim.get_or_init(|| scene.agent_in("n", "old", Some(&proxy))).wait().await.unwrap();
        let _successor = scene.agent_in("n", "new", None);
        scene.sync(1).await;
        let output = scene.until("j", |output| output.is_object()).await;
        let seen =
            (scene.runs().len(), output["stdouts"]["n"] == "hello\n", output["errors"].is_null());
        assert_eq!(seen, (runs, known, known), "write {write}, applied: {applied}");
    }
}

#[tokio::test]
async fn an_agent_that_is_down_while_its_job_is_replaced_does_not_run_it_again() {
    let scene = Scene::new(&[]).await;
    let (_stays, down) = (scene.agent("stays"), scene.agent("down"));
    scene.submit("j", counted("j", "echo hello")).await;
    for node in ["stays", "down"] {
        scene.until_stdout("j", node, "hello\n").await;
    }
    down.kill().unwrap();
    scene.patch("j", json!({"metadata": {"annotations": null}})).await;
    let recorded = || async { scene.jobs.get("j").await.unwrap().metadata.annotations };
    eventually("the other agent's record", recorded).await.unwrap();
    assert_eq!(scene.output("j").await["stdouts"]["down"], "hello\n");
    let _back = scene.agent("down");
    scene.sync(2).await;
    assert_eq!(scene.runs(), ["j", "j"]);
}
