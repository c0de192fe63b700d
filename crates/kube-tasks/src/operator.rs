//! What an operator's binary needs around its controllers: flags, logs, signals and manifests.

mod flags;
mod manifests;
mod process;
mod service;

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use kube::config::{Config, Kubeconfig};

pub use process::run;
pub use service::Service;

use crate::{Environment, Error, Result};
use flags::{Action, Flags, NoFlags};
use manifests::Installation;

type Runner = Box<dyn FnOnce(Environment) -> BoxFuture<'static, Result<()>>>;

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
    flags: Flags,
    kubeconfig: Option<PathBuf>,
    crds: Vec<CustomResourceDefinition>,
    installation: Installation,
    runners: Vec<Runner>,
}

impl Operator {
    /// Reads the command line, and exits if it is wrong. `name` is that of the binary, of its
    /// objects in the cluster and in its events.
    pub fn new(name: &'static str) -> Self {
        Self::with_flags::<NoFlags>(name).0
    }

    /// Like [`new`](Self::new), for a binary with flags or subcommands of its own. Mark a flag
    /// `global` to allow it after `manifests` too.
    ///
    /// ```no_run
    /// use kube_tasks::operator::Operator;
    ///
    /// /// Runs chores.
    /// #[derive(clap::Args)]
    /// struct Flags {
    ///     #[arg(long, global = true)]
    ///     read_secrets: bool,
    /// }
    ///
    /// let (mut operator, flags) = Operator::with_flags::<Flags>("chore-operator");
    /// if flags.read_secrets {
    ///     operator = operator.allow("", &["secrets"], &["get"]).arg("--read-secrets");
    /// }
    /// ```
    pub fn with_flags<F: clap::Args>(name: &'static str) -> (Self, F) {
        let (flags, own) = flags::parse(name);
        let (crds, runners, installation) = Default::default();
        (Self { name, flags, kubeconfig: None, crds, installation, runners }, own)
    }

    /// Adds to what `crds` prints.
    pub fn crd(mut self, crd: CustomResourceDefinition) -> Self {
        self.crds.push(crd);
        self
    }

    /// Runs `controller`, and adds the rights that it needs to `manifests`.
    pub fn controller(mut self, controller: impl Service) -> Self {
        self.installation.rules.extend(controller.rules());
        self.runners.push(Box::new(|environment| controller.serve(environment)));
        self
    }

    /// Adds a right that the handlers need to `manifests`. The core API group is `""`.
    pub fn allow(mut self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        self.installation.rules.push(manifests::rule(group, resources, verbs));
        self
    }

    /// Adds an argument to the container in `manifests`.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.installation.args.push(argument.into());
        self
    }

    /// Edits the pod in `manifests`, whose first container is the operator.
    pub fn pod(mut self, edit: impl Fn(&mut PodSpec) + 'static) -> Self {
        self.installation.edits.push(Box::new(edit));
        self
    }

    /// Makes it an agent: `manifests` prints a DaemonSet, and every replica is active.
    pub fn on_every_node(mut self) -> Self {
        self.installation.on_every_node = true;
        self
    }

    /// Watches this namespace unless `--namespace` is given.
    pub fn default_namespace(mut self, namespace: impl Into<String>) -> Self {
        if self.flags.namespaces.is_empty() {
            self.flags.namespaces.push(namespace.into());
        }
        self
    }

    /// Reads this file instead of `KUBECONFIG`.
    pub fn kubeconfig(self, path: impl Into<PathBuf>) -> Self {
        Self { kubeconfig: Some(path.into()), ..self }
    }

    /// Does what the command line says. It starts its own runtime.
    pub fn main(self) -> ExitCode {
        let name = self.name;
        let printed = match &self.flags.action {
            Some(Action::Crds) => print(&self.crds),
            Some(Action::Manifests(options)) => {
                print(&self.installation.render(name, &self.flags, options))
            }
            None => return run(name, async |terminated| self.serve(terminated).await),
        };
        process::exit_code(name, printed)
    }

    async fn serve(self, terminated: BoxFuture<'static, ()>) -> Result<()> {
        let client = Client::try_from(self.config().await?)?;
        let environment =
            Environment::new(client).name(self.name).namespaces(self.flags.namespaces);
        tracing::info!("{} is running", self.name);
        let running = self.runners.into_iter().map(|run| run(environment.clone()));
        tokio::select! {
            result = futures::future::try_join_all(running) => result.map(drop),
            () = terminated => Ok(()),
        }
    }

    async fn config(&self) -> Result<Config> {
        let Some(path) = &self.kubeconfig else {
            let missing =
                |error| Error::from(error).context("cannot find a cluster; set KUBECONFIG");
            return Config::infer().await.map_err(missing);
        };
        let unusable = |error| Error::from(error).context(path.display());
        let file = Kubeconfig::read_from(path).map_err(unusable)?;
        Config::from_custom_kubeconfig(file, &Default::default()).await.map_err(unusable)
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("name", &self.name).finish_non_exhaustive()
    }
}

fn print(objects: &[impl serde::Serialize]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for object in objects {
        write!(out, "---\n{}", serde_saphyr::to_string(object)?)?;
    }
    Ok(())
}
