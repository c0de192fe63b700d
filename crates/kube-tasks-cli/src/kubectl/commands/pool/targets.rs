//! Finds the target of `run` in each namespace.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ApiResource, ListParams};
use kube_tasks_core::{format, selector};

use crate::kubectl::cluster::find::{Namespaces, PAGE};
use crate::kubectl::cluster::session::Session;
use crate::kubectl::commands::run_args::RunArgs;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::podtask::crd::WorkloadRef;

const AT_ONCE: usize = 8;

/// Each namespace with its target. There is at least one.
pub async fn find(
    session: &Session,
    run_args: &RunArgs,
    reach: Namespaces,
) -> Result<Vec<(String, WorkloadRef)>> {
    let labels =
        run_args.selector.as_ref().map(selector::text).transpose().map_err(Failure::new)?;
    let namespaces = match (reach, &session.flags.namespaces[..]) {
        (Namespaces::All, []) => search(session, run_args, labels.as_deref()).await?,
        (Namespaces::All, _) => return fail("-A cannot be used with -n; leave one of them out"),
        (Namespaces::Current, []) => vec![session.namespace().to_owned()],
        (Namespaces::Current, named) => named.to_vec(),
    };
    let unchecked = labels.as_deref().filter(|_| reach == Namespaces::Current);
    let targets = in_each(session, &namespaces, async |session, _| {
        let target = run_args.live_target(session).await?;
        let Some(labels) = unchecked else { return Ok(target) };
        match with_pods(session, Namespaces::Current, labels).await {
            Ok(found) if found.is_empty() => {
                fail(format!("no pod has the labels {labels} in namespace {}", session.namespace()))
            }
            // Whoever may not list pods can still select them.
            Ok(_) | Err(Failure { code: Some(403), .. }) => Ok(target),
            Err(failure) => Err(failure),
        }
    })
    .await?;
    Ok(namespaces.into_iter().zip(targets).collect())
}

/// Runs a check in each namespace, which it gets with its position. Any failure refuses all.
pub async fn in_each<T>(
    session: &Session,
    namespaces: &[String],
    check: impl AsyncFn(&Session, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let check = &check;
    let checks = stream::iter(namespaces.iter().enumerate())
        .map(|(at, namespace)| async move { check(&session.within(namespace), at).await });
    let results: Vec<_> = checks.buffered(AT_ONCE).collect().await;
    let refused = namespaces.iter().zip(&results).filter(|(_, result)| result.is_err());
    let refused = format::list(refused.map(|(namespace, _)| namespace));
    results.into_iter().collect::<Result<_>>().map_err(|first| {
        Failure::new(format!("no task was created, since it cannot run in {refused}: {first}"))
    })
}

/// The namespaces that have the target, and pods with the labels.
async fn search(
    session: &Session,
    run_args: &RunArgs,
    labels: Option<&str>,
) -> Result<Vec<String>> {
    let (mut sets, mut wanted) = (Vec::new(), Vec::new());
    if let Some(target) = &run_args.target {
        let named = ListParams::default().fields(&format!("metadata.name={}", target.name));
        sets.push(having(session, Namespaces::All, &target.resource(), named).await?);
        wanted.push(format!("a {} {}", target.resource().kind, target.name));
    }
    if let Some(labels) = labels {
        sets.push(with_pods(session, Namespaces::All, labels).await?);
        wanted.push(format!("pods with the labels {labels}"));
    }
    match sets.into_iter().reduce(|a, b| &a & &b).filter(|found| !found.is_empty()) {
        Some(found) => Ok(found.into_iter().collect()),
        None => fail(format!("no namespace has {}", wanted.join(" and "))),
    }
}

/// A Job's finished pod may have the labels of a database that is long gone.
async fn with_pods(session: &Session, reach: Namespaces, labels: &str) -> Result<BTreeSet<String>> {
    let alive = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    having(session, reach, &ApiResource::erase::<Pod>(&()), alive.labels(labels)).await
}

/// The namespaces that have such an object.
async fn having(
    session: &Session,
    reach: Namespaces,
    kind: &ApiResource,
    params: ListParams,
) -> Result<BTreeSet<String>> {
    let (api, mut page, mut found) =
        (reach.api(session, kind), params.limit(PAGE), BTreeSet::new());
    loop {
        let list = session.call(api.list_metadata(&page)).await?;
        found.extend(list.iter().filter_map(ResourceExt::namespace));
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(found);
        }
    }
}
