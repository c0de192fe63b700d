//! `put-back`

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, Patch, PatchParams};
use kube_tasks_core::workload::is_retired;
use kube_tasks_core::{format, time};
use serde_json::json;

use crate::kubectl::cluster::left_out::{self, LeftOut};
use crate::kubectl::cluster::session::{FIELD_MANAGER, Session};
use crate::kubectl::failure::{Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::hints;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone, brief};

/// Without `pods`, it only lists those that are left out.
pub async fn put_back(session: &Session, pods: &[String]) -> Result<()> {
    let mut all = left_out::all(session).await?;
    if pods.is_empty() {
        return list(session, &all);
    }
    let wanted: BTreeSet<_> = pods.iter().map(|pod| bare_name(pod)).collect();
    let known = names(&all);
    if let Some(pod) = wanted.difference(&known).next() {
        let others = if known.is_empty() {
            "nor is any other pod".to_owned()
        } else {
            format!("these are: {}", format::list(known.iter().copied()))
        };
        return fail(format!(
            "{pod} is not left out in namespace {}; {others}",
            session.namespace()
        ));
    }
    for pod in &wanted {
        refuse_retired(session, pod).await?;
    }
    all.retain(|record| wanted.contains(record.pod.as_str()));
    let mut said = BTreeSet::new();
    for records in all.chunk_by(|a, b| a.pod == b.pod) {
        for record in records {
            remove(session, record).await?;
        }
        for LeftOut { pod, by, why, .. } in records {
            if said.insert((pod, by, why)) {
                session.say(format!("pod/{pod} put back; {by} had left it out: {why}"));
            }
        }
    }
    session.flags.output.map_or(Ok(()), |format| print(format, &all))
}

/// Without its record, nothing would tell that the pod is one too many.
async fn refuse_retired(session: &Session, pod: &str) -> Result<()> {
    let pods = session.api(&ApiResource::erase::<Pod>(&()));
    let found = match session.call(pods.get_metadata(pod)).await {
        Err(failure) if matches!(failure.code, Some(403 | 404)) => return Ok(()),
        found => found?.metadata,
    };
    if !is_retired(&found) {
        return Ok(());
    }
    fail(format!(
        "{pod} runs beside its successor; once that serves, run {} pod {pod} -n {}",
        hints::kubectl("delete"),
        session.namespace()
    ))
}

fn bare_name(pod: &str) -> &str {
    ["pod/", "pods/", "po/"].iter().find_map(|kind| pod.strip_prefix(kind)).unwrap_or(pod)
}

fn names(records: &[LeftOut]) -> BTreeSet<&str> {
    records.iter().map(|record| record.pod.as_str()).collect()
}

async fn remove(session: &Session, record: &LeftOut) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {&record.key: null}}}));
    let params =
        PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..Default::default() };
    match session.call(left_out::leases(session).patch(&record.lease, &params, &patch)).await {
        Err(failure) if failure.code != Some(404) => Err(failure),
        _ => Ok(()),
    }
}

fn list(session: &Session, all: &[LeftOut]) -> Result<()> {
    if let Some(format) = session.flags.output {
        return print(format, all);
    }
    if all.is_empty() {
        let text = format!("No pod is left out in namespace {}", session.namespace());
        Stream::Err.line(Line::new(Tone::Plain, text));
        return Ok(());
    }
    let now = Timestamp::now();
    let mut rows = vec![["POD", "LEFT BY", "FOR", "WHY"].map(str::to_owned)];
    rows.extend(all.iter().map(|it| {
        let age = brief(time::between(it.since, now));
        [it.pod.clone(), it.by.clone(), age, it.why.clone()]
    }));
    rows.dedup();
    let rows = rows.into_iter().map(|row| row.map(|cell| Line::new(Tone::Plain, cell)).to_vec());
    Stream::Out.lines(&terminal::table(rows.collect()));
    Ok(())
}

fn print(format: Format, records: &[LeftOut]) -> Result<()> {
    if format != Format::Name {
        return terminal::data(format, &records);
    }
    let line = |pod| Line::new(Tone::Plain, format!("pod/{pod}"));
    Stream::Out.lines(&names(records).into_iter().map(line).collect::<Vec<_>>());
    Ok(())
}
