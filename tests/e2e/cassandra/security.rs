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
        if works {
            task.succeeded(1).await;
        } else {
            task.waiting("Refused").await;
        }
        assert_eq!(dc.nodes[0].requests().is_empty(), !works, "{name}");
    }
}

#[tokio::test]
async fn a_version_1_certificate_on_either_side_is_named_with_its_cure() {
    let scene = Scene::new().await;
    let _operator = scene.operator();
    let (new, old) = (Authority::new("new").unwrap(), Authority::of_version_1("old").unwrap());
    for (name, client, server) in [("client", &old, &new), ("server", &new, &old)] {
        let secret = client.client_secret(name, server).unwrap();
        scene.namespace.api::<Secret>().create(&Default::default(), &secret).await.unwrap();
        let (authority, spec) = (Some(server), json!({"managementApiAuth": manual(name)}));
        let dc = scene.create(Layout { name, authority, spec, ..Layout::default() }).await;
        let task = scene.task(&dc, "cleanup", json!({}));
        let message =
            task.policy(json!({"timeouts": {"gate": "1s"}})).submit().await.failed().await;
        for part in [&format!("the {name} certificate is X.509 v1"), "as v3", "-extfile"] {
            assert!(message.contains(part), "{message}");
        }
        assert!(dc.nodes[0].requests().is_empty());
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
