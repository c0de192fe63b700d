//! Commands that outlive the connection. `durable.sh` is the side in the container.
//!
//! An end takes two calls. The first puts the result into the handle, and only when that is stored does the
//! second remove the files. So a crash at any moment loses neither the result nor the output.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::Client;
use kube_tasks_core::time::between;

use super::connect::{self, Invocation};
use super::{Exec, ending, live, require_success};
use crate::executors::Handle;
use crate::runtime::nonce;
use crate::task::output::{Piece, Stream};
use crate::task::roles::TIMEOUT;
use crate::{Attempt, Error, Outcome, Result, text};

const SCRIPT: &str = include_str!("durable.sh");

const RUNNING: &str = "running";
/// The handles of the two ends, before an exit code or the words for a failure.
const EXITED: &str = "exited ";
const FAILED: &str = "failed: ";

const RESTARTED: &str = "the container was restarted during the command";
/// How far a pod's status may be behind its containers.
const STATUS_LAG: Duration = Duration::from_secs(15);
/// More than the script ever answers with.
const ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Poll,
    Stop,
}

/// What the script has said: a line, and the two streams.
struct Answer {
    line: String,
    streams: [Vec<u8>; 2],
}

async fn call(
    exec: &Exec,
    pod: &Pod,
    client: &Client,
    words: &[&str],
    stdin: &[u8],
) -> Result<Answer> {
    let code =
        SCRIPT.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let script = Vec::from_iter(code).join("\n");
    let line =
        ["sh", "-c", &script, "sh"].iter().chain(words).map(|&word| word.to_owned()).collect();
    let invocation = Invocation { exec, line, stdin, client, pod, limit: TIMEOUT };
    let mut streams = [Vec::new(), Vec::new()];
    let keep = &mut |stream: Stream, bytes: &[u8]| {
        let kept: &mut Vec<u8> = &mut streams[stream as usize];
        kept.extend(&bytes[..bytes.len().min(ANSWER_BYTES - kept.len())]);
    };
    let status = invocation.over_websocket(keep).await?;
    if status.as_ref().and_then(ending::launch_failure).is_some() {
        return Err(unfit("the program sh"));
    }
    let code = invocation.exit_code(status)?;
    let end = streams[0].iter().position(|&byte| byte == b'\n').filter(|_| code == 0);
    let end = end.ok_or_else(|| {
        Error::unknown(format!("the shell that tends the command exited with code {code}"))
    })?;
    let line = String::from_utf8_lossy(streams[0].drain(..=end).as_slice()).trim().to_owned();
    match line.strip_prefix("unfit ") {
        Some(lack) => Err(unfit(lack)),
        None => Ok(Answer { line, streams }),
    }
}

fn unfit(lack: &str) -> Error {
    Error::terminal(format!("a durable command needs {}", text::one_line(lack)))
}

pub(super) async fn check(exec: &Exec, pod: &Pod, client: &Client) -> Result<()> {
    call(exec, pod, client, &["check", &format!("check-{}", nonce())], &[]).await.map(drop)
}

/// One attempt of a durable command.
pub(super) struct Durable<'a> {
    pub exec: &'a Exec,
    pub pod: &'a Pod,
    pub attempt: &'a Attempt,
}

fn running() -> Outcome {
    Outcome::Running(Handle::new(RUNNING))
}

fn ended(result: String) -> Outcome {
    Outcome::Running(Handle::new(result).outliving_pod())
}

