//! Defragments a real etcd cluster, kills the operator midway, and checks what happened.

mod operator;
mod report;
mod screen;
mod story;

use std::process::ExitCode;

use clap::Parser;

use self::screen::Screen;

/// Defragments a real etcd cluster, kills the operator midway, and checks what happened.
#[derive(Parser)]
#[command(name = "demo")]
struct Flags {
    /// Replace the task with a new one while the operator is down, to see the checks fail
    #[arg(long)]
    forget: bool,
}

fn main() -> ExitCode {
    if operator::is_this_process() {
        return etcd_operator::main();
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
    let evidence = story::play(&mut Screen::new(), flags.forget).await?;
    let checks = evidence.checks();
    report::print(&evidence, &checks);
    Ok(checks.iter().all(|check| check.holds))
}
