//! Opens the stream, and tells whether a failure to do so may have started the command.

use std::error::Error as StdError;

use http::header::{HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, AttachedProcess};
use kube::client::Body;
use kube::{Api, Client, ResourceExt};

use super::output::CHUNK_BYTES;
use super::redact::redact;
use crate::runtime::send_once::unrepeatable;
use crate::{Error, Result};

/// The API server translates version 5, and reports success if its own connection to the kubelet
/// ends with no status. Version 4 passes through, so a status is the container runtime's own.
const PROTOCOL: HeaderValue = HeaderValue::from_static("v4.channel.k8s.io");

pub(super) async fn open(
    client: &Client,
    pod: &Pod,
    container: &str,
    argv: &[String],
) -> Result<AttachedProcess> {
    let pods = Api::<Pod>::namespaced(guarded(client.clone()), &super::namespace(pod));
    let params = AttachParams::default()
        .container(container)
        .max_stdout_buf_size(CHUNK_BYTES)
        .max_stderr_buf_size(CHUNK_BYTES);
    pods.exec(&pod.name_any(), argv, &params).await.map_err(|error| classify(error, argv))
}

/// Sends the upgrade once. The runtime starts the command as it accepts, so a gateway's 503 or
/// 504, which kube would answer with a repeat, can come after the start.
fn guarded(client: Client) -> Client {
    let send = move |request: http::Request<Body>| {
        let client = client.clone();
        async move {
            let (mut head, body) = request.into_parts();
            head.headers.insert(SEC_WEBSOCKET_PROTOCOL, PROTOCOL);
            let body = unrepeatable(body).await.map_err(|why| kube::Error::Service(why.into()))?;
            client.send(http::Request::from_parts(head, body)).await
        }
    };
    Client::new(tower::service_fn(send), "")
}

fn classify(error: kube::Error, argv: &[String]) -> Error {
    let class = match &error {
        kube::Error::Api(status) => match status.code {
            401 | 404 | 408 | 409 | 429 => Error::retryable,
            400..499 => Error::terminal,
            _ if never_reached_runtime(&status.message) => Error::retryable,
            _ => Error::unknown,
        },
        kube::Error::BuildRequest(_) => Error::terminal,
        kube::Error::Auth(_) => Error::retryable,
        error if never_connected(error) => Error::retryable,
        _ => Error::unknown,
    };
    class(redact(&Error::from(error).to_string(), argv)).context("exec")
}

/// The API server and the kubelet give these the same 500 as a reply that they lost.
fn never_reached_runtime(message: &str) -> bool {
    ["error dialing backend", "container not found"].iter().any(|start| message.starts_with(start))
}

fn never_connected(error: &(dyn StdError + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref())
        .any(hyper_util::client::legacy::Error::is_connect)
}
