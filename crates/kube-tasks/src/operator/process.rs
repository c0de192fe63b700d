//! The runtime, the logs and the signals of a binary.

use std::io::IsTerminal;
use std::process::ExitCode;

use futures::FutureExt;
use futures::future::BoxFuture;
use tracing_subscriber::EnvFilter;

use crate::Result;

/// Runs `program` as the `main` of a subcommand that needs no cluster, with an operator's logs and
/// its way of showing an error. The future that `program` is given completes on SIGTERM or Ctrl-C.
///
/// ```no_run
/// let exit_code = kube_tasks::operator::run("waiter", async |terminated| {
///     terminated.await;
///     Ok(())
/// });
/// ```
pub fn run(
    name: &str,
    program: impl AsyncFnOnce(BoxFuture<'static, ()>) -> Result<()>,
) -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    // At its finest level it prints each frame, and so a command's standard input.
    let filter = "tungstenite=off".parse().into_iter().fold(filter, EnvFilter::add_directive);
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // The binary may have installed a subscriber of its own.
    let _ = logs.with_ansi(std::io::stderr().is_terminal()).try_init();
    let result = || {
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
        runtime.block_on(async { program(termination()?).await })
    };
    exit_code(name, result())
}

pub(super) fn exit_code(name: &str, result: Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("{name}: {error}");
    ExitCode::FAILURE
}

/// Listens from now on, and not only once it is polled.
#[cfg(unix)]
fn termination() -> std::io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let either = async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    Ok(either.boxed())
}

#[cfg(not(unix))]
fn termination() -> std::io::Result<BoxFuture<'static, ()>> {
    Ok(tokio::signal::ctrl_c().map(drop).boxed())
}
