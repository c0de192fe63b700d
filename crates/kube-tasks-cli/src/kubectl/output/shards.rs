//! The shards of a task, with their counts, messages and values.

use std::collections::BTreeMap;

use kube_tasks::status::{Counts, ShardStatus};
use serde::Deserialize;

use super::panel;
use super::terminal::{Line, Tone, table};
use crate::kubectl::snapshot::{TaskSnapshot, done};

const IN_PANEL: usize = 12;

struct Shard {
    name: String,
    counts: Counts,
    message: Option<String>,
    values: BTreeMap<String, String>,
}

/// The ledger has every shard. Only status says what one waits for.
fn all(task: &TaskSnapshot) -> Vec<Shard> {
    let listed = Vec::<ShardStatus>::deserialize(&task.object.data["status"]["shards"]);
    let listed = listed.unwrap_or_default();
    if task.run.is_none() {
        let shard = |ShardStatus { name, counts, message, values, .. }| Shard {
            name,
            counts,
            message,
            values,
        };
        return listed.into_iter().map(shard).collect();
    }
    let mut messages: BTreeMap<_, _> = listed.into_iter().map(|it| (it.name, it.message)).collect();
    let shards = task.progress().shards().into_iter().map(|it| Shard {
        name: it.name.to_owned(),
        counts: it.counts,
        message: it.message.or_else(|| messages.remove(&it.name)?),
        values: it.values,
    });
    shards.collect()
}

impl Shard {
    fn cells(&self) -> [Line; 5] {
        let Counts { total, active, unknown, failed, .. } = self.counts;
        let ended = (done(self.counts) > 0).then(|| panel::tally(self.counts));
        let open = [(active, "active"), (unknown, "unknown")].into_iter().filter(|(n, _)| *n > 0);
        let pods: Vec<_> =
            ended.into_iter().chain(open.map(|(n, word)| format!("{n} {word}"))).collect();
        let values: Vec<_> =
            self.values.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
        [
            Line::new(Tone::Plain, &self.name),
            Line::new(Tone::Plain, format!("{}/{total}", done(self.counts))),
            Line::new(if failed > 0 { Tone::Bad } else { Tone::Plain }, or_dash(pods.join(", "))),
            Line::new(Tone::Plain, or_dash(values.join(" "))),
            Line::new(Tone::Notice, self.message.clone().unwrap_or_default()),
        ]
    }
}

fn tabulate(shards: &[Shard]) -> Vec<Line> {
    let headings =
        ["SHARD", "DONE", "PODS", "VALUES", "MESSAGE"].map(|it| Line::new(Tone::Strong, it));
    let rows =
        (!shards.is_empty()).then_some(headings).into_iter().chain(shards.iter().map(Shard::cells));
    table(rows.map(Vec::from).collect())
}

pub fn in_full(task: &TaskSnapshot) -> Vec<Line> {
    tabulate(&all(task))
}

/// If they are too many, those that have something to say come first.
pub fn for_panel(task: &TaskSnapshot) -> Vec<Line> {
    let mut shards = all(task);
    let more = shards.len().saturating_sub(IN_PANEL);
    if more > 0 {
        shards
            .sort_by_key(|it| (it.counts.failed == 0, it.counts.active == 0, it.message.is_none()));
        shards.truncate(IN_PANEL);
    }
    let rest = (more > 0).then(|| Line::new(Tone::Faint, format!("and {more} more shards")));
    let lines = tabulate(&shards).into_iter().chain(rest);
    lines.map(|line| Line::new(Tone::Plain, "  ").then(line)).collect()
}

/// A line for each shard that has ended, or has a new message or value. Its pods have their own.
pub fn changes(old: Option<&TaskSnapshot>, new: &TaskSnapshot) -> Vec<Line> {
    let news =
        |it: &Shard| (done(it.counts) >= it.counts.total, it.message.clone(), it.values.clone());
    let known: BTreeMap<_, _> =
        old.into_iter().flat_map(all).map(|it| (it.name.clone(), news(&it))).collect();
    let changed = all(new)
        .into_iter()
        .filter(|it| news(it) != Default::default() && known.get(&it.name) != Some(&news(it)));
    let line = |shard: Shard| {
        let start = Line::new(Tone::Plain, "shard");
        shard.cells().into_iter().fold(start, |line, cell| line.plain("  ").then(cell))
    };
    changed.map(line).collect()
}
