//! What the Management API answers.

use serde_json::json;

use super::Request;
use super::jobs::Jobs;

const FEATURES: [&str; 10] = [
    "async_sstable_tasks",
    "async_upgrade_sstable_task",
    "async_flush_task",
    "async_gc_task",
    "async_scrub_task",
    "async_compaction_task",
    "rebuild",
    "async_move_task",
    "reload_internode_truststore",
    "full_query_logging",
];
const KEYSPACES: [&str; 5] = ["", "system", "system_schema", "inventory", "shop"];

#[derive(Debug)]
pub(super) struct Api {
    /// `None` on a server that is too old to have the endpoint.
    pub(super) features: Option<Vec<&'static str>>,
    pub(super) dse: bool,
    pub(super) down: bool,
    pub(super) jobs: Jobs,
}

pub(super) struct Reply {
    pub(super) code: u16,
    pub(super) body: String,
    /// The job whose end a blocking call waits for.
    pub(super) after: Option<String>,
}

impl Reply {
    pub(super) fn new(code: u16, body: impl ToString) -> Self {
        Self { code, body: body.to_string(), after: None }
    }
}

impl Default for Api {
    fn default() -> Self {
        Self { features: Some(FEATURES.into()), dse: false, down: false, jobs: Jobs::default() }
    }
}

impl Api {
    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        if self.down {
            return Reply::new(500, "Internal connection to Cassandra closed");
        }
        match (request.method.as_str(), request.path()) {
            ("GET", "/api/v0/metadata/versions/features") => match &self.features {
                Some(features) => Reply::new(
                    200,
                    json!({"cassandra_version": "4.0.1", "mgmt_version": "", "features": features}),
                ),
                None => Reply::new(404, ""),
            },
            ("GET", "/api/v0/ops/executor/job") => {
                let job = self.jobs.describe(request.parameter("job_id"));
                job.map_or_else(|| Reply::new(404, "{}"), |job| Reply::new(200, job))
            }
            ("POST", "/api/v0/ops/node/drain") => self.block_on("drain"),
            ("POST", "/api/v0/ops/node/encryption/internode/truststore/reload") if self.dse => {
                Reply::new(200, "OK")
            }
            ("POST", "/api/v0/ops/node/encryption/internode/truststore/reload") => {
                Reply::new(400, "Reloading the truststore needs DSE 6.8 or 6.9")
            }
            ("POST", "/api/v0/ops/node/move") if request.parameter("newToken").is_empty() => {
                Reply::new(400, "newToken must be specified")
            }
            ("POST", "/api/v0/ops/node/move") => Reply::new(202, self.jobs.submit("move")),
            ("POST", "/api/v1/ops/node/rebuild") => Reply::new(202, self.jobs.submit("rebuild")),
            ("POST", path) => match (path.strip_prefix("/api/v1"), path.strip_prefix("/api/v0")) {
                (Some(path), _) => self.maintain(path, true, request),
                (_, Some(path)) => self.maintain(path, false, request),
                _ => Reply::new(404, ""),
            },
            _ => Reply::new(404, ""),
        }
    }

    fn maintain(&mut self, path: &str, is_async: bool, request: &Request) -> Reply {
        let kind = match path {
            "/ops/keyspace/cleanup" => "CLEANUP",
            "/ops/tables/sstables/upgrade" => "UPGRADE_SSTABLES",
            "/ops/tables/flush" => "FLUSH",
            "/ops/tables/garbagecollect" => "GARBAGE_COLLECT",
            "/ops/tables/scrub" => "SCRUB",
            "/ops/tables/compact" => "COMPACTION",
            _ => return Reply::new(404, ""),
        };
        if request.content_type.as_deref() != Some("application/json") {
            return Reply::new(415, "");
        }
        let keyspace = request.text("keyspace_name");
        let has_token = ["start_token", "end_token"].iter().any(|t| !request.text(t).is_empty());
        match kind {
            "CLEANUP" if matches!(keyspace, "system" | "system_schema") => Reply::new(200, "OK"),
            "FLUSH" | "GARBAGE_COLLECT" if is_async && !KEYSPACES.contains(&keyspace) => {
                Reply::new(400, format!("keyspace {keyspace} does not exist"))
            }
            "COMPACTION" if request.body["split_output"] == true && has_token => {
                Reply::new(400, "split_output cannot be combined with a token range")
            }
            _ if is_async => Reply::new(202, self.jobs.submit(kind)),
            _ => self.block_on(kind),
        }
    }

    /// The answer is 200 even if the job throws.
    fn block_on(&mut self, kind: &'static str) -> Reply {
        let id = self.jobs.submit(kind);
        let reply = Reply::new(200, if kind == "CLEANUP" { &id } else { "OK" });
        Reply { after: Some(id), ..reply }
    }
}
