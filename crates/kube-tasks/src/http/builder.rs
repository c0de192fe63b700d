use std::{sync::Arc, time::Duration};

use super::{
    Error, PodHttp, Port, Tls,
    client::{Route, Settings},
    direct::Direct,
    headers::Headers,
    proxy::Proxy,
    request::{DEFAULT_MAX_RESPONSE_BYTES, DEFAULT_TIMEOUT},
};

/// The settings of a [`PodHttp`]. Only the port is required.
///
/// ```
/// use std::time::Duration;
///
/// use kube_tasks::http::PodHttp;
///
/// # let token = "token";
/// let http = PodHttp::builder()
///     .port("admin")
///     .bearer_token(token)
///     .timeout(Duration::from_secs(15))
///     .max_response_bytes(64 * 1024)
///     .build()?;
/// # Ok::<(), kube_tasks::http::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct PodHttpBuilder {
    port: Option<Port>,
    tls: Option<Tls>,
    api_server: Option<kube::Client>,
    timeout: Duration,
    max_response_bytes: usize,
    headers: Headers,
    error: Option<Error>,
}

impl PodHttpBuilder {
    pub(super) fn new() -> Self {
        Self {
            port: None,
            tls: None,
            api_server: None,
            timeout: DEFAULT_TIMEOUT,
            max_response_bytes: DEFAULT_MAX_RESPONSE_BYTES,
            headers: Headers::default(),
            error: None,
        }
    }

    /// Sets the port: a number, a name or a [`Port`].
    pub fn port(mut self, port: impl Into<Port>) -> Self {
        self.port = Some(port.into());
        self
    }

    /// Speaks HTTPS instead of HTTP.
    pub fn tls(mut self, tls: Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Goes through the API server's pod proxy, for an operator that cannot reach pod IPs.
    ///
    /// `client` needs the `pods/proxy` permission: `get` for GET, `create` for POST, and so on.
    /// kube's retries do not apply to these requests, however `client` is configured.
    ///
    /// The proxy has limits of its own. These are [`Invalid`](super::ErrorKind::Invalid):
    ///
    /// - Any TLS but [`Tls::insecure`]. The API server makes that connection, and neither
    ///   verifies the pod nor shows your certificate.
    /// - Bearer tokens, `Authorization` and `Impersonate-*`, which it would take as meant for it.
    /// - A `/` within a [segment](super::Request::segment), which it would decode.
    /// - An `Idempotency-Key` on a request without a body, which would let it send that twice.
    ///
    /// And these cannot be prevented:
    ///
    /// - It repeats a GET, HEAD, OPTIONS or TRACE whose reused connection to the pod breaks.
    /// - It finds the pod by name, so it reaches a replacement that has the same name.
    /// - An error that is not a Kubernetes `Status`, such as a load balancer's 502, looks like the
    ///   pod's own answer.
    pub fn via_api_server(mut self, client: kube::Client) -> Self {
        self.api_server = Some(client);
        self
    }

    /// Limits each request, from connecting to the last byte of the answer. The default is 30 s.
    ///
    /// Connecting to a pod's IP gets at most 10 s of it.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Limits how much of each answer's body is kept. The default is 1 MiB. The rest is read and
    /// dropped, so the limit never ends a request.
    ///
    /// An answer that is not 2xx is always allowed 16 KiB, for its explanation.
    pub fn max_response_bytes(mut self, limit: usize) -> Self {
        self.max_response_bytes = limit;
        self
    }

    /// Adds a header to every request that has none of that name.
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.error = self.error.or(self.headers.append(name.as_ref(), value.as_ref()).err());
        self
    }

    /// Sends `Authorization: Bearer <token>`, with the token trimmed of whitespace.
    pub fn bearer_token(mut self, token: impl AsRef<str>) -> Self {
        self.error = self.error.or(self.headers.set_bearer(token.as_ref()).err());
        self
    }

    /// Checks the settings and makes the client. Nothing is connected yet.
    ///
    /// # Errors
    ///
    /// [`Invalid`](super::ErrorKind::Invalid) without a port, for an unusable header, certificate
    /// or key, for TLS without a crypto provider, and for settings that the proxy cannot honour.
    pub fn build(self) -> Result<PodHttp, Error> {
        let Self { port, tls, api_server, timeout, max_response_bytes, headers, error } = self;
        if let Some(error) = error {
            return Err(error);
        }
        let port = port.ok_or_else(|| Error::invalid("no port is set"))?;
        let route = match api_server {
            Some(client) => Route::Proxy(Proxy::new(client, tls.as_ref(), headers.map())?),
            None => Route::Direct(Direct::new(tls.as_ref())?),
        };
        Ok(PodHttp(Arc::new(Settings { route, port, timeout, max_response_bytes, headers })))
    }
}

crate::runtime::debug_fields!(PodHttpBuilder, |it| {
    port: it.port,
    tls: it.tls,
    via_api_server: it.api_server.is_some(),
    timeout: it.timeout,
    headers: it.headers,
});
