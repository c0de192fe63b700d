//! A panel that is redrawn on a terminal, and a line for each change elsewhere.

use jiff::Timestamp;

use super::eta::Eta;
use super::terminal::{self, Line, Stream, Tone};
use super::{change_log, panel};
use crate::kubectl::snapshot::TaskSnapshot;

pub struct Screen {
    stream: Stream,
    has_panel: bool,
    eta: Eta,
    drawn: usize,
    told: Option<TaskSnapshot>,
    warned: bool,
}

impl Screen {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            has_panel: stream.is_live(),
            eta: Eta::default(),
            drawn: 0,
            told: None,
            warned: false,
        }
    }

    /// Has no panel, which would overwrite what a program at the end of our pipe prints meanwhile.
    pub fn beside_a_pipe(self, is_piped: bool) -> Self {
        Self { has_panel: self.has_panel && !is_piped, ..self }
    }

    /// Makes room for lines that stay. The panel comes back below them with the next frame.
    pub fn make_room(&mut self) {
        if self.drawn > 0 {
            self.drawn = self.stream.redraw(self.drawn, &[]);
        }
    }

    pub fn show(&mut self, task: &TaskSnapshot, trouble: Option<&str>) {
        let now = Timestamp::now();
        let left = self.eta.observe(task, now);
        let version = |task: &TaskSnapshot| task.object.metadata.resource_version.clone();
        if self.has_panel {
            return self.draw(panel::draw(task, left, now), trouble);
        }
        let mut changes = Vec::new();
        if self.told.as_ref().map(version) != Some(version(task)) {
            changes = change_log::changes(self.told.as_ref(), task, left);
            self.told = Some(task.clone());
        }
        self.log(changes, trouble);
    }

    /// Replaces the panel on a terminal.
    pub fn draw(&mut self, mut lines: Vec<Line>, trouble: Option<&str>) {
        lines.extend(
            trouble.iter().flat_map(|it| it.split("; ")).map(|it| Line::new(Tone::Notice, it)),
        );
        self.drawn = self.stream.redraw(self.drawn, &lines);
    }

    /// Adds to the log that takes the panel's place elsewhere.
    pub fn log(&mut self, changes: Vec<Line>, trouble: Option<&str>) {
        let now = Timestamp::now();
        for line in changes {
            self.stream.line(Line::new(Tone::Faint, format!("{now:.0} ")).then(line));
        }
        if !std::mem::replace(&mut self.warned, trouble.is_some())
            && let Some(warning) = trouble
        {
            terminal::warn(warning);
        }
    }
}