impl Durable<'_> {
    async fn call(&self, verb: &str) -> Result<Answer> {
        call(self.exec, self.pod, self.attempt.client(), &[verb, self.attempt.key()], &[]).await
    }

    pub async fn start(&self) -> Result<Outcome> {
        let Self { exec, pod, attempt } = *self;
        let sink = attempt.output.as_ref().filter(|_| exec.keeps_output);
        let [keep, input] =
            [sink.map_or(0, |sink| sink.capacity), exec.stdin.len()].map(|bytes| bytes.to_string());
        let mut words = vec!["start", attempt.key(), &keep, &input];
        words.extend(exec.argv.iter().map(String::as_str));
        let starting = call(exec, pod, attempt.client(), &words, &exec.stdin);
        crate::runtime::timeout::within(attempt.call_timeout, starting).await.map(|_| running())
    }

    pub async fn recover(&self) -> Result<Outcome> {
        let Some(pod) = live(self.pod, self.attempt).await? else {
            return Ok(Outcome::Unknown("the pod was deleted during the command".to_owned()));
        };
        let age = between(self.attempt.began, Timestamp::now());
        let answer = match self.call("poll").await {
            Ok(answer) => answer,
            Err(error) => return self.unless_stopped(error).await,
        };
        let Some(container_age) = answer.line.strip_prefix("absent ") else { return Ok(running()) };
        // The files of a command that did start have gone with its container.
        let is_older = container_age
            .parse()
            .is_ok_and(|it: u64| Duration::from_millis(it.saturating_mul(10)) >= age);
        let last_end = self
            .container(&pod)
            .and_then(|it| it.last_state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
        let began = self.attempt.began.as_second();
        if is_older && last_end.is_none_or(|end| end.0.as_second() < began) {
            return Ok(Outcome::NotStarted("the container has no command of this key".to_owned()));
        }
        Ok(ended(format!("{FAILED}{RESTARTED}")))
    }

    pub async fn follow(&self, verb: Verb, handle: &Handle) -> Result<Outcome> {
        if handle.id() != RUNNING {
            return self.conclude(verb, handle.id()).await;
        }
        match self.call(if verb == Verb::Stop { "stop" } else { "poll" }).await {
            Ok(answer) => match self.read(&answer)? {
                // An error has the engine stop it again, where a handle would have it only polled.
                None if verb == Verb::Stop => Err(Error::unknown("the command outlives SIGKILL")),
                result => Ok(result.map_or_else(running, ended)),
            },
            Err(error) => self.unless_stopped(error).await,
        }
    }

    /// Passes the output on, and returns the handle of the end if the command is over.
    fn read(&self, answer: &Answer) -> Result<Option<String>> {
        let garbled = || Error::unknown("the shell that tends the command gave no clear answer");
        let words = Vec::from_iter(answer.line.split(' '));
        let [state, code, out, err, ref flags @ ..] = words[..] else {
            let (Some(&"absent"), attempt) = (words.first(), self.attempt) else {
                return Err(garbled());
            };
            attempt.print(Piece::Lost);
            return Ok(Some(format!("{FAILED}{RESTARTED}, or its files were removed")));
        };
        let offsets = [out.parse().map_err(|_| garbled())?, err.parse().map_err(|_| garbled())?];
        self.print(answer, offsets, state != RUNNING);
        if flags.contains(&"lost") {
            self.attempt.print(Piece::Lost);
        }
        let (code, is_told) = (code.parse::<i32>().ok(), flags.contains(&"term"));
        let failure = match (state, code) {
            (RUNNING, _) => return Ok(None),
            (_, Some(code)) if !is_told && (state == "done" || code != 0) => {
                self.attempt.print(Piece::Exit(code));
                return Ok(Some(format!("{EXITED}{code}")));
            }
            _ if flags.contains(&"kill") => {
                "the command ignored SIGTERM, and was ended with SIGKILL".to_owned()
            }
            (_, Some(code)) if is_told => {
                self.attempt.print(Piece::Exit(code.max(1)));
                format!("the command was ended with SIGTERM, and exited with code {code}")
            }
            ("restarted", _) => RESTARTED.to_owned(),
            _ => "the command's processes were killed".to_owned(),
        };
        Ok(Some(format!("{FAILED}{failure}")))
    }

    fn print(&self, answer: &Answer, offsets: [u64; 2], is_whole: bool) {
        self.attempt.print(Piece::Rewind);
        if let Some(note) =
            connect::defaulted(self.exec, self.pod).filter(|_| self.exec.keeps_output)
        {
            self.attempt.stderr(format!("{note}\n"));
        }
        for stream in [Stream::Out, Stream::Err] {
            let (bytes, offset) = (&answer.streams[stream as usize], offsets[stream as usize]);
            if offset > 0 {
                self.attempt.print(Piece::Skipped(stream, offset));
            }
            // Half a line may end in half a secret.
            let lines = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
            self.attempt
                .print(Piece::Bytes(stream, if is_whole { bytes } else { &bytes[..lines] }));
        }
    }

    /// Removes the files, and gives the result that `handle` has.
    async fn conclude(&self, verb: Verb, handle: &str) -> Result<Outcome> {
        if let Err(error) = self.call("remove").await
            && verb == Verb::Poll
            && self.is_reachable().await?
        {
            return Err(error);
        }
        let code = handle.strip_prefix(EXITED).and_then(|code| code.parse().ok());
        let result = match code {
            Some(code) => {
                require_success(code, None, connect::defaulted(self.exec, self.pod).as_deref())
            }
            None => Err(Error::possible_effect(handle.trim_start_matches(FAILED))),
        };
        Ok(result.map_or_else(Outcome::Failed, Outcome::from))
    }

    /// A container that does not run answers no question, and has no command running.
    async fn unless_stopped(&self, error: Error) -> Result<Outcome> {
        if between(self.attempt.began, Timestamp::now()) < STATUS_LAG {
            return Err(error);
        }
        match live(self.pod, self.attempt).await? {
            Some(pod) if !self.runs_in(&pod) => {
                self.attempt.print(Piece::Lost);
                Ok(ended(format!("{FAILED}the container has stopped during the command")))
            }
            _ => Err(error),
        }
    }

    async fn is_reachable(&self) -> Result<bool> {
        Ok(live(self.pod, self.attempt).await?.is_some_and(|pod| self.runs_in(&pod)))
    }

    fn runs_in(&self, pod: &Pod) -> bool {
        self.container(pod)
            .and_then(|it| it.state.as_ref())
            .is_none_or(|state| state.running.is_some())
    }

    fn container<'p>(&self, pod: &'p Pod) -> Option<&'p ContainerStatus> {
        let name = connect::choose_container(pod, self.exec.container.as_deref()).ok()?;
        let status = pod.status.as_ref()?;
        let all = [
            &status.container_statuses,
            &status.init_container_statuses,
            &status.ephemeral_container_statuses,
        ];
        all.into_iter().flatten().flatten().find(|container| container.name == name)
    }
}
