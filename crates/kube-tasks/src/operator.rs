//! What an operator's binary needs around its controllers: flags, logs, signals and manifests.
//!
//! ```no_run
//! # fn example<Chore: kube_tasks::Task + kube::CustomResourceExt>(flush: kube_tasks::Work) -> std::process::ExitCode {
//! use kube_tasks::{Controller, operator::Operator};
//!
//! Operator::new("chore-operator")
//!     .crd(Chore::crd())
//!     .controller(Controller::<Chore>::new().command("flush", flush))
//!     .allow("", &["secrets"], &["get"])
//!     .main()
//! # }
//! ```

mod admission;
mod default_status;
mod endpoints;
mod flags;
mod manifests;
mod old_crds;
mod own_flags;
mod process;
mod required_rights;
mod runnable;
mod serving;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use flags::{Action, Flags, NoFlags};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use manifests::Installation;
pub use process::run;
use prometheus_client::registry::Registry;
pub use required_rights::RequiredRights;
pub use runnable::Runnable;

use crate::{Environment, Result};

type Runner = Box<dyn FnOnce(Environment) -> BoxFuture<'static, Result<()>> + Send>;

/// The whole `main` of an operator.
///
/// The binary runs with nothing but `KUBECONFIG`, or in a pod, and watches all namespaces unless
/// `--namespace` is given. Its subcommands `crds` and `manifests` print what installs it. `RUST_LOG`
/// sets the level of its logs. It elects a leader, shuts down in order on SIGTERM, and with `--listen`
/// serves metrics and health. TLS comes from the features that the binary enables on `kube`.
///
/// # Replicas
///
/// A standby reads the Lease and nothing else. It takes over within seconds of a clean shutdown,
/// and otherwise once it has seen the Lease unchanged for its duration. A leader whose container
/// has restarted waits in the same way. A leader that cannot renew its Lease for two thirds of the
/// duration stops its handlers and exits with 1.
///
/// Do not let two installations watch the same namespace. No limit is broken if they do, but the
/// second process takes over a running task as if the first had crashed, so a blocking call in
/// flight becomes `Unknown` or is repeated. The first process takes the task back once the second
/// has written nothing for 15 seconds and its calls have timed out.
///
/// # Shutdown
///
/// On SIGTERM nothing new is admitted or started, not even the next step of a sequence. Work that
/// runs in the background goes on, and the next leader polls it. Blocking calls, whose handlers
/// return only when the work is done, get `--shutdown-timeout` to end and be recorded. One that
/// takes longer is treated as if the operator had crashed. The operator exits as soon as the last
/// call is recorded.
///
/// While the operator waits, it keeps its Lease, so no target makes progress and no schedule ticks.
/// Neither way around that is safe:
///
/// - If it handed the Lease over, the next leader would find a recorded call without an outcome. It
///   cannot tell that from a crash, so it would repeat the call or mark it `Unknown` while the call
///   still runs.
/// - If it went on with other targets, it would start calls that the end of the timeout could cut
///   off.
///
/// # CRDs
///
/// Under an old CRD, the operator logs a warning at its start, which names the fields that the CRD
/// lacks. It advises to apply the operator's CRD only if that is its own, and would erase no field.
/// `kubectl task` and schedules refuse to create a task with such a field, and so does
/// `kubectl apply`. A client that does not ask for strict validation loses the field in silence.
///
/// Until the operator has first seen a task or a schedule, its status is the CRD's default,
/// `{observedGeneration: -1}`, so Flux waits. `TaskStatus` and `ScheduleStatus` bring that default
/// with them. `Operator` adds it to a status of your own that has the field `observedGeneration`
/// and requires no other.
#[must_use = "an operator does nothing until its main is called"]
pub struct Operator {
    name: &'static str,
    flags: Flags,
    own_arguments: Vec<String>,
    kubeconfig: Option<PathBuf>,
    installation: Installation,
    runners: Vec<Runner>,
    registry: Registry,
}

impl Operator {
    /// Reads the command line, and exits if it is wrong. `name` is that of the binary, of its
    /// objects in the cluster and in its events.
    pub fn new(name: &'static str) -> Self {
        Self::with_flags::<NoFlags>(name).0
    }

