//! Kubernetes events, sent beside the work so that they never hold it up.

mod recorder;

use k8s_openapi::api::core::v1::ObjectReference;
use kube_tasks_core::event::Notice;
use tokio::sync::mpsc;

use self::recorder::Recorder;
use crate::Environment;
use crate::runtime::timeout;

/// Room for the events of a few thousand tasks that arrive at once.
const BACKLOG: usize = 8192;

#[derive(Clone)]
pub(crate) struct Events(mpsc::Sender<(ObjectReference, Notice)>);

/// The future publishes, until every `Events` is dropped.
pub(crate) fn channel(environment: &Environment) -> (Events, impl Future<Output = ()> + use<>) {
    let (sender, mut backlog) = mpsc::channel::<(ObjectReference, Notice)>(BACKLOG);
    let mut recorder = Recorder::new(environment);
    let publisher = async move {
        while let Some((regarding, notice)) = backlog.recv().await {
            if let Err(error) = timeout::api(recorder.record(regarding, &notice)).await {
                tracing::warn!(%error, notice.reason, "cannot publish an event");
            }
        }
    };
    (Events(sender), publisher)
}

impl Events {
    /// Logs the notice and queues it as an event, unless the backlog is full.
    pub fn publish(&self, regarding: ObjectReference, notice: Notice) {
        let Notice { reason, message, .. } = &notice;
        if notice.warning {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let _ = self.0.try_send((regarding, notice));
    }
}
