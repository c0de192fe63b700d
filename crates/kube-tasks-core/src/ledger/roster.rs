use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::limits;

/// The pods of a job, in the order in which they run.
///
/// Stored as groups of patterns: `[["zone-a", ["db-{0..99,101}"]], ["zone-b", ["web-{x7k2p}"]]]`.
/// A group that is part of a shard has the shard's name as a third entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Roster {
    #[serde(skip)]
    members: Vec<Member>,
    packed: Packed,
    /// The positions of each shard. A job without shards is one.
    #[serde(skip)]
    shards: Vec<Range<usize>>,
}

type Packed = Vec<Group>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Group(
    String,
    Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")] String,
);

/// A pod, with its zone or, in a rollout, its StatefulSet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub group: Arc<str>,
    /// Empty if the job has no shards.
    pub shard: Arc<str>,
}

impl Member {
    pub fn new(name: &str, group: &str) -> Self {
        Self { name: name.into(), group: group.into(), shard: Arc::default() }
    }
}

impl Roster {
    /// Keeps `members` in the order given.
    pub fn new(members: Vec<Member>) -> Self {
        let groups = members.chunk_by(|a, b| (&a.group, &a.shard) == (&b.group, &b.shard));
        let packed = groups
            .map(|it| Group(it[0].group.to_string(), pack(it), it[0].shard.to_string()))
            .collect();
        Self::of(members, packed)
    }

    fn of(members: Vec<Member>, packed: Packed) -> Self {
        let mut shards: Vec<Range<usize>> = Vec::new();
        for shard in members.chunk_by(|a, b| a.shard == b.shard) {
            let start = shards.last().map_or(0, |last| last.end);
            shards.push(start..start + shard.len());
        }
        Self { members, packed, shards }
    }

    pub fn shards(&self) -> &[Range<usize>] {
        &self.shards
    }

    /// The index of the shard that has this position.
    pub fn shard_at(&self, position: usize) -> usize {
        self.shards.partition_point(|shard| shard.end <= position)
    }

    /// The positions of that shard.
    pub fn around(&self, position: usize) -> Range<usize> {
        self.shards.get(self.shard_at(position)).cloned().unwrap_or_default()
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The positions of the unbroken run of members that share a group with the one at `index`.
    pub fn group_at(&self, index: usize) -> Range<usize> {
        let group = self.members.get(index).map(|member| &member.group);
        let same = |other: &usize| self.members.get(*other).map(|member| &member.group) == group;
        let before = (0..index).rev().take_while(same).count();
        index - before..index + (index..self.members.len()).take_while(same).count()
    }

    /// Whether its stored form gives the same members again.
    pub(super) fn reads_back(&self) -> bool {
        let too_many = self.members.len() > limits::PODS;
        too_many || Self::unpack(self.packed.clone(), limits::PODS).is_ok_and(|it| it == *self)
    }

    fn unpack(packed: Packed, mut room: usize) -> Result<Self, String> {
        let mut members = Vec::new();
        room = room.min(limits::PODS);
        for Group(group, patterns, shard) in &packed {
            let (group, shard): (Arc<str>, Arc<str>) =
                (group.as_str().into(), shard.as_str().into());
            for pattern in patterns {
                let names = expand(pattern, room - members.len())?;
                let member = |name| Member { name, group: group.clone(), shard: shard.clone() };
                members.extend(names.into_iter().map(member));
            }
        }
        Ok(Self::of(members, packed))
    }
}

/// Reads all rosters of a plan under one limit, so that a few bytes cannot claim much memory.
pub(super) fn deserialize_all<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Roster>, D::Error> {
    let mut room = limits::LISTED_PODS;
    let unpack = |packed| {
        let roster = Roster::unpack(packed, room).map_err(de::Error::custom)?;
        room -= roster.members.len();
        Ok(roster)
    };
    Vec::<Packed>::deserialize(deserializer)?.into_iter().map(unpack).collect()
}

fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('-').map_or(0, |dash| dash + 1))
}

/// Only a number that prints as it was written can be part of a range.
fn ordinal(suffix: &str) -> Option<u32> {
    suffix.parse().ok().filter(|number: &u32| number.to_string() == suffix)
}

fn pack(group: &[Member]) -> Vec<String> {
    let names: Vec<_> = group.iter().map(|member| split(&member.name)).collect();
    let pattern = |family: &[(&str, &str)]| {
        // Names are distinct, so a run of neighbours cannot change direction.
        let neighbours = |a: &(&str, &str), b: &(&str, &str)| {
            ordinal(a.1).zip(ordinal(b.1)).is_some_and(|(a, b)| a.abs_diff(b) == 1)
        };
        let items = family.chunk_by(neighbours).map(|run| match run {
            [(_, first), .., (_, last)] => format!("{first}..{last}"),
            _ => run[0].1.to_owned(),
        });
        format!("{}{{{}}}", family[0].0, items.collect::<Vec<_>>().join(","))
    };
    names.chunk_by(|a, b| a.0 == b.0).map(pattern).collect()
}

fn expand(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let malformed = || "a pattern of pod names is malformed".to_owned();
    let (prefix, items) =
        pattern.strip_suffix('}').and_then(|body| body.split_once('{')).ok_or_else(malformed)?;
    if prefix.len() > limits::NAME_BYTES {
        return Err(malformed());
    }
    let mut names = Vec::new();
    for item in items.split(',') {
        let range = match item.split_once("..") {
            Some((first, last)) => Some(ordinal(first).zip(ordinal(last)).ok_or_else(malformed)?),
            None => None,
        };
        let extra = range.map_or(0, |(first, last)| first.abs_diff(last) as usize);
        if extra >= room - names.len() {
            return Err(format!("it lists too many pods; a job may have {}", limits::PODS));
        }
        let name = |ordinal| format!("{prefix}{ordinal}");
        match range {
            Some((first, last)) if first <= last => names.extend((first..=last).map(name)),
            Some((first, last)) => names.extend((last..=first).rev().map(name)),
            None => names.push(format!("{prefix}{item}")),
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_pack_into_ranges_and_come_back_in_order() {
        let names = ["db-0", "db-1", "db-2", "db-9", "db-8", "db-07", "web-x7k", "solo", "a.b-1"];
        let member = |(i, name): (usize, &&str)| Member {
            shard: Arc::default(),
            name: (*name).to_owned(),
            group: if i < 6 { "a" } else { "" }.into(),
        };
        let roster = Roster::new(names.iter().enumerate().map(member).collect());
        assert_eq!(
            serde_json::to_string(&roster).unwrap(),
            r#"[["a",["db-{0..2,9..8,07}"]],["",["web-{x7k}","{solo}","a.b-{1}"]]]"#
        );
        assert_eq!(Roster::unpack(roster.packed.clone(), 9), Ok(roster.clone()));
        assert_eq!((roster.group_at(2), roster.group_at(8)), (0..6, 6..9));
    }

    #[test]
    fn a_billion_pods_are_refused_before_any_is_named() {
        let error = expand("db-{0..999999999}", limits::PODS).unwrap_err();
        assert!(error.contains("too many pods"), "{error}");
    }
}
