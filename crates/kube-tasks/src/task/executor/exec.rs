//! Commands in containers.

mod connect;
mod ending;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::client::Connection;
use kube::{Client, ResourceExt};

use super::{Attempt, Outcome, PodExecutor};
use crate::rbac::rule;
use crate::runtime::timeout;
use crate::{Error, Result, Work, text};

const TAIL_BYTES: usize = 16 << 10;
const QUOTED_BYTES: usize = 200;

/// Runs a command in a container, with no shell or terminal.
///
/// | What happens | Result |
/// |---|---|
/// | It exits with 0 | success |
/// | It exits with another code | [`Error::possible_effect`], with the code in the text |
/// | No such container or program, or exec is forbidden | [`Error::terminal`] |
/// | It surely did not start, as when the container is not running | [`Error::no_effect`] |
/// | Anything else, such as a stream that ends with no exit code | [`Error::unknown`] |
///
/// **Kubernetes cannot stop the command**, and it outlives its connection. After a timeout or a
/// cancel, the engine listens for the exit code until the grace is over, and the outcome is then
/// unknown. For a hard limit, run the command under `timeout`.
///
/// An error may name the program, but its arguments stay out of `Debug` and error text. They do
/// travel in a URL, which the API server's audit log and kube's debug logs show, so pass secrets
/// through [`stdin`](Self::stdin).
///
/// The operator needs `get` on `pods`, and `get` and `create` on `pods/exec`.
#[derive(Clone)]
#[must_use]
pub struct Exec {
    argv: Vec<String>,
    container: Option<String>,
    stdin: Vec<u8>,
    keeps_output: bool,
}

/// How a command ended, from [`Exec::run`].
///
/// Each stream is its last 16 KiB, with U+FFFD for invalid UTF-8. One that was cut starts with
/// `...`. Both are empty after [`discard_output`](Exec::discard_output).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExecOutput {
    /// The exit code. Death by a signal is 128 plus its number.
    pub code: i32,
    /// The end of standard output.
    pub stdout: String,
    /// The end of standard error.
    pub stderr: String,
    defaulted: Option<String>,
}

impl ExecOutput {
    /// Passes an exit code of 0 on.
    ///
    /// Any other is an [`Error::possible_effect`] that quotes the last line of standard error, or else of
    /// standard output. It also names the container, if that was the first of several by default.
    pub fn error_for_status(self) -> Result<Self> {
        let mut lines = self.stdout.lines().chain(self.stderr.lines()).map(str::trim);
        require_success(
            self.code,
            lines.rfind(|line| !line.is_empty()),
            self.defaulted.as_deref(),
        )?;
        Ok(self)
    }
}

