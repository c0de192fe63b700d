mod temp_dir;
mod watchdog;

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, kill_process};

pub(crate) use self::temp_dir::TempDir;
pub(crate) use self::watchdog::Watchdog;
use crate::{Error, Result};

/// A signal for [`Process::signal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGINT`, as Ctrl-C sends.
    Int,
    /// `SIGTERM`, which asks for a clean shutdown.
    Term,
    /// `SIGSTOP`, which freezes the process.
    Stop,
    /// `SIGCONT`, which thaws it.
    Cont,
}

/// A child process that cannot outlive this value or this process, however either ends.
///
/// The same holds for its descendants, unless they leave its process group. It is tied to no
/// runtime, and can be shared in an `Arc`.
///
/// ```no_run
/// # async fn example(cluster: &kube_tasks_testkit::Cluster) -> kube_tasks_testkit::Result<()> {
/// use kube_tasks_testkit::{Process, Signal};
///
/// let operator = Process::spawn(&mut cluster.command("my-operator"), cluster.dir().join("log"))?;
/// operator.signal(Signal::Term)?;
/// assert!(operator.wait().await?.success(), "{}", operator.log()?);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "dropping it kills it"]
pub struct Process {
    child: Mutex<Child>,
    id: u32,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command` with no input, appending its output and errors to the file `log`.
    pub fn spawn(command: &mut Command, log: impl AsRef<Path>) -> Result<Self> {
        Self::spawn_with_stdin(command, log.as_ref(), Stdio::null())
    }

    fn spawn_with_stdin(command: &mut Command, log: &Path, stdin: Stdio) -> Result<Self> {
        let open = || File::options().create(true).append(true).open(log);
        let open = || open().map_err(Error::io(format!("open {}", log.display())));
        // The watchdog comes first and the child joins its group, so the child is never unguarded,
        // and the id that the watchdog kills is its own, which cannot have been reused.
        let watchdog = Watchdog::spawn(r#"kill -s KILL -- "-$$""#, &[])?;
        command.process_group(watchdog.group()).stdin(stdin).stdout(open()?).stderr(open()?);
        let child = command.spawn();
        // The command would keep its copy of the handle open.
        command.stdin(Stdio::null());
        let child =
            child.map_err(Error::io(format!("start {}", command.get_program().display())))?;
        Ok(Self {
            id: child.id(),
            child: Mutex::new(child),
            log: log.to_owned(),
            _watchdog: watchdog,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Everything in the log file so far.
    pub fn log(&self) -> Result<String> {
        read_log(&self.log)
    }

    /// Sends `SIGKILL` and returns once the process is dead. One that had ended keeps its status.
    pub fn kill(&self) -> Result<ExitStatus> {
        let mut child = self.child();
        child.kill().and_then(|()| child.wait()).map_err(self.failed_to("kill"))
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let signal = match signal {
            Signal::Int => rustix::process::Signal::INT,
            Signal::Term => rustix::process::Signal::TERM,
            Signal::Stop => rustix::process::Signal::STOP,
            Signal::Cont => rustix::process::Signal::CONT,
        };
        // The lock keeps the child from being reaped, and so its id from being reused.
        let mut child = self.child();
        if child.try_wait().map_err(self.failed_to("signal"))?.is_some() {
            return Ok(());
        }
        kill_process(Pid::from_child(&child), signal)
            .map_err(|errno| self.failed_to("signal")(errno.into()))
    }

    /// The exit status, if the process has ended.
    pub fn try_wait(&self) -> Result<Option<ExitStatus>> {
        self.child().try_wait().map_err(self.failed_to("wait for"))
    }

    /// Waits for the process to end, with no deadline.
    pub async fn wait(&self) -> Result<ExitStatus> {
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn failed_to(&self, verb: &str) -> impl FnOnce(std::io::Error) -> Error + use<> {
        Error::io(format!("{verb} process {}", self.id))
    }
}

pub(crate) fn read_log(log: &Path) -> Result<String> {
    let bytes = std::fs::read(log).map_err(Error::io(format!("read {}", log.display())))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
