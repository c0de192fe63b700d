//! The `http` step. It has no host, so it reaches only the pod that it is given.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube_tasks::http::{ErrorKind, Method, PodHttp, Response, Tls};
use kube_tasks::{Attempt, Error, Outcome, PodExecutor, Result, async_trait};
use percent_encoding::percent_decode_str;

use super::crd::{HttpAction, HttpMethod, Scheme};
use super::secrets::SecretValue;

/// Not `Idempotency-Key`, which tells some proxies that they may send a request twice.
const KEY_HEADER: &str = "kube-tasks-attempt";

/// What comes before the `?`, and the decoded names and values after it.
pub fn split_query(url: &str) -> (&str, Vec<(String, String)>) {
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let decode =
        |it: &str| percent_decode_str(&it.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    (start, pairs.map(|(name, value)| (decode(name), decode(value))).collect())
}

pub struct HttpCall {
    client: PodHttp,
    action: HttpAction,
    /// Those of `headersFrom`, in its order.
    secrets: Vec<SecretValue>,
    quiet: bool,
}

impl HttpCall {
    pub fn new(
        action: HttpAction,
        secrets: Vec<SecretValue>,
        proxy: Option<&kube::Client>,
    ) -> Result<Self> {
        let mut client = PodHttp::builder().port(action.port.clone());
        if action.scheme == Some(Scheme::Https) {
            client = client.tls(Tls::insecure());
        }
        if let Some(proxy) = proxy {
            client = client.via_api_server(proxy.clone());
        }
        for (name, value) in action.headers.iter().flatten() {
            client = client.header(name, value);
        }
        // What the client refuses is then known before any pod is touched.
        let trial = action
            .headers_from
            .iter()
            .flatten()
            .fold(client.clone(), |it, (name, _)| it.header(name, ""));
        trial.build().map_err(|error| Error::terminal(error).context("http.headersFrom"))?;
        let client = client.build().map_err(|error| Error::terminal(error).context("http"))?;
        Ok(Self { client, action, secrets, quiet: false })
    }

    /// Keeps the response's body out of the task's output and out of errors.
    pub fn discard_output(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// The headers of `headersFrom`, as their Secrets have them now.
    pub async fn secret_headers(&self) -> Result<Vec<(&str, String)>> {
        let mut headers = Vec::new();
        for ((name, header), secret) in self.action.headers_from.iter().flatten().zip(&self.secrets)
        {
            let (scheme, value) =
                (header.scheme.as_deref().unwrap_or_default(), secret.read().await?);
            // A token that was made from a file often ends in a newline.
            let value = format!("{} {}", scheme.trim(), String::from_utf8_lossy(&value).trim());
            headers.push((name.as_str(), value.trim().to_owned()));
        }
        Ok(headers)
    }

    /// With an attempt, it names that to the pod and keeps the answer as its output.
    pub async fn send(
        &self,
        pod: &Pod,
        secret_headers: &[(&str, String)],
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
        let mut request = self.client.request(method, pod, path);
        for (name, value) in inline.into_iter().chain(query.clone().into_iter().flatten()) {
            request = request.query(name, value);
        }
        for (name, value) in secret_headers {
            request = request.header(name, value);
        }
        if let Some(attempt) = attempt {
            request = request.header(KEY_HEADER, attempt.key());
        }
        if let Some(body) = body {
            request = request.body(body.as_bytes());
        }
        let output = attempt.filter(|_| !self.quiet);
        let keep = |piece: &[u8]| output.iter().for_each(|attempt| attempt.stdout(piece));
        request.timeout(timeout).send_streaming(keep).await.map_err(|error| match error.kind() {
            ErrorKind::NoPort => Error::terminal(error),
            _ if error.may_have_arrived() => error.into(),
            _ => Error::before_effect(error),
        })
    }
}

#[async_trait]
impl PodExecutor for HttpCall {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        // Hanging up at the deadline would lose the answer and stop nothing. The engine drops this
        // call after the grace.
        let response =
            self.send(pod, &self.secret_headers().await?, Some(attempt), Duration::MAX).await?;
        // An error goes into the ledger and into events, and its body may echo a secret.
        let response =
            if self.quiet || !self.secrets.is_empty() { response.without_body() } else { response };
        response.error_for_status()?;
        Ok(Outcome::Succeeded)
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        let (path, _) = split_query(self.action.path.as_deref().unwrap_or("/"));
        self.client.request(Method::GET, pod, path).validate().map_err(Error::terminal)
    }
}
