//! The ways in which kubectl finds a cluster and logs in.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube_tasks_testkit::{Cluster, Namespace};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::plugin::{Plugin, Said};
use crate::harness::install_crds;

struct Client {
    namespace: Namespace,
    config: Value,
    dir: tempfile::TempDir,
}

impl Client {
    async fn new() -> Self {
        let cluster = Cluster::shared().await.unwrap();
        install_crds(cluster, "podtask-operator").await;
        let config = serde_json::from_slice(&std::fs::read(cluster.kubeconfig()).unwrap()).unwrap();
        Self {
            namespace: cluster.namespace("login").await.unwrap(),
            config,
            dir: tempfile::tempdir().unwrap(),
        }
    }

    async fn list(&self, flags: &str, environment: &[(&str, &str)]) -> Said {
        std::fs::write(self.dir.path().join("config"), self.config.to_string()).unwrap();
        let mut command =
            Plugin::shared(&self.namespace).await.command(&format!("list podtasks{flags}"));
        for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_DIR"] {
            command.env_remove(name);
        }
        command
            .current_dir(self.dir.path())
            .env("KUBECONFIG", "missing:config")
            .envs(environment.iter().copied());
        Said::by(command).await
    }

    async fn lists(&self, flags: &str, environment: &[(&str, &str)]) {
        let said = self.list(flags, environment).await;
        assert_eq!(said.code, 0, "{flags} {environment:?}: {said:#?}");
    }
}

#[tokio::test]
async fn a_missing_file_is_passed_over_and_flags_choose_the_cluster_and_the_user() {
    let mut client = Client::new().await;
    client.lists("", &[]).await;
    assert!(client.list(" --as jo", &[]).await.err.contains("User \"jo\" cannot list"));
    client.lists(" --as jo --as-group system:masters", &[]).await;
    for (list, field, wrong) in
        [("users", "user", json!({"token": "wrong"})), ("clusters", "cluster", json!({}))]
    {
        let entries = client.config[list].as_array_mut().unwrap();
        entries.push(json!({"name": "right", field: entries[0][field]}));
        entries[0][field] = wrong;
    }
    for flags in ["", " --user right", " --cluster right"] {
        assert_eq!(client.list(flags, &[]).await.code, 2, "{flags}");
    }
    client.lists(" --user right --cluster right", &[]).await;
}

/// A proxy that leads every tunnel to `server`, and counts them.
async fn proxy(server: String, tasks: &mut JoinSet<()>) -> (String, Arc<AtomicUsize>) {
    let (listener, count) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<AtomicUsize>::default());
    let result = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    tasks.spawn(async move {
        let mut tunnels = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            count.fetch_add(1, Ordering::SeqCst);
            let mut head = BufReader::new(stream).lines();
            while head.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            let (mut near, mut far) =
                (head.into_inner(), TcpStream::connect(&server).await.unwrap());
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tunnels.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    result
}

#[tokio::test]
async fn a_proxy_is_used_unless_no_proxy_or_loopback_rules_it_out() {
    let (mut client, mut tasks) = (Client::new().await, JoinSet::new());
    let server = client.config["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    let (url, count) =
        proxy(server.trim_start_matches("https://").trim_end_matches('/').to_owned(), &mut tasks)
            .await;
    let is_proxied = async |client: &Client, environment: &[(&str, &str)]| {
        client.lists("", environment).await;
        count.swap(0, Ordering::SeqCst) > 0
    };
    assert!(!is_proxied(&client, &[("HTTPS_PROXY", &url)]).await);
    client.config["clusters"][0]["cluster"]["proxy-url"] = json!(url);
    assert!(is_proxied(&client, &[]).await);

    // Linux leads this address to loopback, though it is none of loopback's.
    let cluster = &mut client.config["clusters"][0]["cluster"];
    cluster["server"] = json!(server.replace("127.0.0.1", "0.0.0.0"));
    (cluster["tls-server-name"], cluster["proxy-url"]) = (json!("127.0.0.1"), Value::Null);
    assert!(is_proxied(&client, &[("HTTPS_PROXY", &url)]).await);
    assert!(
        !is_proxied(&client, &[("HTTPS_PROXY", &url), ("NO_PROXY", ".example.com,0.0.0.0/8")])
            .await
    );
}

#[tokio::test]
#[allow(deprecated, reason = "the process has only one provider")]
async fn an_expired_oidc_token_is_refreshed() {
    let (mut client, cluster) = (Client::new().await, Cluster::shared().await.unwrap());
    let mut issue = cluster.kubectl();
    let account = json!({"metadata": {"name": "fresh"}});
    let accounts = client.namespace.api::<k8s_openapi::api::core::v1::ServiceAccount>();
    accounts.create(&Default::default(), &serde_json::from_value(account).unwrap()).await.unwrap();
    issue.args(["create", "token", "fresh", "-n", client.namespace.name()]);
    let token = String::from_utf8(issue.output().await.unwrap().stdout).unwrap();

    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(client.dir.path().join("issuer.pem"), identity.cert.pem()).unwrap();
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], key.into());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let issuer = format!("https://{}", listener.local_addr().unwrap());
    // One answer serves as the discovery document and as the token.
    let answer =
        json!({"token_endpoint": format!("{issuer}/token"), "id_token": token.trim()}).to_string();
    let serving = async {
        while let Ok((stream, _)) = listener.accept().await {
            let service =
                service_fn(async |_| Ok::<_, Infallible>(hyper::Response::new(answer.clone())));
            let stream = TokioIo::new(acceptor.accept(stream).await.unwrap());
            let _ = http1::Builder::new().keep_alive(false).serve_connection(stream, service).await;
        }
    };
    // Its payload is {"exp":1000}.
    let config = json!({"id-token": "e30.eyJleHAiOjEwMDB9.e30", "idp-issuer-url": issuer, "client-id": "a", "client-secret": "b", "refresh-token": "c"});
    client.config["users"][0]["user"] =
        json!({"auth-provider": {"name": "oidc", "config": config}});
    tokio::select! {
        () = serving => panic!("the issuer has stopped"),
        said = client.list("", &[("SSL_CERT_FILE", "issuer.pem")]) => assert!(said.err.contains(":fresh\" cannot list"), "{said:#?}"),
    }
}
