//! `kubectl task`: starts PodTasks, and reads and steers the tasks of any kind.

mod cluster;
mod commands;
mod failure;
mod flags;
mod output;
mod snapshot;

use std::process::ExitCode;

use cluster::session::Session;
use cluster::{find, pools};
use commands::args::{Cli, Verb};
use commands::steer::Order;
use commands::{
    complete, describe, freeze, history, list, logs, pool, put_back, release, resume_pool, retry,
    run, steer, trigger, watch,
};
use failure::{Exit, Failure};
use output::terminal::{Line, Stream, Tone};

/// The `main` of `kubectl-task`.
pub fn main() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Failure::from).and_then(|runtime| runtime.block_on(obey()));
    let exit = result.unwrap_or_else(|failure| {
        Stream::Err.line(Line::new(Tone::Bad, "error: ").plain(failure.to_string()));
        Exit::Trouble
    });
    ExitCode::from(exit as u8)
}

async fn obey() -> Result<Exit, Failure> {
    let Cli { globals, verb } = Cli::read()?;
    if globals.output == Some(flags::Format::Wide) && !matches!(verb, Verb::List(_)) {
        return failure::fail("only list has the format wide");
    }
    output::hints::remember(&globals);
    let connect = || Session::connect(&globals);
    let steer = async |task: &str, order| match (pools::named_by(task), &order) {
        (Some(name), Order::Pause | Order::Resume | Order::Cancel { .. }) => {
            pool::steer::apply(&connect().await?, name, &order).await
        }
        _ => steer::apply(&connect().await?, task, order).await,
    };
    match verb {
        Verb::Run { run_args, pool_flags, dry_run, follow } if pool_flags.want_pool(&globals) => {
            let session = connect().await?;
            let draft = pool::run::Draft::new(&session, &run_args, &pool_flags).await?;
            return match dry_run {
                Some(_) => draft.print(&session),
                None => draft.run(&session, &follow).await,
            };
        }
        Verb::Watch { ref task, timeout } if let Some(name) = pools::named_by(task) => {
            return pool::watch::again(&connect().await?, name, timeout).await;
        }
        Verb::ResumePool { pool } => resume_pool::resume(&connect().await?, &pool).await?,
        Verb::Run { run_args, dry_run: Some(_), .. } => {
            return run::print(&run_args, &globals).await;
        }
        Verb::Run { run_args, follow, .. } => {
            return run::run(&connect().await?, &run_args, &follow).await;
        }
        Verb::Plan { run_args } => return run::plan(&connect().await?, &run_args).await,
        Verb::Watch { task, timeout } => {
            let session = connect().await?;
            return watch::to_the_end(&session, find::one(&session, &task).await?, timeout).await;
        }
        Verb::Retry { task, unfinished, follow } => {
            let rerun = if unfinished { retry::Rerun::Unfinished } else { retry::Rerun::Failed };
            return retry::retry(&connect().await?, &task, rerun, &follow).await;
        }
        Verb::Trigger { schedule, follow } => {
            return trigger::trigger(&connect().await?, &schedule, &follow).await;
        }
        Verb::Release { tasks, all_namespaces } => {
            release::release(&connect().await?, &tasks, find::Namespaces::of(all_namespaces))
                .await?;
        }
        Verb::List(flags) => list::list(&connect().await?, &flags).await?,
        Verb::Describe { task } => describe::describe(&connect().await?, &task).await?,
        Verb::History { task } => history::history(&connect().await?, &task).await?,
        Verb::Logs(flags) => return logs::logs(&connect().await?, &flags).await,
        Verb::Pause { task } => steer(&task, Order::Pause).await?,
        Verb::Resume { task } => steer(&task, Order::Resume).await?,
        Verb::Cancel { task, abandon } => steer(&task, Order::Cancel { abandon }).await?,
        Verb::Skip { task, pods } => steer(&task, Order::Skip(pods)).await?,
        Verb::Resolve { task, pod, outcome } => steer(&task, Order::Resolve(pod, outcome)).await?,
        Verb::Approve { task } => steer(&task, Order::Approve).await?,
        Verb::PutBack { left_out } => put_back::put_back(&connect().await?, &left_out).await?,
        Verb::Freeze { target, reason } => {
            freeze::set(&connect().await?, &target, Some(&reason)).await?;
        }
        Verb::Thaw { target } => freeze::set(&connect().await?, &target, None).await?,
        Verb::Completion { shell } => complete::script(shell),
        Verb::Complete { words } => complete::suggest(&words).await,
    }
    Ok(Exit::Success)
}
