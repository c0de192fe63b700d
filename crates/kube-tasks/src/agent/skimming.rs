//! A watch that skips a storm of writes. Each replica writes to the resource, and would otherwise read
//! every other's write, whose size grows with their number too.

use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::runtime::watcher::Event;
use tokio::time::{Instant, sleep};

use crate::runtime::reconcile::Change;

const PERIOD: Duration = Duration::from_secs(1);
/// How many changes in a period, beyond one for each resource, make a new list the cheaper way.
const STORM: usize = 4;

struct Skim<K> {
    watch: Option<BoxStream<'static, Change<K>>>,
    listed: usize,
    changes: usize,
    since: Instant,
}

impl<K> Skim<K> {
    fn count(&mut self, change: &Change<K>) {
        if self.since.elapsed() > PERIOD {
            (self.changes, self.since) = (0, Instant::now());
        }
        match change {
            Ok(Event::Init) => (self.listed, self.changes) = (0, 0),
            Ok(Event::InitApply(_)) => self.listed += 1,
            Ok(Event::Apply(_)) => self.changes += 1,
            _ => {}
        }
        if self.changes > self.listed + STORM {
            self.watch = None;
        }
    }
}

/// The changes from `open`. In a storm it hangs up, and opens another watch a period later.
pub(super) fn skim<K>(
    open: impl Fn() -> BoxStream<'static, Change<K>>,
) -> impl Stream<Item = Change<K>> {
    let first = Skim { watch: Some(open()), listed: 0, changes: 0, since: Instant::now() };
    stream::unfold((first, open), |(mut skim, open)| async move {
        if skim.watch.is_none() {
            sleep(PERIOD).await;
        }
        let change = skim.watch.get_or_insert_with(&open).next().await?;
        skim.count(&change);
        Some((change, (skim, open)))
    })
}

#[tokio::test(start_paused = true)]
async fn a_storm_is_cut_short_by_a_new_list_and_a_steady_flow_is_not() {
    for (gap, lists) in [(1, 3), (300, 1)] {
        let open = move || {
            let changes = stream::repeat(()).then(move |()| async move {
                sleep(Duration::from_millis(gap)).await;
                Event::Apply(())
            });
            stream::iter([Event::Init, Event::InitApply(()), Event::InitDone])
                .chain(changes)
                .map(Ok)
                .boxed()
        };
        let seen: Vec<_> = skim(open).take(3 * (STORM + 5)).collect().await;
        assert_eq!(seen.iter().filter(|it| matches!(it, Ok(Event::InitDone))).count(), lists);
    }
}
