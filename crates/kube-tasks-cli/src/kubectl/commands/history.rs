//! `history`

use kube_tasks::status::AttemptOutcome;
use kube_tasks_core::timeline::{self, HistoryEntry};
use kube_tasks_core::{format, time, well_known};
use serde_json::json;

use crate::kubectl::cluster::find;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, precise};

pub async fn history(session: &Session, reference: &str) -> Result<()> {
    if session.flags.output == Some(Format::Name) {
        return fail("history has the formats json and yaml");
    }
    let task = find::one(session, reference).await?;
    let (entries, dropped) = timeline::entries(&task.progress());
    if let Some(format) = session.flags.output {
        return terminal::data(
            format,
            &json!({"createdBy": task.creator(), "triggeredBy": task.triggerer(), "entries": entries, "dropped": dropped}),
        );
    }
    for (what, who) in [("Created", task.creator()), ("Triggered", task.triggerer())] {
        Stream::Out
            .lines(who.map(|who| Line::new(Tone::Plain, format!("{what} by {who}"))).as_slice());
    }
    if entries.is_empty() {
        Stream::Err.line(Line::new(Tone::Plain, format!("{} has no history", task.reference())));
        return Ok(());
    }
    let headings = ["TIME", "JOB", "POD", "STEP", "TRY", "TOOK", "OUTCOME", "MESSAGE"];
    let headings = headings.map(|heading| Line::new(Tone::Strong, heading)).into();
    Stream::Out
        .lines(&terminal::table([headings].into_iter().chain(entries.iter().map(row)).collect()));
    if dropped > 0 {
        let note =
            format!("The history is cut by {dropped}; failures and brakes are kept longest.");
        Stream::Out.line(Line::new(Tone::Notice, note));
    }
    Ok(())
}

fn row(entry: &HistoryEntry<'_>) -> Vec<Line> {
    let plain = |text: Option<&str>| Line::new(Tone::Plain, text.unwrap_or("-"));
    let (at, middle, outcome, message) = match entry {
        HistoryEntry::Attempt(it) => {
            let (number, took) =
                (it.number.to_string(), precise(time::between(it.started, it.ended)));
            let tone = match it.outcome {
                AttemptOutcome::Failed | AttemptOutcome::Unknown => Tone::Bad,
                _ => Tone::Plain,
            };
            let middle = [Some(it.job), it.pod, it.step, Some(&number), Some(&took)].map(plain);
            (
                it.started,
                middle,
                Line::new(tone, format!("{:?}", it.outcome)),
                it.message.unwrap_or_default().to_owned(),
            )
        }
        HistoryEntry::Brake(it) => {
            let name = it.annotation.trim_start_matches(well_known::PREFIX);
            let change = it
                .value
                .map_or_else(|| format!("{name} removed"), |value| format!("{name}={value}"));
            let by = it.user.map(|user| format!(", by {user}"));
            // A client chooses that name freely.
            let by =
                by.or(it.manager.map(|manager| format!(", with {manager}"))).unwrap_or_default();
            (it.at, [None; 5].map(plain), Line::new(Tone::Notice, "Brake"), change + &by)
        }
    };
    let time = plain(Some(&format::time(at)));
    [time].into_iter().chain(middle).chain([outcome, plain(Some(&message))]).collect()
}
