use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use anyhow::Result;
use kube_tasks_testkit::{Process, Signal, eventually};
use tempfile::NamedTempFile;

fn shell(script: &str, log: &NamedTempFile) -> Result<Process> {
    Ok(Process::spawn(Command::new("sh").args(["-c", script]), log)?)
}

#[tokio::test]
async fn output_is_appended_and_the_status_kept() -> Result<()> {
    let log = NamedTempFile::new()?;
    shell("echo one", &log)?.wait().await?;
    let process = shell("echo two >&2; exit 3", &log)?;
    assert_eq!(process.wait().await?.code(), Some(3));
    process.signal(Signal::Term)?;
    assert_eq!(process.kill()?.code(), Some(3));
    assert_eq!(process.log()?, "one\ntwo\n");
    Ok(())
}

#[tokio::test]
async fn signals_arrive() -> Result<()> {
    let log = NamedTempFile::new()?;
    assert_eq!(shell("exec sleep 600", &log)?.kill()?.signal(), Some(9));

    let process = shell("trap 'exit 7' TERM; echo up; sleep 600 & wait", &log)?;
    eventually("the trap", || async { process.log().ok().filter(|log| log == "up\n") }).await?;
    process.signal(Signal::Stop)?;
    #[cfg(target_os = "linux")]
    eventually("the freeze", || async {
        std::fs::read_to_string(format!("/proc/{}/status", process.id()))
            .ok()
            .filter(|text| text.contains("(stopped)"))
    })
    .await?;
    process.signal(Signal::Term)?;
    assert_eq!(process.try_wait()?, None);
    process.signal(Signal::Cont)?;
    assert_eq!(process.wait().await?.code(), Some(7));
    Ok(())
}

#[test]
fn a_missing_program_is_named() -> Result<()> {
    let refused = Process::spawn(&mut Command::new("/no/such/program"), NamedTempFile::new()?);
    assert_eq!(refused.unwrap_err().to_string(), "could not start /no/such/program");
    Ok(())
}
