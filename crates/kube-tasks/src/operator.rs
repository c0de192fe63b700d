//! What an operator's binary needs around its controllers: flags, logs, signals and manifests.

mod manifests;

use std::fmt;
use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use futures::future::BoxFuture;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use tracing_subscriber::EnvFilter;

use crate::{Controller, Error, Result, Task};

type Runner = Box<dyn FnOnce(Client, Vec<String>) -> BoxFuture<'static, Result<()>>>;

/// The whole `main` of an operator.
///
/// The binary runs with nothing but `KUBECONFIG`, or in a pod, and watches all namespaces unless
/// `--namespace` is given. Its subcommands `crds` and `manifests` print what installs it. `RUST_LOG`
/// sets the level of its logs. TLS comes from the features that the binary enables on `kube`.
///
/// ```no_run
/// # fn example<Chore: kube_tasks::Task + kube::CustomResourceExt>(flush: kube_tasks::Work) -> std::process::ExitCode {
/// use kube_tasks::{Controller, operator::Operator};
///
/// Operator::new("chore-operator")
///     .crd(Chore::crd())
///     .controller(Controller::<Chore>::new().command("flush", flush))
///     .allow("", &["secrets"], &["get"])
///     .main()
/// # }
/// ```
#[must_use = "an operator does nothing until its main is called"]
pub struct Operator {
    name: &'static str,
    crds: Vec<CustomResourceDefinition>,
    rules: Vec<PolicyRule>,
    runners: Vec<Runner>,
}

#[derive(Parser)]
#[command(about = "Runs maintenance tasks on Kubernetes pods", long_about = None)]
struct Flags {
    /// Watch only this namespace; may be repeated [default: all]
    #[arg(short, long = "namespace", value_name = "NAME", value_delimiter = ',', global = true)]
    namespaces: Vec<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print the ServiceAccount, the RBAC rules and the Deployment
    Manifests(manifests::Options),
}

impl Operator {
    /// `name` is that of the binary, of its objects in the cluster and in its events.
    pub fn new(name: &'static str) -> Self {
        Self { name, crds: Vec::new(), rules: Vec::new(), runners: Vec::new() }
    }

    /// Adds to what `crds` prints.
    pub fn crd(mut self, crd: CustomResourceDefinition) -> Self {
        self.crds.push(crd);
        self
    }

    /// Runs `controller`, and adds the rights that the engine needs to `manifests`.
    pub fn controller<T: Task>(mut self, controller: Controller<T>) -> Self {
        self.rules.extend(manifests::engine_rules::<T>());
        let controller = controller.name(self.name);
        self.runners.push(Box::new(|client, namespaces| {
            let controller =
                if namespaces.is_empty() { controller } else { controller.namespaces(namespaces) };
            Box::pin(async { Ok(controller.run(client).await?) })
        }));
        self
    }

    /// Adds a right that the commands need to `manifests`. The core API group is `""`.
    pub fn allow(mut self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        self.rules.push(manifests::rule(group, resources, verbs));
        self
    }

    /// Reads the command line and acts on it. It starts its own runtime.
    pub fn main(self) -> ExitCode {
        let matches = Flags::command().name(self.name).get_matches();
        let flags = Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let name = self.name;
        let result = match &flags.action {
            Some(Action::Crds) => print(&self.crds),
            Some(Action::Manifests(options)) => {
                print(&manifests::render(name, &self.rules, &flags.namespaces, options))
            }
            None => self.serve(flags.namespaces),
        };
        result.map_or_else(
            |error| {
                eprintln!("{name}: {error}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    fn serve(self, namespaces: Vec<String>) -> Result<()> {
        let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
        // The binary may have installed a subscriber of its own.
        let _ = logs.with_ansi(std::io::stderr().is_terminal()).try_init();
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
            let client = Client::try_default().await;
            let client = client
                .map_err(|e| Error::from(e).context("cannot find a cluster; set KUBECONFIG"))?;
            tracing::info!("{} is running", self.name);
            let running =
                self.runners.into_iter().map(|run| run(client.clone(), namespaces.clone()));
            tokio::select! {
                result = futures::future::try_join_all(running) => result.map(drop),
                result = termination() => Ok(result?),
            }
        })
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("name", &self.name).finish_non_exhaustive()
    }
}

async fn termination() -> std::io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = tokio::signal::ctrl_c() => result,
            _ = terminate.recv() => Ok(()),
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}

fn print(objects: &[impl serde::Serialize]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for object in objects {
        write!(out, "---\n{}", serde_saphyr::to_string(object)?)?;
    }
    Ok(())
}
