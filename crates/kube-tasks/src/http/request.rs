use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method};
use k8s_openapi::api::core::v1::Pod;
use kube_tasks_core::text::cut;
use serde::Serialize;

use super::direct::pod_address;
use super::headers::Headers;
use super::response::Listener;
use super::settings::{DEFAULT_MAX_RESPONSE_BYTES, DEFAULT_TIMEOUT, Route, Settings};
use super::url::{self, Origin, PathAndQuery};
use super::{Error, Port, Response, UrlHttp};

/// One request to one pod or URL. An unusable part is reported by [`send`](Self::send).
///
/// ```
/// use std::time::Duration;
///
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::http::{Error, PodHttp};
///
/// async fn clean_up(http: &PodHttp, pod: &Pod, table: &str) -> Result<String, Error> {
///     let request = http.post(pod, "/cleanup").segment(table).query("threads", 2);
///     request.timeout(Duration::from_secs(3600)).send().await?.error_for_status()?.text()
/// }
/// ```
#[must_use = "a request does nothing until it is sent"]
pub struct Request<'a> {
    target: Target<'a>,
    pub(super) method: Method,
    pub(super) url: PathAndQuery,
    pub(super) headers: Headers,
    pub(super) body: Bytes,
    is_json: bool,
    pub(super) timeout: Duration,
    pub(super) max_response_bytes: usize,
    pub(super) awaits_end: bool,
    error: Option<Error>,
}

enum Target<'a> {
    Pod { settings: &'a Settings, pod: &'a Pod, port: Port },
    Url { client: &'a UrlHttp, origin: Result<Origin, Error> },
}

impl<'a> Request<'a> {
    pub(super) fn to_pod(settings: &'a Settings, method: Method, pod: &'a Pod, path: &str) -> Self {
        let mut url = PathAndQuery::default();
        let error = url.push_path(path).err();
        let target = Target::Pod { settings, pod, port: settings.port.clone() };
        Self { timeout: settings.timeout, error, ..Self::new(target, method, url) }
    }

    pub(super) fn to_url(client: &'a UrlHttp, method: Method, url: &str) -> Self {
        let (origin, url) = match url::split(url) {
            Ok((origin, url)) => (Ok(origin), url),
            Err(error) => (Err(error), PathAndQuery::default()),
        };
        Self::new(Target::Url { client, origin }, method, url)
    }

    fn new(target: Target<'a>, method: Method, url: PathAndQuery) -> Self {
        Self {
            target,
            method,
            url,
            headers: Headers::default(),
            body: Bytes::new(),
            is_json: false,
            timeout: DEFAULT_TIMEOUT,
            max_response_bytes: DEFAULT_MAX_RESPONSE_BYTES,
            awaits_end: true,
            error: None,
        }
    }

    /// Appends one segment to the path, encoding even a `/`. Empty, `.` and `..` are errors.
    pub fn segment(mut self, segment: impl fmt::Display) -> Self {
        self.error = self.error.or(self.url.push_segment(&segment.to_string()).err());
        self
    }

    /// Appends `key=value` to the query, both encoded.
    pub fn query(mut self, key: impl AsRef<str>, value: impl fmt::Display) -> Self {
        self.url.push_query(key.as_ref(), &value.to_string());
        self
    }

    /// Adds a header, in place of any of the client's with that name.
    pub fn header(mut self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        self.error = self.error.or(self.headers.append(name.as_ref(), value.as_ref()).err());
        self
    }

    /// Sends `Authorization: Bearer <token>`, with the token trimmed of whitespace.
    pub fn bearer_token(mut self, token: impl AsRef<str>) -> Self {
        self.error = self.error.or(self.headers.set_bearer(token.as_ref()).err());
        self
    }

    /// Sends `body` as JSON, with `Content-Type: application/json` unless a header says otherwise.
    pub fn json(mut self, body: &(impl Serialize + ?Sized)) -> Self {
        match serde_json::to_vec(body) {
            Ok(json) => {
                self.body = json.into();
                self.is_json = true;
            }
            Err(error) => {
                self.error.get_or_insert(Error::invalid(format!("the body is not JSON: {error}")));
            }
        }
        self
    }

