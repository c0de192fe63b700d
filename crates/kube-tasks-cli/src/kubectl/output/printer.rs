//! Prints each pod's output once: for a person, byte for byte, or as a line of JSON.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube_tasks::status::PodState;
use kube_tasks_core::ledger::Gap;
use kube_tasks_core::order;
use kube_tasks_core::output::Tail;
use kube_tasks_core::well_known::DEFAULTED_CONTAINER;
use serde_json::{Value, json};

use super::terminal::{self, Line, Stream, Tone};
use super::transcript::EndedPods;
use crate::kubectl::cluster::outputs::{self, Output};
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Exit, Failure, Result};
use crate::kubectl::flags::Format;
use crate::kubectl::snapshot::TaskSnapshot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Prose,
    Raw,
    Jsonl,
}

impl Style {
    pub fn of(session: &Session) -> Self {
        match session.flags.output {
            Some(Format::Jsonl) => Self::Jsonl,
            None if session.flags.pipes_output => Self::Raw,
            _ => Self::Prose,
        }
    }
}

pub struct Printer {
    style: Style,
    prose: Stream,
    /// Headings name the namespace.
    is_fleet: bool,
    /// By the task's UID, the job and the pod.
    printed: BTreeSet<(String, usize, String)>,
    noted: BTreeSet<String>,
    /// The last bytes on stdout did not end their line.
    is_mid_line: bool,
    is_incomplete: bool,
    failure: Option<Failure>,
}

/// One pod's work in one job.
struct Answer<'a> {
    task: &'a TaskSnapshot,
    job: usize,
    pod: &'a str,
    state: Option<PodState>,
    streams: [Option<&'a Output>; 2],
}

impl Answer<'_> {
    fn tails(&self) -> impl Iterator<Item = &Tail> {
        self.streams.iter().flatten().map(|output| &output.tail)
    }

    fn bytes(&self, stream: usize) -> &[u8] {
        self.streams[stream].map_or(&[], |output| &output.tail.bytes.0)
    }

    fn job_name(&self) -> &str {
        self.task
            .run
            .as_ref()
            .and_then(|run| run.plan.job(self.job))
            .map_or("", |(job, _)| &job.name)
    }

    fn is_lost(&self) -> bool {
        let Some(run) = &self.task.run else { return false };
        let mut lost =
            run.gaps.iter().filter(|(job, _, gap)| (*job, *gap) == (self.job, Gap::Lost));
        self.state == Some(PodState::Unknown)
            || self.tails().any(|tail| tail.lost)
            || lost.any(|&(job, at, _)| run.pod_name(job, at) == Some(self.pod))
    }

    /// What is missing of its output.
    fn gap(&self) -> Option<String> {
        if self.is_lost() {
            return Some("could not all be read or stored".to_owned());
        }
        let cut = self.streams.iter().flatten().filter(|output| output.tail.dropped > 0);
        let cut = Vec::from_iter(cut.map(|it| {
            format!("the first {} of {} bytes of {}", it.tail.dropped, it.tail.end(), it.stream)
        }));
        (!cut.is_empty()).then(|| format!("was cut, and lacks {}", cut.join(" and ")))
    }

    /// The ledger lists only the first gaps, so after those any pod may have one.
    fn may_have_unlisted_gap(&self) -> bool {
        self.task.run.as_ref().is_some_and(|run| run.may_have_unlisted_losses())
    }

    fn json(&self) -> Value {
        let failed = self.tails().find_map(|tail| tail.exit_code);
        let mut object = json!({
            "namespace": self.task.object.namespace(),
            "job": self.job_name(),
            "pod": self.pod,
            "state": self.state,
            "stdout": String::from_utf8_lossy(self.bytes(0)),
            "stderr": String::from_utf8_lossy(self.bytes(1)),
            "exitCode": if self.state == Some(PodState::Succeeded) { Some(0) } else { failed },
            "truncated": self.gap().is_some() || self.may_have_unlisted_gap(),
        });
        if str::from_utf8(self.bytes(0)).is_err() {
            object["stdoutBase64"] = json!(ByteString(self.bytes(0).to_vec()));
        }
        object
    }
}

