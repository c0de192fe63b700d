//! Kubernetes events, sent beside the work so that they never hold it up.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use kube_tasks_core::planner::Notice;
use tokio::sync::mpsc;

use crate::{Environment, contain, text};

/// Room for the events of a few thousand tasks that arrive at once.
const BACKLOG: usize = 8192;
/// The API server's limit on an event's note.
const NOTE_BYTES: usize = 1024;

#[derive(Clone)]
pub(crate) struct Events(mpsc::Sender<(Event, ObjectReference)>);

/// The future publishes, until every `Events` is dropped.
pub(crate) fn channel(environment: &Environment) -> (Events, impl Future<Output = ()> + use<>) {
    let (sender, mut backlog) = mpsc::channel::<(Event, ObjectReference)>(BACKLOG);
    let recorder = Recorder::new(environment.client().clone(), environment.name.as_str().into());
    let publisher = async move {
        while let Some((event, regarding)) = backlog.recv().await {
            if let Err(error) = contain::api(recorder.publish(&event, &regarding)).await {
                tracing::warn!(%error, event.reason, "cannot publish an event");
            }
        }
    };
    (Events(sender), publisher)
}

impl Events {
    /// Logs the notice and queues it as an event, unless the backlog is full.
    pub fn publish(&self, regarding: ObjectReference, notice: Notice) {
        let Notice { warning, reason, message, pod } = notice;
        if warning {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason,
            note: Some(text::cut(&message, NOTE_BYTES)),
            action: "Run".to_owned(),
            // Also keeps the recorder from merging the events of different pods.
            secondary: pod.map(|pod| ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Pod".to_owned()),
                namespace: regarding.namespace.clone(),
                name: Some(pod),
                ..ObjectReference::default()
            }),
        };
        let _ = self.0.try_send((event, regarding));
    }
}
