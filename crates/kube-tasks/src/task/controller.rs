use std::sync::Arc;

use futures::future::BoxFuture;
use kube_tasks_core::drain::RUN;

use crate::drains::command::HandOver;
use crate::drains::owners::Owners;
use crate::error::{Classifiers, ErrorKind, StdError};
use crate::runs::Run;
use crate::store::{AnnotationLedger, LedgerStore};
use crate::task::driver;
use crate::task::registry::Registry;
use crate::task::source::Source;
use crate::{Command, Environment, Error, IntoCommand, Target, Task, drains};

type Around = dyn Fn(BoxFuture<'_, ()>) -> BoxFuture<'_, ()> + Send + Sync;

/// Runs every task of one kind.
///
/// Run one process at a time for a given kind and namespace, as an [`Election`](crate::runtime::Election)
/// does. If a second one takes a task over, the first lets go of it, and no limit is broken.
///
/// The [front page](crate) has an example.
#[derive(educe::Educe)]
#[educe(Default(bound(false)))]
///
#[doc = include_str!("controller.md")]
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<T: Task> {
    #[educe(Default = Registry::new())]
    pub(crate) commands: Registry<T>,
    #[educe(Default = Source::Resources)]
    pub(crate) source: Source,
    #[educe(Default = Arc::new(AnnotationLedger))]
    pub(crate) store: Arc<dyn LedgerStore>,
    /// The ledger shares its room with the task's other annotations.
    #[educe(Default = true)]
    pub(crate) has_annotation_store: bool,
    pub(crate) other_namespaces: bool,
    pub(crate) keeps_output: bool,
    pub(crate) classifiers: Classifiers,
    pub(crate) around: Option<Box<Around>>,
    /// Set if it hands over for node drains.
    pub(crate) drains: Option<Arc<Owners>>,
    #[educe(Default = drains::SIGNS.map(str::to_owned).into())]
    pub(crate) drain_signs: Arc<[String]>,
    duplicate: Option<String>,
}

impl<T: Task> Controller<T> {
    /// A controller without commands.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the jobs that name the command `name` with `command`, which is a [`Work`](crate::Work), an
    /// [async function](IntoCommand) that makes one, or a [`Command`].
    pub fn command<Kind>(mut self, name: &str, command: impl IntoCommand<T, Kind>) -> Self {
        if !self.commands.insert(name, command.into_command()) {
            self.duplicate = Some(name.to_owned());
        }
        self
    }

    /// Registers several commands of one type, each under its name.
    pub fn commands<'a>(self, all: impl IntoIterator<Item = (&'a str, impl Command<T>)>) -> Self {
        all.into_iter().fold(self, |controller, (name, command)| controller.command(name, command))
    }

    /// Lets a task name a target outside its own namespace. Whoever may create a task anywhere
    /// can then run the commands on every target that the operator can reach.
    pub fn allow_other_namespaces(self) -> Self {
        Self { other_namespaces: true, ..self }
    }

    /// Keeps the end of what each pod prints, for `kubectl task logs`. By default none is kept.
    ///
    /// It goes to TaskOutput objects that the task owns. An `Operator` prints their CRD and grants the
    /// rights. Without one, install [the CRD](crate::status::output_crd), and grant `create` and `patch`.
    pub fn keep_output(self) -> Self {
        Self { keeps_output: true, ..self }
    }

    /// Keeps ledgers somewhere other than in an annotation of their task.
    pub fn store(self, store: impl LedgerStore) -> Self {
        let has_annotation_store = (&store as &dyn std::any::Any).is::<AnnotationLedger>();
        Self { store: Arc::new(store), has_annotation_store, ..self }
    }

    /// Says once what the errors of your database's driver mean, so that `?` gives them their kind
    /// wherever they are in a chain of causes. `None` leaves an error to [the usual
    /// rules](crate::Error). It applies in this controller's handlers, but not in tokio tasks that
    /// they spawn.
    ///
    /// ```
    /// # #[derive(Debug, thiserror::Error)] #[error("")] struct SqlError { code: Option<String> }
    /// # fn example<T: kube_tasks::Task>() {
    /// use kube_tasks::error::ErrorKind;
    /// use kube_tasks::Controller;
    ///
    /// // An error with a code is the server's answer, so the statement is not running any more.
    /// let controller = Controller::<T>::new()
    ///     .classify(|error: &SqlError| error.code.as_ref().map(|_| ErrorKind::PossibleEffect));
    /// # }
    /// ```
    pub fn classify<E: std::error::Error + 'static>(
        mut self,
        classify: impl Fn(&E) -> Option<ErrorKind> + Send + Sync + 'static,
    ) -> Self {
        self.classifiers.push(classify);
        self
    }

    /// Passes each call that has an effect through `around`: the start of a step, a cleanup or a
    /// hook, and a cancel. The call is made when `around` awaits the future that it gets. The
    /// testkit's `Trial::kills` uses this to kill a finished controller around its calls.
    pub fn around_calls(
        self,
        around: impl Fn(BoxFuture<'_, ()>) -> BoxFuture<'_, ()> + Send + Sync + 'static,
    ) -> Self {
        Self { around: Some(Box::new(around)), ..self }
    }

    /// Runs until a [shutdown](Environment::shut_down), after which it waits for blocking calls and
    /// records them. It may also be dropped at any moment, which stops every handler call.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let environment = environment.into();
        self.check(&environment)?;
        driver::run(self, environment).await
    }

    fn check(&self, environment: &Environment) -> Result<(), Error> {
        if let Some(name) = &self.duplicate {
            return Err(Error::terminal(format!("the command {name:?} is registered twice")));
        }
        // It would take every Lease for a task, and fail it.
        if T::group(&()) == "coordination.k8s.io" && !self.source.has_runs() {
            return Err(Error::terminal("a controller of runs has to be given to TaskSync::new"));
        }
        // No drain would be noticed, so each would be held for ever.
        let lacks_signs = self.drain_signs.is_empty() || self.drain_signs.contains(&String::new());
        if self.drains.is_some() && lacks_signs {
            return Err(Error::terminal("the list of drain signs is empty, or has an empty key"));
        }
        environment.check()
    }
}

impl<G: Target> Controller<Run<G>> {
    /// Says which steps hand a pod over when its [node is drained](crate::drains). The engine follows them
    /// with the pod's restart. They may have a gate, guards, cleanup and hooks, as any command may.
    ///
    /// The steps also get pods that are not Ready, and pods that need no hand-over and only have to leave
    /// their node. After a failure they run again only if they are all [repeatable](crate::Work::repeatable).
    /// They take the name `node-drain`, for the command and for the run.
    pub fn on_drain<Kind>(mut self, steps: impl IntoCommand<Run<G>, Kind, Args = ()>) -> Self {
        let owners = self.drains.get_or_insert_default().clone();
        self.command(RUN, HandOver { steps: steps.into_command(), owners })
    }

    /// Takes a node with a taint of one of these keys to be draining, in the place of
    /// [the usual ones](drains::SIGNS). A cordon counts as `node.kubernetes.io/unschedulable`.
    pub fn drain_signs(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let drain_signs = keys.into_iter().map(|key| key.into().trim().to_owned()).collect();
        Self { drain_signs, ..self }
    }
}

crate::runtime::debug_fields!(Controller<T: Task>, |it| {
    commands: Vec::from_iter(it.commands.names()),
});
