//! Has a kube `Controller` reconcile single objects, on kube's stable API.
//!
//! That API takes no stream of triggers, only watches. So the stream is served as a watch, by a
//! client that never leaves the process.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::Controller;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::Mutex;

use super::object::Object;

pub(crate) fn on<K, O>(
    controller: Controller<K>,
    changes: impl Stream<Item = ObjectRef<O>> + Send + 'static,
) -> Controller<K>
where
    K: Object + Resource<DynamicType = ()> + Send + Sync + 'static,
    O: Resource<DynamicType = ()> + 'static,
{
    // kube renews its watches, and each goes on where the last one stopped.
    let changes = Arc::new(Mutex::new(changes.boxed()));
    let serve = move |request: http::Request<kube::client::Body>| {
        let lines = if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            let events = stream::unfold(changes.clone(), async |changes| {
                let ObjectRef { name, namespace, .. } = changes.lock().await.next().await?;
                let metadata =
                    json!({"name": name, "namespace": namespace, "resourceVersion": "1"});
                Some((json!({"type": "MODIFIED", "object": {"metadata": metadata}}), changes))
            });
            events.chain(stream::pending()).boxed()
        } else {
            stream::iter([json!({"metadata": {"resourceVersion": "1"}, "items": []})]).boxed()
        };
        let frames =
            lines.map(|line| Ok::<_, Infallible>(Frame::data(Bytes::from(format!("{line}\n")))));
        std::future::ready(Ok::<_, Infallible>(http::Response::new(StreamBody::new(frames))))
    };
    let carriers = Api::<ConfigMap>::all(Client::new(tower::service_fn(serve), "default"));
    controller.watches(carriers, Default::default(), |carrier| {
        Some(ObjectRef::new(&carrier.name_any()).within(&carrier.namespace()?))
    })
}
