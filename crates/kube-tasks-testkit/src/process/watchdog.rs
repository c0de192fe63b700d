use std::io::{self, PipeWriter, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::{Error, Result};

/// A shell that runs a clean-up script once its input closes.
///
/// The kernel closes the pipe however we end, so this works where `Drop` does not: for statics,
/// after Ctrl-C and after SIGKILL. Its own process group keeps it clear of signals aimed at ours.
#[derive(Debug)]
pub(crate) struct Watchdog {
    shell: Child,
    pipe: Option<PipeWriter>,
}

impl Watchdog {
    /// The script sees `arguments` as `$@`.
    pub(crate) fn spawn(script: &str, arguments: &[&Path]) -> Result<Self> {
        Self::try_spawn(script, arguments).map_err(Error::io("start /bin/sh as a watchdog"))
    }

    fn try_spawn(script: &str, arguments: &[&Path]) -> io::Result<Self> {
        let (input, pipe) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args([
                "-c",
                &format!("trap '' HUP INT TERM; echo; read -r _; {script}"),
                "testkit-watchdog",
            ])
            .args(arguments)
            .process_group(0)
            .stdin(input)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let mut watchdog = Self { shell, pipe: Some(pipe) };
        // The echo says that the trap is set.
        if let Some(mut output) = watchdog.shell.stdout.take() {
            output.read_exact(&mut [0])?;
        }
        Ok(watchdog)
    }

    pub(super) fn group(&self) -> i32 {
        self.shell.id().cast_signed()
    }

    /// A handle that holds the script back for as long as it is open.
    pub(super) fn hold(&self) -> io::Result<Stdio> {
        self.pipe.as_ref().map_or(Ok(Stdio::null()), |pipe| pipe.try_clone().map(Stdio::from))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.pipe = None;
        let _ = self.shell.wait();
    }
}