    /// Like [`new`](Self::new), for a binary with flags or subcommands of its own, derived with
    /// clap 4. Mark a flag `global` to allow it after `manifests` too. With `#[command(version)]`,
    /// `--version` prints the binary's version in place of the library's.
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
    ///     operator = operator.allow("", &["secrets"], &["get"]);
    /// }
    /// operator.forward_flags().main();
    /// ```
    pub fn with_flags<F: clap::Args>(name: &'static str) -> (Self, F) {
        let (flags, own, own_arguments) = flags::parse(name);
        let (kubeconfig, runners, installation, registry) = Default::default();
        (Self { name, flags, own_arguments, kubeconfig, installation, runners, registry }, own)
    }

    /// Adds to what `crds` prints. At its start, the operator logs a warning if the cluster's CRD
    /// lacks some of these fields.
    pub fn crd(mut self, crd: CustomResourceDefinition) -> Self {
        self.installation.crds.push(crd);
        self
    }

    /// Like [`crd`](Self::crd), for a stand-in of another project's CRD, which is only for a
    /// cluster that has none. The warning then never advises to apply it.
    pub fn foreign_crd(mut self, crd: CustomResourceDefinition) -> Self {
        self.installation.foreign_crds.extend(crd.metadata.name.clone());
        self.crd(crd)
    }

    /// Runs `controller`, and adds the rights that it needs to `manifests`.
    pub fn controller(mut self, controller: impl Runnable) -> Self {
        self.installation.rules.extend(controller.rules());
        controller.install(&mut self.installation);
        self.runners.push(Box::new(|environment| controller.serve(environment)));
        self
    }

    /// Adds a right that the handlers need to `manifests`. The core API group is `""`.
    pub fn allow(mut self, group: &str, resources: &[&str], verbs: &[&str]) -> Self {
        self.installation.rules.push(crate::rbac::rule(group, resources, verbs));
        self
    }

    /// Has the admission policy ask these rights of whoever creates or changes a `K`, which is a
    /// task or a schedule that a controller serves. Use it where a spec can say what a command does.
    pub fn required_rights<K: CustomResourceExt>(mut self, rights: RequiredRights) -> Self {
        self.installation.required_rights.insert(K::crd_name().to_owned(), rights);
        self
    }

    /// Passes the binary's [own flags](Self::with_flags) on to the container in `manifests`: each
    /// one with a long name that was given, on the command line or in the environment. Their values
    /// are printed, so do not use it with a flag that takes a secret.
    pub fn forward_flags(mut self) -> Self {
        self.installation.args.append(&mut self.own_arguments);
        self
    }

    /// Adds an argument to the container in `manifests`.
    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.installation.args.push(argument.into());
        self
    }

    /// Edits the pod in `manifests`, whose first container is the operator.
    pub fn pod(mut self, edit: impl Fn(&mut PodSpec) + Send + 'static) -> Self {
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

    /// Keeps the leader's Lease in this namespace, and not in the operator's own, unless
    /// `--lease-namespace` is given.
    pub fn default_lease_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.flags.lease_namespace.get_or_insert_with(|| namespace.into());
        self
    }

    /// Calls the leader's Lease this unless `--lease-name` is given.
    pub fn default_lease_name(mut self, name: impl Into<String>) -> Self {
        self.flags.lease_name.get_or_insert_with(|| name.into());
        self
    }

    /// Serves these metrics, of [`prometheus_client`] 0.26, beside the library's own.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    /// Reads this file instead of `KUBECONFIG`.
    pub fn kubeconfig(self, path: impl Into<PathBuf>) -> Self {
        Self { kubeconfig: Some(path.into()), ..self }
    }

    /// Does what the command line says. It starts its own runtime.
    pub fn main(self) -> ExitCode {
        let name = self.name;
        let printed = match &self.flags.action {
            Some(Action::Crds) => print(&self.installation.printed_crds()),
            Some(Action::Manifests(options)) => {
                let objects =
                    self.installation.render(name, &self.flags, self.lease_name(), options);
                objects.and_then(|it| print(&it))
            }
            None => return run(name, async |terminated| self.serve(terminated).await),
        };
        process::exit_code(name, printed)
    }
}

crate::runtime::debug_fields!(Operator, |it| { name: it.name });

fn print(objects: &[impl serde::Serialize]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for object in objects {
        write!(out, "---\n{}", serde_saphyr::to_string(object)?)?;
    }
    Ok(())
}
