//! What the Management API answers.

use serde_json::{Value, json};

use super::Request;
use super::database::{Database, has_keyspace};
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

#[derive(Debug)]
pub(super) struct Api {
    /// `None` on a server that is too old to have the endpoint.
    pub(super) features: Option<Vec<&'static str>>,
    pub(super) dse: bool,
    pub(super) down: bool,
    pub(super) ip: String,
    pub(super) database: Database,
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
        Self {
            features: Some(FEATURES.into()),
            dse: false,
            down: false,
            ip: String::new(),
            database: Database::default(),
            jobs: Jobs::default(),
        }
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
                    json!({"cassandra_version": "5.0.9", "mgmt_version": "", "features": features}),
                ),
                None => Reply::new(404, ""),
            },
            ("GET", "/api/v0/metadata/endpoints") => Reply::new(200, self.endpoints()),
            ("GET", "/api/v0/probes/readiness" | "/api/v0/probes/liveness") => {
                Reply::new(200, "OK")
            }
            ("GET", "/api/v0/probes/cluster") => Reply::new(200, ""),
            ("GET", "/api/v0/ops/executor/job") if request.parameter("job_id").is_empty() => {
                Reply::new(500, "Failed to execute method NodeOps.getJobStatus")
            }
            ("GET", "/api/v0/ops/executor/job") => {
                let job = self.jobs.describe(request.parameter("job_id"));
                job.map_or_else(|| Reply::new(404, "{}"), |job| Reply::new(200, job))
            }
            ("POST", "/api/v0/ops/node/drain") => {
                self.drain();
                self.block_on("drain", Ok(()))
            }
            ("POST", "/api/v0/ops/node/encryption/internode/truststore/reload") if self.dse => {
                Reply::new(200, "OK")
            }
            ("POST", "/api/v0/ops/node/encryption/internode/truststore/reload") => {
                Reply::new(400, "Reloading the truststore needs DSE 6.8 or 6.9")
            }
            ("POST", "/api/v0/ops/node/move") if request.parameter("newToken").is_empty() => {
                Reply::new(400, "newToken must be specified")
            }
            ("POST", "/api/v0/ops/node/move") => {
                let result = self.database.move_to(request.parameter("newToken"));
                Reply::new(202, self.submit("move", result))
            }
            ("POST", "/api/v1/ops/node/rebuild") => {
                let result = self.database.rebuild(request.parameter("src_dc"));
                Reply::new(202, self.submit("rebuild", result))
            }
            ("POST", path) => match (path.strip_prefix("/api/v1"), path.strip_prefix("/api/v0")) {
                (Some(path), _) => self.maintain(path, true, request),
                (_, Some(path)) => self.maintain(path, false, request),
                _ => Reply::new(404, ""),
            },
            _ => Reply::new(404, ""),
        }
    }

    pub(super) fn drain(&mut self) {
        self.database.drained = true;
        self.jobs.interrupt();
    }

    pub(super) fn submit(&mut self, kind: &'static str, result: Result<(), String>) -> String {
        self.jobs.submit(kind, result, self.database.drained)
    }

    /// The list comes inside the Java object that was meant to carry it.
    fn endpoints(&self) -> Value {
        let mut entries = self.database.endpoints(&self.ip);
        if self.features.is_none() {
            for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
                entry.retain(|field, _| field != "IS_LOCAL" && field != "STATUS_WITH_PORT");
            }
        }
        let media = json!({
            "type": "application", "subtype": "json", "parameters": {},
            "wildcardType": false, "wildcardSubtype": false,
        });
        json!({
            "entity": entries, "annotations": [], "language": null, "encoding": null,
            "mediaType": media,
            "variant": {"language": null, "languageString": null, "encoding": null, "mediaType": media},
        })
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
        let jobs = request.body["jobs"].as_i64().or(request.text("jobs").parse().ok());
        let result = self.database.maintain(kind, request);
        match kind {
            _ if jobs.is_some_and(|jobs| i32::try_from(jobs).is_err()) => {
                Reply::new(400, "Not able to deserialize data provided.")
            }
            "CLEANUP" if matches!(keyspace, "system" | "system_schema") => Reply::new(200, "OK"),
            "FLUSH" | "GARBAGE_COLLECT" if is_async && !has_keyspace(keyspace) => {
                Reply::new(400, format!("keyspace {keyspace} does not exist"))
            }
            "COMPACTION" if request.body["split_output"] == true && request.has_token() => {
                Reply::new(400, "split_output cannot be combined with a token range")
            }
            _ if is_async => Reply::new(202, self.submit(kind, result)),
            _ => self.block_on(kind, result),
        }
    }

    /// The answer is 200 even if the job throws.
    fn block_on(&mut self, kind: &'static str, result: Result<(), String>) -> Reply {
        let id = self.submit(kind, result);
        self.jobs.block_on_last();
        let reply = Reply::new(200, if kind == "CLEANUP" { &id } else { "OK" });
        Reply { after: Some(id), ..reply }
    }
}
