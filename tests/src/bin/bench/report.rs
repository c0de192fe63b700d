//! The figures, as a row of a Markdown table or of JSON.

use std::fmt;

use serde::Serialize;

use crate::meter::Figures;

#[derive(Serialize)]
pub struct Row {
    pub case: String,
    pub operator: String,
    pub pods: usize,
    /// The time of every run. The figures are those of the median one.
    pub runs: Vec<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Row {
    pub const HEADER: &str = "\
        | Case | Operator | Seconds | Writes (conflicts) | Reads (lists of tasks) | MB read | Node calls | Skipped ticks | CPU seconds | Peak MiB |\n\
        |---|---|--:|--:|--:|--:|--:|--:|--:|--:|";

    /// There is at least one run.
    pub fn median(case: String, operator: &str, pods: usize, mut runs: Vec<Figures>) -> Self {
        let times = runs.iter().map(|run| run.seconds).collect();
        runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Self {
            case,
            operator: operator.to_owned(),
            pods,
            runs: times,
            figures: runs.swap_remove(runs.len() / 2),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case, operator, figures, .. } = self;
        let Figures {
            seconds, cpu_seconds, peak_mib, reads, writes, conflicts, node_calls, ..
        } = figures;
        write!(f, "| {case} | {operator} | {seconds:.2} | {writes} ({conflicts}) | {reads} ")?;
        let (megabytes, skipped) = (figures.bytes_read as f64 / 1e6, figures.skipped_ticks);
        write!(f, "({}) | {megabytes:.2} | {node_calls} | {skipped} ", figures.task_lists)?;
        write!(f, "| {cpu_seconds:.2} | {peak_mib:.1} |")
    }
}
