//! Bounds the time of a call.

use std::time::Duration;

use kube_tasks_core::format;

use super::panics;
use crate::{Error, Result};

/// kube sets no read timeout of its own.
pub(crate) const API_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs a user's future for at most `timeout`. A panic becomes an error.
pub(crate) async fn within<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    let silence =
        |_| Error::unknown(format!("no answer within {}", format::duration(timeout))).timed_out();
    tokio::time::timeout(timeout, panics::catch_async(future)).await.map_err(silence)?
}

/// Makes one request to the API server.
pub(crate) async fn api<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    within(API_TIMEOUT, async { request.await.map_err(|error| Error::of_kube(&error)) }).await
}

/// Like [`api`], and `None` if the API server answers with one of these status `codes`.
pub(crate) async fn api_unless<T>(
    codes: &[u16],
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>> {
    match api(async { Ok(request.await) }).await? {
        Err(kube::Error::Api(status)) if codes.contains(&status.code) => Ok(None),
        reply => reply.map(Some).map_err(|error| Error::of_kube(&error)),
    }
}
