//! Every version of one task, across broken connections.

use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{sleep, timeout};

use super::session::Session;
use crate::kubectl::failure::{Failure, Result};
use crate::kubectl::snapshot::TaskSnapshot;

/// The server ends each watch after this, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 50;
const SILENCE: Duration = Duration::from_mins(1);

pub enum News {
    Changed(Box<TaskSnapshot>),
    Deleted,
    Connected,
    Disconnected(Failure),
}

/// Returns only when trying again would not help.
pub async fn follow(session: &Session, task: TaskSnapshot, news: UnboundedSender<News>) -> Failure {
    let version = task.object.resource_version();
    let mut watch_stream = WatchStream { session, task, version, news };
    loop {
        match watch_stream.listen().await {
            Err(failure) if failure.is_denial() => return failure,
            Err(failure) => watch_stream.send(News::Disconnected(failure)),
            Ok(()) => {}
        }
        sleep(Duration::from_millis(500)).await;
    }
}

struct WatchStream<'a> {
    session: &'a Session,
    task: TaskSnapshot,
    /// Going on from here misses nothing, not even a task that ends and is deleted at once.
    version: Option<String>,
    news: UnboundedSender<News>,
}

impl WatchStream<'_> {
    async fn listen(&mut self) -> Result<()> {
        let (api, name) = (self.session.api(&self.task.kind), self.task.object.name_any());
        let only = format!("metadata.name={name}");
        let Some(version) = self.version.clone() else {
            let params = kube::api::ListParams::default().fields(&only);
            let list = self.session.call(api.list(&params)).await?;
            match list.items.into_iter().next() {
                Some(object) => self.update(object),
                None => self.send(News::Deleted),
            }
            self.version = list.metadata.resource_version;
            return Ok(());
        };
        let params = WatchParams::default().fields(&only).timeout(WATCH_SECONDS);
        let mut events = std::pin::pin!(self.session.call(api.watch(&params, &version)).await?);
        self.send(News::Connected);
        while let Ok(Some(event)) = timeout(SILENCE, events.next()).await {
            match event.map_err(|error| self.session.explain(error))? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => self.update(object),
                WatchEvent::Deleted(object) => {
                    self.update(object);
                    self.send(News::Deleted);
                }
                WatchEvent::Bookmark(mark) => self.version = Some(mark.metadata.resource_version),
                WatchEvent::Error(status) => {
                    self.version = None;
                    return match status.code {
                        410 => Ok(()),
                        _ => Err(self.session.explain(kube::Error::Api(status))),
                    };
                }
            }
        }
        Ok(())
    }

    fn update(&mut self, object: DynamicObject) {
        self.version = object.resource_version();
        if object.uid() == self.task.object.uid() {
            self.send(News::Changed(Box::new(TaskSnapshot::new(&self.task.kind, object))));
        } else {
            self.send(News::Deleted);
        }
    }

    fn send(&self, news: News) {
        // The reader outlives the stream.
        let _ = self.news.send(news);
    }
}
