//! The twelve commands, their arguments and their pods.

use std::time::Duration;

use kube_tasks::{Command, Context, Delegate, Error, Result, Rollout, TaskJob, Work, async_trait};

use crate::crd::{Args, CassandraTask, Job, given};
use crate::datacenter::clean;
use crate::node_job::{Input, Operation};
use crate::{management_api, replace};

#[derive(Clone, Copy)]
pub enum Kind {
    Node(Operation),
    Move,
    Restart,
    Replace,
    Refresh,
}

type Endpoint = (&'static str, u64);

const fn node(feature: &'static str, input: Input, new: Endpoint, old: Option<Endpoint>) -> Kind {
    Kind::Node(Operation { feature, new, old, input })
}

/// For calls that can take days.
const DAYS: u64 = 72 * 3600;

#[rustfmt::skip]
pub const ALL: [(&str, Kind); 12] = [
    ("cleanup", node("async_sstable_tasks", Input::Keyspace,
        ("v1/ops/keyspace/cleanup", 20), Some(("v0/ops/keyspace/cleanup", DAYS)))),
    ("upgradesstables", node("async_upgrade_sstable_task", Input::Keyspace,
        ("v1/ops/tables/sstables/upgrade", 20), Some(("v0/ops/tables/sstables/upgrade", 20)))),
    ("flush", node("async_flush_task", Input::KeyspaceWithoutJobs,
        ("v1/ops/tables/flush", 20), Some(("v0/ops/tables/flush", 60)))),
    ("garbagecollect", node("async_gc_task", Input::Keyspace,
        ("v1/ops/tables/garbagecollect", 20), Some(("v0/ops/tables/garbagecollect", 60)))),
    ("scrub", node("async_scrub_task", Input::Scrub,
        ("v1/ops/tables/scrub", 20), Some(("v0/ops/tables/scrub", 60)))),
    ("compact", node("async_compaction_task", Input::Compaction,
        ("v1/ops/tables/compact", 20), Some(("v0/ops/tables/compact", 60)))),
    ("rebuild", node("rebuild", Input::SourceDatacenter,
        ("v1/ops/node/rebuild", 60), None)),
    ("tsreload", node("reload_internode_truststore", Input::Nothing,
        ("v0/ops/node/encryption/internode/truststore/reload", 60), None)),
    ("move", Kind::Move),
    ("restart", Kind::Restart),
    ("replacenode", Kind::Replace),
    ("refresh", Kind::Refresh),
];

const MOVE: Operation = Operation {
    feature: "async_move_task",
    new: ("v0/ops/node/move", 60),
    old: None,
    input: Input::NewToken,
};

/// The job, narrowed by those of its arguments that belong to its command.
pub fn task_job(job: &Job) -> TaskJob {
    let args = job.args.clone().unwrap_or_default();
    let spec = TaskJob::new(&job.command).named(&job.name).with_args(&args);
    let rack = given(&args.rack).map(clean);
    match job.command.as_str() {
        "refresh" => spec,
        "move" => spec.on_pods(args.new_tokens.unwrap_or_default().into_keys()),
        "restart" => spec.in_zones(rack),
        _ => spec.in_zones(rack).on_pods(given(&args.pod_name)),
    }
}

#[async_trait]
impl Command<CassandraTask> for Kind {
    type Args = Args;

    async fn validate(&self, _: &Context<CassandraTask>, args: &Args) -> Result<()> {
        let tokens = args.new_tokens.clone().unwrap_or_default();
        let (missing, what) = match self {
            Self::Move => (
                tokens.is_empty() || tokens.values().any(|token| token.trim().is_empty()),
                "a token for each pod in new_tokens",
            ),
            Self::Replace => {
                (given(&args.pod_name).or(given(&args.rack)).is_none(), "pod_name or rack")
            }
            Self::Node(Operation { input: Input::SourceDatacenter, .. }) => {
                (given(&args.source_datacenter).is_none(), "source_datacenter")
            }
            _ => return Ok(()),
        };
        if missing {
            Err(Error::terminal(format!("args: the command needs {what}")))
        } else {
            Ok(())
        }
    }

    async fn work(&self, cx: &Context<CassandraTask>, args: Args) -> Result<Work> {
        let http = || management_api::connect(cx);
        Ok(match self {
            Self::Node(operation) => operation.work(http().await?, args).repeatable(),
            Self::Move => MOVE.work(http().await?, args).stop_on_failure(),
            Self::Replace => replace::work(cx, http().await?),
            Self::Refresh => Delegate::new("cassandra.datastax.com/autoupdate-spec", "once")
                .unless("always")
                .work(cx)
                .repeatable()
                .attempt_timeout(Duration::from_secs(DAYS)),
            Self::Restart => Rollout::new()
                .annotation("control.k8ssandra.io/restartedAt")
                .all_at_once(args.fast == Some(true))
                .forced(args.force == Some(true))
                .work()
                .repair()
                .stop_on_failure()
                .repeatable(),
        })
    }
}
