//! The reconcile loop of every controller whose unit of work is one object.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use kube::Resource;
use kube::runtime::watcher::Event;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use super::backoff::{Backoff, Delays};
use super::panics;
use super::vanished::{Census, identity};
use crate::error::StdError;
use crate::{Environment, Result};

/// Reconciles one object, and holds what is kept from one reconcile to the next.
pub(crate) trait Reconciler: Send + 'static {
    /// Completes "cannot ..." in the log.
    const DOING: &str;
    const DELAYS: Delays = Delays::RECONCILE;
    /// Lets a burst of changes share one reconcile.
    const DEBOUNCE: Duration = Duration::ZERO;
    /// How many objects of one stream are reconciled at a time.
    const AT_ONCE: usize = Semaphore::MAX_PERMITS;

    /// After an error or a panic it is called again when `backoff` is over, or at a change.
    fn reconcile(&mut self, backoff: &mut Backoff) -> impl Future<Output = Result<Action>> + Send;

    /// Completes when something other than a change of the object calls for a reconcile.
    fn woken(&mut self) -> impl Future<Output = ()> + Send {
        pending()
    }
}

pub(crate) enum Action {
    Requeue(Duration),
    AwaitChange,
    /// Drops the reconciler. The next change makes a new one.
    Forget,
}

/// An item of [`Environment::watch`].
pub(crate) type Change<K> = Result<Event<K>, String>;

/// Gives each object in `streams` a reconciler from `new`, until a shutdown.
///
/// The channel holds the object's latest state, and closes when the object is gone. A new object of
/// the same name gets a new reconciler.
pub(crate) async fn run<K: Resource + Send + Sync + 'static, R: Reconciler>(
    environment: &Environment,
    streams: impl IntoIterator<Item = impl Stream<Item = Change<K>>>,
    new: impl Fn(watch::Receiver<K>) -> R,
) -> Result<(), StdError> {
    environment.check()?;
    let dispatchers = futures::future::try_join_all(streams.into_iter().map(|s| dispatch(s, &new)));
    environment.until_shutdown(async { dispatchers.await.map(drop) }).await
}

async fn dispatch<K: Resource + Send + Sync + 'static, R: Reconciler>(
    changes: impl Stream<Item = Change<K>>,
    new: &impl Fn(watch::Receiver<K>) -> R,
) -> Result<(), StdError> {
    let key = |object: &K| identity(object.meta());
    let (mut changes, permits) = (std::pin::pin!(changes), Arc::new(Semaphore::new(R::AT_ONCE)));
    let mut inboxes = HashMap::<_, watch::Sender<K>>::new();
    let mut census = Census::default();
    let mut workers = JoinSet::new();
    let start = |latest: watch::Receiver<K>| {
        let (namespace, name, _) = key(&latest.borrow());
        let span = tracing::info_span!("object", namespace, name);
        work(new(latest.clone()), latest, permits.clone()).instrument(span)
    };
    loop {
        tokio::select! {
            change = changes.next() => match change {
                Some(Ok(event)) => {
                    census.departures(&event).iter().for_each(|gone| _ = inboxes.remove(gone));
                    let (Event::Apply(object) | Event::InitApply(object)) = event else { continue };
                    match inboxes.entry(key(&object)) {
                        Entry::Occupied(inbox) => drop(inbox.get().send_replace(object)),
                        Entry::Vacant(slot) => {
                            workers.spawn(start(slot.insert(watch::Sender::new(object)).subscribe()));
                        }
                    }
                }
                Some(Err(_)) => {}
                None => return Err(StdError::crashed("a watch has ended")),
            },
            Some(ended) = workers.join_next() => {
                let latest = ended.map_err(StdError::crashed)?;
                match latest.has_changed() {
                    // The change came while the worker was ending.
                    Ok(true) => drop(workers.spawn(start(latest))),
                    Ok(false) => drop(inboxes.remove(&key(&latest.borrow()))),
                    Err(_gone) => {}
                }
            }
        }
    }
}

async fn work<K, R: Reconciler>(
    mut reconciler: R,
    mut latest: watch::Receiver<K>,
    permits: Arc<Semaphore>,
) -> watch::Receiver<K> {
    let mut backoff = Backoff::new(R::DELAYS);
    loop {
        let permit = permits.acquire().await;
        if latest.has_changed().is_err() {
            return latest;
        }
        latest.mark_unchanged();
        // Boxed, so that an idle worker is small.
        let result = panics::catch_async(reconciler.reconcile(&mut backoff).boxed()).await;
        drop(permit);
        let requeue = match result.inspect(|_| backoff.reset()) {
            Ok(Action::Requeue(delay)) => delay,
            Ok(Action::AwaitChange) => Duration::MAX,
            Ok(Action::Forget) => return latest,
            Err(error) => {
                backoff.fail(R::DOING, &error);
                backoff.remaining()
            }
        };
        tokio::select! {
            _ = latest.changed() => {}
            () = reconciler.woken() => {}
            () = sleep(requeue) => {}
        }
        sleep(R::DEBOUNCE).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::channel::mpsc;
    use tokio::time::Instant;

    use super::*;

    /// Reports each reconcile, takes a second over it, and panics in the first `panics`.
    struct Slow {
        calls: mpsc::UnboundedSender<Instant>,
        panics: u32,
    }

    impl Reconciler for Slow {
        const DOING: &str = "test";

        async fn reconcile(&mut self, _: &mut Backoff) -> Result<Action> {
            self.calls.unbounded_send(Instant::now()).unwrap();
            sleep(Duration::from_secs(1)).await;
            if let Some(left) = self.panics.checked_sub(1) {
                self.panics = left;
                panic!("on purpose");
            }
            Ok(Action::Forget)
        }
    }

    /// The seconds at which reconciles begin, if one object changes at `millis`.
    async fn reconciles(panics: u32, millis: &[u64]) -> Vec<u64> {
        let ((calls, seen), began) = (mpsc::unbounded(), Instant::now());
        let triggers = futures::stream::iter(millis).then(async |&at| {
            tokio::time::sleep_until(began + Duration::from_millis(at)).await;
            Ok(Event::Apply(k8s_openapi::api::core::v1::Pod::default()))
        });
        let new = move |_| Slow { calls: calls.clone(), panics };
        let running = dispatch(triggers.chain(futures::stream::pending()), &new);
        assert!(tokio::time::timeout(Duration::from_mins(1), running).await.is_err());
        drop(new);
        seen.map(|at| (at - began).as_secs()).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn changes_during_a_reconcile_share_the_next_and_none_is_lost_to_forgetting() {
        assert_eq!(reconciles(0, &[0, 300, 600, 5000]).await, [0, 1, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_reconcile_that_panics_is_tried_again() {
        assert_eq!(reconciles(2, &[0]).await.len(), 3);
    }
}
