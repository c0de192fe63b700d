//! Finds tasks of unknown kinds by the marks that the engine leaves on them.

use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use kube_tasks_core::{format, runs};
use tokio::time::{Instant, sleep};

use super::kinds::{self, lease, pod_task};
use super::pools;
use super::session::Session;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::kubectl::output::hints;
use crate::kubectl::output::terminal::warn;
use crate::kubectl::snapshot::{TaskSnapshot, age, is_marked};

const KINDS_AT_ONCE: usize = 16;
pub const PAGE: u32 = 500;

/// What the kinds that were asked had to say.
struct Harvest<T> {
    found: Vec<T>,
    failures: Vec<(ApiResource, Failure)>,
    kinds: Vec<ApiResource>,
}

impl<T> Harvest<T> {
    async fn gather(
        kinds: Vec<ApiResource>,
        ask: impl AsyncFn(&ApiResource) -> Result<Vec<T>>,
    ) -> Self {
        let answers = stream::iter(&kinds).map(|kind| async { (kind.clone(), ask(kind).await) });
        let (mut found, mut failures) = (Vec::new(), Vec::new());
        for (kind, answer) in answers.buffered(KINDS_AT_ONCE).collect::<Vec<_>>().await {
            match answer {
                Ok(items) => found.extend(items),
                Err(failure) => failures.push((kind, failure)),
            }
        }
        Self { found, failures, kinds }
    }

    /// Few people may read every kind, so a denial counts only for one that is known to matter.
    fn gaps(&self) -> impl Iterator<Item = &Failure> {
        let matters = |(kind, failure): &&(ApiResource, Failure)| {
            self.kinds.len() == 1 || *kind == pod_task() || failure.code != Some(403)
        };
        self.failures.iter().filter(matters).map(|(_, failure)| failure)
    }

    /// Why nothing was found, unless that is simply because there is nothing. `word` is the kind
    /// that was asked for.
    fn excuse(&self, word: Option<&str>) -> Option<Failure> {
        if word.is_none() && self.kinds == [lease()] {
            return Some(kinds::not_installed());
        }
        // Every cluster has Leases, so their answer alone shows nothing.
        let has_failed = |kind: &ApiResource| self.failures.iter().any(|(it, _)| it == kind);
        let mut custom = self.kinds.iter().filter(|kind| **kind != lease());
        let all_failed = self.failures.first().filter(|_| custom.all(has_failed));
        self.gaps().next().or(all_failed.map(|(_, failure)| failure)).cloned()
    }

    fn caveat(&self) -> String {
        let denied = self.failures.iter().map(|(kind, _)| &kind.plural);
        match (self.failures.len(), self.kinds.len() > 1 && !self.kinds.contains(&pod_task())) {
            (0, false) => String::new(),
            (0, true) => format!("; {}", kinds::not_installed()),
            _ => format!("; you may not read {}", format::list(denied)),
        }
    }
}

async fn candidates(session: &Session, word: Option<&str>) -> Result<Vec<ApiResource>> {
    let Some(word) = word else {
        let kinds = kinds::discover(session).await?.into_iter();
        return Ok(kinds.filter(|kind| kind.may_be_task()).map(|kind| kind.resource).collect());
    };
    match kinds::named(session, word).await? {
        kind if kind.may_be_task() => Ok(vec![kind.resource]),
        kind => {
            let list = hints::task(session.namespace(), "list");
            fail(format!("a {} is not a task; see `{list}`", kind.resource.kind))
        }
    }
}

