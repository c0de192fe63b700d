//! Commands that are made of functions.

use std::marker::PhantomData;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::de::DeserializeOwned;

use crate::status::Counts;
use crate::{Command, Context, Gate, Result, Task, Work};

/// What [`Controller::command`](crate::Controller::command) takes: a [`Work`], an async function that
/// makes one from a job's arguments, or any other [`Command`].
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use kube_tasks::executors::Exec;
/// use kube_tasks::{Context, Controller, Gate, IntoCommand, PodExecutor, Result, Task, Work};
///
/// #[derive(Clone, serde::Deserialize)]
/// struct Args { table: String }
///
/// async fn compact<T: Task>(_: Context<T>, args: Args) -> Result<Work> {
///     Ok(Exec::new(["nodetool", "compact", &args.table]).work().repeatable())
/// }
///
/// async fn all_are_up<T: Task>(cx: Context<T>, _: Args, _next: Option<Pod>) -> Result<Gate> {
///     let is_up = cx.pods().all(|pod| cx.is_available(&pod));
///     Ok(if is_up { Gate::open() } else { Gate::wait("a pod is down") })
/// }
///
/// fn controller<T: Task>() -> Controller<T> {
///     let rules = Exec::new(["nodetool"]).rules();
///     Controller::new().command("compact", compact.with_gate(all_are_up).with_rules(rules))
/// }
/// ```
///
/// `Kind` only keeps the implementations apart, and is always inferred.
pub trait IntoCommand<T: Task, Kind>: Sized {
    /// The job's arguments, or `()` for none.
    type Args: DeserializeOwned + Send + Sync + 'static;

    /// The command itself.
    fn into_command(self) -> impl Command<T, Args = Self::Args>;

    /// Gives the command a gate, in the place of any that it has. `gate` takes what
    /// [`Command::gate`] does, by value: the context, the job's arguments and the next pod.
    fn with_gate<G, Fut>(self, gate: G) -> impl Command<T, Args = Self::Args>
    where
        Self::Args: Clone,
        G: Fn(Context<T>, Self::Args, Option<Pod>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Gate>> + Send + 'static,
    {
        let gate = move |cx, args: &Self::Args, next| gate(cx, args.clone(), next).boxed();
        Extended { command: self.into_command(), gate: Some(Box::new(gate)), rules: Vec::new() }
    }

    /// Adds to the rights that `manifests` grants for the command. A [`Work`] brings those of its
    /// executors by itself. A function cannot, since it needs a task to be called.
    fn with_rules(self, rules: Vec<PolicyRule>) -> impl Command<T, Args = Self::Args> {
        Extended { command: self.into_command(), gate: None, rules }
    }
}

impl<T: Task, C: Command<T>> IntoCommand<T, ()> for C {
    type Args = C::Args;

    fn into_command(self) -> impl Command<T, Args = C::Args> {
        self
    }
}

impl<T: Task, F, A, Fut> IntoCommand<T, fn(A)> for F
where
    F: Fn(Context<T>, A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + Send + Sync + 'static,
    Fut: Future<Output = Result<Work>> + Send,
{
    type Args = A;

    fn into_command(self) -> impl Command<T, Args = A> {
        Function(self, PhantomData)
    }
}

struct Function<F, A>(F, PhantomData<fn(A)>);

#[async_trait]
impl<T: Task, F, A, Fut> Command<T> for Function<F, A>
where
    F: Fn(Context<T>, A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + Send + Sync + 'static,
    Fut: Future<Output = Result<Work>> + Send,
{
    type Args = A;

    async fn work(&self, cx: &Context<T>, args: A) -> Result<Work> {
        self.0(cx.clone(), args).await
    }

    fn has_hooks(&self) -> bool {
        false
    }
}

impl Work {
    /// Makes a command of this work that takes arguments of type `A`, for its gate. For work that
    /// depends on the arguments, write [a function](IntoCommand) instead.
    pub fn with_args<T: Task, A>(self) -> impl Command<T, Args = A>
    where
        A: DeserializeOwned + Send + Sync + 'static,
    {
        let rules = self.rules();
        (move |_: Context<T>, _: A| std::future::ready(Ok(self.clone()))).with_rules(rules)
    }
}

type GateFn<T, A> =
    dyn Fn(Context<T>, &A, Option<Pod>) -> BoxFuture<'static, Result<Gate>> + Send + Sync;

struct Extended<T: Task, C: Command<T>> {
    command: C,
    gate: Option<Box<GateFn<T, C::Args>>>,
    rules: Vec<PolicyRule>,
}

#[async_trait]
impl<T: Task, C: Command<T>> Command<T> for Extended<T, C> {
    type Args = C::Args;

    async fn work(&self, cx: &Context<T>, args: C::Args) -> Result<Work> {
        self.command.work(cx, args).await
    }

    async fn validate(&self, cx: &Context<T>, args: &C::Args) -> Result<()> {
        self.command.validate(cx, args).await
    }

    async fn gate(&self, cx: &Context<T>, args: &C::Args, next: Option<&Pod>) -> Result<Gate> {
        match &self.gate {
            Some(gate) => gate(cx.clone(), args, next.cloned()).await,
            None => self.command.gate(cx, args, next).await,
        }
    }

    async fn before(&self, cx: &Context<T>, args: &C::Args) -> Result<()> {
        self.command.before(cx, args).await
    }

    async fn after(&self, cx: &Context<T>, args: &C::Args, pods: Counts) -> Result<()> {
        self.command.after(cx, args, pods).await
    }

    fn has_hooks(&self) -> bool {
        self.command.has_hooks()
    }

    fn rules(&self) -> Vec<PolicyRule> {
        [self.command.rules(), self.rules.clone()].concat()
    }
}
