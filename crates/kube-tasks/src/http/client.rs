use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::api::core::v1::Pod;

use super::{PodHttpBuilder, Port, Request, direct::Direct, headers::Headers, proxy::Proxy};

/// An HTTP client for any number of pods. Clones are cheap, and share their connections.
///
/// The [module](super) has an example.
#[derive(Clone)]
pub struct PodHttp(pub(super) Arc<Settings>);

pub(super) struct Settings {
    pub(super) route: Route,
    pub(super) port: Port,
    pub(super) timeout: Duration,
    pub(super) max_response_bytes: usize,
    pub(super) headers: Headers,
}

pub(super) enum Route {
    Direct(Direct),
    Proxy(Proxy),
}

impl PodHttp {
    /// Starts with plain HTTP to the pod's IP.
    pub fn builder() -> PodHttpBuilder {
        PodHttpBuilder::new()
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
