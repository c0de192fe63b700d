//! Keeps one worker for each object of a kind.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::{ControllerError, Environment};

/// A worker's channel holds its object's latest state, and closes when the object is gone. A new
/// object of the same name gets a new worker.
pub(crate) async fn dispatch<W: Future<Output = ()> + Send + 'static>(
    environment: &Environment,
    api: Api<DynamicObject>,
    work: impl Fn(watch::Receiver<DynamicObject>) -> W,
) -> Result<(), ControllerError> {
    let mut events = environment.watch(api, Default::default()).boxed();
    let mut inboxes = HashMap::<_, watch::Sender<DynamicObject>>::new();
    let (mut listed, mut workers) = (HashSet::new(), JoinSet::new());
    loop {
        let event = tokio::select! {
            Some(event) = events.next() => event,
            Some(ended) = workers.join_next() => match ended {
                Ok(()) => continue,
                Err(error) => return Err(ControllerError::crashed(error)),
            },
        };
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitDone) => inboxes.retain(|uid, _| listed.contains(uid)),
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                listed.insert(object.uid());
                if let Some(inbox) = inboxes.get(&object.uid()) {
                    inbox.send_replace(object);
                    continue;
                }
                let (uid, metadata) = (object.uid(), &object.metadata);
                let span = tracing::info_span!("object", metadata.namespace, metadata.name);
                let (inbox, latest) = watch::channel(object);
                inboxes.insert(uid, inbox);
                workers.spawn(work(latest).instrument(span));
            }
            Ok(Event::Delete(object)) => {
                listed.remove(&object.uid());
                inboxes.remove(&object.uid());
            }
            Err(_) => {}
        }
    }
}
