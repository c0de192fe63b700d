//! Runs a child process within limits, and words its end as Go does.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use jiff::SignedDuration;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// Kill a command after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive, global = true)]
    timeout: SignedDuration,
    /// Keep this much of the start of stdout, and of stderr
    #[arg(long, value_name = "BYTES", default_value_t = 16 << 10, global = true)]
    max_output: u32,
}

fn positive(text: &str) -> Result<SignedDuration, &'static str> {
    text.parse()
        .ok()
        .filter(SignedDuration::is_positive)
        .ok_or("not a duration such as 90s or 1h30m")
}

pub struct Ran {
    pub stdout: String,
    pub stderr: String,
    pub error: Option<String>,
}

/// Kills whatever the command has started, however the run ends.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

#[derive(Default)]
struct Capture {
    kept: Vec<u8>,
    is_cut: bool,
}

impl Capture {
    /// Reads on past the limit, or the command would block.
    async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>, limit: u32) -> io::Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        (&mut pipe).take(limit.into()).read_to_end(&mut self.kept).await?;
        self.is_cut = pipe.read(&mut [0]).await? > 0;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.map(drop)
    }

    fn text(&self) -> String {
        let mark = if self.is_cut { "\n[truncated]" } else { "" };
        format!("{}{mark}", String::from_utf8_lossy(&self.kept))
    }
}

pub async fn run(program: &str, args: &[String], limits: Limits) -> Ran {
    let (mut stdout, mut stderr) = (Capture::default(), Capture::default());
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let to_the_end = async {
        let mut child = command.process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).map(Group);
        let out = stdout.fill(child.stdout.take(), limits.max_output);
        let err = stderr.fill(child.stderr.take(), limits.max_output);
        // What it leaves behind would keep the pipes open.
        let ended = async { child.wait().await.inspect(|_| drop(group)) };
        tokio::try_join!(out, err, ended).map(|((), (), status)| status)
    };
    let error = match tokio::time::timeout(limits.timeout.unsigned_abs(), to_the_end).await {
        Ok(Ok(status)) => ending(status),
        Ok(Err(error)) => Some(non_start(program, &error)),
        Err(_) => Some(format!("killed after the timeout of {:#}", limits.timeout)),
    };
    Ran { stdout: stdout.text(), stderr: stderr.text(), error }
}

fn ending(status: ExitStatus) -> Option<String> {
    let Some(number) = status.signal() else {
        return status.code().filter(|&code| code != 0).map(|code| format!("exit status {code}"));
    };
    let name = match Signal::from_named_raw(number) {
        Some(Signal::HUP) => "hangup",
        Some(Signal::INT) => "interrupt",
        Some(Signal::ABORT) => "aborted",
        Some(Signal::KILL) => "killed",
        Some(Signal::SEGV) => "segmentation fault",
        Some(Signal::PIPE) => "broken pipe",
        Some(Signal::TERM) => "terminated",
        _ => return Some(format!("signal: signal {number}")),
    };
    Some(format!("signal: {name}"))
}

fn non_start(program: &str, error: &io::Error) -> String {
    if error.kind() == ErrorKind::NotFound && !program.contains('/') {
        return format!("exec: {program:?}: executable file not found in $PATH");
    }
    let cause = error.to_string().to_lowercase();
    format!("fork/exec {program}: {}", cause.split(" (os error").next().unwrap_or_default())
}
