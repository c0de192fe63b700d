//! Bounds the time of a call.
//!
//! Each call is boxed at once. A request of kube's takes tens of kilobytes, and every `async fn`
//! around it would multiply that, until a debug build overflows the stack of a thread.

use std::time::Duration;

use kube_tasks_core::format;

use super::panics;
use crate::{Error, Result};

/// kube sets no read timeout of its own.
pub(crate) const API_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs a user's future for at most `timeout`. A panic becomes an error.
pub(crate) fn within<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    let future = Box::pin(future);
    let silence = move |_| {
        Error::unknown(format!("no answer within {}", format::duration(timeout))).timed_out()
    };
    async move { tokio::time::timeout(timeout, panics::catch_async(future)).await.map_err(silence)? }
}

/// Makes one request to the API server.
pub(crate) fn api<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> impl Future<Output = Result<T>> {
    let request = Box::pin(request);
    within(API_TIMEOUT, async { request.await.map_err(|error| Error::of_kube(&error)) })
}

/// Like [`api`], and `None` if the API server answers with one of these status `codes`.
pub(crate) fn api_unless<T>(
    codes: &[u16],
    request: impl Future<Output = kube::Result<T>>,
) -> impl Future<Output = Result<Option<T>>> {
    let request = Box::pin(request);
    api(async {
        match request.await {
            Err(kube::Error::Api(status)) if codes.contains(&status.code) => Ok(None),
            reply => reply.map(Some),
        }
    })
}

#[test]
fn a_large_request_makes_no_large_future() {
    let request = async {
        let large = [0_u8; 20_000];
        tokio::task::yield_now().await;
        Ok(std::hint::black_box(large).len())
    };
    assert!(size_of_val(&request) > 20_000 && size_of_val(&api_unless(&[], request)) < 1000);
}
