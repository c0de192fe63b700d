//! The route through the API server's pod proxy.

use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::client::AuthError;
use tokio::time::timeout;

use super::error::root_cause;
use super::response::Listener;
use super::{Error, ErrorKind, Port, Request, Response, Tls};
use crate::error::chain;
use crate::runtime::send_once::{never_connected, unrepeatable};

pub(super) struct Proxy {
    client: kube::Client,
    scheme: &'static str,
}

impl Proxy {
    pub(super) fn new(
        client: kube::Client,
        tls: Option<&Tls>,
        headers: &HeaderMap,
    ) -> Result<Self, Error> {
        if tls.is_some_and(|tls| !tls.is_encryption_only()) {
            return Err(Error::invalid(
                "the API server's proxy neither verifies a pod nor shows it a client \
                 certificate: use Tls::insecure(), or go to the pod's IP",
            ));
        }
        refuse_credentials(headers)?;
        Ok(Self { client, scheme: if tls.is_some() { "https" } else { "http" } })
    }

    pub(super) async fn send(
        &self,
        request: &Request<'_>,
        pod: &Pod,
        port: &Port,
        listener: Listener<'_>,
    ) -> Result<Response, Error> {
        refuse_what_would_be_altered(request)?;
        crate::address::refuse_ended(pod).map_err(Error::no_address)?;
        let namespace = object_name("namespace", &pod.metadata.namespace)?;
        let name = object_name("name", &pod.metadata.name)?;
        let (scheme, port) = (self.scheme, port.resolve(pod)?);
        let base = format!("/api/v1/namespaces/{namespace}/pods/{scheme}:{name}:{port}/proxy");
        let (head, body) = request.to_http(&base)?.into_parts();
        let body = unrepeatable(body.into()).await.map_err(Error::invalid)?;
        let outgoing = http::Request::from_parts(head, body);

        let exchange = async {
            let answer = self.client.send(outgoing).await.map_err(|error| classify(&error))?;
            Response::read(answer, request, listener).await
        };
        let response = timeout(request.timeout, exchange).await.map_err(|_| {
            let message = format!("no complete answer within {:?}", request.timeout);
            Error::sent(ErrorKind::Timeout, message)
        })??;
        own_failure(&response, request, name).map_or(Ok(response), Err)
    }
}

fn refuse_credentials(headers: &HeaderMap) -> Result<(), Error> {
    match headers.keys().find(|h| *h == AUTHORIZATION || h.as_str().starts_with("impersonate-")) {
        Some(name) => Err(Error::invalid(format!(
            "the API server would take header {name} for itself: go to the pod's IP"
        ))),
        None => Ok(()),
    }
}

fn refuse_what_would_be_altered(request: &Request<'_>) -> Result<(), Error> {
    let headers = request.headers.map();
    refuse_credentials(headers)?;
    if request.url.has_slash_in_segment() {
        return Err(Error::invalid("the API server would split a path segment that has a slash"));
    }
    // Go's HTTP client takes either header as leave to send a request without a body again.
    let keyed = ["idempotency-key", "x-idempotency-key"].iter().any(|h| headers.contains_key(*h));
    if keyed && request.body.is_empty() && !request.method.is_safe() {
        return Err(Error::invalid(
            "the API server may repeat a request that has an Idempotency-Key and no body",
        ));
    }
    Ok(())
}

/// A `Pod` value need not have come from the API server, and this goes into a path.
fn object_name<'a>(field: &str, name: &'a Option<String>) -> Result<&'a str, Error> {
    let valid = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
    };
    let name = name.as_deref().filter(valid);
    name.ok_or_else(|| Error::invalid(format!("the pod has no valid {field}")))
}

fn classify(error: &kube::Error) -> Error {
    if chain(error).any(|cause| cause.is::<AuthError>()) {
        // Not quoted: it can hold the output of a credential plugin.
        Error::unsent(ErrorKind::Connect, "cannot get credentials for the API server")
    } else if never_connected(error) {
        let message = format!("cannot connect to the API server: {}", root_cause(error));
        Error::unsent(ErrorKind::Connect, message)
    } else {
        Error::interrupted(error)
    }
}

/// The error, if this answer is the API server's and not the pod's.
fn own_failure(response: &Response, request: &Request<'_>, pod: &str) -> Option<Error> {
    let code = response.status();
    if code.is_success() {
        return None;
    }
    let json: serde_json::Value = serde_json::from_slice(response.bytes().ok()?).ok()?;
    if json.get("kind")? != "Status" {
        return None;
    }
    let status: Status = serde_json::from_value(json).ok()?;
    let text = status.message.unwrap_or_default();

    // A pod could pass on a Status from a call of its own, so the code alone proves nothing.
    let surely_unsent = match code {
        StatusCode::BAD_REQUEST => text == "address not allowed",
        StatusCode::FORBIDDEN => {
            text.contains(r#"resource "pods/proxy""#) && text.contains(&format!(":{pod}:"))
        }
        StatusCode::NOT_FOUND => text == format!(r#"pods "{pod}" not found"#),
        // For a method that the API server repeats, the failed dial may be its second try.
        StatusCode::SERVICE_UNAVAILABLE => {
            text.starts_with("error trying to reach service: dial tcp ")
                && !request.method.is_safe()
        }
        _ => false,
    };
    let mut words = request.headers.quote(&text);
    if !surely_unsent {
        words = crate::text::quote(&words);
    }
    let message = format!("the API server answered {code}: {words}");
    let error = if surely_unsent { Error::unsent } else { Error::sent };
    Some(error(ErrorKind::Proxy, message))
}
