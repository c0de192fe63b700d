//! Arguments that no node would accept, which fail a task before it starts.

use std::collections::BTreeSet;

use crate::commands::Kind;
use crate::crd::{Args, given};
use crate::node_job::Input;

/// Worded as cass-operator words it, because its users match on the text.
pub const NO_FILTER: &str =
    "replace requires either rack_name or pod_name to be set as a filtering rule";

/// What is wrong with `args` for this command.
pub fn fault(command: Kind, args: &Args) -> Option<&'static str> {
    match command {
        Kind::Replace => given(&args.pod_name).or(given(&args.rack)).is_none().then_some(NO_FILTER),
        Kind::Node(operation) => match operation.input {
            Input::Keyspace => tables(args).or(threads(args.jobs.filter(|&jobs| jobs >= 0))),
            Input::KeyspaceWithoutJobs => tables(args),
            Input::Scrub => tables(args).or(threads(args.jobs)),
            Input::Compaction => tables(args).or(token_range(args)),
            Input::SourceDatacenter => {
                is_blank(&args.source_datacenter).then_some("the command needs source_datacenter")
            }
            Input::NewToken => new_tokens(args),
            Input::Nothing => None,
        },
        Kind::Restart | Kind::Refresh => None,
    }
}

/// A node takes spaces for no value.
fn is_blank(text: &Option<String>) -> bool {
    text.as_deref().is_none_or(|text| text.trim().is_empty())
}

/// With no keyspace, a node looks for the tables in every keyspace, the system's included.
fn tables(args: &Args) -> Option<&'static str> {
    let named = args.tables.as_ref().is_some_and(|tables| !tables.is_empty());
    (named && is_blank(&args.keyspace_name)).then_some("tables needs keyspace_name")
}

fn threads(jobs: Option<i64>) -> Option<&'static str> {
    i32::try_from(jobs?).is_err().then_some("jobs must fit in 32 bits")
}

fn token_range(args: &Args) -> Option<&'static str> {
    match (is_blank(&args.start_token), is_blank(&args.end_token)) {
        (true, true) => None,
        _ if args.split_output == Some(true) => Some("split_output cannot go with a token range"),
        (false, false) => None,
        _ => Some("a token range needs both start_token and end_token"),
    }
}

fn new_tokens(args: &Args) -> Option<&'static str> {
    let tokens: Vec<_> = args.new_tokens.iter().flatten().map(|(_, token)| token.trim()).collect();
    if tokens.is_empty() || tokens.contains(&"") {
        return Some("the command needs a token for each pod in new_tokens");
    }
    let shared = BTreeSet::from_iter(&tokens).len() < tokens.len();
    shared.then_some("new_tokens gives two pods the same token")
}
