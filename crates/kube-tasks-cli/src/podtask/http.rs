//! The `http` step. It has no host, so it reaches only the pod that it is given.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::executors::Secrets;
use kube_tasks::http::{ErrorKind, Method, PodHttp, PodHttpBuilder, Response};
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, async_trait};
use percent_encoding::percent_decode_str;

use super::crd::{HttpAction, HttpMethod};
use super::secrets::{Values, Vault};
use super::tls;

/// Not `Idempotency-Key`, which tells some proxies that they may send a request twice.
const KEY_HEADER: &str = "kube-tasks-attempt";

/// The statuses which say that the question has not reached whoever knows the answer.
const NO_ANSWER: [u16; 7] = [401, 403, 407, 408, 500, 502, 504];

/// What comes before the `?`, and the decoded names and values after it.
pub fn split_query(url: &str) -> (&str, Vec<(String, String)>) {
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let decode =
        |it: &str| percent_decode_str(&it.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    (start, pairs.map(|(name, value)| (decode(name), decode(value))).collect())
}

pub struct HttpCall {
    /// Without TLS, which may differ from pod to pod.
    builder: PodHttpBuilder,
    plain: PodHttp,
    action: HttpAction,
    vault: Vault,
    quiet: bool,
}

/// What a call has read from Secrets.
pub struct Resolved {
    values: Values,
    to_blank: Secrets,
}

impl HttpCall {
    pub fn new(action: HttpAction, vault: Vault, proxy: Option<&kube::Client>) -> Result<Self> {
        let mut builder = PodHttp::builder().port(action.port.clone());
        if let Some(proxy) = proxy {
            builder = builder.via_api_server(proxy.clone());
        }
        for (name, value) in action.headers.iter().flatten() {
            builder = builder.header(name, value);
        }
        // What the client refuses is then known before any pod is touched.
        let names = action.headers_from.iter().flatten().map(|(name, _)| name);
        let trial = names.fold(builder.clone(), |it, name| it.header(name, ""));
        let plain =
            builder.clone().build().map_err(|error| Error::terminal(error).context("http"))?;
        trial.build().map_err(|error| Error::terminal(error).context("http.headersFrom"))?;
        Ok(Self { builder, plain, action, vault, quiet: false })
    }

    /// Keeps the response's body out of the task's output and out of errors.
    pub fn discard_output(self) -> Self {
        Self { quiet: true, ..self }
    }

    pub async fn resolve(&self) -> Result<Resolved> {
        let values = self.vault.read(&self.action.secrets()).await?;
        Ok(Resolved { to_blank: self.vault.to_blank(&values).await?, values })
    }

    pub fn client(&self, pod: &Pod, values: &Values) -> Result<PodHttp> {
        let Some(tls) = tls::for_pod(&self.action, values, pod)? else {
            return Ok(self.plain.clone());
        };
        self.builder.clone().tls(tls).build().map_err(|it| Error::terminal(it).context("http.tls"))
    }

    /// With an attempt, it names that to the pod and keeps the answer as its output.
    pub async fn send(
        &self,
        pod: &Pod,
        resolved: &Resolved,
        attempt: Option<&Attempt>,
        timeout: Duration,
    ) -> Result<()> {
        let response = self.exchange(pod, resolved, attempt, timeout).await?;
        Ok(response.error_for_status().map(drop)?)
    }

    /// Whether the pod says yes. Servers say no in many ways, as with 503, 429 or 307.
    pub async fn ask(&self, pod: &Pod, timeout: Duration) -> Result<bool> {
        let response = self.exchange(pod, &self.resolve().await?, None, timeout).await?;
        if NO_ANSWER.contains(&response.status().as_u16()) {
            return Ok(response.error_for_status().map(|_| false)?);
        }
        Ok(response.status().is_success())
    }

    async fn exchange(
        &self,
        pod: &Pod,
        Resolved { values, to_blank }: &Resolved,
        attempt: Option<&Attempt>,
        timeout: Duration,
    ) -> Result<Response> {
        let HttpAction { method, path, query, body, .. } = &self.action;
        let method = match method.unwrap_or(HttpMethod::Get) {
            HttpMethod::Get => Method::GET,
            HttpMethod::Post => Method::POST,
            HttpMethod::Put => Method::PUT,
            HttpMethod::Patch => Method::PATCH,
            HttpMethod::Delete => Method::DELETE,
        };
        let (path, inline) = split_query(path.as_deref().unwrap_or("/"));
        let client = self.client(pod, values)?;
        let mut request = client.request(method, pod, path);
        for (name, value) in inline.into_iter().chain(query.clone().into_iter().flatten()) {
            request = request.query(name, value);
        }
        for (name, header) in self.action.headers_from.iter().flatten() {
            let scheme = header.scheme.as_deref().unwrap_or_default().trim();
            // A token that was made from a file often ends in a newline.
            let value = String::from_utf8_lossy(values.get(&header.value)?);
            request = request.header(name, format!("{scheme} {}", value.trim()).trim());
        }
        if let Some(attempt) = attempt {
            request = request.header(KEY_HEADER, attempt.key());
        }
        if let Some(body) = body {
            request = request.body(body.as_bytes());
        }
        let output = attempt.filter(|_| !self.quiet).map(|attempt| attempt.blanking(to_blank));
        let keep = |piece: &[u8]| output.iter().for_each(|attempt| attempt.stdout(piece));
        let sent = request.timeout(timeout).send_streaming(keep).await;
        let response = sent.map_err(|error| match error.kind() {
            ErrorKind::NoPort => Error::terminal(error),
            // What passes for the API server's answer may be the pod's.
            ErrorKind::Proxy if error.may_have_arrived() && self.quiet => {
                Error::unknown("the API server's proxy answered with an error")
            }
            ErrorKind::Proxy if error.may_have_arrived() => {
                Error::unknown(to_blank.blank(&error.to_string()))
            }
            _ if error.may_have_arrived() => error.into(),
            _ => tls::with_cure(Error::before_effect(error)),
        })?;
        Ok(if self.quiet { response.without_body() } else { response.blanked(to_blank) })
    }
}

#[async_trait]
impl PodExecutor for HttpCall {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        // Hanging up at the deadline would lose the answer and stop nothing. The engine drops this
        // call after the grace.
        self.send(pod, &self.resolve().await?, Some(attempt), Duration::MAX).await?;
        Ok(Outcome::Succeeded)
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        let (path, _) = split_query(self.action.path.as_deref().unwrap_or("/"));
        self.plain.request(Method::GET, pod, path).validate().map_err(Error::terminal)
    }
}
