//! Each pod's output, once that pod has ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kube_tasks::status::PodState;
use kube_tasks_core::ledger::Part;
use kube_tasks_core::well_known::DEFAULTED_CONTAINER;

use super::terminal::{Line, Tone};
use crate::kubectl::cluster::outputs::{self, Output};
use crate::kubectl::snapshot::TaskSnapshot;

/// The pods that had ended at one write of the ledger.
#[derive(Clone)]
pub struct EndedPods {
    sequence: Option<u64>,
    /// All pods of the jobs before it have ended, and none has failed.
    job: usize,
    /// Those of that job, and whether each has gone wrong.
    pods: BTreeMap<String, bool>,
}

impl EndedPods {
    pub fn of(task: &TaskSnapshot) -> Option<Self> {
        let (run, progress) = (task.run.as_ref()?, task.progress());
        let pods =
            progress.pods().into_iter().filter(|_| run.part != Part::Before).filter_map(|pod| {
                let is_bad = matches!(pod.state, PodState::Failed | PodState::Unknown);
                (is_bad || matches!(pod.state, PodState::Succeeded | PodState::Skipped))
                    .then(|| (pod.name.to_owned(), is_bad))
            });
        Some(Self { sequence: progress.sequence(), job: run.job(), pods: pods.collect() })
    }

    /// The operator saves the output before it writes status.
    pub fn is_saved_by(&self, task: &TaskSnapshot) -> bool {
        task.settled || task.object.data["status"]["ledgerSequence"].as_u64() >= self.sequence
    }

    pub fn contains(&self, output: &Output) -> bool {
        output.index < self.job || (output.index == self.job && self.pods.contains_key(&output.pod))
    }

    fn extent(&self) -> (usize, usize) {
        (self.job, self.pods.len())
    }
}

#[derive(Default)]
pub struct Transcript {
    unsaved: VecDeque<EndedPods>,
    latest: (usize, usize),
    /// By job and by pod, and whether that was stderr.
    printed: BTreeSet<(usize, String, bool)>,
    noted: BTreeSet<String>,
}

impl Transcript {
    /// Returns the pods whose output is whole, if they are more than before.
    pub fn observe(&mut self, task: &TaskSnapshot) -> Option<EndedPods> {
        if let Some(ended) = EndedPods::of(task).filter(|ended| ended.extent() != self.latest) {
            self.latest = ended.extent();
            self.unsaved.push_back(ended);
        }
        std::iter::from_fn(|| self.unsaved.pop_front_if(|ended| ended.is_saved_by(task))).last()
    }

    /// Each new line that says which container was taken, since a success shows no stderr.
    pub fn notes(&mut self, outputs: &[Output]) -> Vec<Line> {
        let firsts =
            outputs.iter().filter(|it| it.is_stderr()).filter_map(|it| it.text.lines().next());
        firsts
            .filter(|line| {
                line.starts_with(DEFAULTED_CONTAINER) && self.noted.insert((*line).into())
            })
            .map(|line| Line::new(Tone::Notice, line))
            .collect()
    }

    /// What has not been printed of the `ended` pods: stdout, and stderr with a failure.
    pub fn lines(&mut self, ended: &EndedPods, outputs: &[Output]) -> Vec<Line> {
        let (mut lines, mut heading) = (Vec::new(), None);
        for output in outputs.iter().filter(|output| ended.contains(output)) {
            let has_failed =
                output.index == ended.job && ended.pods.get(&output.pod) == Some(&true);
            let source = (output.index, &output.pod);
            if (output.is_stderr() && !has_failed)
                || !self.printed.insert((output.index, output.pod.clone(), output.is_stderr()))
            {
                continue;
            }
            if heading.replace(source) != Some(source) {
                let job = (output.index > 0).then(|| format!(" in job {}", output.job));
                lines.push(Line::new(
                    Tone::Strong,
                    format!("{}{}:", output.pod, job.unwrap_or_default()),
                ));
            }
            let tone = if output.is_stderr() { Tone::Notice } else { Tone::Plain };
            lines.extend(
                outputs::lines(&output.text).map(|line| Line::new(tone, format!("  {line}"))),
            );
        }
        lines
    }
}
