//! Every version of some tasks, across broken connections.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use tokio::time::{sleep, timeout};

use super::session::Session;
use crate::kubectl::failure::{Failure, Result};
use crate::kubectl::snapshot::TaskSnapshot;

/// The server ends each watch after this, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 50;
const SILENCE: Duration = Duration::from_mins(1);

pub enum News {
    Changed(Box<TaskSnapshot>),
    /// Its UID.
    Deleted(String),
    /// The UID of one that a list lacks, so its last versions may have been missed.
    Missing(String),
    Connected,
    Disconnected(Failure),
}

/// One watch, on tasks of one kind.
pub struct WatchStream {
    pub api: Api<DynamicObject>,
    pub kind: ApiResource,
    /// Its selectors spare us some of the other objects.
    pub narrowing: ListParams,
    pub uids: BTreeSet<String>,
    /// Going on from here misses nothing, not even a task that ends and is deleted at once.
    pub version: Option<String>,
}

impl WatchStream {
    /// Returns only when trying again would not help.
    pub async fn follow(mut self, session: &Session, send: impl Fn(News)) -> Failure {
        loop {
            match self.listen(session, &send).await {
                Err(failure) if failure.is_denial() => return failure,
                Err(failure) => send(News::Disconnected(failure)),
                Ok(()) => {}
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn listen(&mut self, session: &Session, send: &impl Fn(News)) -> Result<()> {
        let api = self.api.clone();
        let Some(version) = self.version.clone() else {
            let list = session.call(api.list(&self.narrowing)).await?;
            let present: BTreeSet<_> = list.iter().filter_map(ResourceExt::uid).collect();
            list.items.into_iter().for_each(|object| self.update(object, send));
            self.uids.difference(&present).for_each(|uid| send(News::Missing(uid.clone())));
            self.version = list.metadata.resource_version;
            return Ok(());
        };
        let ListParams { label_selector, field_selector, .. } = self.narrowing.clone();
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let params = params.timeout(WATCH_SECONDS);
        let mut events = std::pin::pin!(session.call(api.watch(&params, &version)).await?);
        send(News::Connected);
        while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
            match event.map_err(|error| session.explain(error))? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.update(object, send)
                }
                WatchEvent::Deleted(object) => {
                    let uid = object.uid().unwrap_or_default();
                    self.update(object, send);
                    send(News::Deleted(uid));
                }
                WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
                WatchEvent::Error(status) => {
                    self.version = None;
                    return match status.code {
                        410 => Ok(()),
                        _ => Err(session.explain(kube::Error::Api(status))),
                    };
                }
            }
        }
        Ok(())
    }

    fn update(&mut self, object: DynamicObject, send: &impl Fn(News)) {
        self.version = object.resource_version();
        if object.uid().is_some_and(|uid| self.uids.contains(&uid)) {
            send(News::Changed(Box::new(TaskSnapshot::new(&self.kind, object))));
        }
    }
}
