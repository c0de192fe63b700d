//! Kubernetes events, sent beside the work so that they never hold it up.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch};
use kube::runtime::events::Reporter;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client};
use kube_tasks_core::event::Notice;
use kube_tasks_core::time::between;
use serde_json::json;
use tokio::sync::mpsc;

use super::timeout;
use crate::{Environment, names, text};

/// Room for the events of a few thousand tasks that arrive at once.
const BACKLOG: usize = 8192;
/// The API server's limit on an event's note.
const NOTE_BYTES: usize = 1024;
/// A repeat after this long is a new event, as in client-go.
const SERIES_GAP: Duration = Duration::from_mins(6);

#[derive(Clone)]
pub(crate) struct Events(mpsc::Sender<(ObjectReference, Notice)>);

/// The future publishes, until every `Events` is dropped.
pub(crate) fn channel(environment: &Environment) -> (Events, impl Future<Output = ()> + use<>) {
    let (sender, mut backlog) = mpsc::channel::<(ObjectReference, Notice)>(BACKLOG);
    let (client, reporter) = (environment.client().clone(), environment.name.as_str().into());
    let mut recorder = Recorder { client, reporter, recent: HashMap::new() };
    let publisher = async move {
        while let Some((regarding, notice)) = backlog.recv().await {
            if let Err(error) = timeout::api(recorder.record(regarding, &notice)).await {
                tracing::warn!(error = error.to_string(), notice.reason, "cannot publish an event");
            }
        }
    };
    (Events(sender), publisher)
}

impl Events {
    /// Logs the notice and queues it as an event, unless the backlog is full.
    pub fn publish(&self, regarding: ObjectReference, mut notice: Notice) {
        notice.message = text::one_line(&notice.message);
        let Notice { reason, message, .. } = &notice;
        if notice.warning {
            tracing::warn!(reason, "{message}");
        } else {
            tracing::info!(reason, "{message}");
        }
        let _ = self.0.try_send((regarding, notice));
    }
}

/// Writes events, and counts one that is repeated word for word. kube's recorder also merges events
/// whose text differs, and makes a name that is too long out of a long one.
struct Recorder {
    client: Client,
    reporter: Reporter,
    /// By a digest of all that the event says.
    recent: HashMap<String, Series>,
}

struct Series {
    name: String,
    count: i32,
    last: Timestamp,
}

impl Recorder {
    async fn record(&mut self, regarding: ObjectReference, notice: &Notice) -> kube::Result<()> {
        let now = Timestamp::now();
        self.recent.retain(|_, series| between(series.last, now) < SERIES_GAP);
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);
        let mut event = self.draft(regarding, notice);
        let key = names::digest(json!(event).to_string());

        if let Some(series) = self.recent.get_mut(&key) {
            series.count = series.count.saturating_add(1);
            series.last = now;
            let patch =
                json!({"series": {"count": series.count, "lastObservedTime": MicroTime(now)}});
            match api.patch(&series.name, &Default::default(), &Patch::Merge(patch)).await {
                // It has expired, or was deleted.
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                patched => return patched.map(drop),
            }
        }
        let subject =
            event.regarding.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default();
        let name = format!("{}.{:x}", names::object(subject), now.as_nanosecond());
        event.metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        event.event_time = Some(MicroTime(now));
        api.create(&Default::default(), &event).await?;
        self.recent.insert(key, Series { name, count: 1, last: now });
        Ok(())
    }

    /// The event without its name and time.
    fn draft(&self, regarding: ObjectReference, notice: &Notice) -> Event {
        let Reporter { controller, instance } = &self.reporter;
        let namespace = regarding.namespace.as_deref().unwrap_or_default();
        let pod = |name| ObjectRef::<Pod>::new(name).within(namespace);
        Event {
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(notice.reason.clone()),
            note: Some(text::cut(&notice.message, NOTE_BYTES)),
            action: Some("Run".to_owned()),
            related: notice.pod.as_deref().map(|name| pod(name).into()),
            regarding: Some(regarding),
            reporting_controller: Some(controller.clone()),
            reporting_instance: Some(instance.as_ref().unwrap_or(controller).clone()),
            ..Event::default()
        }
    }
}
