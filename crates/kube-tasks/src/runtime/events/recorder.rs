//! Writes events, and counts one that is repeated word for word.
//!
//! kube's recorder also merges events whose text differs, and makes a name that is too long out of
//! a long one.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, Patch};
use kube::runtime::events::Reporter;
use kube::{Api, Client};
use kube_tasks_core::event::Notice;
use kube_tasks_core::time::between;
use serde_json::json;

use crate::{Environment, names, text};

/// The API server's limit on an event's note.
const NOTE_BYTES: usize = 1024;
/// A repeat after this long is a new event, as in client-go.
const SERIES_GAP: Duration = Duration::from_mins(6);

pub(super) struct Recorder {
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
    pub fn new(environment: &Environment) -> Self {
        let (client, reporter) = (environment.client().clone(), environment.name.as_str().into());
        Self { client, reporter, recent: HashMap::new() }
    }

    pub async fn record(
        &mut self,
        regarding: ObjectReference,
        notice: &Notice,
    ) -> kube::Result<()> {
        let now = Timestamp::now();
        self.recent.retain(|_, series| between(series.last, now) < SERIES_GAP);
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);
        let mut event = self.draft(regarding, notice);
        let key = names::digest(json!(event).to_string());

        if let Some(series) = self.recent.get_mut(&key) {
            (series.count, series.last) = (series.count.saturating_add(1), now);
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
        Event {
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(notice.reason.clone()),
            note: Some(text::cut(&notice.message, NOTE_BYTES)),
            action: Some("Run".to_owned()),
            related: notice.pod.clone().map(|pod| ObjectReference {
                api_version: Some("v1".to_owned()),
                kind: Some("Pod".to_owned()),
                namespace: regarding.namespace.clone(),
                name: Some(pod),
                ..ObjectReference::default()
            }),
            regarding: Some(regarding),
            reporting_controller: Some(controller.clone()),
            reporting_instance: Some(instance.as_ref().unwrap_or(controller).clone()),
            ..Event::default()
        }
    }
}
