//! Keeps the arguments out of what servers say, since runtimes, proxies and webhooks quote them.

use std::collections::HashSet;

/// Masks each word of `argv`. Whole arguments would be missed once a server has escaped them.
pub(super) fn redact(message: &str, argv: &[String]) -> String {
    let is_gap = |letter: char| !letter.is_alphanumeric();
    let words: HashSet<_> = argv.iter().flat_map(|argument| argument.split(is_gap)).collect();
    // In a URL, percent-encoding runs the words together.
    let message = message.split_once("command=").map_or(message, |(before, _)| before);
    let mask = |piece: &str| {
        let (word, gap) = piece.split_at(piece.trim_end_matches(is_gap).len());
        [if !word.is_empty() && words.contains(word) { "*" } else { word }, gap].concat()
    };
    message.split_inclusive(is_gap).map(mask).collect()
}
