//! A kill before and after every write and every handler call.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::{Notify, watch};

use crate::proxy::lock;
use crate::{Error, Fault, Proxy, Result};

/// Runs a scenario once undisturbed, and then again with one kill each time: before and after each
/// write to the API server but events, and before and after each handler call.
///
/// Have the scenario count effects at their receiver, since equal end states can hide work that
/// ran twice. [`Promises`](crate::Promises) does that.
///
/// ```no_run
/// use kube_tasks_testkit::{Cluster, CrashSweep, LocalOperator, Result, Trial};
/// # async fn run_controller(_: kube::Client, _: Trial) {}
/// # async fn submit_a_task_and_wait(_: &kube_tasks_testkit::Namespace) -> Result<()> { Ok(()) }
///
/// # async fn example() -> Result<()> {
/// let cluster = Cluster::shared().await?;
/// CrashSweep::new().run(async |trial| -> Result<()> {
///     let (namespace, proxy) = (cluster.namespace("sweep").await?, cluster.proxy().await?);
///     let start = async || {
///         let trial = trial.clone();
///         LocalOperator::start(proxy.config(), |client| run_controller(client, trial))
///     };
///     trial.operate(&proxy, start, submit_a_task_and_wait(&namespace)).await
/// }).await?;
/// # Ok(()) }
/// ```
///
/// A sweep has two trials for each write and each call. Every trial runs the whole scenario, three
/// at a time, so keep it to two pods, and keep your own setup off the proxy. Two pods with three
/// steps and a cleanup make about 140 trials. Work that is not repeatable ends as `Unknown` in some
/// trials, and the scenario has to resolve it. Status is written on a timer, so the number of
/// writes varies between runs. A kill can therefore land on a neighbouring write, or not happen at
/// all. The result lists the kills that took place.
///
/// For a binary, pass `--leader-election=false`, or each new process waits for the killed one's
/// Lease to expire.
#[derive(Clone, Debug)]
#[must_use]
pub struct CrashSweep {
    parallel: usize,
    only: Option<KillPoint>,
}

/// Where a [`Trial`] kills its operator. Writes and calls count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KillPoint {
    /// The write is not applied.
    #[non_exhaustive]
    BeforeWrite {
        /// Which write.
        number: usize,
    },
    /// The write is applied, and its reply is never read.
    #[non_exhaustive]
    AfterWrite {
        /// Which write.
        number: usize,
    },
    /// The handler call has no effect.
    #[non_exhaustive]
    BeforeCall {
        /// Which call.
        number: usize,
    },
    /// The handler call has its effect, and its result is never read.
    #[non_exhaustive]
    AfterCall {
        /// Which call.
        number: usize,
    },
}

/// One run of a [`CrashSweep`]'s scenario. Clones share it.
#[derive(Clone, Debug)]
pub struct Trial(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    point: Option<KillPoint>,
    /// Writes and calls.
    counts: Mutex<(usize, usize)>,
    doomed: Notify,
    killed: watch::Sender<bool>,
}

impl CrashSweep {
    /// Runs three trials at a time.
    pub fn new() -> Self {
        Self { parallel: 3, only: None }
    }

    /// Runs so many at a time. With 1, trials may share a namespace.
    pub fn parallel(self, trials: usize) -> Self {
        Self { parallel: trials.max(1), ..self }
    }

    /// Runs only the trial with this kill, to look into a failure. A kill point parses from the
    /// text by which an error names it.
    ///
    /// ```
    /// let sweep = kube_tasks_testkit::CrashSweep::new().only("after write 7".parse()?);
    /// # Ok::<(), kube_tasks_testkit::Error>(())
    /// ```
    pub fn only(self, point: KillPoint) -> Self {
        Self { only: Some(point), ..self }
    }

