//! The testkit's own runtime. Each `#[tokio::test]` has a runtime that dies with it, so whatever
//! serves several tests runs here.

use std::sync::{Mutex, PoisonError};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::{Error, Result};

fn handle() -> Result<Handle> {
    static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut slot = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(runtime) = slot.as_ref() {
        return Ok(runtime.handle().clone());
    }
    let runtime =
        Builder::new_multi_thread().worker_threads(2).thread_name("testkit").enable_all().build();
    Ok(slot.insert(runtime.map_err(Error::io("start the testkit's runtime"))?).handle().clone())
}

/// Runs `work` to its end, even if the caller stops waiting.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    handle()?.spawn(work).await.map_err(Error::background)?
}

/// Starts `work`, which has to end by itself.
pub(crate) fn detach(work: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    handle()?.spawn(work);
    Ok(())
}

/// Runs until it is dropped.
#[derive(Debug)]
pub(crate) struct Service(AbortHandle);

impl Service {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Result<Self> {
        Ok(Self(handle()?.spawn(work).abort_handle()))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.0.abort();
    }
}
