//! Reads defrags from etcd's JSON log, a witness that does not depend on the operator.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

/// One defrag, as a member logged it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DefragRun {
    /// When the request arrived.
    pub started: Timestamp,
    /// When it succeeded. `None` while it runs, and if it failed.
    pub finished: Option<Timestamp>,
}

pub(super) fn defrag_runs(log: &str) -> Result<Vec<DefragRun>> {
    let mut runs = Vec::new();
    // gRPC logs plain text, and the last line may be half written.
    for entry in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let time = || {
            let time = entry["ts"].as_str().and_then(|text| text.parse().ok());
            time.with_context(|| format!("etcd logged no readable time in {entry}"))
        };
        if entry["msg"] == "starting defragment" {
            runs.push(DefragRun { started: time()?, finished: None });
        } else if entry["msg"] == "finished defragment" {
            let run = runs.iter_mut().rfind(|run| run.finished.is_none());
            run.context("etcd logged the end of a defrag that never began")?.finished =
                Some(time()?);
        }
    }
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_is_one_run_whether_or_not_it_finished() {
        let log = r#"
{"ts":"2026-01-01T00:00:01.000Z","msg":"starting defragment"}
{"ts":"2026-01-01T00:00:01.001Z","msg":"failed to defragment"}
WARNING: grpc: starting defragment
{"ts":"2026-01-01T01:00:02.000+0100","msg":"starting defragment"}
{"ts":"2026-01-01T00:00:02.001Z","msg":"defragmenting"}
{"ts":"2026-01-01T00:00:02.002Z","msg":"defragmented"}
{"ts":"2026-01-01T00:00:03.000Z","msg":"finished defragment"}
{"ts":"2026-01-01T00:00:04.000Z","msg":"starting defr"#;
        let at = |second| format!("2026-01-01T00:00:0{second}Z").parse().unwrap();
        let failed = DefragRun { started: at(1), finished: None };
        let finished = DefragRun { started: at(2), finished: Some(at(3)) };
        assert_eq!(defrag_runs(log).unwrap(), [failed, finished]);
    }

    #[test]
    fn a_log_that_is_not_understood_is_an_error_not_zero_runs() {
        assert!(defrag_runs(r#"{"ts":1.5,"msg":"starting defragment"}"#).is_err());
        assert!(
            defrag_runs(r#"{"ts":"2026-01-01T00:00:03Z","msg":"finished defragment"}"#).is_err()
        );
    }
}
