use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Process, Watchdog};
use crate::{Error, Result};

/// A private directory that is removed however this process ends.
#[derive(Debug)]
pub(crate) struct TempDir {
    path: PathBuf,
    watchdog: Watchdog,
}

impl TempDir {
    pub(crate) fn new() -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("kube-tasks-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir();
        let dir = dir.map_err(Error::io("create a temporary directory"))?;
        // The second try is for a caller's process that was still writing while it was killed.
        let watchdog =
            Watchdog::spawn(r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#, &[dir.path()])?;
        Ok(Self { path: dir.keep(), watchdog })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Starts a process that writes here. It holds the watchdog's pipe, so that removal waits for
    /// its death; drop it before the directory.
    pub(crate) fn spawn(&self, command: &mut Command, log: &str) -> Result<Process> {
        let hold = self.watchdog.hold().map_err(Error::io("share the watchdog's pipe"))?;
        Process::spawn_with_stdin(command, &self.path.join(log), hold)
    }
}
