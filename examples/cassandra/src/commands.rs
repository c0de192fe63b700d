//! The twelve commands, their arguments and their pods.

use std::time::Duration;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_tasks::executors::{Delegate, RestartStatefulSet};
use kube_tasks::{Command, Context, Error, Result, TaskJob, Work, async_trait};

use crate::crd::{Args, CassandraTask, Job, given};
use crate::datacenter::clean;
use crate::node_job::{Input, Operation};
use crate::{arguments, management_api, replace};

#[derive(Clone, Copy)]
pub enum Kind {
    Node(Operation),
    Restart,
    Replace,
    Refresh,
}

type Path = &'static str;

const fn node(feature: &'static str, input: Input, new: Path, old: Option<Path>) -> Kind {
    Kind::Node(Operation { feature, new, old, input })
}

#[rustfmt::skip]
pub const ALL: [(&str, Kind); 12] = [
    ("cleanup", node("async_sstable_tasks", Input::Keyspace,
        "v1/ops/keyspace/cleanup", Some("v0/ops/keyspace/cleanup"))),
    ("upgradesstables", node("async_upgrade_sstable_task", Input::Keyspace,
        "v1/ops/tables/sstables/upgrade", Some("v0/ops/tables/sstables/upgrade"))),
    ("flush", node("async_flush_task", Input::KeyspaceWithoutJobs,
        "v1/ops/tables/flush", Some("v0/ops/tables/flush"))),
    ("garbagecollect", node("async_gc_task", Input::Keyspace,
        "v1/ops/tables/garbagecollect", Some("v0/ops/tables/garbagecollect"))),
    ("scrub", node("async_scrub_task", Input::Scrub,
        "v1/ops/tables/scrub", Some("v0/ops/tables/scrub"))),
    ("compact", node("async_compaction_task", Input::Compaction,
        "v1/ops/tables/compact", Some("v0/ops/tables/compact"))),
    ("rebuild", node("rebuild", Input::SourceDatacenter, "v1/ops/node/rebuild", None)),
    ("move", node("async_move_task", Input::NewToken, "v0/ops/node/move", None)),
    ("tsreload", node("reload_internode_truststore", Input::Nothing,
        "v0/ops/node/encryption/internode/truststore/reload", None)),
    ("restart", Kind::Restart),
    ("replacenode", Kind::Replace),
    ("refresh", Kind::Refresh),
];

/// The job, narrowed by those of its arguments that belong to its command.
pub fn task_job(job: &Job) -> TaskJob {
    let args = job.args.clone().unwrap_or_default();
    let spec = TaskJob::new(&job.command).named(&job.name).with_args(&args);
    let in_rack = |spec| {
        given(&args.rack).into_iter().fold(spec, |it: TaskJob, rack| it.in_zones([clean(rack)]))
    };
    match (job.command.as_str(), given(&args.pod_name)) {
        ("refresh", _) => spec,
        // Without tokens the command refuses the job, and names the argument.
        ("move", _) => match args.new_tokens.as_ref().filter(|tokens| !tokens.is_empty()) {
            Some(tokens) => spec.on_pods(tokens.keys()),
            None => spec,
        },
        ("restart", _) | (_, None) => in_rack(spec),
        (_, Some(pod)) => in_rack(spec).on_pods([pod]),
    }
}

#[async_trait]
impl Command<CassandraTask> for Kind {
    type Args = Args;

    fn has_hooks(&self) -> bool {
        false
    }

    async fn validate(&self, _: &Context<CassandraTask>, args: &Args) -> Result<()> {
        let fault = arguments::fault(*self, args);
        fault.map_or(Ok(()), |fault| Err(Error::terminal(fault).context("args")))
    }

    async fn work(&self, cx: &Context<CassandraTask>, args: Args) -> Result<Work> {
        let http = || management_api::connect(cx);
        Ok(match self {
            Self::Node(operation) => {
                let work = operation.work(http().await?, args);
                match operation.input {
                    // A node refuses a token that it owns already.
                    Input::NewToken => work.stop_on_failure(),
                    // A node refuses a rebuild after one that has fetched anything.
                    Input::SourceDatacenter => work,
                    _ => work.repeatable(),
                }
            }
            Self::Replace => replace::work(cx, http().await?),
            Self::Refresh => refresh().repeatable().attempt_timeout(Duration::from_hours(72)),
            Self::Restart => RestartStatefulSet::new()
                .annotation("control.k8ssandra.io/restartedAt")
                .all_at_once(args.fast == Some(true))
                .forced(args.force == Some(true))
                .work()
                // A new pod is Ready only once its node is up, whatever its sidecars lack.
                .settle(Duration::ZERO)
                .repair()
                .stop_on_failure()
                .repeatable(),
        })
    }

    fn rules(&self) -> Vec<PolicyRule> {
        match self {
            Self::Node(_) => Vec::new(),
            Self::Restart => RestartStatefulSet::new().all_at_once(true).work().rules(),
            Self::Replace => replace::rules(),
            Self::Refresh => refresh().rules(),
        }
    }
}

fn refresh() -> Work {
    Work::once(Delegate::new("cassandra.datastax.com/autoupdate-spec", "once").unless("always"))
}
