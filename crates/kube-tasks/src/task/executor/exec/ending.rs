//! Reads the status that ends a stream, and makes a server's words fit for an error.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

use crate::{Error, Result};

pub(super) fn exit_code(status: Option<Status>, program: &str, argv: &[String]) -> Result<i32> {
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
    let Some(cause) = launch_failure(&status) else {
        // The cause comes last, after more wrapping than a pod's note has room for.
        let launch = message.rsplit_once(LAUNCH).map(|(_, cause)| cause);
        return Err(Error::unknown(redact(launch.unwrap_or(message), argv)));
    };
    // A whole command line in the place of the program may hold a secret.
    let (name, more) =
        program.split_once(char::is_whitespace).map_or((program, ""), |(name, _)| (name, " ..."));
    let why = match cause.to_lowercase() {
        cause if cause.contains("not found") || cause.contains("no such file") => "not found",
        _ => "not executable",
    };
    Err(Error::terminal(format!("the program \"{name}{more}\" is {why} in the container")))
}

const LAUNCH: &str = "OCI runtime exec failed: ";

/// Why the program surely did not start. The runtime reports one that it lost track of in much the same way.
pub(super) fn launch_failure(status: &Status) -> Option<&str> {
    let (_, cause) = status.message.as_deref()?.rsplit_once(LAUNCH)?;
    is_unrunnable(cause).then_some(cause)
}

fn failure_code(status: &Status) -> Option<i32> {
    let causes = status.details.as_ref()?.causes.as_ref()?;
    let cause = causes.iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"))?;
    cause.message.as_ref()?.parse().ok().filter(|&code| code != 0)
}

/// In the words of runc, old and new, and of crun.
fn is_unrunnable(cause: &str) -> bool {
    let runc = ["container process: exec: ", "container process caused"];
    let is_runc = runc.iter().any(|words| cause.contains(words)) && cause.contains("exec: ");
    is_runc || ["executable file `", "open executable: "].iter().any(|words| cause.contains(words))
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
