//! Sums a run's pods up by shard.

use std::collections::{BTreeMap, BTreeSet};

use super::{Counts, covered, shown};
use crate::ShardStatus;
use crate::ledger::Run;
use crate::planner::Memory;

pub(super) fn of(run: &Run, memory: Option<&Memory>) -> Vec<ShardStatus> {
    let Some((job, roster)) = run.plan.job(run.job()) else { return Vec::new() };
    let blank = |name: &str| ShardStatus {
        name: name.to_owned(),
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
        let counts = Counts::of(job, if job.one_pod { 1 } else { pods.len() }, tally);
        let failure =
            failures.get(&index).map(|note| note.describe(job, &roster.members()[note.pod].name));
        let wait = memory.and_then(|memory| memory.shard_waits().get(&(run.job(), index)));
        let message = failure.or(wait.filter(|_| tally.ended() < pods.len()).cloned());
        shards.push(ShardStatus { counts, message, ..blank(&roster.members()[pods.start].shard) });
    }
    for (position, slot) in covered(run) {
        let Some(shard) = shards.get_mut(roster.shard_at(position)) else { break };
        shard.counts.add_in_flight(slot);
    }

    let (counts, why) =
        (Counts { total: 1, ..Counts::default() }, "the job matches none of its pods");
    let empty = |name: &String| ShardStatus { counts, message: Some(why.into()), ..blank(name) };
    shards.extend(job.empty_shards.iter().map(empty));
    let listed: BTreeSet<&str> = shards.iter().map(|shard| &*shard.name).chain([""]).collect();
    let earlier = run.values.shards.keys().filter(|name| !listed.contains(name.as_str()));
    shards.extend(Vec::from_iter(earlier.map(|name| blank(name))));
    shards
}
