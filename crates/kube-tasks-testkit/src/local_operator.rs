use std::process::Termination;
use std::thread::JoinHandle;

use kube::{Client, Config};
use tokio::sync::oneshot;

use crate::{Error, Result};

/// An operator on a thread and a runtime of its own, so that all of it can be killed at once.
/// Dropping it does that, and returns once nothing of it runs any more.
///
/// ```no_run
/// # async fn run_controller(_: kube::Client) -> std::io::Result<()> { Ok(()) }
/// # fn example(proxy: &kube_tasks_testkit::Proxy) -> kube_tasks_testkit::Result<()> {
/// let operator = kube_tasks_testkit::LocalOperator::start(proxy.config(), run_controller)?;
/// drop(operator);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping it kills it"]
pub struct LocalOperator(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl LocalOperator {
    /// Runs `main` with a new client. As with a program's, it returns `()` or a `Result`, and an
    /// error is printed. If it panics, so does the drop.
    ///
    /// On the [shared cluster](crate::Cluster::shared), have it watch only the test's namespace, or
    /// it will run the tasks of other tests.
    pub fn start<F: Future<Output: Termination>>(
        config: Config,
        main: impl FnOnce(Client) -> F + Send + 'static,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::io("start a runtime"))?;
        let client = {
            let _its_own = runtime.enter();
            Client::try_from(config)
        };
        let client = match client {
            Ok(client) => client,
            Err(error) => {
                runtime.shutdown_background();
                return Err(error.into());
            }
        };
        let (kill, killed) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().name("operator".to_owned()).spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    biased;
                    _ = killed => {}
                    ended = main(client) => { let _ = ended.report(); }
                }
            });
        });
        Ok(Self(Some((kill, thread.map_err(Error::io("start a thread"))?))))
    }
}

impl Drop for LocalOperator {
    fn drop(&mut self) {
        let Some((kill, thread)) = self.0.take() else { return };
        drop(kill);
        if let Some(panic) = thread.join().err().filter(|_| !std::thread::panicking()) {
            std::panic::resume_unwind(panic);
        }
    }
}