/// Whether the engine has touched any object of this kind.
async fn is_driven(
    session: &Session,
    api: &Api<DynamicObject>,
    kind: &ApiResource,
) -> Result<bool> {
    let mut page = ListParams::default().limit(PAGE);
    while *kind != pod_task() {
        let list = session.call(api.list_metadata(&page)).await?;
        if list.items.iter().any(|item| is_marked(&item.metadata)) {
            break;
        }
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Namespaces {
    Current,
    All,
}

impl Namespaces {
    /// By the flag `-A`.
    pub fn of(all_namespaces: bool) -> Self {
        if all_namespaces { Self::All } else { Self::Current }
    }

    pub fn api(self, session: &Session, kind: &ApiResource) -> Api<DynamicObject> {
        match self {
            Self::All => Api::all_with(session.client.clone(), kind),
            Self::Current => session.api(kind),
        }
    }
}

/// The tasks, oldest first, and what to add if there are none.
pub async fn all(
    session: &Session,
    kind: Option<&str>,
    namespaces: Namespaces,
    labels: Option<&str>,
) -> Result<(Vec<TaskSnapshot>, String)> {
    let mut harvest = Harvest::gather(candidates(session, kind).await?, async |kind| {
        let api = namespaces.api(session, kind);
        let of_runs = *kind == lease();
        let labels: Vec<_> = of_runs.then_some(runs::LABEL).into_iter().chain(labels).collect();
        let mut page = ListParams::default().limit(PAGE).labels(&labels.join(","));
        let (mut tasks, mut more) = (Vec::new(), of_runs || is_driven(session, &api, kind).await?);
        while more {
            let list = session.call(api.list(&page)).await?;
            tasks.extend(list.items.into_iter().map(|object| TaskSnapshot::new(kind, object)));
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            more = page.continue_token.is_some();
        }
        Ok(tasks)
    })
    .await;
    if let Some(failure) = harvest.excuse(kind).filter(|_| harvest.found.is_empty()) {
        return Err(failure);
    }
    harvest.gaps().for_each(|gap| warn(format!("some tasks may be missing: {gap}")));
    harvest.found.sort_by_key(|task| {
        let ObjectMeta { namespace, creation_timestamp, .. } = &task.object.metadata;
        (namespace.clone(), creation_timestamp.clone())
    });
    let caveat = harvest.caveat();
    Ok((harvest.found, caveat))
}

/// `reference` is `NAME` or `KIND/NAME`.
pub async fn one(session: &Session, reference: &str) -> Result<TaskSnapshot> {
    let (word, name) = reference.split_once('/').map_or((None, reference), |(k, n)| (Some(k), n));
    check_name(name)?;
    if pools::named_by(reference).is_some() {
        return fail("only watch, pause, resume and cancel take a pool; name one of its tasks");
    }
    let (mut kinds, began) = (candidates(session, word).await?, Instant::now());
    loop {
        let mut harvest = Harvest::gather(kinds, async |kind| {
            let api = session.api(kind);
            let Some(object) = session.call(api.get_opt(name)).await? else { return Ok(vec![]) };
            if *kind == lease() {
                let is_run = object.labels().contains_key(runs::LABEL);
                return Ok(Vec::from_iter(is_run.then(|| (true, TaskSnapshot::new(kind, object)))));
            }
            let driven = is_marked(&object.metadata) || is_driven(session, &api, kind).await?;
            Ok(vec![(driven, TaskSnapshot::new(kind, object))])
        })
        .await;
        let (tasks, others): (Vec<_>, Vec<_>) = harvest.found.drain(..).partition(|it| it.0);
        if tasks.len() > 1 {
            let names = format::list(tasks.iter().map(|(_, task)| task.reference()));
            return fail(format!("{name} is ambiguous; say one of {names}"));
        }
        if let Some((_, task)) = tasks.into_iter().next() {
            return Ok(task);
        }
        let Some((_, other)) = others.first() else {
            let (namespace, caveat) = (session.namespace(), harvest.caveat());
            let missing = format!("there is no task {reference} in namespace {namespace}{caveat}");
            return Err(harvest.excuse(word).unwrap_or(Failure::new(missing)));
        };
        // The first task of its kind is known for one only when its operator has seen it.
        let patience = session.flags.operator_timeout;
        if began.elapsed() > patience || others.iter().all(|(_, it)| age(&it.object) > patience) {
            let other = other.reference();
            return fail(format!("{other} is not a task, or its operator is not running"));
        }
        kinds = others.into_iter().map(|(_, other)| other.kind).collect();
        sleep(Duration::from_millis(250)).await;
    }
}

/// A name goes into a URL as it is.
pub fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) {
        return Ok(());
    }
    fail(format!("{name:?} is not a name; use lower-case letters, digits, dashes and dots"))
}
