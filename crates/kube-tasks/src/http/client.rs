use std::sync::Arc;
use std::time::Duration;

use http::Method;
use k8s_openapi::api::core::v1::Pod;

use super::direct::Direct;
use super::headers::Headers;
use super::proxy::Proxy;
use super::settings::{DEFAULT_TIMEOUT, Route, Settings};
use super::{Error, Port, Request, Tls};

/// An HTTP client for any number of pods. Clones are cheap, and share their connections.
///
/// The [module](super) has an example.
#[derive(Clone)]
pub struct PodHttp(pub(super) Arc<Settings>);

impl PodHttp {
    /// Plain HTTP to this port of each pod, by its number or its name.
    pub fn new(port: impl Into<Port>) -> Self {
        Self(Arc::new(Settings {
            route: Route::Direct(Direct::plain()),
            port: port.into(),
            timeout: DEFAULT_TIMEOUT,
            headers: Headers::default(),
        }))
    }

    /// For TLS, headers or other limits. It starts with plain HTTP to the pod's IP.
    pub fn builder() -> PodHttpBuilder {
        PodHttpBuilder {
            port: None,
            tls: None,
            api_server: None,
            timeout: DEFAULT_TIMEOUT,
            headers: Headers::default(),
            error: None,
        }
    }

    /// Prepares a GET. See [`request`](Self::request) for `path`.
    pub fn get<'a>(&'a self, pod: &'a Pod, path: impl AsRef<str>) -> Request<'a> {
        self.request(Method::GET, pod, path)
    }

    /// Prepares a POST. See [`request`](Self::request) for `path`.
    pub fn post<'a>(&'a self, pod: &'a Pod, path: impl AsRef<str>) -> Request<'a> {
        self.request(Method::POST, pod, path)
    }

    /// Prepares a PUT. See [`request`](Self::request) for `path`.
    pub fn put<'a>(&'a self, pod: &'a Pod, path: impl AsRef<str>) -> Request<'a> {
        self.request(Method::PUT, pod, path)
    }

    /// Prepares a DELETE. See [`request`](Self::request) for `path`.
    pub fn delete<'a>(&'a self, pod: &'a Pod, path: impl AsRef<str>) -> Request<'a> {
        self.request(Method::DELETE, pod, path)
    }

    /// Prepares a request with any method but CONNECT.
    ///
    /// `path` is plain text, with or without its leading slash. Only `/` is special: `?`, `#` and
    /// `%` are encoded like the rest, so give a query to [`Request::query`]. An empty, `.` or `..`
    /// segment is an error. Append a value from a user with [`Request::segment`].
    pub fn request<'a>(
        &'a self,
        method: Method,
        pod: &'a Pod,
        path: impl AsRef<str>,
    ) -> Request<'a> {
        Request::to_pod(&self.0, method, pod, path.as_ref())
    }
}

crate::runtime::debug_fields!(PodHttp, |it| {
    port: it.0.port,
    via_api_server: matches!(it.0.route, Route::Proxy(_)),
    timeout: it.0.timeout,
    headers: it.0.headers,
});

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
    headers: Headers,
    error: Option<Error>,
}

impl PodHttpBuilder {
    /// Sets the port: a number, a name or a [`Port`].
    pub fn port(self, port: impl Into<Port>) -> Self {
        Self { port: Some(port.into()), ..self }
    }

    /// Speaks HTTPS instead of HTTP.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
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
    pub fn via_api_server(self, client: kube::Client) -> Self {
        Self { api_server: Some(client), ..self }
    }

    /// Limits each request, from connecting to the last byte of the answer. The default is 30 s.
    ///
    /// Connecting to a pod's IP gets at most 10 s of it.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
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
        let Self { port, tls, api_server, timeout, headers, error } = self;
        if let Some(error) = error {
            return Err(error);
        }
        let port = port.ok_or_else(|| Error::invalid("no port is set"))?;
        let route = match api_server {
            Some(client) => Route::Proxy(Proxy::new(client, tls.as_ref(), headers.map())?),
            None => Route::Direct(Direct::new(tls.as_ref())?),
        };
        Ok(PodHttp(Arc::new(Settings { route, port, timeout, headers })))
    }
}

crate::runtime::debug_fields!(PodHttpBuilder, |it| {
    port: it.port,
    tls: it.tls,
    via_api_server: it.api_server.is_some(),
    timeout: it.timeout,
    headers: it.headers,
});
