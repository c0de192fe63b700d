//! What stands between the controllers and the client that the application gave us.

use std::sync::Arc;

use http::Method;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use tower::BoxError;

use crate::runtime::Health;
use crate::runtime::leader_deadline::LeaderDeadline;

/// Tells `health` of every sign of life on a watch. The watcher itself shows neither bookmarks nor
/// reconnections, so to it a quiet watch looks like a dead one.
pub(super) fn monitored(client: Client, health: Health) -> Client {
    wrap(client, move |client, request| {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let heartbeat = is_watch.then(|| health.tracked(request.uri().path())).flatten();
        async move {
            let response = client.send(request).await?;
            let heartbeat = heartbeat.filter(|_| response.status().is_success());
            let beat = move || {
                if let Some(heartbeat) = &heartbeat {
                    heartbeat.beat();
                }
            };
            beat();
            Ok(response.map(|body| {
                body.map_frame(move |frame| {
                    beat();
                    frame
                })
            }))
        }
    })
}

/// Names `manager` in each write that names none. A request to a pod itself is left as it is.
pub(super) fn managed(client: Client, manager: &str) -> Client {
    let parameter = format!("fieldManager={}", crate::names::label_value(manager));
    wrap(client, move |client, mut request| {
        let (uri, method) = (request.uri(), request.method());
        let subresource =
            uri.path().split_once("/namespaces/").map(|(_, rest)| rest.split('/').nth(3));
        let query = uri.query().unwrap_or_default();
        if [Method::POST, Method::PUT, Method::PATCH].contains(method)
            && matches!(subresource, Some(None | Some("status")))
            && !query.contains("fieldManager=")
            && let Ok(uri) = format!("{}?{query}&{parameter}", uri.path()).parse()
        {
            *request.uri_mut() = uri;
        }
        async move { Ok(client.send(request).await?) }
    })
}

/// Sends nothing once `deadline` has passed, even if the process was frozen until now.
pub(super) fn fenced(client: Client, deadline: Arc<LeaderDeadline>) -> Client {
    wrap(client, move |client, request| {
        let deadline = deadline.clone();
        async move {
            if !deadline.holds() {
                return Err("this process is no longer the leader".into());
            }
            Ok(client.send(request).await?)
        }
    })
}

pub(crate) fn wrap<F, B>(
    client: Client,
    send: impl Fn(Client, http::Request<Body>) -> F + Send + 'static,
) -> Client
where
    F: Future<Output = Result<http::Response<B>, BoxError>> + Send + 'static,
    B: BodyExt<Data = bytes::Bytes, Error = kube::Error> + Send + 'static,
{
    let (namespace, expiry) = (client.default_namespace().to_owned(), *client.valid_until());
    let service = tower::service_fn(move |request| send(client.clone(), request));
    Client::new(service, namespace).with_valid_until(expiry)
}
