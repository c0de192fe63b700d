//! Runs real operator processes under random kills, faults and API server restarts.

mod chaos;
mod receiver;
mod report;
mod site;
mod tasks;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use fastrand::Rng;
use kube_tasks_testkit::{Cluster, Promises};
use tokio::time::Instant;

use report::Report;
use site::Site;

/// Runs real operator processes under random kills, faults and API server restarts.
#[derive(Parser)]
#[command(name = "soak")]
struct Flags {
    /// How long the faults go on
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    /// Repeats the random choices of an earlier run, though not its timing
    #[arg(long)]
    seed: Option<u64>,
}

#[derive(Default)]
struct Count(AtomicU64);

impl Count {
    fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

fn main() -> ExitCode {
    if site::is_operator() {
        return kube_tasks_cli::podtask_operator();
    }
    let flags = Flags::parse();
    match run(&flags) {
        Ok(report) => {
            report.print(flags.json);
            ExitCode::from(u8::from(!report.is_clean()))
        }
        Err(error) => {
            eprintln!("soak: {error:#}");
            ExitCode::from(2)
        }
    }
}

#[tokio::main]
async fn run(flags: &Flags) -> Result<Report> {
    let seed = flags.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    let mut rng = Rng::with_seed(seed);
    let cluster = Cluster::builder().controller_manager(true).node(true).start().await?;
    site::install_crds(&cluster).await?;
    let proxy = cluster.proxy().await?;
    // One namespace has replicas that are killed. The other has a process that must last.
    let namespaces = [cluster.namespace("killed").await?, cluster.namespace("lasting").await?];
    let promises = Promises::check(&proxy, &namespaces).expect_effects();
    let receiver = receiver::Receiver::start(promises.clone(), rng.fork()).await?;
    let [killed, lasting] = namespaces.map(|namespace| Site::new(&cluster, &proxy, namespace));
    killed.create_sets(receiver.port).await?;
    lasting.create_sets(receiver.port).await?;
    let survivor = lasting.operator(false)?;

    eprintln!("soaking for {} s with seed {seed}", flags.seconds);
    let end = Instant::now() + Duration::from_secs(flags.seconds);
    let (submitted, kills, restarts) =
        (tasks::Tally::default(), Count::default(), Count::default());
    let faults = chaos::fault_requests(&proxy, rng.fork());
    let (a, b, c, d, e) = (rng.fork(), rng.fork(), rng.fork(), rng.fork(), rng.fork());
    let disturb = async {
        let (replicas, memory, (), ()) = tokio::try_join!(
            chaos::kill_replicas(&killed, end, a, &kills),
            report::sample_memory(&survivor, end),
            chaos::disturb_watches(&proxy, end, b, &faults),
            chaos::restart_api_server(&cluster, end, c, &restarts),
        )?;
        proxy.pass_all();
        anyhow::Ok((replicas, memory))
    };
    let feed = async {
        tokio::join!(
            tasks::feed(&killed, end, d, &submitted),
            tasks::feed(&lasting, end, e, &submitted)
        )
    };
    let mut feed = std::pin::pin!(futures::future::maybe_done(feed));
    let (replicas, memory) = tokio::select! {
        disturbed = disturb => disturbed?,
        never = async { feed.as_mut().await; std::future::pending().await } => never,
    };
    tokio::select! {
        () = feed => {}
        failed = chaos::keep_alive(&killed, replicas) => failed?,
    }

    anyhow::ensure!(survivor.try_wait()?.is_none(), "an operator died:\n{}", survivor.log()?);
    anyhow::ensure!(receiver.effects.get() > 0, "no work reached the receiver");
    let counts = [
        ("seed", seed),
        ("seconds", flags.seconds),
        ("tasks", submitted.created.get()),
        ("succeeded", submitted.succeeded.get()),
        ("unknown_outcomes", submitted.settled.get()),
        ("effects", receiver.effects.get()),
        ("kills", kills.get()),
        ("faults", faults.get()),
        ("api_server_restarts", restarts.get()),
    ];
    Ok(Report::new(&counts, memory, &promises.violations(), submitted.stuck.get()))
}
