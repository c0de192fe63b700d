//! Measures operator processes from outside, beside a floor and any other operator.

mod case;
mod contender;
mod fleet;
mod floor;
mod meter;
mod plot;
mod plugin;
mod pod;
mod report;
mod schedules;
mod services;
mod successors;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use case::{CASES, Case};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use contender::Contenders;
use fleet::Fleet;
use meter::Figures;
use report::Row;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::error::Elapsed;

/// A contender is not run again once it has taken this many seconds over a case.
const ENOUGH_SECONDS: f64 = 30.0;

/// Measures operator processes from outside, beside a floor and any other operator.
#[derive(Parser)]
#[command(name = "bench")]
struct Flags {
    /// Run only these cases
    #[arg(long, value_name = "CASE", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.name).chain(services::CASES.iter().map(|case| case.0))))]
    only: Vec<String>,
    /// Also measure this program, which serves CassandraTask given only KUBECONFIG; may be repeated
    #[arg(long, value_name = "PATH")]
    operator: Vec<PathBuf>,
    /// Take cassandra-operator, podtask-operator and kubectl-task from here, and do not build them
    #[arg(long, value_name = "DIRECTORY")]
    prebuilt: Option<PathBuf>,
    /// Report the median of up to this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// How long an idle operator is watched; by default every watch is renewed in that time
    #[arg(long, default_value_t = 65, value_name = "SECONDS")]
    idle: u64,
    /// Print one line of JSON for each case and operator
    #[arg(long)]
    json: bool,
    /// Draw the serial cases into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    if std::env::var_os(floor::ROLE).is_some() {
        return floor::serve().await;
    }
    if let Ok(case) = std::env::var(services::ROLE) {
        return services::serve(&case).await;
    }
    let flags = Flags::parse();
    let contenders = Contenders::new(flags.prebuilt.as_deref(), &flags.operator)?;
    // Every node has a socket.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    if !flags.json {
        println!("{}", Row::HEADER);
    }
    let is_chosen = |name: &str| flags.only.is_empty() || flags.only.contains(&name.into());
    let (mut rows, idle) = (Vec::new(), Duration::from_secs(flags.idle));
    let mut print = |new: Vec<Row>| -> Result<()> {
        for row in new {
            println!("{}", if flags.json { serde_json::to_string(&row)? } else { row.to_string() });
            rows.push(row);
        }
        Ok(())
    };
    for case in CASES.iter().filter(|case| is_chosen(case.name)) {
        print(measure(case, &contenders, flags.runs, idle).await?)?;
    }
    for case in services::CASES.iter().filter(|case| is_chosen(case.0)) {
        print(services::measure(case, idle).await?)?;
    }
    flags.plot.map_or(Ok(()), |file| plot::draw(&rows, &file))
}

/// Runs the contenders in turns, so that a slow minute of the machine falls on all alike.
async fn measure(
    case: &Case,
    contenders: &Contenders,
    turns: u8,
    idle: Duration,
) -> Result<Vec<Row>> {
    let ours = contenders.ours(case);
    let fleet = Fleet::create(case, ours).await?;
    let wants_more =
        |runs: &[Figures]| runs.iter().map(|run| run.seconds).sum::<f64>() < ENOUGH_SECONDS;
    let mut results: Vec<_> = contenders.of(case).map(|it| (it, Vec::new())).collect();
    for _ in 0..turns {
        for (contender, runs) in results.iter_mut().filter(|(_, runs)| wants_more(runs)) {
            match trial::run(case, &fleet, contender, idle).await {
                Err(error) if error.is::<Elapsed>() && !std::ptr::eq(*contender, ours) => {
                    eprintln!("{} stalled on {}; that run is left out", contender.name, case.name);
                    trial::clear(&fleet).await?;
                }
                figures => runs.push(figures?),
            }
        }
    }
    let measured = results.into_iter().filter(|(_, runs)| !runs.is_empty());
    let pods = case.targets * case.pods_per_target();
    Ok(measured
        .map(|(contender, runs)| Row::median(case.name.into(), &contender.name, pods, runs))
        .collect())
}