impl Printer {
    pub fn new(session: &Session, style: Style) -> Self {
        Self {
            style,
            prose: if style == Style::Prose { session.prose() } else { Stream::Err },
            is_fleet: false,
            printed: BTreeSet::new(),
            noted: BTreeSet::new(),
            is_mid_line: false,
            is_incomplete: false,
            failure: None,
        }
    }

    pub fn for_a_fleet(self) -> Self {
        Self { is_fleet: true, ..self }
    }

    /// Prints those of the `ended` pods that it has not printed yet.
    pub fn print(&mut self, task: &TaskSnapshot, ended: &EndedPods, outputs: &[Output]) {
        let uid = task.object.uid().unwrap_or_default();
        let outputs = BTreeMap::from_iter(
            outputs.iter().map(|it| ((it.index, it.pod.as_str(), it.is_stderr()), it)),
        );
        let new = ended
            .pods
            .iter()
            .filter(|((job, pod), _)| self.printed.insert((uid.clone(), *job, pod.clone())));

        let mut answers = Vec::from_iter(new.map(|(&(job, ref pod), &state)| {
            let streams = [false, true]
                .map(|is_stderr| outputs.get(&(job, pod.as_str(), is_stderr)).copied());

            Answer { task, job, pod, state, streams }
        }));
        answers.retain(|it| {
            it.tails().next().is_some() || it.state.is_some_and(|state| state != PodState::Skipped)
        });
        answers.sort_by(|a, b| a.job.cmp(&b.job).then(order::natural(a.pod, b.pod)));
        answers.iter().for_each(|answer| self.print_one(answer));
    }

    fn print_one(&mut self, answer: &Answer<'_>) {
        let namespace =
            answer.task.object.namespace().filter(|_| self.is_fleet).map(|it| format!("{it}/"));
        let job = (answer.job > 0).then(|| format!(" in job {}", answer.job_name()));
        let name =
            format!("{}{}{}", namespace.unwrap_or_default(), answer.pod, job.unwrap_or_default());
        let [stdout, stderr] = answer.streams;
        self.note_container(stderr);
        let has_failed = answer.state.is_some_and(PodState::is_trouble);
        let shown = [
            stdout.filter(|_| self.style == Style::Prose),
            stderr.filter(|_| has_failed && self.style != Style::Jsonl),
        ];
        let mut lines = vec![Line::new(Tone::Strong, format!("{name}:"))];
        for output in shown.into_iter().flatten() {
            let tone = if output.is_stderr() { Tone::Notice } else { Tone::Plain };
            lines.extend(
                outputs::lines(&output.text()).map(|line| Line::new(tone, format!("  {line}"))),
            );
        }
        if lines.len() > 1 {
            self.prose.lines(&lines);
        }
        match self.style {
            Style::Prose => {}
            Style::Raw => self.write(answer.bytes(0)),
            Style::Jsonl => self.write(format!("{}\n", answer.json()).as_bytes()),
        }
        if let Some(gap) = answer.gap() {
            terminal::warn(format!("the output of {name} {gap}"));
            let is_cut = stdout.is_some_and(|it| it.tail.dropped > 0);
            self.is_incomplete |= self.style != Style::Raw || is_cut || answer.is_lost();
        }
    }

    /// A line break goes only between two pods, so that one pod's bytes stay as they are.
    fn write(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let gap: &[u8] =
            if std::mem::replace(&mut self.is_mid_line, last != b'\n') { b"\n" } else { b"" };
        self.failure = self.failure.take().or(terminal::raw(&[gap, bytes].concat()).err());
    }

    /// Says once which container was taken, since a success shows no stderr.
    fn note_container(&mut self, stderr: Option<&Output>) {
        let text = stderr.map(Output::text).unwrap_or_default();
        let first = text.lines().next().filter(|line| line.starts_with(DEFAULTED_CONTAINER));
        if let Some(line) = first.filter(|&line| self.noted.insert(line.to_owned())) {
            Stream::Err.line(Line::new(Tone::Notice, line));
        }
    }

    pub fn lacks(&mut self, warning: String) {
        self.is_incomplete = true;
        terminal::warn(warning);
    }

    /// A person has read the warnings, and a program has only the exit code.
    pub fn exit(self, exit: Exit) -> Result<Exit> {
        let misleads = exit == Exit::Success && self.is_incomplete && self.style != Style::Prose;
        self.failure.map_or(Ok(if misleads { Exit::OutputIncomplete } else { exit }), Err)
    }
}
