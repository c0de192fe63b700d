//! Runs real operator processes under random kills, faults and outages, in a cluster that moves.

mod chaos;
mod chore;
mod churn;
mod hooks;
mod left_out;
mod operators;
mod receiver;
mod report;
mod site;
mod specs;
mod tasks;
mod weather;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use fastrand::Rng;
use futures::future::{join_all, maybe_done, try_join_all};
use kube_tasks_testkit::{Cluster, Promises};
use operators::Replicas;
use receiver::Receiver;
use report::Report;
use site::{Kind, Site};
use tokio::time::Instant;

/// Runs real operator processes under random kills, faults and outages, in a cluster that moves.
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
    if let Some(exit) = site::play_operator() {
        return exit;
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
    let nodes = [cluster.node("second").await?, cluster.node("third").await?];
    site::install_crds(&cluster).await?;
    let proxy = cluster.proxy().await?;
    // Two namespaces have operators that are killed. The third has a process that must last.
    let namespaces = [
        (cluster.namespace("killed").await?, Kind::PodTask),
        (cluster.namespace("hooked").await?, Kind::Chore),
        (cluster.namespace("lasting").await?, Kind::PodTask),
    ];
    let promises = Promises::check(&proxy, namespaces.iter().map(|(it, _)| it)).expect_effects();
    let receiver = Receiver::start(promises.clone(), rng.fork()).await?;
    let (cluster, proxy, receiver, hooks) = (&cluster, &proxy, &*receiver, &receiver.hooks);
    let sites =
        namespaces.map(|(namespace, kind)| Site { cluster, proxy, namespace, kind, receiver });
    try_join_all(sites.iter().map(Site::create_workloads)).await?;
    let [killed, hooked, lasting] = &sites;
    let (mut pair, mut single) = (Replicas::new(killed, 2), Replicas::new(hooked, 1));
    let survivor = lasting.operator(false)?;

    eprintln!("soaking for {} s with seed {seed}", flags.seconds);
    let end = Instant::now() + Duration::from_secs(flags.seconds);
    receiver.struggle_until(end);
    let (submitted, changes) = (tasks::Tally::default(), weather::Tally::default());
    let (kills, outages) = (Count::default(), Count::default());
    let faults = chaos::fault_requests(proxy, end, rng.fork(), hooks.clone());
    let feed = sites.iter().map(|site| tasks::feed(site, end, rng.fork(), &submitted, hooks));
    let mut feed = std::pin::pin!(maybe_done(join_all(feed)));
    let disturb = async {
        let sets = sites.iter().flat_map(|site| site::SETS.map(|set| (site, set)));
        let sets = sets.map(|(site, set)| weather::disturb(site, set, end, rng.fork(), &changes));
        let sets = try_join_all(sets);
        let others =
            sites.iter().flat_map(|site| site.renaming().iter().map(move |it| (site, *it)));
        let others = others.map(|(site, it)| churn::disturb(site, it, end, rng.fork(), &changes));
        let others = try_join_all(others);
        let taints = nodes.iter().map(|node| churn::taint(node, end, rng.fork(), &changes));
        let taints = try_join_all(taints);
        let kill_hooked = || {
            kills.add();
            hooks.killed();
        };
        let (memory, ..) = tokio::try_join!(
            report::sample_memory(&survivor, end),
            sets,
            others,
            taints,
            pair.kill(1500..6000, end, rng.fork(), || kills.add(), &outages),
            single.kill(8000..30_000, end, rng.fork(), kill_hooked, &outages),
            chaos::disturb_watches(proxy, end, rng.fork(), &faults),
            chaos::restart_api_server(cluster, end, rng.fork(), &faults),
            chaos::cut_off(proxy, end, rng.fork(), &faults),
        )?;
        anyhow::Ok(memory)
    };
    let memory = tokio::select! {
        disturbed = disturb => disturbed?,
        never = async { feed.as_mut().await; std::future::pending().await } => never,
    };
    tokio::select! {
        () = feed => {}
        failed = pair.keep_alive() => failed?,
        failed = single.keep_alive() => failed?,
    }

    anyhow::ensure!(survivor.try_wait()?.is_none(), "an operator died:\n{}", survivor.log()?);
    anyhow::ensure!(receiver.effects.get() > 0, "no work reached the receiver");
    let audit = hooks.audit();
    let counts = [
        ("seed", seed),
        ("seconds", flags.seconds),
        ("tasks", submitted.created.get()),
        ("succeeded", submitted.succeeded.get()),
        ("cancelled", submitted.cancelled.get()),
        ("deleted", submitted.deleted.get()),
        ("unknown_outcomes", submitted.settled.get()),
        ("pods_put_back", submitted.put_back.get()),
        ("effects", receiver.effects.get()),
        ("pods_taken_out", receiver.taken_out.get()),
        ("drains", receiver.drains.get()),
        ("before_hooks", audit.befores),
        ("after_hooks", audit.afters),
        ("after_hooks_given_up", audit.given_up),
        ("pod_crashes", changes.crashes.get()),
        ("scalings", changes.scalings.get()),
        ("rival_evictions", changes.evictions.get()),
        ("freezes", changes.freezes.get()),
        ("taints", changes.taints.get()),
        ("kills", kills.get()),
        ("faults", faults.spoiled.get()),
        ("slow_writes", faults.slow_writes.get()),
        ("api_server_restarts", faults.restarts.get()),
        ("operator_outages", outages.get()),
        ("api_outages", faults.outages.get()),
    ];
    Ok(Report::new(&counts, memory, &promises.violations(), &audit.faults, submitted.stuck.get()))
}
