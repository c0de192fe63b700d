//! The command line that all operators share.

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

#[derive(Parser)]
#[command(about = "Runs maintenance on Kubernetes pods", long_about = None)]
// Clap would name the group after the struct, and the binary's own may be `Flags` too.
#[group(skip)]
pub(super) struct Flags {
    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', global = true)]
    pub namespaces: Vec<String>,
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
}

#[derive(Args)]
pub(super) struct NoFlags {}

pub(super) fn parse<F: Args>(name: &'static str) -> (Flags, F) {
    let matches = F::augment_args(Flags::command().name(name)).get_matches();
    let both = Flags::from_arg_matches(&matches)
        .and_then(|shared| Ok((shared, F::from_arg_matches(&matches)?)));
    both.unwrap_or_else(|error| error.exit())
}

impl Flags {
    /// The arguments that give an installed operator these flags.
    pub fn to_args(&self) -> Vec<String> {
        self.namespaces.iter().map(|namespace| format!("--namespace={namespace}")).collect()
    }
}
