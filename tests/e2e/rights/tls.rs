//! `https` verifies the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube_tasks::Phase;
use kube_tasks_testkit::Cluster;
use kube_tasks_tests::cassandra::Authority;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::kubectl::plugin::Plugin;
use crate::podtask::scene::Scene;

/// Returns its port, and the count of the requests that it has read.
async fn serve(authority: &Authority) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, count) = (listener.local_addr().unwrap().port(), Arc::new(AtomicUsize::new(0)));
    let (acceptor, requests) = (authority.acceptor_named("db-0.db.test").unwrap(), count.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match acceptor.accept(stream).into_fallible().await {
                Ok(mut stream) => {
                    assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
                    requests.fetch_add(1, Ordering::SeqCst);
                    stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await.unwrap();
                    _ = stream.shutdown().await;
                }
                // Unread bytes would turn the close into a reset, which hides the alert.
                Err((_, mut stream)) => _ = stream.read_to_end(&mut Vec::new()).await,
            }
        }
    });
    (port, count)
}

#[tokio::test]
async fn nothing_is_sent_to_a_server_that_is_not_verified_and_the_failure_names_the_cure() {
    let (ours, stranger) = (Authority::new("ours").unwrap(), Authority::new("stranger").unwrap());
    let ((port, requests), (strange, leaked)) = tokio::join!(serve(&ours), serve(&stranger));
    let scene = Scene::on(Cluster::shared().await.unwrap(), &["--allow-secrets"]).await;
    scene.namespace.stateful_set("db", 1).create().await.unwrap();
    for secret in [ours.client_secret("tls", &ours), stranger.client_secret("other", &ours)] {
        scene.namespace.api().create(&Default::default(), &secret.unwrap()).await.unwrap();
    }
    let _operator = scene.operator();
    let spec = |port: u16, tls: Value| json!({"retries": 0, "jobs": [{"http": {"port": port, "scheme": "HTTPS", "tls": tls}}]});
    let (ca, name) = (json!({"secret": "tls", "key": "ca.crt"}), "$(POD_NAME).db.test");
    let (own, other) = (json!({"secret": "tls"}), json!({"secret": "other"}));
    for (task, port, tls, cure) in [
        ("default", strange, Value::Null, "tls.insecureSkipVerify"),
        (
            "stranger",
            strange,
            json!({"ca": ca, "serverName": name, "clientCertificate": other}),
            "tls.ca",
        ),
        ("name", port, json!({"ca": ca, "clientCertificate": own}), "tls.serverName"),
        ("client", port, json!({"ca": ca, "serverName": name}), "tls.clientCertificate"),
    ] {
        let message = scene.run(task, spec(port, tls), Phase::Failed).await;
        assert!(message.contains(cure), "{task}: {message}");
    }
    assert_eq!([&requests, &leaked].map(|it| it.load(Ordering::SeqCst)), [0, 0]);

    let plugin = Plugin::shared(&scene.namespace).await;
    let run =
        format!("run sts/db --http https://{port}/a --gate-http https://{port}/b --pod-cert tls");
    plugin.ok(&format!("{run} --pod-ca tls/ca.crt --pod-server-name {name}")).await;
    plugin.ok(&format!("{run} --pod-insecure")).await;
    plugin.refuses(&run, "--pod-ca").await;
    assert_eq!(requests.load(Ordering::SeqCst), 4);
}
