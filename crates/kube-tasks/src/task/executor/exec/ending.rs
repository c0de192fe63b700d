//! Reads the status that ends a stream, and makes a server's words fit for an error.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

use crate::{Error, Result};

pub(super) fn exit_code(status: Option<Status>, argv: &[String]) -> Result<i32> {
    let status = status.ok_or_else(|| {
        Error::unknown("the connection ended with no exit code, so the command may still run")
    })?;
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    if let Some(code) = failure_code(&status) {
        return Ok(code);
    }
    let message = status.message.as_deref().unwrap_or("the status holds no exit code");
    // The runtime reports a command that it lost track of in the same way as one that it refused.
    let class = if is_unrunnable(message) { Error::terminal } else { Error::unknown };
    // The cause comes last, after more wrapping than a pod's note has room for.
    let cause = message.rsplit_once(LAUNCH).map_or(message, |(_, cause)| cause);
    Err(class(redact(cause, argv)))
}

const LAUNCH: &str = "OCI runtime exec failed: ";

fn failure_code(status: &Status) -> Option<i32> {
    let causes = status.details.as_ref()?.causes.as_ref()?;
    let cause = causes.iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"))?;
    cause.message.as_ref()?.parse().ok().filter(|&code| code != 0)
}

fn is_unrunnable(message: &str) -> bool {
    message.contains(LAUNCH) && message.contains("unable to start container process: exec: ")
}

/// Masks each word of `argv`, which runtimes, proxies and webhooks quote. Whole arguments would be
/// missed once a server has escaped them.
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
