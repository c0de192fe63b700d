//! What the pods of a task have printed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use kube_tasks::status::TaskOutput;
use kube_tasks_core::output::Tail;
use kube_tasks_core::{order, well_known};

use super::session::Session;
use crate::kubectl::failure::Result;
use crate::kubectl::output::terminal;
use crate::kubectl::snapshot::TaskSnapshot;

/// What text begins with if its start was dropped.
pub const CUT: &str = "...";

/// The tail of one stream of one pod in one job.
pub struct Output {
    /// That of the job.
    pub index: usize,
    pub job: String,
    pub pod: String,
    pub stream: String,
    pub tail: Tail,
}

impl Output {
    pub fn is_stderr(&self) -> bool {
        self.stream == "stderr"
    }

    pub fn text(&self) -> String {
        let mark = if self.tail.dropped > 0 { CUT } else { "" };
        format!("{mark}{}", String::from_utf8_lossy(&self.tail.bytes.0))
    }
}

/// A progress meter returns the carriage in place of a new line.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Reads one task's output, and later only the objects that have changed.
#[derive(Default)]
pub struct Reader {
    objects: BTreeMap<String, TaskOutput>,
}

impl Reader {
    /// By job and by pod, with stdout before stderr.
    pub async fn read(&mut self, session: &Session, task: &TaskSnapshot) -> Result<Vec<Output>> {
        let label = format!("{}={}", well_known::OUTPUT_OF, task.object.uid().unwrap_or_default());
        let params = ListParams::default().labels(&label);
        let (old, new) =
            tokio::join!(in_config_maps(session, task, &params), self.refresh(session, &params));
        let mut tails = old?;
        match new {
            // The CRD is there only if some operator keeps output.
            Err(failure) if failure.code == Some(404) => {}
            Err(failure) if failure.code == Some(403) && !tails.is_empty() => {
                terminal::warn(format!("this may not be all of the output: {failure}"));
            }
            new => new?,
        }
        tails.extend(self.objects.values().flat_map(|output| output.spec.tails.clone()));

        let jobs = task.progress().jobs();
        let outputs = tails.into_iter().filter_map(|(key, tail)| {
            let (index, rest) = key.split_once('.')?;
            let ((pod, stream), index) = (rest.rsplit_once('.')?, index.parse::<usize>().ok()?);
            let job = jobs.get(index).map_or_else(|| index.to_string(), |job| job.name.to_owned());
            Some(Output { index, job, pod: pod.to_owned(), stream: stream.to_owned(), tail })
        });
        let mut outputs: Vec<_> = outputs.collect();
        outputs.sort_by(|a, b| {
            a.index.cmp(&b.index).then(order::natural(&a.pod, &b.pod)).then(b.stream.cmp(&a.stream))
        });
        Ok(outputs)
    }

    /// It only lists, so that it needs one right.
    async fn refresh(&mut self, session: &Session, params: &ListParams) -> Result<()> {
        let api = Api::<TaskOutput>::namespaced(session.client.clone(), session.namespace());
        let mut lists = vec![params.clone()];
        if !self.objects.is_empty() {
            let mut all = session.call(api.list_metadata(params)).await?.items;
            all.retain(|it| {
                self.objects
                    .get(&it.name_any())
                    .is_none_or(|known| known.resource_version() != it.resource_version())
            });
            lists = all
                .iter()
                .map(|it| params.clone().fields(&format!("metadata.name={}", it.name_any())))
                .collect();
        }
        for params in lists {
            let found = session.call(api.list(&params)).await?;
            self.objects.extend(found.into_iter().map(|output| (output.name_any(), output)));
        }
        Ok(())
    }
}

/// Releases up to 0.2.0 kept output in ConfigMaps, so a task may have some of each.
async fn in_config_maps(
    session: &Session,
    task: &TaskSnapshot,
    params: &ListParams,
) -> Result<BTreeMap<String, Tail>> {
    // More people may write ConfigMaps, so those count only for a plan that may have been migrated.
    if task.run.as_ref().is_some_and(|run| !run.plan.workloads.is_empty()) {
        return Ok(BTreeMap::new());
    }
    let api = Api::<ConfigMap>::namespaced(session.client.clone(), session.namespace());
    let maps = match session.call(api.list(params)).await {
        Err(failure) if failure.code == Some(403) => Vec::new(),
        maps => maps?.items,
    };
    let tail = |(key, text): (String, String)| {
        let mut tail = Tail::default();
        tail.bytes.0 = text.into_bytes();
        (key, tail)
    };
    Ok(maps.into_iter().flat_map(|map| map.data).flatten().map(tail).collect())
}
