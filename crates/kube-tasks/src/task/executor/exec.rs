//! Commands in containers.

mod connect;
mod durable;
mod ending;
mod spdy;
mod stream;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;

use kube::{Client, ResourceExt};

use self::connect::{Invocation, Print};
use self::durable::{Durable, Verb};
use super::{Attempt, Outcome, PodExecutor};
use crate::executors::Handle;
use crate::rbac::rule;
use crate::runtime::timeout;
use crate::task::output::Piece;
use crate::task::roles;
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
/// unknown. A [durable](Self::durable) command can be stopped, and survives a restart of the operator.
///
/// An error may name the program, but its arguments stay out of `Debug` and error text. They do
/// travel in a URL, which the API server's audit log and kube's debug logs show, so pass secrets
/// through [`stdin`](Self::stdin).
///
/// The operator needs `get` on `pods`, and `get` and `create` on `pods/exec`.
///
/// It sends its request once, and speaks version 4 of the exec protocol, because version 5 reports
/// success when the kubelet dies. The exec API addresses a pod by name and not by UID. So if the
/// pod is replaced just after the engine has checked its UID, the new pod gets the command.
///
/// If the connection breaks while standard input is sent, the command sees it end early, and the
/// outcome is unknown.
#[derive(Clone)]
#[must_use]
pub struct Exec {
    argv: Vec<String>,
    container: Option<String>,
    stdin: Vec<u8>,
    keeps_output: bool,
    is_durable: bool,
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
        let last_line = lines.rfind(|line| !line.is_empty());
        require_success(self.code, last_line, self.defaulted.as_deref())?;
        Ok(self)
    }

    /// Reads an exit code of 0 as yes, and 1 as no. Any other is the [error](Self::error_for_status).
    pub fn answer(self) -> Result<bool> {
        if self.code == 1 { Ok(false) } else { self.error_for_status().map(|_| true) }
    }
}

impl Exec {
    /// Takes the program and its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self { argv, container: None, stdin: Vec::new(), keeps_output: true, is_durable: false }
    }

    /// Runs in this container. The default is kubectl's: the one that the annotation
    /// `kubectl.kubernetes.io/default-container` names, or else the first. Where that is the first
    /// of several, standard error begins with a line that says so, and a failure names it too.
    pub fn container(self, name: impl Into<String>) -> Self {
        Self { container: Some(name.into()), ..self }
    }

    /// Gives the command these bytes as its standard input. They are in no URL.
    ///
    /// The container's `sh` and `head` end the input, since the way that WebSockets have for it reports
    /// success when a kubelet dies. In a container without `sh` the command runs over SPDY, which a
    /// gateway in front of the API server may refuse.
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

    /// Starts the command apart from the connection, and polls it. Its exit code and output survive a restart of
    /// the operator, and it never starts twice.
    ///
    /// A cancel or a timeout sends SIGTERM to the command and all that it has started, and SIGKILL ten seconds
    /// later. A command that was told to stop has failed, whatever its exit code. So has one whose container
    /// restarts. It has not ended until all processes that share its output have.
    ///
    /// The container needs `sh`, `cat`, `dd`, `head`, `mkdir`, `rm`, `sleep` and `wc`, and one of `$TMPDIR`, `/tmp`
    /// and `/dev/shm` has to be writable. Up to 5 MiB of output lie there until the command has ended. Its first
    /// process must not be PostgreSQL, which takes the death of an orphan for a crash. A task is refused before
    /// its first pod if any of that is amiss.
    ///
    /// ```
    /// let backup = kube_tasks::executors::Exec::new(["backup", "--full"]).durable().work();
    /// ```
    ///
    /// Redirect the output of a daemon that the command starts. Like any background job of a shell,
    /// the command starts with SIGINT and SIGQUIT ignored, and a process that has called `setsid`
    /// gets no signal. If the pod is deleted, the outcome is unknown. After `cancel --abandon` the
    /// command and its files stay. Standard input passes through a file, which is removed before
    /// the command starts.
    pub fn durable(self) -> Self {
        Self { is_durable: true, ..self }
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
            let mut kept = [Vec::new(), Vec::new()];
            let keep = &mut |stream, bytes: &[u8]| {
                text::extend_tail(&mut kept[stream as usize], bytes, TAIL_BYTES)
            };
            let code = self.converse(client, pod, timeout, keep).await?;
            let [stdout, stderr] = kept.map(|kept| text::tail(&kept, TAIL_BYTES));
            Ok(ExecOutput { code, stdout, stderr, defaulted: connect::defaulted(self, pod) })
        })
        .await
    }

    /// Asks a pod a question, as for [`Work::last_if`]. An exit code of 0 is yes, and 1 is no. Any other is an
    /// error, so that a program which is missing or has crashed is not taken for a no.
    ///
    /// ```
    /// use kube_tasks::executors::{Exec, Restart};
    ///
    /// let work = Restart::new().work().last_if(|pod, client| async move {
    ///     Exec::new(["test", "!", "-e", "/data/standby.signal"]).ask(&client, &pod).await
    /// });
    /// ```
    pub async fn ask(&self, client: &Client, pod: &Pod) -> Result<bool> {
        self.run(client, pod, roles::TIMEOUT).await?.answer()
    }

    /// Runs it over one connection, and returns the exit code. `limit` is for making that.
    async fn converse(
        &self,
        client: &Client,
        pod: &Pod,
        limit: Duration,
        print: Print<'_>,
    ) -> Result<i32> {
        let print: Print<'_> = if self.keeps_output { print } else { &mut |_, _| {} };
        let (line, stdin) = (self.argv.clone(), &self.stdin);
        let direct = Invocation { exec: self, line, stdin, client, pod, limit };
        if self.stdin.is_empty() || self.argv.is_empty() {
            let status = direct.over_websocket(print).await?;
            return direct.exit_code(status);
        }
        let feed = format!(
            "command -v head >/dev/null || {{ echo 'standard input needs head' >&2; exit 127; }}; \
             head -c {} | exec \"$@\"",
            self.stdin.len()
        );
        let shell = ["sh", "-c", &feed, "sh"].map(str::to_owned);
        let fed = Invocation { line: [&shell, &self.argv[..]].concat(), ..direct };
        match fed.over_websocket(print).await? {
            Some(status) if ending::launch_failure(&status).is_some() => {
                direct.exit_code(direct.over_spdy(print).await?)
            }
            status => fed.exit_code(status),
        }
    }
}

