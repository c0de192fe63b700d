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
async fn the_proxy_variables_are_read_as_kubectl_reads_them() {
    let (mut client, mut tasks) = (Client::new().await, JoinSet::new());
    let server = client.config["clusters"][0]["cluster"]["server"].as_str().unwrap().to_owned();
    let address = server.trim_start_matches("https://").trim_end_matches('/').to_owned();
    let (url, count) = proxy(address, &mut tasks).await;
    let cluster = &mut client.config["clusters"][0]["cluster"];
    cluster["server"] = json!(server.replace("127.0.0.1", "0.0.0.0"));
    cluster["tls-server-name"] = json!("127.0.0.1");
    let mut wrong = Vec::new();
    for (own, ambient, exempt, is_proxied) in [
        (None, &*url, ",localhost", true),
        (None, url.trim_start_matches("http://"), "", true),
        (None, &url, "*", false),
        (Some(&url), "", "0.0.0.0", true),
    ] {
        client.config["clusters"][0]["cluster"]["proxy-url"] = json!(own);
        let said = client.list("", &[("HTTPS_PROXY", ambient), ("NO_PROXY", exempt)]).await;
        if (said.code, count.swap(0, Ordering::SeqCst) > 0) != (0, is_proxied) {
            wrong.push(format!("{own:?} {ambient:?} {exempt:?}: {}", said.err));
        }
    }

    // Nothing is dialled: the proxy is of no known kind, and the token's file is missing.
    let cluster = &mut client.config["clusters"][0]["cluster"];
    (cluster["server"], cluster["proxy-url"]) = (json!("https://api.example.test"), Value::Null);
    client.config["users"][0]["user"] = json!({"tokenFile": "absent"});
    let environment = [("HTTPS_PROXY", "socks4://127.0.0.1:1"), ("NO_PROXY", "example.test")];
    wrong.extend(Some(client.list("", &environment).await.err).filter(|it| !it.contains("absent")));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn a_credential_plugin_runs_once_and_again_only_when_its_answer_expires() {
    let mut client = Client::new().await;
    let token = client.config["users"][0]["user"]["token"].take();
    let version = "client.authentication.k8s.io/v1";
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >>runs; printf %s "$ANSWER""#;
    let mut runs = async |status: Value| {
        let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        client.config["users"][0]["user"] = json!({"exec": {
            "apiVersion": version, "command": "sh", "args": ["-c", script],
            "env": [{"name": "ANSWER", "value": answer.to_string()}], "provideClusterInfo": true,
        }});
        let (said, file) = (client.list("", &[]).await, client.dir.path().join("runs"));
        let runs = std::fs::read_to_string(&file).unwrap();
        std::fs::remove_file(file).unwrap();
        assert!(runs.lines().all(|info| info.contains(r#""server":"https://127."#)), "{runs}");
        (said.code, runs.lines().count())
    };
    assert_eq!(runs(json!({"token": token})).await, (0, 1));
    let until = |time| json!({"token": token, "expirationTimestamp": time});
    assert_eq!(runs(until("2999-01-01T00:00:00Z")).await, (0, 1));
    assert!(matches!(runs(until("2001-01-01T00:00:00Z")).await, (0, 2..)));

    // The API server knows no such certificate, so it goes by the token that comes with it.
    let identity = rcgen::generate_simple_self_signed(["jo".to_owned()]).unwrap();
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let both = json!({"clientCertificateData": certificate, "clientKeyData": key, "token": token});
    assert_eq!(runs(both).await, (0, 1));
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
