//! How the operator proves itself to a node, and checks the node.

use k8s_openapi::api::core::v1::Secret;
use kube_tasks_tests::cassandra::{Authority, Layout};
use serde_json::{Value, json};

use super::scene::Scene;

fn manual(secret: &str) -> Value {
    json!({"manual": {"clientSecretName": secret, "serverSecretName": "unused"}})
}

#[tokio::test]
async fn mutual_tls_checks_both_chains_but_not_the_host_name() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (ours, other) = (Authority::new("ours").unwrap(), Authority::new("other").unwrap());
    for (name, issuer, trusted, works) in [
        ("good", &ours, &ours, true),
        ("untrusted-server", &ours, &other, false),
        ("untrusted-client", &other, &ours, false),
    ] {
        let secret = issuer.client_secret(name, trusted).unwrap();
        scene.namespace.api::<Secret>().create(&Default::default(), &secret).await.unwrap();
        let (authority, spec) = (Some(&ours), json!({"managementApiAuth": manual(name)}));
        let dc = scene.create(Layout { name, authority, spec, ..Layout::default() }).await;
        let task = scene.task(&dc, "cleanup", json!({})).submit().await;
        task.counted(usize::from(works), usize::from(!works)).await;
        assert_eq!(dc.nodes[0].requests().is_empty(), !works, "{name}");
    }
}

#[tokio::test]
async fn unusable_auth_is_named_and_never_falls_back_to_plain_http() {
    let (scene, dc, _operator) = Scene::running(&[("r1", 1)]).await;
    let run = async |auth: Value| {
        scene.patch(&dc, json!({"spec": {"managementApiAuth": auth}})).await;
        let task = scene.task(&dc, "flush", json!({}));
        task.policy(json!({"timeouts": {"target": "1s"}})).submit().await
    };
    let missing = run(manual("absent")).await;
    missing.failed().await;
    assert!(missing.read().await["status"].to_string().contains("absent"));

    let both = run(json!({"insecure": {}})).await;
    both.failed().await;
    assert!(both.read().await["status"].to_string().contains("managementApiAuth"));
    assert!(dc.nodes[0].requests().is_empty());

    run(json!({"manual": null})).await.succeeded(1).await;
}