    /// Sends `body` as it is.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into().into();
        self.is_json = false;
        self
    }

    /// Overrides the client's [port](super::PodHttpBuilder::port). With a URL, it is an error.
    pub fn port(mut self, port: impl Into<Port>) -> Self {
        match &mut self.target {
            Target::Pod { port: current, .. } => *current = port.into(),
            Target::Url { .. } => {
                self.error.get_or_insert(Error::invalid("the port belongs in the URL"));
            }
        }
        self
    }

    /// Overrides the client's [timeout](super::PodHttpBuilder::timeout).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Limits how much of the answer's body is kept. The default is 1 MiB. The rest is read and
    /// dropped, so the limit never ends a request. An answer that is not 2xx is always allowed
    /// 16 KiB, for its explanation.
    pub fn max_response_bytes(self, limit: usize) -> Self {
        Self { max_response_bytes: limit, ..self }
    }

    /// Hangs up at the size limit. Only for a request whose status is the whole answer.
    pub(crate) fn status_only(self) -> Self {
        Self { awaits_end: false, ..self }
    }

    /// Sends the request once, and reads the answer to its end.
    ///
    /// Any status is `Ok` here: follow with [`Response::error_for_status`]. Neither a timeout nor
    /// dropping the future stops what the pod has begun.
    ///
    /// # Errors
    ///
    /// If the request is unusable, or the pod's answer did not come in full and in time.
    pub async fn send(self) -> Result<Response, Error> {
        self.send_streaming(|_| {}).await
    }

    /// Like [`send`](Self::send), and shows `listener` each piece of the body as it arrives. That
    /// includes what is over the size limit, and what comes before a connection breaks.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube_tasks::{Attempt, Result, http::PodHttp};
    ///
    /// async fn repair(http: &PodHttp, pod: &Pod, attempt: &Attempt) -> Result<()> {
    ///     // The engine ends the call, once the attempt's deadline and the grace have passed.
    ///     let request = http.post(pod, "/repair").timeout(std::time::Duration::MAX);
    ///     request.send_streaming(|progress| attempt.stdout(progress)).await?.error_for_status()?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// As for `send`.
    pub async fn send_streaming(
        mut self,
        mut listener: impl FnMut(&[u8]) + Send,
    ) -> Result<Response, Error> {
        self.try_send(&mut listener).await.map_err(|error| error.context(&self.label()))
    }

    /// Sends nothing, and returns the error of a request that could never be sent: one with a bad
    /// path or header, or to a port that its pod does not have. That serves
    /// [`PodExecutor::validate`](crate::PodExecutor::validate).
    pub fn validate(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        match &self.target {
            Target::Pod { pod, port, .. } => port.resolve(pod).map(drop),
            Target::Url { origin, .. } => origin.as_ref().map(drop).map_err(Error::clone),
        }
    }

    async fn try_send(&mut self, listener: Listener<'_>) -> Result<Response, Error> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        if self.method == Method::CONNECT {
            return Err(Error::invalid("CONNECT is not supported"));
        }
        match &self.target {
            Target::Pod { settings, pod, port } => {
                self.headers.inherit(&settings.headers)?;
                match &settings.route {
                    Route::Direct(direct) => {
                        direct.send(self, &pod_address(pod, port)?, listener).await
                    }
                    Route::Proxy(proxy) => proxy.send(self, pod, port, listener).await,
                }
            }
            Target::Url { client, origin } => {
                let origin = origin.as_ref().map_err(Error::clone)?;
                client.route(origin)?.send(self, &origin.address, listener).await
            }
        }
    }

    /// What goes on the wire, with the path appended to `base`.
    pub(super) fn to_http(&self, base: &str) -> Result<http::Request<Bytes>, Error> {
        let mut headers = self.headers.map().clone();
        let too_many = |_| Error::invalid("too many headers");
        if self.is_json && !headers.contains_key(CONTENT_TYPE) {
            let json = HeaderValue::from_static("application/json");
            headers.try_insert(CONTENT_TYPE, json).map_err(too_many)?;
        }
        // hyper leaves out a length of zero, and some servers answer that with 411.
        if matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.try_insert(CONTENT_LENGTH, self.body.len().into()).map_err(too_many)?;
        }

        let mut request = http::Request::new(self.body.clone());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.url.under(base)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    pub(super) fn is_to_pod(&self) -> bool {
        matches!(self.target, Target::Pod { .. })
    }

    /// Names the request in errors. The query is left out, since it may hold a secret.
    pub(super) fn label(&self) -> String {
        let (method, path) = (&self.method, cut(self.url.path(), 256));
        match &self.target {
            Target::Pod { pod, .. } => {
                let pod = pod.metadata.name.as_deref().unwrap_or("(unnamed)");
                format!("{method} {path} on pod {pod}")
            }
            Target::Url { origin: Ok(origin), .. } => {
                format!("{method} {}{path}", cut(&origin.base(), 256))
            }
            Target::Url { origin: Err(_), .. } => method.to_string(),
        }
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.label()).finish_non_exhaustive()
    }
}
