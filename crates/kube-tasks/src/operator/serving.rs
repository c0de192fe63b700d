//! An operator's life: from its client, through the election, to its shutdown.

use std::time::Duration;

use futures::future::BoxFuture;
use kube::Client;
use kube::config::{Config, Kubeconfig};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::{Operator, Runner, endpoints, old_crds};
use crate::runtime::{Election, Metrics};
use crate::{Environment, Error, Result};

impl Operator {
    pub(super) async fn serve(mut self, terminated: BoxFuture<'static, ()>) -> Result<()> {
        let client = Client::try_from(self.config().await?)?;
        let election = self.lease_name().map(|name| {
            let home = self.flags.lease_namespace.as_deref().unwrap_or(client.default_namespace());
            Election::new(home, name).lease_duration(self.flags.lease_duration)
        });
        let mut environment =
            Environment::new(client).name(self.name).metrics(Metrics::register(&mut self.registry));
        if let Some(namespace) = &self.flags.lease_namespace {
            environment = environment.pool_namespace(namespace);
        }
        if !self.flags.namespaces.is_empty() {
            environment = environment.namespaces(self.flags.namespaces);
        }

        let mut background = JoinSet::new();
        if let Some(address) = self.flags.listen {
            let listener = TcpListener::bind(&address.addresses()[..]).await;
            let listener =
                listener.map_err(|e| Error::from(e).context(format!("--listen={address}")))?;
            tracing::info!("serving metrics and health at http://{}", listener.local_addr()?);
            let health = environment.health().clone();
            background.spawn(endpoints::serve(listener, self.registry, health));
        }
        let to_stop = environment.clone();
        background.spawn(async move {
            terminated.await;
            to_stop.shut_down();
            tracing::info!("shutting down");
        });

        tracing::info!("{} is running", self.name);
        let timeout = self.flags.shutdown_timeout;
        let work = |environment: Environment| {
            let client = environment.client().clone();
            background.spawn(old_crds::warn(client, self.name, self.installation));
            work(self.runners, environment, timeout)
        };
        match election {
            Some(election) => election.lead(environment, work).await,
            None => work(environment).await,
        }
    }

    /// The name of the Lease, if there is an election.
    pub(super) fn lease_name(&self) -> Option<String> {
        let mut watched = self.flags.namespaces.clone();
        watched.sort();
        watched.dedup();
        let name = self.flags.lease_name.clone().unwrap_or_else(|| match &watched[..] {
            [] => self.name.to_owned(),
            watched => format!("{}-{}", self.name, crate::names::digest(watched.join(","))),
        });
        let elects = self.flags.leader_election && !self.installation.on_every_node;
        elects.then_some(name)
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

async fn work(runners: Vec<Runner>, environment: Environment, timeout: Duration) -> Result<()> {
    let running = runners.into_iter().map(|run| run(environment.clone()));
    let overdue = async {
        environment.shutting_down().await;
        tokio::time::sleep(timeout).await;
        let waited = kube_tasks_core::format::duration(timeout);
        tracing::warn!(
            "work is still in flight after {waited}; the next process finds it in the ledgers"
        );
    };
    tokio::select! {
        result = futures::future::try_join_all(running) => result.map(drop),
        () = overdue => Ok(()),
    }
}
