//! The arguments of `run` and `plan`, and the PodTask that they stand for.

use std::collections::BTreeMap;

use clap::{ArgGroup, Args};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use kube::api::{ApiResource, DynamicObject};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::policy_flags::PolicyFlags;
use super::selector;
use crate::kubectl::cluster::{find, kinds};
use crate::kubectl::failure::{Result, fail};
use crate::podtask::crd::{PodTaskSpec, WorkloadKind};

type Parsed<T> = std::result::Result<T, String>;

#[derive(Args)]
#[command(group = ArgGroup::new("work").required(true))]
pub struct RunArgs {
    /// sts/NAME, ds/NAME or deploy/NAME
    #[arg(value_parser = workload)]
    pub target: Workload,
    /// What to run in each pod, without a shell
    #[arg(last = true, group = "work")]
    command: Vec<String>,
    /// The task's name [default: a new one]
    #[arg(long)]
    name: Option<String>,

    /// The container of the command and of --gate-exec
    #[arg(short, long, help_heading = "Work")]
    container: Option<String>,
    /// Restart each pod of a StatefulSet, and wait until it is Ready
    #[arg(long, group = "work", help_heading = "Work")]
    restart: bool,
    /// Send a request to each pod, as in admin/flush or https://8443/flush?all=1
    #[arg(long, group = "work", value_name = "PORT/PATH", value_parser = request, help_heading = "Work")]
    http: Option<Value>,
    /// The request's method [default: GET, or POST with --data]
    #[arg(short = 'X', long, conflicts_with_all = ["command", "restart"], help_heading = "Work")]
    #[arg(value_parser = ["GET", "POST", "PUT", "PATCH", "DELETE"], ignore_case = true)]
    method: Option<String>,
    /// The request's body
    #[arg(short, long, conflicts_with_all = ["command", "restart"], help_heading = "Work")]
    data: Option<String>,
    /// A header of the request; may be repeated
    #[arg(short = 'H', long, conflicts_with_all = ["command", "restart"], help_heading = "Work")]
    #[arg(value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Running it twice is harmless, so retry it after a failure or a crash
    #[arg(long, help_heading = "Work")]
    repeatable: bool,
    /// It takes the pod out of service, so --max-unavailable applies
    #[arg(long, help_heading = "Work")]
    disruptive: bool,
    /// It may start on a pod that is not Ready
    #[arg(long, help_heading = "Work")]
    repair: bool,
    /// Keep no output
    #[arg(long, help_heading = "Work")]
    discard_output: bool,

    /// Only pods with these labels
    #[arg(short = 'l', long, value_parser = selector::parse, help_heading = "Pods")]
    selector: Option<Value>,
    /// Only these pods
    #[arg(long, value_delimiter = ',', value_name = "POD,...", help_heading = "Pods")]
    pods: Option<Vec<String>>,
    /// Only these zones
    #[arg(long, value_delimiter = ',', value_name = "ZONE,...", help_heading = "Pods")]
    zones: Option<Vec<String>>,
    /// Before each pod, every pod must answer this GET with a 2xx
    #[arg(long, value_name = "PORT/PATH", value_parser = request, help_heading = "Pods")]
    gate_http: Option<Value>,
    /// Before each pod, this must exit with 0 in every pod, under sh -c
    #[arg(long, value_name = "SCRIPT", conflicts_with = "gate_http", help_heading = "Pods")]
    gate_exec: Option<String>,

    #[command(flatten)]
    policy: PolicyFlags,
}

#[derive(Clone)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
}

impl Workload {
    pub fn resource(&self) -> ApiResource {
        match self.kind {
            WorkloadKind::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            WorkloadKind::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            WorkloadKind::Deployment => ApiResource::erase::<Deployment>(&()),
        }
    }
}

impl RunArgs {
    pub fn task(&self) -> Result<DynamicObject> {
        if self.restart && self.target.kind != WorkloadKind::StatefulSet {
            return fail("only a StatefulSet can be restarted; see `kubectl rollout restart`");
        }
        let exec = |command: Value| json!({"command": command, "container": self.container});
        let (kind, action) = match self.http.clone() {
            Some(mut http) => {
                let method = self.method.as_deref().or(self.data.as_ref().map(|_| "POST"));
                http["method"] = json!(method.map(str::to_uppercase));
                http["body"] = json!(self.data);
                if !self.header.is_empty() {
                    http["headers"] = json!(BTreeMap::from_iter(self.header.clone()));
                }
                ("http", http)
            }
            None if self.restart => ("restart", json!({})),
            None => ("exec", exec(json!(self.command))),
        };
        let narrowed = self.pods.is_some() || self.zones.is_some();
        let job = json!({
            kind: action,
            "pods": narrowed.then(|| json!({"names": self.pods, "zones": self.zones})),
            "repeatable": self.repeatable.then_some(true),
            "disruptive": self.disruptive.then_some(true),
            "repair": self.repair.then_some(true),
            "discardOutput": self.discard_output.then_some(true),
        });
        let gate = (self.gate_http.as_ref().map(|http| json!({"http": http})))
            .or(self.gate_exec.as_ref().map(|it| json!({"exec": exec(json!(["sh", "-c", it]))})));
        let Workload { kind: workload, name } = &self.target;
        let target = json!({"kind": workload, "name": name, "selector": self.selector});
        let spec = serde_json::from_value(json!({"target": target, "jobs": [job], "gate": gate}))?;
        let spec = PodTaskSpec { policy: self.policy.policy()?, ..spec };

        let mut task = DynamicObject::new("", &kinds::pod_task()).data(json!({"spec": spec}));
        task.metadata.name.clone_from(&self.name);
        task.metadata.generate_name = self.name.is_none().then(|| format!("{name}-{kind}-"));
        Ok(task)
    }
}

fn workload(text: &str) -> Parsed<Workload> {
    let (kind, name) = text.split_once('/').unwrap_or_default();
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "sts" | "statefulset" | "statefulsets" => WorkloadKind::StatefulSet,
        "ds" | "daemonset" | "daemonsets" => WorkloadKind::DaemonSet,
        "deploy" | "deployment" | "deployments" => WorkloadKind::Deployment,
        _ => return Err("write it as sts/NAME, ds/NAME or deploy/NAME".to_owned()),
    };
    find::check_name(name).map_err(|failure| failure.to_string())?;
    Ok(Workload { kind, name: name.to_owned() })
}

/// Reads a URL that has a port in place of its host.
fn request(text: &str) -> Parsed<Value> {
    let secure = text.strip_prefix("https://");
    let rest = secure.or(text.strip_prefix("http://")).unwrap_or(text).trim_start_matches(':');
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (port, path) = rest.split_once('/').unwrap_or((rest, ""));
    if port.is_empty() || !port.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err("begin with the number or name of the pod's port, as in 8080/flush".to_owned());
    }
    let mut pairs = BTreeMap::new();
    for pair in query.split_terminator('&') {
        let decode =
            |it: &str| percent_decode_str(&it.replace('+', " ")).decode_utf8_lossy().into_owned();
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if pairs.insert(decode(name), decode(value)).is_some() {
            return Err(format!("the query can have {name} only once"));
        }
    }
    Ok(json!({
        "port": port.parse::<i32>().map_or_else(|_| json!(port), Value::from),
        "path": format!("/{path}"),
        "scheme": secure.map(|_| "HTTPS"),
        "query": (!pairs.is_empty()).then_some(pairs),
    }))
}

fn header(text: &str) -> Parsed<(String, String)> {
    let (name, value) = text.split_once(':').ok_or("write it as \"NAME: VALUE\"")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
