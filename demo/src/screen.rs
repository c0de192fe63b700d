//! Live progress: a panel that is redrawn on a terminal, and a line for each change elsewhere.

use std::io::{IsTerminal, stdout};
use std::time::{Duration, Instant};

use anyhow::Result;
use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use kube_tasks::TaskStatus;

use crate::LocalEtcd;
use crate::report::size;

pub struct Screen {
    start: Instant,
    panel: MultiProgress,
    task: Row,
    members: Vec<Row>,
}

struct Row {
    bar: ProgressBar,
    text: String,
}

impl Screen {
    pub fn new() -> Self {
        let live = stdout().is_terminal();
        let target = if live { ProgressDrawTarget::stdout() } else { ProgressDrawTarget::hidden() };
        let panel = MultiProgress::with_draw_target(target);
        let task = Row::new(panel.add(ProgressBar::no_length()), "\n{spinner:.cyan} {wide_msg}");
        Self { start: Instant::now(), panel, task, members: Vec::new() }
    }

    pub fn step(&self, text: &str) {
        self.line(&style(text).bold().to_string());
        self.task.bar.enable_steady_tick(Duration::from_millis(80));
    }

    pub fn add_members(&mut self, etcd: &LocalEtcd, sizes: &[u64], leader: usize) {
        for (index, (member, &size)) in etcd.members().iter().zip(sizes).enumerate() {
            let role = if index == leader { "leader" } else { "follower" };
            let bar = ProgressBar::new(size).with_prefix(format!("{} {role:8}", member.name()));
            let template = "  {prefix} {bar:24.yellow/dim} {wide_msg}";
            self.members.push(Row::new(self.panel.add(bar), template));
        }
    }

    /// Shows what the members themselves report and log.
    pub async fn show_members(&mut self, etcd: &LocalEtcd) -> Result<()> {
        for (index, member) in etcd.members().iter().enumerate() {
            // Read on both sides of the size, so that the two belong together.
            let runs = member.defrag_runs()?;
            let Ok(bytes) = member.size().await else { continue };
            if runs != member.defrag_runs()? {
                continue;
            }
            let state = match runs[..] {
                [] => style("bloated").yellow(),
                [.., last] if last.finished.is_none() => style("defragmenting").cyan(),
                [_] => style("defragmented").green(),
                _ => style("defragmented again").red(),
            };
            let Some(row) = self.members.get_mut(index) else { continue };
            row.bar.set_position(bytes);
            if row.set(format!("{:>7}  {state}", size(bytes))) {
                let row = &self.members[index];
                self.changed(&format!("{} {}", row.bar.prefix(), row.text));
            }
        }
        Ok(())
    }

    pub fn show_task(&mut self, status: &TaskStatus) {
        let Some(phase) = status.phase else { return };
        let mut text = format!("task {phase:?}");
        if let Some(progress) = &status.progress {
            text += &format!(" {progress}");
        }
        if let Some(wait) = &status.waiting {
            text += &format!(", waiting: {}", wait.reason);
        } else if let Some(end) = status.conditions.iter().find(|each| each.type_ == "Failed") {
            text += &format!(": {}", end.message);
        }
        if self.task.set(text) {
            self.changed(&self.task.text);
        }
    }

    fn changed(&self, text: &str) {
        if self.panel.is_hidden() {
            self.line(&format!("  {text}"));
        }
    }

    fn line(&self, text: &str) {
        let elapsed = format!("{:5.1}s", self.start.elapsed().as_secs_f32());
        self.panel.suspend(|| println!("{} {text}", style(elapsed).dim()));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        for row in self.members.iter().chain([&self.task]) {
            row.bar.finish_and_clear();
        }
    }
}

impl Row {
    fn new(bar: ProgressBar, template: &str) -> Self {
        let look = ProgressStyle::with_template(template);
        let look = look.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("█▌·");
        Self { bar: bar.with_style(look), text: String::new() }
    }

    /// Whether that changed it.
    fn set(&mut self, text: String) -> bool {
        self.bar.set_message(text.clone());
        std::mem::replace(&mut self.text, text) != self.text
    }
}
