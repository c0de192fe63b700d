//! Kubernetes events, sent beside the work so that they never hold it up.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::runtime::events::{Event, EventType, Recorder};
use kube_tasks_core::claim::TaskId;
use kube_tasks_core::planner::Notice;
use tokio::sync::mpsc;

use crate::{contain, text};

const BACKLOG: usize = 1024;
/// The API server's limit on an event's note.
const NOTE_BYTES: usize = 1024;

pub(super) struct Events(mpsc::Sender<(Event, ObjectReference)>);

pub(super) fn channel(
    client: Client,
    controller: &str,
) -> (Events, impl Future<Output = ()> + use<>) {
    let (sender, mut backlog) = mpsc::channel::<(Event, ObjectReference)>(BACKLOG);
    let recorder = Recorder::new(client, controller.into());
    let publisher = async move {
        while let Some((event, task)) = backlog.recv().await {
            if let Err(error) = contain::api(recorder.publish(&event, &task)).await {
                tracing::warn!(%error, event.reason, "cannot publish an event");
            }
        }
    };
    (Events(sender), publisher)
}

impl Events {
    /// Logs the notice and queues it as an event, unless the backlog is full.
    pub fn publish(&self, task: &TaskId, notice: Notice) {
        let Notice { warning, reason, message, pod } = notice;
        if warning {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let reference = |api_version: &str, kind: &str, name: &str| ObjectReference {
            api_version: Some(api_version.to_owned()),
            kind: Some(kind.to_owned()),
            namespace: Some(task.namespace.clone()),
            name: Some(name.to_owned()),
            ..ObjectReference::default()
        };
        let event = Event {
            type_: if warning { EventType::Warning } else { EventType::Normal },
            reason,
            note: Some(text::cut(&message, NOTE_BYTES)),
            action: "Run".to_owned(),
            // Also keeps the recorder from merging the events of different pods.
            secondary: pod.map(|pod| reference("v1", "Pod", &pod)),
        };
        let uid = Some(task.uid.clone());
        let task = ObjectReference { uid, ..reference(&task.api_version, &task.kind, &task.name) };
        let _ = self.0.try_send((event, task));
    }
}
