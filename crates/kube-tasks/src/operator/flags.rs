//! The command line that all operators share.

use std::net::{AddrParseError, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use crate::runtime::election::LEASE_SECONDS;

#[derive(Parser)]
#[command(about = "Runs maintenance on Kubernetes pods", long_about = None)]
// Clap would name the group after the struct, and the binary's own may be `Flags` too.
#[group(skip)]
pub(super) struct Flags {
    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', global = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub namespaces: Vec<String>,
    /// Serve /metrics, /healthz and /readyz here without authentication, as in 127.0.0.1:8080, or :8080 for all of IPv4 and IPv6
    #[arg(long, value_name = "ADDRESS", global = true)]
    pub listen: Option<Listen>,
    /// Work only while holding a Lease, so that replicas can stand by
    #[arg(long, env = "KUBE_TASKS_LEADER_ELECTION", global = true, value_name = "BOOL")]
    #[arg(action = clap::ArgAction::Set, default_value_t = true)]
    pub leader_election: bool,
    /// The namespace of the Leases of the leader and of pools [default: the operator's own]
    #[arg(long, value_name = "NAME", global = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub lease_namespace: Option<String>,
    /// The Lease's name; set it to keep one leader while --namespace changes [default: one for this operator and its namespaces]
    #[arg(long, value_name = "NAME", global = true)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub lease_name: Option<String>,
    /// How long a dead leader is waited for, from 1s to 1h
    #[arg(long, value_name = "DURATION", global = true, default_value = "15s")]
    #[arg(value_parser = lease_duration)]
    pub lease_duration: Duration,
    /// How long a shutdown waits for blocking calls, while nothing new starts on any target; from 1s to 24h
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
    /// Print the ServiceAccount, its rights, the admission policy, the metrics Service and the workload
    Manifests(ManifestOptions),
}

#[derive(Args)]
pub(super) struct ManifestOptions {
    /// The operator's image [default: its name]
    #[arg(long)]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub image: Option<String>,
    /// The namespace that the operator runs in
    #[arg(long, value_name = "NAME", default_value = "default")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub install_namespace: String,
    /// What the container asks for [default: cpu=10m,memory=64Mi]
    #[arg(long, value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = quantity)]
    pub requests: Vec<(String, String)>,
    /// The container's limits, for a namespace whose quota asks for them, as in cpu=1,memory=512Mi
    #[arg(long, value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = quantity)]
    pub limits: Vec<(String, String)>,
    /// With --namespace, add a ClusterRole to get nodes, for pods whose zone only their node knows
    #[arg(long)]
    pub node_zones: bool,
    /// Set no user ID, for a platform that assigns one, as OpenShift does
    #[arg(long)]
    pub assigned_user: bool,
    /// Give built-in roles more; by default edit and admin may read, unless there is a --namespace
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    pub aggregate_to: Vec<Aggregate>,
    /// Let whoever may create a task use the operator's rights, without holding them
    #[arg(long)]
    pub lend_rights: bool,
    /// Print no admission policy; whoever may edit a task then has the operator's rights, and can forge names
    #[arg(long)]
    pub without_policy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Aggregate {
    /// Leave the built-in roles as they are
    None,
    /// May read tasks, with their scripts and what pods say in errors, but not their output
    View,
    /// May create and steer
    Edit,
}

#[derive(Clone, Copy)]
pub(super) enum Listen {
    Address(SocketAddr),
    Port(u16),
}

impl Listen {
    pub fn port(self) -> u16 {
        match self {
            Self::Address(address) => address.port(),
            Self::Port(port) => port,
        }
    }

    /// To try in turn. IPv6's wildcard takes IPv4 too, but a kernel may lack IPv6.
    pub fn addresses(self) -> Vec<SocketAddr> {
        match self {
            Self::Address(address) => vec![address],
            Self::Port(port) => {
                vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
            }
        }
    }
}

impl std::str::FromStr for Listen {
    type Err = AddrParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = text.strip_prefix(':').and_then(|port| port.parse().ok());
        port.map_or_else(|| text.parse().map(Self::Address), |port| Ok(Self::Port(port)))
    }
}

impl std::fmt::Display for Listen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Port(port) => write!(f, ":{port}"),
        }
    }
}

#[derive(Args)]
pub(super) struct NoFlags {}

/// The API server judges the quantity itself.
fn quantity(text: &str) -> Result<(String, String), &'static str> {
    let (resource, quantity) = text.split_once('=').unwrap_or_default();
    let (resource, quantity) = (resource.trim().to_owned(), quantity.trim().to_owned());
    let is_known = ["cpu", "memory", "ephemeral-storage"].contains(&&*resource);
    (is_known && !quantity.is_empty())
        .then_some((resource, quantity))
        .ok_or("write it as cpu=100m, memory=128Mi or ephemeral-storage=1Gi")
}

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

/// The binary's own version, or its own flag of that name, goes before the library's.
fn command<F: Args>(name: &'static str) -> clap::Command {
    let command = F::augment_args(Flags::command().name(name));
    let takes_its_place = |arg: &clap::Arg| {
        arg.get_id() == "version"
            || arg.get_long() == Some("version")
            || arg.get_short() == Some('V')
    };
    if command.get_version().is_some() || command.get_arguments().any(takes_its_place) {
        return command;
    }
    command.version(concat!("(kube-tasks ", env!("CARGO_PKG_VERSION"), ")"))
}

/// Also returns the arguments that `F` was made from.
pub(super) fn parse<F: Args>(name: &'static str) -> (Flags, F, Vec<String>) {
    let matches = command::<F>(name).get_matches();
    let both = Flags::from_arg_matches(&matches)
        .and_then(|shared| Ok((shared, F::from_arg_matches(&matches)?)));
    let (shared, own) = both.unwrap_or_else(|error| error.exit());
    (shared, own, super::own_flags::arguments::<F>(&matches))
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

#[test]
fn a_binary_keeps_its_own_flag_called_version() {
    #[derive(Args)]
    struct Own {
        #[arg(long)]
        version: String,
    }
    let matches = command::<Own>("x").try_get_matches_from(["x", "--version", "5"]).unwrap();
    assert_eq!(Own::from_arg_matches(&matches).unwrap().version, "5");
    assert!(command::<NoFlags>("x").render_version().starts_with("x (kube-tasks 0."));
}
