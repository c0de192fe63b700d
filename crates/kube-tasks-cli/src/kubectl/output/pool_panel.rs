//! The tasks of a pool at a glance.

use kube::ResourceExt;
use kube_tasks::Phase;
use kube_tasks::status::Reason;
use tokio::time::Instant;

use super::panel;
use super::screen::Screen;
use super::terminal::{Line, Stream, Tone, table};
use crate::kubectl::cluster::following::{FRAME, Followed};
use crate::kubectl::cluster::pools::Members;

const ROWS: usize = 15;

/// In the order in which they get a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Failed,
    Running,
    Cancelled,
    Deleted,
    Waiting,
    Succeeded,
}

pub struct PoolScreen {
    screen: Screen,
    is_live: bool,
    pool: String,
    drawn: Option<Instant>,
    /// The version of each task that the log has seen, and what it last said of it.
    told: Vec<(Option<String>, Line)>,
}

impl PoolScreen {
    pub fn new(stream: Stream, pool: &str) -> Self {
        let (screen, is_live) = (Screen::new(stream), stream.is_live());
        Self { screen, is_live, pool: pool.to_owned(), drawn: None, told: Vec::new() }
    }

    pub fn show(&mut self, all: &[Followed], trouble: Option<&str>) {
        if !self.is_live {
            let changes = self.changes(all);
            self.screen.log(changes, trouble);
        } else if self.drawn.is_none_or(|at| at.elapsed() > FRAME / 2) {
            self.drawn = Some(Instant::now());
            self.screen.draw(draw(&self.pool, all), trouble);
        }
    }

    pub fn show_last(&mut self, all: &[Followed]) {
        self.drawn = None;
        self.show(all, None);
    }

    fn changes(&mut self, all: &[Followed]) -> Vec<Line> {
        self.told.resize_with(all.len(), Default::default);
        let mut lines = Vec::new();
        for (member, (version, told)) in all.iter().zip(&mut self.told) {
            let current = member.task.object.resource_version();
            if std::mem::replace(version, current) == *version && !member.is_deleted {
                continue;
            }
            let [.., phase, fraction, note] = row(member);
            let line = Line::new(Tone::Plain, format!("{} is ", member.task.full_reference()));
            let line = [fraction, note]
                .into_iter()
                .filter(|cell| *cell != Line::default())
                .fold(line.then(phase), |line, cell| line.plain("  ").then(cell));
            if *told != line {
                lines.push(line.clone());
                lines.extend(panel::advice(&member.task).into_iter().filter(|_| member.is_open()));
                *told = line;
            }
        }
        lines
    }
}

fn state(member: &Followed) -> State {
    match member.task.phase() {
        Phase::Succeeded | Phase::Planned => State::Succeeded,
        Phase::Failed => State::Failed,
        Phase::Cancelled => State::Cancelled,
        _ if member.is_deleted => State::Deleted,
        Phase::Pending => State::Waiting,
        _ => State::Running,
    }
}

fn draw(pool: &str, all: &[Followed]) -> Vec<Line> {
    let ended = all.iter().filter(|it| !it.is_open()).count();
    let mut lines = vec![
        Line::new(Tone::Strong, format!("pool/{pool}")).plain(format!("  {}", tally(all))),
        panel::bar(ended, all.len()).plain(format!("  {ended}/{} targets", all.len())),
    ];
    let mut shown: Vec<_> = all.iter().collect();
    if all.len() > ROWS {
        shown.sort_by_cached_key(|member| state(member));
        shown.truncate(ROWS);
    }
    lines.extend(table(shown.iter().map(|member| row(member).into()).collect()));
    if all.len() > ROWS {
        lines.push(Line::new(Tone::Faint, format!("  and {} more", all.len() - ROWS)));
    }
    lines.extend(shown.iter().filter(|it| it.is_open()).flat_map(|it| panel::advice(&it.task)));
    lines
}

fn row(member: &Followed) -> [Line; 5] {
    let task = &member.task;
    let failure = task.end.as_ref().filter(|_| task.phase() == Phase::Failed);
    let wait = task.wait.as_ref().filter(|_| member.is_open()).map(|wait| {
        // The other rows show who runs, and the verdict says how to go on.
        let is_pools = matches!(wait.reason, Reason::AwaitingPool | Reason::PoolStopped);
        let particulars = panel::particulars(wait);
        let short = particulars.split("; ").next().filter(|_| is_pools);
        Line::new(Tone::Notice, wait.reason.to_string()).plain(short.unwrap_or(&particulars))
    });
    [
        Line::new(Tone::Plain, format!("  {}", task.object.namespace().unwrap_or_default())),
        Line::new(Tone::Plain, task.reference()),
        match state(member) {
            State::Deleted => Line::new(Tone::Notice, "Deleted"),
            _ => panel::phase(task),
        },
        task.fraction().map(|it| Line::new(Tone::Plain, it)).unwrap_or_default(),
        wait.or(failure.map(|end| Line::new(Tone::Bad, end.reason.to_string())))
            .unwrap_or_default(),
    ]
}

/// `3 succeeded, 1 failed, 2 waiting`
fn tally(all: &[Followed]) -> String {
    let states: Vec<_> = all.iter().map(state).collect();
    let words = [
        (State::Succeeded, "succeeded"),
        (State::Failed, "failed"),
        (State::Cancelled, "cancelled"),
        (State::Deleted, "deleted"),
        (State::Running, "running"),
        (State::Waiting, "waiting"),
    ];
    let parts = words.into_iter().filter_map(|(state, word)| {
        let count = states.iter().filter(|it| **it == state).count();
        (count > 0).then(|| format!("{count} {word}"))
    });
    parts.collect::<Vec<_>>().join(", ")
}

/// The operator's word on why the pool has stopped, which ends with the command that goes on.
pub fn stop(all: &[Followed]) -> Option<&str> {
    let held = all.iter().find(|it| it.is_open() && it.task.waits_for(Reason::PoolStopped))?;
    Some(&held.task.wait.as_ref()?.message)
}

/// How the tasks have ended, and what to do about those that have not.
pub fn verdict(members: &Members) -> Vec<Line> {
    let mut lines = Vec::new();
    for member in &members.all {
        let (task, name) = (&member.task, member.task.full_reference());
        match state(member) {
            State::Failed => {
                lines.push(Line::new(Tone::Strong, format!("{name}:")));
                let told = panel::verdict(task).into_iter().chain(panel::advice(task));
                lines.extend(told.map(|line| Line::new(Tone::Plain, "  ").then(line)));
            }
            State::Deleted => {
                lines.push(Line::new(
                    Tone::Notice,
                    format!("{name} was deleted before its end was seen"),
                ));
            }
            _ => {}
        }
    }
    let title = Line::new(Tone::Strong, format!("pool/{}", members.pool));
    lines.push(title.plain(format!(": {}", tally(&members.all))));
    if let Some(why) = stop(&members.all) {
        lines.push(Line::new(Tone::Notice, why));
        lines.push(Line::new(
            Tone::Faint,
            format!("To give up the rest: {}", members.command("cancel")),
        ));
    }
    lines
}
