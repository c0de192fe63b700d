use std::path::Path;
use std::process::Command;

use crate::process::TempDir;
use crate::wait::DEADLINE;
use crate::{Binary, Error, Process, Result, eventually};

/// A process of the cluster, whose failures come with the end of its log.
#[derive(Debug)]
pub(crate) struct Component {
    name: &'static str,
    pub(super) process: Process,
}

impl Component {
    pub(super) fn spawn(binary: Binary, command: &mut Command, dir: &TempDir) -> Result<Self> {
        let name = binary.name();
        Ok(Self { name, process: dir.spawn(command, &format!("{name}.log"))? })
    }

    /// For a process that need not hold back the removal of `dir`.
    pub(crate) fn spawn_in(name: &'static str, command: &mut Command, dir: &Path) -> Result<Self> {
        Ok(Self { name, process: Process::spawn(command, dir.join(format!("{name}.log")))? })
    }

    /// Waits until `ready`, but no longer than this component and those that it `needs` live.
    pub(crate) async fn wait_until<F>(&self, needs: &[&Self], ready: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = bool>,
    {
        let outcome = async {
            tokio::select! {
                biased;
                exit = eventually("", || async { needs.iter().chain([&self]).find_map(|each| each.exit()) }) => exit.map(Err),
                ready = eventually("", || async { ready().await.then_some(()) }) => ready.map(Ok),
            }
        };
        outcome
            .await
            .unwrap_or_else(|_| Err(self.failure(format!("was not ready after {DEADLINE:?}"))))
    }

    fn exit(&self) -> Option<Error> {
        let status = self.process.try_wait().ok()??;
        Some(self.failure(format!("stopped with {status}")))
    }

    fn failure(&self, problem: String) -> Error {
        let log = self.process.log().unwrap_or_else(|error| error.to_string());
        let lines: Vec<_> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(20)..].join("\n");
        Error::Startup { component: self.name, problem, log }
    }
}
