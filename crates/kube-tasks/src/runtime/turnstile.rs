//! Keeps a burst of short work from opening a connection for each piece.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

const AT_ONCE: usize = 32;
/// Work that takes longer goes on without its place, so a handler that hangs holds up no other.
const TURN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Turnstile(Arc<Semaphore>);

impl Default for Turnstile {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Turnstile {
    /// Starts `work` when it has a place. Places are given in order of arrival.
    pub async fn pass<F: Future>(&self, work: impl FnOnce() -> F) -> F::Output {
        let place = self.0.acquire().await;
        // Boxed, so that what waits is small.
        let mut work = Box::pin(work());
        if let Ok(output) = tokio::time::timeout(TURN, &mut work).await {
            return output;
        }
        drop(place);
        work.await
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_goes_in_batches_and_work_that_hangs_delays_it_by_one_turn() {
    let (turnstile, began) = (Turnstile::default(), tokio::time::Instant::now());
    let lasting = |millis| {
        turnstile.pass(move || async move {
            let start = began.elapsed().as_millis();
            tokio::time::sleep(Duration::from_millis(millis)).await;
            start
        })
    };
    let lengths = [[60_000; AT_ONCE], [10; AT_ONCE], [10; AT_ONCE]];
    let mut starts = futures::future::join_all(lengths.concat().into_iter().map(lasting)).await;
    starts.sort_unstable();
    assert_eq!(starts, [[0; AT_ONCE], [1000; AT_ONCE], [1010; AT_ONCE]].concat());
}