    /// Returns what the scenario did for each kill. If a trial fails or panics, the error names its
    /// kill. The sweep also fails if the trials reach fewer than half of the kill points that the
    /// undisturbed run found.
    pub async fn run<T, E>(
        self,
        scenario: impl AsyncFn(Trial) -> Result<T, E>,
    ) -> Result<Vec<(KillPoint, T)>>
    where
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let attempt = async |trial: Trial| {
            let point = trial.point();
            // A debug build copies a future many times over, so a large one overflows the stack.
            let result = match AssertUnwindSafe(Box::pin(scenario(trial))).catch_unwind().await {
                Ok(result) => result.map_err(Into::into),
                Err(panic) => Err(panic_text(&*panic).into()),
            };
            result.map_err(|source| Error::Trial { point, source })
        };
        let clean = Trial::new(None);
        if self.only.is_none() {
            attempt(clean.clone()).await?;
        }
        let (writes, calls) = *lock(&clean.0.counts);
        let around_write =
            |number| [KillPoint::BeforeWrite { number }, KillPoint::AfterWrite { number }];
        let around_call =
            |number| [KillPoint::BeforeCall { number }, KillPoint::AfterCall { number }];
        let points = (1..=writes).flat_map(around_write).chain((1..=calls).flat_map(around_call));
        let trials = stream::iter(points.chain(self.only)).map(async |point| {
            let trial = Trial::new(Some(point));
            let value = attempt(trial.clone()).await?;
            Ok::<_, Error>(trial.was_killed().then_some((point, value)))
        });
        let trials: Vec<_> = trials.buffered(self.parallel).try_collect().await?;
        let (planned, kills) = (trials.len(), trials.into_iter().flatten().collect::<Vec<_>>());
        if kills.is_empty() || kills.len() * 2 < planned {
            let problem = format!("only {} of {planned} kills took place", kills.len());
            return Err(Error::Trial { point: None, source: problem.into() });
        }
        Ok(kills)
    }
}

impl Default for CrashSweep {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for KillPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BeforeWrite { number } => write!(f, "before write {number}"),
            Self::AfterWrite { number } => write!(f, "after write {number}"),
            Self::BeforeCall { number } => write!(f, "before call {number}"),
            Self::AfterCall { number } => write!(f, "after call {number}"),
        }
    }
}

impl std::str::FromStr for KillPoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let words = text.to_lowercase();
        let words: Vec<_> = words.split_whitespace().collect();
        let number = words.last().and_then(|word| word.parse().ok()).filter(|&number| number > 0);
        match (&words[..], number) {
            (["before", "write", _], Some(number)) => Ok(Self::BeforeWrite { number }),
            (["after", "write", _], Some(number)) => Ok(Self::AfterWrite { number }),
            (["before", "call", _], Some(number)) => Ok(Self::BeforeCall { number }),
            (["after", "call", _], Some(number)) => Ok(Self::AfterCall { number }),
            _ => Err(Error::NoKillPoint { text: text.to_owned() }),
        }
    }
}

impl Trial {
    fn new(point: Option<KillPoint>) -> Self {
        let (counts, doomed, killed) = Default::default();
        Self(Arc::new(Shared { point, counts, doomed, killed }))
    }

    /// `None` in the clean run.
    pub fn point(&self) -> Option<KillPoint> {
        self.0.point
    }

    /// Whether the kill has taken place.
    pub fn was_killed(&self) -> bool {
        *self.0.killed.borrow()
    }

    /// Runs `body` beside an operator that talks through `proxy`, whose
    /// [`intercept`](Proxy::intercept) this takes over.
    ///
    /// `start` makes the operator, and makes it again after the kill. Dropping what it returns must
    /// kill it, as with a [`Process`](crate::Process) or a [`LocalOperator`](crate::LocalOperator).
    pub async fn operate<O, T, E>(
        &self,
        proxy: &Proxy,
        mut start: impl AsyncFnMut() -> Result<O, E>,
        body: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let trial = self.clone();
        proxy.intercept(move |request| {
            if !request.is_write() || request.resource == "events" {
                return Fault::pass();
            }
            let write = trial.count(|counts| &mut counts.0);
            match trial.point() {
                Some(KillPoint::BeforeWrite { number }) if number == write => {
                    Fault::cut().before(trial.kill())
                }
                Some(KillPoint::AfterWrite { number }) if number == write => {
                    Fault::pass().after(trial.kill())
                }
                _ => Fault::pass(),
            }
        });
        let (mut body, first) = (pin!(body), start().await?);
        tokio::select! {
            biased;
            () = self.0.doomed.notified() => drop(first),
            result = &mut body => return result,
        }
        self.0.killed.send_replace(true);
        let _successor = start().await?;
        body.await
    }

