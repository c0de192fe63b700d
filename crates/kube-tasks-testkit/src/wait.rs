use std::time::Duration;

use crate::{Error, Result};

/// Generous, because a busy CI machine runs many tests on few cores.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// Calls `probe` until it gives `Some`, for at most a minute. The error names `what`.
///
/// ```no_run
/// # async fn example(pods: kube::Api<k8s_openapi::api::core::v1::Pod>) -> kube_tasks_testkit::Result<()> {
/// let pod = kube_tasks_testkit::eventually("pod db-0", || async { pods.get("db-0").await.ok() }).await?;
/// # Ok(())
/// # }
/// ```
pub async fn eventually<T, F>(what: &str, probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Option<T>>,
{
    eventually_within(DEADLINE, what, probe).await
}

/// [`eventually`] with a deadline of your own, which also cuts short a probe that hangs.
pub async fn eventually_within<T, F>(
    deadline: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Option<T>>,
{
    let poll = async {
        let mut pause = Duration::from_millis(20);
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(250));
        }
    };
    tokio::time::timeout(deadline, poll)
        .await
        .map_err(|_| Error::Timeout { what: what.to_owned(), after: deadline })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hung_probe_times_out_naming_what_was_awaited() {
        let hung = eventually_within(
            Duration::from_millis(10),
            "rain",
            std::future::pending::<Option<()>>,
        )
        .await;
        assert_eq!(hung.unwrap_err().to_string(), "waited 10ms in vain for rain");
    }
}
