//! Sums a run's pods up by shard.

use std::collections::{BTreeMap, BTreeSet};

use super::{Counts, ShardProgress, covered, shown};
use crate::ledger::{Run, Stage};
use crate::planner::Memory;

pub(super) fn of<'a>(run: &'a Run, memory: Option<&Memory>) -> Vec<ShardProgress<'a>> {
    let Some((job, roster)) = run.plan.job(run.job()) else { return Vec::new() };
    let blank = |name: &'a str| ShardProgress {
        name,
        counts: Counts::default(),
        message: None,
        values: shown(run.values.shards.get(name).into_iter().flatten()),
    };
    let failures =
        run.notes.iter().rev().filter(|note| note.job == run.job() && note.ending.is_bad());
    let failures: BTreeMap<_, _> = failures.map(|note| (roster.shard_at(note.pod), note)).collect();

    let mut shards = Vec::new();
    for (index, pods) in roster.shards().iter().enumerate().filter(|_| job.shard_label.is_some()) {
        let tally = run.states.tally_of(pods.clone());
        let counts = Counts {
            total: if job.one_pod { 1 } else { u32::try_from(pods.len()).unwrap_or(u32::MAX) },
            active: 0,
            succeeded: tally.succeeded,
            failed: tally.failed,
            skipped: if job.one_pod { 0 } else { tally.skipped },
            unknown: tally.unknown,
        };
        let failure =
            failures.get(&index).map(|note| note.describe(job, &roster.members()[note.pod].name));
        let wait = memory.and_then(|memory| memory.shard_waits().get(&(run.job(), index)));
        let message = failure.or(wait.filter(|_| tally.ended() < pods.len()).cloned());
        shards.push(ShardProgress {
            counts,
            message,
            ..blank(&roster.members()[pods.start].shard)
        });
    }
    for (position, slot) in covered(run) {
        let Some(ShardProgress { counts, .. }) = shards.get_mut(roster.shard_at(position)) else {
            break;
        };
        match slot.stage {
            Stage::Unknown { .. } => counts.unknown += 1,
            _ => counts.active += 1,
        }
    }

    let (counts, why) =
        (Counts { total: 1, ..Counts::default() }, "the job matches none of its pods");
    let empty =
        |name: &'a String| ShardProgress { counts, message: Some(why.into()), ..blank(name) };
    shards.extend(job.empty_shards.iter().map(empty));
    let listed: BTreeSet<&str> = shards.iter().map(|shard| shard.name).chain([""]).collect();
    let earlier = run.values.shards.keys().filter(|name| !listed.contains(name.as_str()));
    shards.extend(earlier.map(|name| blank(name)));
    shards
}
