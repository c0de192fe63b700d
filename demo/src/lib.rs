//! Defragments a real etcd cluster, kills the operator midway, and checks what happened.

mod etcd;
mod evidence;
mod keep;
mod report;
mod roles;
mod screen;
mod story;

use std::process::ExitCode;

use clap::Parser;

pub use self::etcd::{DefragRun, LocalEtcd, Member};
use self::screen::Screen;

/// Defragments a real etcd cluster, kills the operator midway, and checks what happened.
#[derive(Parser)]
#[command(name = "demo")]
struct Flags {
    /// Replace the task with a new one while the operator is down, to see the checks fail
    #[arg(long)]
    forget: bool,
    /// Afterwards, leave the cluster and podtask-operator running until Ctrl-C
    #[arg(long)]
    keep: bool,
}

/// Runs the demo, or the program that this process is named after.
pub fn main() -> ExitCode {
    if let Some(exit) = roles::play() {
        return exit;
    }
    match run(&Flags::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("demo: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(flags: &Flags) -> anyhow::Result<bool> {
    let (evidence, stage) = story::play(&mut Screen::new(), flags).await?;
    let checks = evidence.checks();
    report::print(&evidence, &checks);
    if flags.keep {
        keep::until_interrupted(&stage).await?;
    }
    Ok(checks.iter().all(|check| check.holds))
}
