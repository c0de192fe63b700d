//! Reading one's own writes from a watch that lags behind them.
//!
//! A reply of the API server overrules an older version from a watch, but only for [`LAG`].
//! Versions go backwards when etcd is restored, so after that a live read decides.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::timeout;

pub(crate) const LAG: Duration = Duration::from_secs(10);

/// Versions of one resource type rise with time, so this tells our own writes from a lagging watch.
pub(crate) fn version(metadata: &ObjectMeta) -> Option<u128> {
    metadata.resource_version.as_ref()?.parse().ok()
}

/// Whether `seen` is news. If the versions are not numbers, any other one is.
pub(crate) fn is_newer(seen: &ObjectMeta, known: &ObjectMeta) -> bool {
    seen.resource_version != known.resource_version && !is_older(seen, known)
}

/// Whether `seen` surely lags behind `known`.
pub(crate) fn is_older(seen: &ObjectMeta, known: &ObjectMeta) -> bool {
    Reply::of(known).is_ahead_of(seen)
}

/// Which version of an object the API server showed us, and when.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    version: Option<u128>,
    at: Instant,
}

impl Reply {
    pub fn of(object: &ObjectMeta) -> Self {
        Self { version: version(object), at: Instant::now() }
    }

    pub fn is_ahead_of(self, seen: &ObjectMeta) -> bool {
        version(seen).is_some_and(|seen| Some(seen) < self.version)
    }

    pub fn age(self) -> Duration {
        self.at.elapsed()
    }

    /// Whether it still overrules a watch without a live read.
    pub fn is_recent(self) -> bool {
        self.age() < LAG
    }
}

/// A watched object that is never older than our own last write to it.
pub(crate) struct Tracked {
    pub api: Api<DynamicObject>,
    pub watch: watch::Receiver<DynamicObject>,
    object: DynamicObject,
    reply: Reply,
}

impl Tracked {
    pub fn new(client: &Client, kind: &ApiResource, watch: watch::Receiver<DynamicObject>) -> Self {
        let object = watch.borrow().clone();
        let api =
            Api::namespaced_with(client.clone(), &object.namespace().unwrap_or_default(), kind);
        Self { api, watch, reply: Reply::of(&object.metadata), object }
    }

    pub fn get(&self) -> &DynamicObject {
        &self.object
    }

    /// Takes in the reply to a write.
    pub fn set(&mut self, object: DynamicObject) {
        self.reply = Reply::of(&object.metadata);
        self.object = object;
    }

    /// Takes in what the watch has, unless that is older.
    pub async fn refresh(&mut self) {
        let seen = self.watch.borrow().clone();
        if !self.reply.is_ahead_of(&seen.metadata) {
            self.set(seen);
        } else if !self.reply.is_recent() {
            self.read_live().await;
        }
    }

    /// Believes even an older version. If the read fails, what is known stays.
    pub async fn read_live(&mut self) {
        match timeout::api(self.api.get(&self.object.name_any())).await {
            Ok(live) if live.uid() == self.object.uid() => self.set(live),
            _ => self.reply.at = Instant::now(),
        }
    }

    /// Completes when the watch has been behind for so long that a refresh would read live.
    pub async fn lagging(&self) {
        if !self.reply.is_ahead_of(&self.watch.borrow().metadata) {
            return std::future::pending().await;
        }
        sleep_until(self.reply.at + LAG).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers_and_otherwise_the_watch_is_believed() {
        let at = |version: &str| ObjectMeta {
            resource_version: Some(version.to_owned()),
            ..ObjectMeta::default()
        };
        for (seen, known, newer, older) in [
            ("10", "9", true, false),
            ("9", "10", false, true),
            ("9", "9", false, false),
            ("a", "b", true, false),
            ("a", "a", false, false),
        ] {
            let (seen, known) = (at(seen), at(known));
            assert_eq!((is_newer(&seen, &known), is_older(&seen, &known)), (newer, older));
        }
    }
}