impl Exec {
    /// Takes the program and its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self { argv, container: None, stdin: Vec::new(), keeps_output: true }
    }

    /// Runs in this container. The default is kubectl's: the one that the annotation
    /// `kubectl.kubernetes.io/default-container` names, or else the first. Where that is the first
    /// of several, standard error begins with a line that says so, and a failure names it too.
    pub fn container(self, name: impl Into<String>) -> Self {
        Self { container: Some(name.into()), ..self }
    }

    /// Gives the command these bytes as its standard input. They are in no URL.
    ///
    /// The container then needs `sh` and `head`, which end the input. Kubernetes' own way to end it
    /// reports success when a kubelet dies.
    ///
    /// ```
    /// let vacuum = kube_tasks::executors::Exec::new(["psql"]).stdin("VACUUM ANALYZE;");
    /// ```
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: bytes.into(), ..self }
    }

    /// Keeps none of the output, for commands that may print secrets. Otherwise it goes to
    /// [`Attempt::stdout`] and [`Attempt::stderr`].
    pub fn discard_output(self) -> Self {
        Self { keeps_output: false, ..self }
    }

    /// Work that runs the command in each pod.
    pub fn work(self) -> Work {
        Work::per_pod(self)
    }

    /// Runs the command outside the engine, as for a health gate or a probe.
    ///
    /// Any exit code is `Ok`. The `timeout` covers the connection too, and does not stop the
    /// command. It runs in whichever pod now has the name of `pod`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use k8s_openapi::api::core::v1::Pod;
    /// use kube_tasks::executors::Exec;
    /// use kube_tasks::{Gate, Result};
    ///
    /// async fn gate(client: &kube::Client, pod: &Pod) -> Result<Gate> {
    ///     let output = Exec::new(["pg_isready"]).run(client, pod, Duration::from_secs(10)).await?;
    ///     Ok(if output.code == 0 { Gate::open() } else { Gate::wait(output.stdout) })
    /// }
    /// ```
    pub async fn run(&self, client: &Client, pod: &Pod, timeout: Duration) -> Result<ExecOutput> {
        timeout::within(timeout, async {
            let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
            let keep_stdout = |out: &[u8]| text::extend_tail(&mut stdout, out, TAIL_BYTES);
            let keep_stderr = |err: &[u8]| text::extend_tail(&mut stderr, err, TAIL_BYTES);
            let connection = connect::open(self, client, pod).await?;
            let code = self.listen(connection, keep_stdout, keep_stderr).await?;
            let [stdout, stderr] = [stdout, stderr].map(|kept| text::tail(&kept, TAIL_BYTES));
            Ok(ExecOutput { code, stdout, stderr, defaulted: connect::defaulted(self, pod) })
        })
        .await
    }

    /// What the runtime is asked to start.
    fn command_line(&self) -> Vec<String> {
        let length = self.stdin.len();
        let feed = format!(
            "command -v head >/dev/null || {{ echo 'standard input needs head' >&2; exit 127; }}; \
             head -c {length} | exec \"$@\""
        );
        let shell = ["sh", "-c", &feed, "sh"].map(str::to_owned).into_iter().filter(|_| length > 0);
        shell.chain(self.argv.clone()).collect()
    }

    /// Returns the exit code.
    async fn listen(
        &self,
        connection: Connection,
        stdout: impl FnMut(&[u8]),
        stderr: impl FnMut(&[u8]),
    ) -> Result<i32> {
        let (stdout, stderr) =
            (self.keeps_output.then_some(stdout), self.keeps_output.then_some(stderr));
        let status = stream::follow(connection, &self.stdin, stdout, stderr).await;
        let program =
            if self.stdin.is_empty() { self.argv.first().map(String::as_str) } else { Some("sh") };
        ending::exit_code(status, program.unwrap_or_default(), &self.argv)
    }
}

#[async_trait]
impl PodExecutor for Exec {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        // Exec takes no UID, so a live read is the closest thing to a precondition.
        let live = timeout::api(attempt.api::<Pod>().get_opt(&pod.name_any())).await;
        let live = live.map_err(Error::before_effect)?;
        let Some(pod) = live.filter(|pod| pod.metadata.uid.as_deref() == attempt.pod_uid()) else {
            return Ok(Outcome::NotStarted("the pod is gone".to_owned()));
        };
        if attempt.stop_requested().now_or_never().is_some() {
            return Ok(Outcome::NotStarted("the attempt was stopped".to_owned()));
        }
        let connecting = connect::open(self, attempt.client(), &pod);
        let connection = timeout::within(attempt.call_timeout, connecting).await?;
        let defaulted = connect::defaulted(self, &pod);
        if let Some(note) = defaulted.as_ref().filter(|_| self.keeps_output) {
            attempt.stderr(format!("{note}\n"));
        }
        // Hanging up on a request to stop would lose the exit code and stop nothing.
        let code = self.listen(connection, |out| attempt.stdout(out), |err| attempt.stderr(err));
        require_success(code.await?, None, defaulted.as_deref()).map(|()| Outcome::Succeeded)
    }

    fn validate(&self, pod: &Pod) -> Result<()> {
        connect::choose_container(pod, self.container.as_deref()).map(drop)
    }

    fn rules(&self) -> Vec<PolicyRule> {
        vec![rule("", &["pods"], &["get"]), rule("", &["pods/exec"], &["get", "create"])]
    }
}

fn require_success(code: i32, last_line: Option<&str>, defaulted: Option<&str>) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    let words = last_line.map(|line| format!(": {}", text::quote(&text::cut(line, QUOTED_BYTES))));
    let note = defaulted.map(|note| format!(" ({note})"));
    let (words, note) = (words.unwrap_or_default(), note.unwrap_or_default());
    Err(Error::possible_effect(format!("the command exited with code {code}{words}{note}")))
}

crate::runtime::debug_fields!(Exec, |it| { container: it.container });
