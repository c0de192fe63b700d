//! The loop around an author's reconcile function.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use kube::Client;
use kube::api::ApiResource;
use kube::core::DeserializeGuard;
use kube::runtime::controller::{self, Action};

use super::TaskSync;
use crate::error::StdError;
use crate::runtime::object::Object;
use crate::runtime::turnstile::Turnstile;
use crate::runtime::{panics, wake};
use crate::{Environment, Error, Result};

const AFTER_AN_ERROR: Duration = Duration::from_secs(5);

/// The guard keeps an object that cannot be parsed from breaking the list of all.
type Loop<O> = kube::runtime::Controller<DeserializeGuard<O>>;
type Reconcile<O> =
    dyn Fn(Arc<O>, TaskSync<O>, Client) -> BoxFuture<'static, Result<Action>> + Send + Sync;
/// Adds a watch to the loop that has this place among the environment's namespaces.
type AddWatch<O> = fn(Loop<O>, &Environment, usize) -> Loop<O>;

/// A namespaced resource that kube can watch.
pub trait Watched:
    Object<DynamicType = (), Scope = NamespaceResourceScope> + Send + Sync + 'static
{
}

impl<K> Watched for K where
    K: Object<DynamicType = (), Scope = NamespaceResourceScope> + Send + Sync + 'static
{
}

/// Calls your function for an owner when that owner, one of its runs or an object that it
/// [owns](Self::owns) changes, in every namespace that is watched.
///
/// An error, a panic or an owner that cannot be parsed is logged, and that owner is tried again after
/// five seconds. `manifests` grants the rights to watch, and to patch the owner's status. The watches
/// are kube's own, and do not count for [`Environment::health`]. The [module](super) has an example.
#[must_use = "nothing is reconciled until this is run"]
pub struct Reconciler<O: Watched> {
    runs: TaskSync<O>,
    reconcile: Arc<Reconcile<O>>,
    pub(crate) owned: Vec<(ApiResource, AddWatch<O>)>,
}

impl<O: Watched> Reconciler<O> {
    /// `reconcile` takes the owner, these `runs` and the client.
    pub fn new<F, Fut>(runs: TaskSync<O>, reconcile: F) -> Self
    where
        F: Fn(Arc<O>, TaskSync<O>, Client) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Action>> + Send + 'static,
    {
        let reconcile = Arc::new(move |owner, runs, client| reconcile(owner, runs, client).boxed());
        Self { runs, reconcile, owned: Vec::new() }
    }

    /// Also watches the objects of kind `K` that have an owner reference to an `O`.
    pub fn owns<K: Watched>(mut self) -> Self {
        let add: AddWatch<O> = |owners, environment, place| {
            let api = environment.apis::<DeserializeGuard<K>>().swap_remove(place);
            owners.owns(api, Default::default())
        };
        self.owned.push((ApiResource::erase::<K>(&()), add));
        self
    }

    /// Runs until a shutdown, or until it is dropped.
    pub async fn run(self, environment: impl Into<Environment>) -> Result<(), StdError> {
        let environment = environment.into();
        environment.check()?;
        let (mut loops, turnstile) = (Vec::new(), Turnstile::default());
        for (place, api) in environment.apis().into_iter().enumerate() {
            let mut owners = wake::on(Loop::new(api, Default::default()), self.runs.news());
            for (_, add_watch) in &self.owned {
                owners = add_watch(owners, &environment, place);
            }
            let (reconcile, runs, turnstile) =
                (self.reconcile.clone(), self.runs.clone(), turnstile.clone());
            let reconcile = move |owner: Arc<DeserializeGuard<O>>, client: Arc<Client>| {
                let (reconcile, runs, turnstile) =
                    (reconcile.clone(), runs.clone(), turnstile.clone());
                let calling = async move {
                    let owner = Arc::new(owner.0.clone().map_err(Error::terminal)?);
                    turnstile.pass(|| reconcile(owner, runs, Client::clone(&client))).await
                };
                panics::catch_async(calling).map(|it| it.map_err(StdError::from))
            };
            let again = |_, _: &_, _| Action::requeue(AFTER_AN_ERROR);
            let results = owners.run(reconcile, again, Arc::new(environment.client().clone()));
            loops.push(results.for_each(async |result| log(result.err())).boxed());
        }
        environment.until_shutdown(join_all(loops).map(|_| Ok(()))).await
    }
}

fn log(error: Option<controller::Error<StdError, kube::runtime::watcher::Error>>) {
    match error {
        // The news of a run may outlive its owner.
        None | Some(controller::Error::ObjectNotFound(_)) => {}
        Some(error) => {
            tracing::warn!(error = Error::from(error).to_string(), "cannot reconcile")
        }
    }
}

crate::runtime::debug_fields!(Reconciler<O: Watched>, |it| { runs: it.runs });