    /// Wraps a handler's effect, in the handler itself or in the server that receives it. Returns
    /// `None` in place of running `effect` if the kill comes before it. The operator is dead by
    /// then, so nobody reads what you answer.
    pub async fn call<T>(&self, effect: impl Future<Output = T>) -> Option<T> {
        let number = self.count(|counts| &mut counts.1);
        if self.point() == Some(KillPoint::BeforeCall { number }) {
            self.kill().await;
            return None;
        }
        let result = effect.await;
        if self.point() == Some(KillPoint::AfterCall { number }) {
            self.kill().await;
        }
        Some(result)
    }

    /// Gets kills around the calls of a finished controller, with no change to its handlers. Pass it
    /// to the controller's `around_calls`.
    pub fn kills(&self) -> impl Fn(BoxFuture<'_, ()>) -> BoxFuture<'_, ()> + Send + Sync + use<> {
        let trial = self.clone();
        move |call| {
            let trial = trial.clone();
            async move { trial.call(call).await.unwrap_or_default() }.boxed()
        }
    }

    fn count(&self, which: impl FnOnce(&mut (usize, usize)) -> &mut usize) -> usize {
        let mut counts = lock(&self.0.counts);
        let count = which(&mut counts);
        *count += 1;
        *count
    }

    /// Completes once the operator is dead.
    fn kill(&self) -> impl Future<Output = ()> + Send + use<> {
        let shared = self.0.clone();
        async move {
            shared.doomed.notify_one();
            let _ = shared.killed.subscribe().wait_for(|&killed| killed).await;
        }
    }
}

fn panic_text(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("it panicked: {}", text.or(panic.downcast_ref().copied()).unwrap_or("no message"))
}

#[tokio::test]
async fn a_failed_assertion_is_an_error_of_its_trial() {
    let scenario = async |trial: Trial| -> Result<()> {
        trial.count(|(writes, _)| writes);
        assert!(trial.point() != Some(KillPoint::AfterWrite { number: 1 }), "ran twice");
        Ok(())
    };
    let Err(Error::Trial { point, source }) = CrashSweep::new().run(scenario).await else {
        panic!("no trial failed");
    };
    assert_eq!(point, Some(KillPoint::AfterWrite { number: 1 }));
    assert_eq!(source.to_string(), "it panicked: ran twice");
}

#[tokio::test]
async fn a_replay_runs_its_one_kill_point_and_fails_if_that_is_not_reached() {
    let points = Mutex::new(Vec::new());
    let scenario = async |trial: Trial| -> Result<()> {
        lock(&points).push(trial.point().map(|point| point.to_string()));
        Ok(())
    };
    let error = CrashSweep::new().only(" After  call 2".parse().unwrap()).run(scenario).await;
    assert!(matches!(error, Err(Error::Trial { point: None, .. })));
    assert_eq!(*lock(&points), [Some("after call 2".to_owned())]);
    assert!("after call 0".parse::<KillPoint>().is_err());
}

#[test]
fn the_size_of_a_sweep_does_not_grow_with_its_scenario() {
    const LARGE: usize = 32 << 10;
    let scenario = async |_| -> Result<()> {
        let state = [0_u8; LARGE];
        tokio::task::yield_now().await;
        std::hint::black_box(state);
        Ok(())
    };
    let size = size_of_val(&CrashSweep::new().run(scenario));
    assert!(size < LARGE, "{size} bytes");
}
