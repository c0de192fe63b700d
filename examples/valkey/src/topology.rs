//! What one node says of the cluster.

use std::collections::BTreeMap;
use std::ops::Range;

pub const SLOTS: usize = 16384;

/// A line of `CLUSTER NODES`.
#[derive(Clone, PartialEq)]
pub struct Entry {
    /// The ID of its primary, if it is a replica.
    pub follows: Option<String>,
    pub slots: Vec<Range<usize>>,
}

impl Entry {
    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(Range::len).sum()
    }

    /// A primary without slots serves nobody.
    pub fn leads(&self) -> bool {
        !self.slots.is_empty()
    }
}

/// By the node's ID.
pub type Topology = BTreeMap<String, Entry>;

/// Reads `CLUSTER NODES`. A node in its handshake has no real ID yet, and is left out.
pub fn parse(text: &str) -> Topology {
    let entry = |line: &str| {
        let words = Vec::from_iter(line.split(' '));
        let [id, _, flags, primary, _, _, _, _, slots @ ..] = &words[..] else { return None };
        let follows = (*primary != "-").then(|| (*primary).to_owned());
        let slots = slots.iter().copied().filter_map(range).collect();
        (!flags.contains("handshake")).then(|| ((*id).to_owned(), Entry { follows, slots }))
    };
    text.lines().filter_map(entry).collect()
}

fn range(word: &str) -> Option<Range<usize>> {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    Some(first.parse().ok()?..last.parse::<usize>().ok()? + 1)
}

/// An even share of the slots. A shard beyond the last has none.
pub fn share(shard: u16, shards: u16) -> Range<usize> {
    let bound = |n: usize| SLOTS * n.min(shards.into()) / usize::from(shards.max(1));
    bound(shard.into())..bound(usize::from(shard) + 1)
}
