//! What the Cloud Controller and Eirini see.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::DeleteParams;
use kube_tasks::completion::DELIVERY;
use kube_tasks_testkit::eventually;
use kube_tasks_tests::cassandra::Authority;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::scene::{KEEP, Scene};
use super::task::{ACKED, COMPLETED, COUNTER, body, record};
use crate::production::endpoints::{LISTEN, answer};

const CALLBACK: &str = "cloudfoundry.org/completion_callback";

#[tokio::test]
async fn the_callback_and_the_marks_are_upstreams() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter(KEEP);
    for (guid, code, reason) in [("good", 0, ""), ("bad", 3, "Error")] {
        let task = scene.task(guid).finish(code).await;
        assert_eq!(task.marked("delivered").await.labels()[COMPLETED], "true");
        task.until_pod(|pod| {
            let has =
                |key, value| pod.unwrap().annotations().get(key).is_some_and(|it| it == value);
            has(ACKED, "true") && has(COUNTER, "1")
        })
        .await;
        let [callback] = &scene.receiver.of(guid)[..] else { panic!("not one callback") };
        assert_eq!(callback.line, format!("POST /tasks/{guid}/completed?a=%20"));
        assert_eq!((&callback.body, callback.key()), (&body(guid, reason), &*task.uid));
        assert_eq!(callback.headers["content-type"], "application/json");
        assert!(!callback.headers.contains_key("authorization"));
    }
}

#[tokio::test]
async fn a_delivered_job_goes_with_its_pod_and_its_pull_secret() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter("");
    let (task, secrets) = (scene.task("a").start().await, scene.namespace.api::<Secret>());
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": task.uid});
    let secret = json!({"metadata": {"name": "private-registry-a", "ownerReferences": [owner]}});
    secrets.create(&Default::default(), &serde_json::from_value(secret).unwrap()).await.unwrap();
    task.exit(0).await;
    task.gone().await;
    task.until_pod(|pod| pod.is_none()).await;
    let gone =
        || async { secrets.get_opt("private-registry-a").await.unwrap().is_none().then_some(()) };
    eventually("the Secret to go", gone).await.unwrap();
    assert_eq!(scene.receiver.of("a").len(), 1);
}

#[tokio::test]
async fn other_jobs_are_untouched_and_owned_ones_are_kept() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter("");
    let map = serde_json::from_value(json!({"metadata": {"name": "owner"}})).unwrap();
    let map = scene.namespace.api::<ConfigMap>().create(&Default::default(), &map).await.unwrap();
    let owned_by = |version: &str, kind: &str| {
        let owner = json!({"apiVersion": version, "kind": kind, "name": "owner", "uid": map.uid()});
        move |job: &mut Value| job["metadata"]["ownerReferences"] = json!([owner])
    };
    let staging = scene.task("staging").edit(|job| job["metadata"]["labels"] = json!({"a": "b"}));
    let of_resource = scene.task("of-resource").edit(owned_by("eirini.invalid/v1", "Task"));
    let others = [staging.finish(0).await, of_resource.finish(0).await];
    let owned = scene.task("owned").edit(owned_by("v1", "ConfigMap")).finish(0).await;
    owned.marked("delivered").await;
    scene.catch_up().await;
    assert!(owned.read().await.is_some());
    for task in others {
        let job = task.read().await.unwrap();
        assert!(job.finalizers().is_empty() && !job.labels().contains_key(DELIVERY));
        assert!(scene.receiver.of(&task.name).is_empty());
    }
}

#[tokio::test]
async fn a_cancelled_task_goes_without_a_second_callback() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter(KEEP);
    for (guid, how) in [("a", DeleteParams::background()), ("b", DeleteParams::foreground())] {
        let task = scene.task(guid).start().await;
        task.marked("pending").await;
        task.jobs.delete(guid, &how).await.unwrap();
        task.gone().await;
        task.until_pod(|pod| pod.is_none()).await;
        assert!(scene.receiver.of(guid).is_empty());
    }
}

#[tokio::test]
async fn only_a_redirect_that_keeps_the_body_is_followed() {
    let scene = Scene::new().await;
    let _reporter = scene.reporter(&format!("{KEEP}\ncompletion_callback_retry_limit: 1"));
    for (status, state, count) in
        [(307, "delivered", 2), (303, "delivered", 1), (302, "given-up", 1), (204, "delivered", 1)]
    {
        scene.receiver.answer(move |it| Some(if it.line.contains("moved") { 200 } else { status }));
        let guid = format!("s{status}");
        scene.task(&guid).finish(0).await.marked(state).await;
        let bodies: Vec<_> = scene.receiver.of(&guid).into_iter().map(|it| it.body).collect();
        assert_eq!(bodies, vec![body(&guid, ""); count]);
    }
}

#[tokio::test]
async fn an_unusable_url_is_given_up_at_once_and_an_empty_one_needs_no_callback() {
    let scene = Scene::new().await;
    let reporter = scene.spawn(scene.command("cc_tls_disabled: true").arg(LISTEN));
    let with = |guid, url: &'static str| {
        scene.task(guid).edit(|job| job["metadata"]["annotations"][CALLBACK] = json!(url))
    };
    let task = with("unusable", "/tasks").finish(0).await;
    assert_eq!(record(&task.marked("given-up").await)["attempts"], 1);
    assert!(task.event("DeliveryGivenUp").await.contains("does not begin with http"));
    with("empty", "").finish(0).await.gone().await;
    answer(&reporter, "/metrics", 200, &["kube_tasks_callbacks_given_up_total 1\n"]).await;
}

#[tokio::test]
async fn mutual_tls_checks_both_sides() {
    let mut scene = Scene::new().await;
    let (ours, other) = (Authority::new("ours").unwrap(), Authority::new("other").unwrap());
    for (guid, host, issuer, trusted, state) in [
        ("good", "127.0.0.1", &ours, &ours, "delivered"),
        ("wrong-name", "cc.invalid", &ours, &ours, "given-up"),
        ("untrusted-server", "127.0.0.1", &ours, &other, "given-up"),
        ("untrusted-client", "127.0.0.1", &other, &ours, "given-up"),
    ] {
        scene.receiver = Receiver::start(Some(ours.acceptor_named(host).unwrap())).await;
        let (dir, secret) = (scene.new_path(), issuer.client_secret(guid, trusted).unwrap());
        std::fs::create_dir(&dir).unwrap();
        for (name, pem) in secret.string_data.unwrap() {
            std::fs::write(dir.join(name.replace("ca.crt", "tls.ca")), pem).unwrap();
        }
        let mut command = scene.command(&format!("{KEEP}\ncompletion_callback_retry_limit: 1"));
        let _reporter = scene.spawn(command.env("CC_CERTS_DIR", &dir));
        scene.task(guid).finish(0).await.marked(state).await;
        assert_eq!(scene.receiver.of(guid).len(), usize::from(guid == "good"), "{guid}");
    }
}
