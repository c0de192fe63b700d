//! The command line that all operators share.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::runtime::election::LEASE_SECONDS;

#[derive(Parser)]
#[command(about = "Runs maintenance on Kubernetes pods", long_about = None)]
// Clap would name the group after the struct, and the binary's own may be `Flags` too.
#[group(skip)]
pub(super) struct Flags {
    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', global = true)]
    pub namespaces: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here, as in 0.0.0.0:8080
    #[arg(long, value_name = "ADDRESS", global = true)]
    pub listen: Option<SocketAddr>,
    /// Work only while holding a Lease, so that replicas can stand by
    #[arg(long, env = "KUBE_TASKS_LEADER_ELECTION", global = true, value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set, default_value_t = true)]
    pub leader_election: bool,
    /// The Lease's namespace [default: the first that is watched, or else the operator's own]
    #[arg(long, value_name = "NAME", global = true)]
    pub lease_namespace: Option<String>,
    /// The Lease's name [default: one for this operator and the namespaces that it watches]
    #[arg(long, value_name = "NAME", global = true)]
    pub lease_name: Option<String>,
    /// How long a dead leader is waited for
    #[arg(long, value_name = "DURATION", global = true, default_value = "15s")]
    #[arg(value_parser = lease_duration)]
    pub lease_duration: Duration,
    /// How long a shutdown waits for blocking calls, while nothing new starts on any target
    #[arg(long, value_name = "DURATION", global = true, default_value = "25s")]
    #[arg(value_parser = shutdown_timeout)]
    pub shutdown_timeout: Duration,
    #[command(subcommand)]
    pub action: Option<Action>,
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print the ServiceAccount, the RBAC rules and the workload
    Manifests(ManifestOptions),
}

#[derive(Args)]
pub(super) struct ManifestOptions {
    /// The operator's image [default: its name]
    #[arg(long)]
    pub image: Option<String>,
    /// The namespace that the operator runs in
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub install_namespace: String,
    /// With --namespace, add a ClusterRole to get nodes, for pods whose zone only their node knows
    #[arg(long)]
    pub node_zones: bool,
}

#[derive(Args)]
pub(super) struct NoFlags {}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = kube_tasks_core::time::parse_duration(text)?;
    let is_valid = duration.subsec_nanos() == 0 && LEASE_SECONDS.contains(&duration.as_secs());
    is_valid.then_some(duration).ok_or_else(|| "it must be whole seconds, from 1s to 1h".into())
}

fn shutdown_timeout(text: &str) -> Result<Duration, String> {
    let duration = kube_tasks_core::time::parse_duration(text)?;
    let is_valid = duration.subsec_nanos() == 0 && (1..=86_400).contains(&duration.as_secs());
    is_valid.then_some(duration).ok_or_else(|| "it must be whole seconds, from 1s to 24h".into())
}

pub(super) fn parse<F: Args>(name: &'static str) -> (Flags, F) {
    let matches = F::augment_args(Flags::command().name(name)).get_matches();
    let both = Flags::from_arg_matches(&matches)
        .and_then(|shared| Ok((shared, F::from_arg_matches(&matches)?)));
    both.unwrap_or_else(|error| error.exit())
}

#[test]
fn a_shutdown_timeout_that_no_grace_period_matches_is_refused() {
    assert_eq!(shutdown_timeout("24h"), Ok(Duration::from_hours(24)));
    for text in ["0s", "1500ms", "25h"] {
        assert!(shutdown_timeout(text).unwrap_err().contains("from 1s to 24h"));
    }
}

#[test]
fn a_lease_duration_that_cannot_be_kept_is_refused() {
    assert_eq!(lease_duration("1h"), Ok(Duration::from_hours(1)));
    for text in ["0s", "1500ms", "61m"] {
        assert!(lease_duration(text).unwrap_err().contains("from 1s to 1h"));
    }
}