/// Exec takes no UID, so a live read is the closest thing to a precondition.
async fn live(pod: &Pod, attempt: &Attempt) -> Result<Option<Pod>> {
    let live = timeout::api(attempt.api::<Pod>().get_opt(&pod.name_any())).await?;
    Ok(live.filter(|pod| pod.metadata.uid.as_deref() == attempt.pod_uid()))
}

#[async_trait]
impl PodExecutor for Exec {
    async fn start(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        let Some(pod) = live(pod, attempt).await.map_err(Error::before_effect)? else {
            return Ok(Outcome::NotStarted("the pod is gone".to_owned()));
        };
        if attempt.stop_requested().now_or_never().is_some() {
            return Ok(Outcome::NotStarted("the attempt was stopped".to_owned()));
        } else if self.is_durable {
            return Durable { exec: self, pod: &pod, attempt }.start().await;
        }
        let defaulted = connect::defaulted(self, &pod);
        if let Some(note) = defaulted.as_ref().filter(|_| self.keeps_output) {
            attempt.stderr(format!("{note}\n"));
        }
        // Hanging up on a request to stop would lose the exit code and stop nothing.
        let print = &mut |stream, bytes: &[u8]| attempt.print(Piece::Bytes(stream, bytes));
        let code = self.converse(attempt.client(), &pod, attempt.call_timeout, print).await?;
        attempt.print(Piece::Exit(code));
        require_success(code, None, defaulted.as_deref()).map(|()| Outcome::Succeeded)
    }

    async fn poll(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Durable { exec: self, pod, attempt }.follow(Verb::Poll, handle).await
    }

    async fn cancel(&self, pod: &Pod, attempt: &Attempt, handle: &Handle) -> Result<Outcome> {
        Durable { exec: self, pod, attempt }.follow(Verb::Stop, handle).await
    }

    async fn recover(&self, pod: &Pod, attempt: &Attempt) -> Result<Outcome> {
        if !self.is_durable {
            return Ok(Outcome::Unknown("only a durable command can be looked up".to_owned()));
        }
        Durable { exec: self, pod, attempt }.recover().await
    }

    async fn check(&self, pod: &Pod, client: &Client) -> Result<()> {
        if self.is_durable { durable::check(self, pod, client).await } else { Ok(()) }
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
