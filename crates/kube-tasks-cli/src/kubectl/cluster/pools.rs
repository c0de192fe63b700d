//! Finds the tasks and the Lease of a pool.

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use kube_tasks::status::Reason;
use kube_tasks_core::{format, pool};

use super::find::{self, Namespaces};
use super::following::Followed;
use super::kinds;
use super::session::Session;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::output::hints;

/// The name in `pool/NAME`.
pub fn named_by(reference: &str) -> Option<&str> {
    reference.strip_prefix("pool/")
}

/// The tasks of a pool that one command deals with.
pub struct Members {
    pub pool: String,
    /// Where they were looked for. `None` is everywhere.
    pub namespaces: Option<Vec<String>>,
    pub all: Vec<Followed>,
}

impl Members {
    /// Those of any kind. A pool spans namespaces, so only `-n` narrows it, and the context does not.
    pub async fn find(session: &Session, pool: &str) -> Result<Self> {
        find::check_name(pool)?;
        let (named, mut tasks) = (&session.flags.namespaces, Vec::new());
        for namespace in named {
            let within = session.within(namespace);
            tasks.extend(find::all(&within, None, Namespaces::Current, None).await?.0);
        }
        if named.is_empty() {
            let hint = |failure: Failure| match failure.code {
                Some(403) => Failure::new(format!("{failure}, or name the namespaces with -n")),
                _ => failure,
            };
            tasks = find::all(session, None, Namespaces::All, None).await.map_err(hint)?.0;
        }
        tasks.retain(|task| task.pool().as_deref() == Some(pool));
        // The run that has taken its place counts instead.
        tasks.retain(|task| task.end.as_ref().is_none_or(|end| end.reason != Reason::Superseded));
        let namespaces = Some(named.clone()).filter(|named| !named.is_empty());
        if tasks.is_empty() {
            let place = namespaces.map_or("any namespace".to_owned(), format::list);
            return fail(format!("pool {pool} has no task in {place}"));
        }
        let all = tasks.into_iter().map(Followed::from).collect();
        Ok(Self { pool: pool.to_owned(), namespaces, all })
    }

    pub fn reach(&self) -> Namespaces {
        Namespaces::of(self.namespaces.is_none())
    }

    /// The command line that applies `verb` to them.
    pub fn command(&self, verb: &str) -> String {
        let namespaces = self.namespaces.as_ref().map(|all| format!(" -n {}", all.join(",")));
        format!(
            "{} {verb} pool/{}{}",
            hints::kubectl("task"),
            self.pool,
            namespaces.unwrap_or_default()
        )
    }

    /// How to get back to them.
    pub fn handles(&self) -> String {
        format!(
            "`{}` follows them, and `{}` stops them",
            self.command("watch"),
            self.command("cancel")
        )
    }
}

/// It is in the operator's namespace, which few people know.
pub async fn lease(session: &Session, name: &str) -> Result<DynamicObject> {
    find::check_name(name)?;
    let (kind, namespace) = (kinds::lease(), session.namespace());
    let here = match session.call(session.api(&kind).get_opt(&pool::lease_name(name))).await {
        Ok(Some(lease)) => return Ok(lease),
        Ok(None) => format!("pool {name} has no Lease in namespace {namespace}"),
        Err(failure) if failure.code == Some(403) => {
            format!("you may not read the Lease of pool {name} in namespace {namespace}")
        }
        Err(failure) => return Err(failure),
    };
    let labelled = ListParams::default().labels(&format!("{}={name}", pool::KEY));
    let mut leases = match session.call(Namespaces::All.api(session, &kind).list(&labelled)).await {
        Err(failure) if failure.code == Some(403) => {
            return fail(format!(
                "{here}, and you may not list Leases in all namespaces; name the operator's with -n"
            ));
        }
        listed => listed?.items,
    };
    leases.retain(|lease| lease.name_any() == pool::lease_name(name));
    if leases.len() > 1 {
        let namespaces = format::list(leases.iter().filter_map(ResourceExt::namespace));
        return fail(format!("there is a pool {name} in each of {namespaces}; name one with -n"));
    }
    leases.pop().ok_or_else(|| Failure::new(format!("there is no pool {name} in any namespace")))
}
