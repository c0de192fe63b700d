//! What Cassandra makes of a job, which shows only when the job is polled.

use serde_json::{Value, json};

use super::Request;

const SCHEMA: [(&str, &[&str]); 5] = [
    ("system", &[]),
    ("system_schema", &[]),
    ("bulk", &["big", "many"]),
    ("inventory", &["orders", "stock"]),
    ("shop", &["a", "b", "c"]),
];

/// A node's place in its cluster. Every range has one replica in each datacenter.
#[derive(Debug)]
pub(super) struct Database {
    pub(super) datacenter: String,
    pub(super) known_datacenters: Vec<String>,
    pub(super) peer_tokens: Vec<i64>,
    pub(super) drained: bool,
    /// A rebuild has fetched some ranges. That is on disk, so a restart keeps it.
    pub(super) streamed: bool,
    token: i64,
}

impl Default for Database {
    fn default() -> Self {
        Self {
            datacenter: "dc1".into(),
            known_datacenters: vec!["dc1".into(), "dc2".into()],
            peer_tokens: Vec::new(),
            drained: false,
            streamed: false,
            token: i64::MAX,
        }
    }
}

/// A blank name means all keyspaces.
pub(super) fn has_keyspace(name: &str) -> bool {
    name.trim().is_empty() || SCHEMA.iter().any(|keyspace| keyspace.0 == name)
}

fn illegal(what: String) -> String {
    format!("java.lang.IllegalArgumentException: {what}")
}

fn token(text: &str) -> Result<i64, String> {
    text.parse().map_err(|_| illegal(format!("Invalid token for Murmur3Partitioner. Got {text}")))
}

impl Database {
    pub(super) fn maintain(&self, kind: &str, request: &Request) -> Result<(), String> {
        let keyspace = request.text("keyspace_name");
        if !has_keyspace(keyspace) {
            return Err(illegal(format!("Keyspace {keyspace} does not exist")));
        }
        // With no keyspace, each table is sought in every keyspace, and some keyspace lacks it.
        let known = SCHEMA.iter().find(|it| it.0 == keyspace).map_or(&[][..], |it| it.1);
        let tables = request.body["tables"].as_array().into_iter().flatten();
        if let Some(table) = tables.filter_map(Value::as_str).find(|it| !known.contains(it)) {
            return Err(illegal(format!("Unknown keyspace/cf pair ({keyspace}.{table})")));
        }
        if kind == "COMPACTION" && request.has_token() {
            token(request.text("start_token"))?;
            token(request.text("end_token"))?;
        }
        if kind == "FLUSH" && self.drained {
            let class = "java.util.concurrent.RejectedExecutionException";
            return Err(format!("{class}: MemtablePostFlush has shut down"));
        }
        Ok(())
    }

    pub(super) fn rebuild(&mut self, source: &str) -> Result<(), String> {
        let refusal = if !self.known_datacenters.iter().any(|known| known == source) {
            return Err(illegal(format!(
                "Provided datacenter '{source}' is not a valid datacenter"
            )));
        } else if source == self.datacenter {
            "Unable to find sufficient sources for streaming"
        } else if std::mem::replace(&mut self.streamed, true) {
            "Discovered existing bootstrap data"
        } else {
            return Ok(());
        };
        Err(format!("java.lang.IllegalStateException: {refusal}"))
    }

    pub(super) fn move_to(&mut self, new: &str) -> Result<(), String> {
        let new = token(new)?;
        if new == self.token || self.peer_tokens.contains(&new) {
            return Err(format!("java.lang.RuntimeException: target token {new} is already owned"));
        }
        self.token = new;
        Ok(())
    }

    /// What gossip knows of each node. This one, at `ip`, comes last.
    pub(super) fn endpoints(&self, ip: &str) -> Vec<Value> {
        let peer = |&token| self.endpoint("192.0.2.1", token, &format!("NORMAL,{token}"));
        let normal = format!("NORMAL,{}", self.token);
        let status = if self.drained { "shutdown,true" } else { &normal };
        let mut own = self.endpoint(ip, self.token, status);
        for (field, value) in
            [("IS_LOCAL", "true"), ("STATUS", status), ("INTERNAL_IP", ip), ("RPC_ADDRESS", ip)]
        {
            own[field] = value.into();
        }
        self.peer_tokens.iter().map(peer).chain([own]).collect()
    }

    fn endpoint(&self, ip: &str, token: i64, status: &str) -> Value {
        json!({
            "CLUSTER_NAME": "cluster1",
            "DC": self.datacenter,
            "ENDPOINT_IP": ip,
            "HOST_ID": format!("00000000-0000-4000-8000-{:012x}", token & 0xffff_ffff_ffff),
            "INTERNAL_ADDRESS_AND_PORT": format!("{ip}:7000"),
            "IS_ALIVE": "true",
            "IS_LOCAL": "false",
            "LOAD": "1000.0",
            "NATIVE_ADDRESS_AND_PORT": format!("{ip}:9042"),
            "NET_VERSION": "12",
            "PARTITIONER": "org.apache.cassandra.dht.Murmur3Partitioner",
            "RACK": "r1",
            "RELEASE_VERSION": "5.0.9",
            "RPC_READY": status.starts_with("NORMAL").to_string(),
            "SCHEMA": "00000000-0000-3000-8000-000000000000",
            "SSTABLE_VERSIONS": "big-nb",
            "STATUS_WITH_PORT": status,
            "TOKENS": token.to_string(),
        })
    }
}
