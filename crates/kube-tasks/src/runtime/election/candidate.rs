//! One process's reads and writes of the Lease.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, ResourceExt};
use kube_tasks_core::well_known::NAMESPACES;
use tokio::time::{Instant, sleep, timeout};

use super::Election;
use crate::runtime::health::{Failure, Heartbeat, failure};
use crate::runtime::leader_deadline::LeaderDeadline;
use crate::{Environment, Error, Result};

pub(super) struct Candidate {
    api: Api<Lease>,
    name: String,
    identity: String,
    /// Those that it serves, by which `kubectl task` tells whose Lease this is.
    namespaces: Option<String>,
    duration: Duration,
    heartbeat: Arc<Heartbeat>,
    /// As last read or written, and since when it has been like that.
    known: Option<(Lease, Instant)>,
    /// A write may have been applied unseen, or lost to another.
    in_doubt: bool,
    /// The Lease was deleted, and its holder may not have noticed yet.
    vanished: bool,
}

impl Candidate {
    pub fn new(election: &Election, environment: &Environment) -> Self {
        let api = Api::namespaced(environment.client().clone(), &election.namespace);
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| environment.name.clone());
        let url = format!("{}/{}", api.resource_url(), election.name);
        Self {
            heartbeat: environment.health().track(&url, None),
            api,
            name: election.name.clone(),
            identity: format!("{host}_{}", crate::runtime::nonce()),
            namespaces: environment.namespaces.as_ref().map(|names| names.join(",")),
            duration: election.duration,
            known: None,
            in_doubt: true,
            vanished: false,
        }
    }

    /// Returns when the winning write was sent, which is less than `patience` ago.
    pub async fn acquire(&mut self, patience: Duration) -> Result<Instant> {
        let mut announced = None;
        loop {
            self.in_doubt = true;
            let began = Instant::now();
            match self.round(Self::is_free).await {
                Ok(true) if began.elapsed() < patience / 2 => return Ok(began),
                Err((Some(422), invalid)) => return Err(Error::terminal(invalid)),
                _ => {}
            }
            let holder = self.holder().filter(|holder| *holder != self.identity).map(str::to_owned);
            if holder.is_some() && holder != announced {
                let lease = &self.name;
                tracing::info!(holder, "another process holds the Lease {lease}; standing by");
            }
            announced = holder;
            sleep(self.interval()).await;
        }
    }

    /// Renews the Lease, and returns why it is lost.
    pub async fn keep_renewing(&mut self, deadline: &LeaderDeadline, patience: Duration) -> String {
        let mut cause = "it was not renewed in time".to_owned();
        while deadline.holds() {
            let renewal = async {
                sleep(self.interval()).await;
                (Instant::now(), self.round(Self::is_ours).await)
            };
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(deadline.end()) => {}
                (sent, result) = renewal => match result {
                    Ok(true) => deadline.set_end(sent + patience),
                    Ok(false) => {
                        deadline.set_end(Instant::now());
                        return "it was taken or deleted".to_owned();
                    }
                    Err((_, error)) => cause = format!("it was not renewed in time: {error}"),
                },
            }
        }
        cause
    }

    /// Lets a standby take over without waiting.
    pub async fn release(&mut self) {
        let releasing = async {
            self.refresh().await?;
            let Some((mut lease, _)) = self.known.clone().filter(|_| self.is_ours()) else {
                return Ok(());
            };
            lease.spec.get_or_insert_default().holder_identity = None;
            self.api.replace(&self.name, &Default::default(), &lease).await.map(drop)
        };
        if let Err((_, error)) = within(Duration::from_secs(3), releasing).await {
            tracing::warn!(error, "cannot release the Lease {}", self.name);
        }
    }

    /// Takes or renews the Lease if `may` says so, and returns whether it did.
    async fn round(&mut self, may: fn(&Self) -> bool) -> Result<bool, Failure> {
        let result = within(self.duration / 3, async {
            self.refresh().await?;
            if may(self) { self.write().await.map(|()| true) } else { Ok(false) }
        });
        let result = result.await;
        match &result {
            Ok(_) | Err((Some(409), _)) => self.heartbeat.beat(),
            Err((code, error)) => {
                tracing::warn!(error, "cannot use the Lease {}", self.name);
                self.heartbeat.fail(*code, error.clone());
            }
        }
        result
    }

    async fn refresh(&mut self) -> kube::Result<()> {
        if !self.in_doubt {
            return Ok(());
        }
        let live = self.api.get_opt(&self.name).await?;
        let was_vanished = std::mem::replace(&mut self.vanished, live.is_none());
        match (live, &mut self.known) {
            (Some(live), Some((known, _))) if live.spec == known.spec => *known = live,
            (Some(live), known) => *known = Some((live, Instant::now())),
            (None, Some((_, since))) if !was_vanished => *since = Instant::now(),
            (None, _) => {}
        }
        self.in_doubt = false;
        Ok(())
    }

    async fn write(&mut self) -> kube::Result<()> {
        let known = self.known.as_ref().filter(|_| !self.vanished);
        let mut lease = known.map(|(lease, _)| lease.clone()).unwrap_or_default();
        match &self.namespaces {
            Some(names) => lease.annotations_mut().insert(NAMESPACES.to_owned(), names.clone()),
            None => lease.annotations_mut().remove(NAMESPACES),
        };
        let (old, now) = (lease.spec.unwrap_or_default(), Some(MicroTime(Timestamp::now())));
        let ours = self.is_ours();
        lease.metadata.name = Some(self.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            acquire_time: if ours { old.acquire_time } else { now.clone() },
            lease_transitions: Some(
                old.lease_transitions.map_or(0, |n| n.saturating_add((!ours).into())),
            ),
            renew_time: now,
            ..old
        });
        self.in_doubt = true;
        let stored = match lease.metadata.resource_version {
            Some(_) => self.api.replace(&self.name, &Default::default(), &lease).await?,
            None => self.api.create(&Default::default(), &lease).await?,
        };
        self.known = Some((stored, Instant::now()));
        self.in_doubt = false;
        self.vanished = false;
        Ok(())
    }

    fn holder(&self) -> Option<&str> {
        let holder = self.known.as_ref()?.0.spec.as_ref()?.holder_identity.as_deref();
        holder.filter(|holder| !holder.is_empty())
    }

    fn is_ours(&self) -> bool {
        !self.vanished && self.holder() == Some(&self.identity)
    }

    fn is_free(&self) -> bool {
        let expired = |(lease, since): &(Lease, Instant)| {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
            let theirs = seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into()));
            since.elapsed() >= theirs.unwrap_or(self.duration)
        };
        self.holder().is_none() || self.is_ours() || self.known.iter().all(expired)
    }

    fn interval(&self) -> Duration {
        self.duration * 2 / 15
    }
}

async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    match timeout(limit, request).await {
        Ok(reply) => reply.map_err(failure),
        Err(_) => Err((None, "the API server did not answer".to_owned())),
    }
}
