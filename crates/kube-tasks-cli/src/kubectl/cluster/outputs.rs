//! What the pods of a task have printed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use kube_tasks::status::TaskOutput;
use kube_tasks_core::{order, well_known};
use serde::Serialize;

use super::session::Session;
use crate::kubectl::failure::Result;
use crate::kubectl::output::terminal;
use crate::kubectl::snapshot::TaskSnapshot;

/// The tail of one stream of one pod in one job.
#[derive(Serialize)]
pub struct Output {
    /// That of the job.
    #[serde(skip)]
    pub index: usize,
    pub job: String,
    pub pod: String,
    pub stream: String,
    pub text: String,
}

impl Output {
    pub fn is_stderr(&self) -> bool {
        self.stream == "stderr"
    }
}

/// A progress meter returns the carriage in place of a new line.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// By key. Releases up to 0.2.0 kept output in ConfigMaps, so a task may have some of each.
async fn tails(session: &Session, task: &TaskSnapshot) -> Result<BTreeMap<String, String>> {
    let label = format!("{}={}", well_known::OUTPUT_OF, task.object.uid().unwrap_or_default());
    let (params, client) = (ListParams::default().labels(&label), &session.client);
    let old = Api::<ConfigMap>::namespaced(client.clone(), session.namespace());
    let new = Api::<TaskOutput>::namespaced(client.clone(), session.namespace());
    // More people may write ConfigMaps, so those count only for a plan that may have been migrated.
    let may_be_old = task.run.as_ref().is_none_or(|run| run.plan.workloads.is_empty());
    let old = session.call(async {
        if may_be_old { Ok(old.list(&params).await?.items) } else { Ok(Vec::new()) }
    });
    let (old, new) = tokio::join!(old, session.call(new.list(&params)));
    let old = match old {
        Err(failure) if failure.code == Some(403) => Vec::new(),
        old => old?,
    };
    let new = match new {
        // The CRD is there only if some operator keeps output.
        Err(failure) if failure.code == Some(404) => Vec::new(),
        Err(failure) if failure.code == Some(403) && !old.is_empty() => {
            terminal::warn(format!("this may not be all of the output: {failure}"));
            Vec::new()
        }
        new => new?.items,
    };
    let new = new.into_iter().flat_map(|output| output.spec.tails);
    let new = new.map(|(key, tail)| (key, String::from_utf8_lossy(&tail.0).into_owned()));
    Ok(old.into_iter().flat_map(|map| map.data).flatten().chain(new).collect())
}

/// By job and by pod, with stdout before stderr.
pub async fn read(session: &Session, task: &TaskSnapshot) -> Result<Vec<Output>> {
    let (jobs, entries) = (task.progress().jobs(), tails(session, task).await?.into_iter());
    let outputs = entries.filter_map(|(key, text)| {
        let (index, rest) = key.split_once('.')?;
        let ((pod, stream), index) = (rest.rsplit_once('.')?, index.parse::<usize>().ok()?);
        let job = jobs.get(index).map_or_else(|| index.to_string(), |job| job.name.to_owned());
        Some(Output { index, job, pod: pod.to_owned(), stream: stream.to_owned(), text })
    });
    let mut outputs: Vec<_> = outputs.collect();
    outputs.sort_by(|a, b| {
        a.index.cmp(&b.index).then(order::natural(&a.pod, &b.pod)).then(b.stream.cmp(&a.stream))
    });
    Ok(outputs)
}
