//! What the pods of a task have printed, from the ConfigMaps that hold it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use kube_tasks_core::{order, well_known};
use serde::Serialize;

use super::session::Session;
use crate::kubectl::failure::Result;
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

/// By job and by pod, with stdout before stderr.
pub async fn read(session: &Session, task: &TaskSnapshot) -> Result<Vec<Output>> {
    let api = Api::<ConfigMap>::default_namespaced(session.client.clone());
    let label = format!("{}={}", well_known::OUTPUT_OF, task.object.uid().unwrap_or_default());
    let maps = session.call(api.list(&ListParams::default().labels(&label))).await?;

    let jobs = task.progress().jobs();
    let entries = maps.items.into_iter().flat_map(|map| map.data).flatten();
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
