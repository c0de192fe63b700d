//! Keeps kube from repeating a request, and tells whether a failed one was sent at all.

use std::convert::Infallible;
use std::future::ready;

use kube::client::Body;

/// A body that kube's retry layer cannot copy, and so cannot send again.
///
/// kube repeats any request that gets 429, 503 or 504, whoever gave that answer, unless its body
/// is a stream. kube makes stream bodies only for responses, so this takes the response of a
/// client that answers from memory. Should a later kube learn to copy it, this fails rather than
/// risk a repeat.
pub(crate) async fn unrepeatable(body: Body) -> Result<Body, &'static str> {
    let echo = tower::service_fn(|request: http::Request<Body>| {
        ready(Ok::<_, Infallible>(http::Response::new(request.into_body())))
    });
    let echoed = kube::Client::new(echo, "").send(http::Request::new(body)).await;
    let body = echoed.ok().map(http::Response::into_body).filter(|body| body.try_clone().is_none());
    body.ok_or("cannot keep kube from repeating the request")
}

#[cfg(any(feature = "exec", feature = "http"))]
pub(crate) fn never_connected(error: &kube::Error) -> bool {
    use hyper_util::client::legacy;
    crate::error::chain(error)
        .any(|cause| cause.downcast_ref().is_some_and(legacy::Error::is_connect))
}
