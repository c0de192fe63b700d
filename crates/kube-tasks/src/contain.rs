//! Keeps a call that hangs or panics from affecting anything else.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use kube_tasks_core::wording;

use crate::{Error, Result};

/// kube sets no read timeout of its own.
pub(crate) const API_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs a user's function.
pub(crate) fn sync<T>(function: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(function)).map_err(panicked)
}

/// Runs a user's future for as long as it takes.
pub(crate) async fn unbounded<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(future).catch_unwind().await.map_err(panicked)?
}

/// Runs a user's future for at most `timeout`.
pub(crate) async fn within<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    let silence =
        |_| Error::unknown(format!("no answer within {}", wording::duration(timeout))).timed_out();
    tokio::time::timeout(timeout, unbounded(future)).await.map_err(silence)?
}

/// Makes one request to the API server.
pub(crate) async fn api<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    within(API_TIMEOUT, async { Ok(request.await?) }).await
}

fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::unknown(format!("the handler panicked: {text}"))
}
