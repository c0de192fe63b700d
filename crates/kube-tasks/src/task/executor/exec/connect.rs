//! Opens the stream, and tells whether a failure to do so may have started the command.

use std::time::Duration;

use http::header::{HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;

use kube::core::Request;
use kube::{Client, Resource, ResourceExt};
use kube_tasks_core::well_known::DEFAULTED_CONTAINER;

use super::ending::{self, redact};
use super::{Exec, spdy, stream};
use crate::runtime::environment::layers;
use crate::runtime::send_once::{never_connected, unrepeatable};
use crate::runtime::timeout;
use crate::task::output::Stream;
use crate::{Error, Result};

/// The API server translates version 5, and reports success if its own connection to the kubelet
/// ends with no status. Version 4 passes through, so a status is the container runtime's own.
pub(super) const PROTOCOL: HeaderValue = HeaderValue::from_static("v4.channel.k8s.io");
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

pub(super) type Print<'a> = &'a mut (dyn FnMut(Stream, &[u8]) + Send);

/// One program that the runtime is asked to start for `exec`.
pub(super) struct Invocation<'a> {
    pub exec: &'a Exec,
    pub line: Vec<String>,
    pub stdin: &'a [u8],
    pub client: &'a Client,
    pub pod: &'a Pod,
    /// For making the connection.
    pub limit: Duration,
}

impl Invocation<'_> {
    /// The program is not told where its input ends.
    pub async fn over_websocket(&self, print: Print<'_>) -> Result<Option<Status>> {
        let (request, client) = (self.request()?, guarded(self.client));
        let connecting =
            async { client.connect(request).await.map_err(|error| self.classify(error)) };
        Ok(stream::follow(timeout::within(self.limit, connecting).await?, self.stdin, print).await)
    }

    pub async fn over_spdy(&self, print: Print<'_>) -> Result<Option<Status>> {
        let (request, client) = (self.request()?, guarded(self.client));
        let connecting =
            async { spdy::connect(&client, request).await.map_err(|error| self.classify(error)) };
        Ok(spdy::follow(timeout::within(self.limit, connecting).await?, self.stdin, print).await)
    }

    pub fn exit_code(&self, status: Option<Status>) -> Result<i32> {
        ending::exit_code(status, self.line.first().map_or("", String::as_str), &self.exec.argv)
    }

    fn request(&self) -> Result<http::Request<Vec<u8>>> {
        let pod = self.pod;
        if self.exec.argv.first().is_none_or(String::is_empty) {
            return Err(Error::terminal("the command names no program"));
        }
        let pods = Request::new(Pod::url_path(&(), pod.metadata.namespace.as_deref()));
        let params = AttachParams::default()
            .container(choose_container(pod, self.exec.container.as_deref())?)
            .stdin(!self.stdin.is_empty());
        let request = pods.exec(&pod.name_any(), &self.line, &params);
        request.map_err(|error| self.classify(kube::Error::BuildRequest(error)))
    }

    fn classify(&self, error: kube::Error) -> Error {
        classify(error, &self.exec.argv)
    }
}

fn containers(pod: &Pod) -> Vec<&str> {
    let mut names = Vec::new();
    if let Some(spec) = &pod.spec {
        // Sidecars are init containers.
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        names.extend(containers.map(|container| container.name.as_str()));
        names.extend(spec.ephemeral_containers.iter().flatten().map(|debug| debug.name.as_str()));
    }
    names
}

/// What kubectl says when it takes the first of several containers.
pub(super) fn defaulted(exec: &Exec, pod: &Pod) -> Option<String> {
    let is_named = exec.container.is_some() || pod.annotations().contains_key(DEFAULT_CONTAINER);
    let names = containers(pod);
    let first = names.first().filter(|_| !is_named && names.len() > 1)?;
    Some(format!("{DEFAULTED_CONTAINER}{first:?} out of: {}", names.join(", ")))
}

pub(super) fn choose_container<'a>(pod: &'a Pod, wanted: Option<&str>) -> Result<&'a str> {
    let names = containers(pod);
    // kubectl passes over a wrong annotation with a warning, which nobody would read here.
    let Some(wanted) = wanted.or(pod.annotations().get(DEFAULT_CONTAINER).map(String::as_str))
    else {
        return names.first().copied().ok_or_else(|| Error::terminal("the pod has no container"));
    };
    names.iter().copied().find(|&name| name == wanted).ok_or_else(|| {
        Error::terminal(format!("the pod has no container {wanted:?}, only {}", names.join(", ")))
    })
}

/// Sends the upgrade once. The runtime starts the command as it accepts, so a gateway's 503 or
/// 504, which kube would answer with a repeat, can come after the start.
fn guarded(client: &Client) -> Client {
    layers::wrap(client.clone(), |client, request| async move {
        let (mut head, body) = request.into_parts();
        head.headers.insert(SEC_WEBSOCKET_PROTOCOL, PROTOCOL);
        Ok(client.send(http::Request::from_parts(head, unrepeatable(body).await?)).await?)
    })
}

fn classify(error: kube::Error, argv: &[String]) -> Error {
    let class = match &error {
        kube::Error::Api(status) => match status.code {
            401 | 404 | 408 | 409 | 429 => Error::no_effect,
            400..499 => Error::terminal,
            _ if never_reached_runtime(&status.message) => Error::no_effect,
            _ => Error::unknown,
        },
        kube::Error::BuildRequest(_) => Error::terminal,
        kube::Error::Auth(_) => Error::no_effect,
        error if never_connected(error) => Error::no_effect,
        _ => Error::unknown,
    };
    class(redact(&Error::from(error).to_string(), argv)).context("exec")
}

/// The API server and the kubelet give these the same 500 as a reply that they lost.
fn never_reached_runtime(message: &str) -> bool {
    ["error dialing backend", "container not found"].iter().any(|start| message.starts_with(start))
}
