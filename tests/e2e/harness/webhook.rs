use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube_tasks_testkit::{Namespace, eventually};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

/// An admission webhook that denies every eviction in one namespace, as those of operators that
/// want to move their pods themselves do.
pub struct Webhook {
    _server: JoinSet<()>,
}

impl Webhook {
    /// Returns once the API server asks it about `pod`.
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    pub async fn deny_evictions(namespace: &Namespace, pod: &str, code: u16) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key.into());
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let Ok(stream) = tls.accept(tcp).await else { continue };
                let service = service_fn(move |request| deny(request, code));
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });

        let webhook = json!({"metadata": {"name": namespace.name()}, "webhooks": [{
            "name": "mover.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": ByteString(identity.cert.pem().into())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name()}},
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"],
                "operations": ["CREATE"], "resources": ["pods/eviction"],
            }],
        }]});
        let webhooks = Api::<ValidatingWebhookConfiguration>::all(namespace.client());
        let webhook = serde_json::from_value(webhook).unwrap();
        webhooks.create(&Default::default(), &webhook).await.unwrap();

        // The label gets the trial a code that kube does not retry.
        let trial = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod, "labels": {"trial": "true"}},
            "deleteOptions": {"dryRun": ["All"]},
        });
        let (pods, params) = (namespace.api::<Pod>(), Default::default());
        let denied = || async {
            pods.create_subresource::<_, Value>("eviction", pod, &params, &trial).await.err()
        };
        let denial = eventually("the webhook", denied).await.unwrap().to_string();
        assert!(denial.contains("denied the request"), "{denial}");
        Self { _server: server }
    }
}

async fn deny(request: Request<Incoming>, code: u16) -> Result<Response<String>, Infallible> {
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let mut review: Value = serde_json::from_slice(&body).unwrap();
    let request = review["request"].take();
    let code = if request["object"]["metadata"]["labels"]["trial"] == "true" { 403 } else { code };
    let status = json!({"code": code, "message": "the operator will move this pod"});
    review["response"] = json!({"uid": request["uid"], "allowed": false, "status": status});
    let response = Response::builder().header("content-type", "application/json");
    Ok(response.body(review.to_string()).unwrap())
}
