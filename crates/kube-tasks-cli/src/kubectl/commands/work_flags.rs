//! The flags that say what is done to each pod, and what is checked before.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use serde_json::{Value, json};

use super::input::{self, Script};
use super::request;
use super::tls_flags::TlsFlags;
use crate::kubectl::failure::{Failure, Result, fail};
use crate::podtask::crd::{HttpMethod, SecretHeader, SecretKey};

const EXEC: [&str; 2] = ["command", "file"];
const RESTART: [&str; 2] = ["restart", "outdated"];

#[derive(Args)]
#[command(next_help_heading = "Work")]
#[command(group = ArgGroup::new("work").required(true).multiple(true).args(EXEC).args(RESTART).arg("http"))]
#[command(group = ArgGroup::new("request").multiple(true).conflicts_with_all(EXEC).requires("http"))]
#[command(group = ArgGroup::new("input").requires("exec").conflicts_with("http"))]
#[command(group = ArgGroup::new("exec").multiple(true).args(EXEC))]
#[command(group = ArgGroup::new("printing").multiple(true).args(EXEC).arg("http"))]
#[command(group = ArgGroup::new("requests").multiple(true).args(["http", "gate_http", "finally_http", "last_if_http", "only_if_http"]))]
pub struct WorkFlags {
    /// What to run in each pod, without a shell; with -f, the script's arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// Run this local script in each pod, under its #! line or else sh
    #[arg(short, long, value_name = "SCRIPT", conflicts_with = "stdin")]
    file: Option<PathBuf>,
    /// Give the command our standard input; a bare shell gets it without this flag
    #[arg(short = 'i', long, group = "input")]
    stdin: bool,
    /// Give the command this value of a Secret as its standard input
    #[arg(long, group = "input", value_name = "SECRET/KEY", value_parser = request::secret_key)]
    stdin_secret: Option<SecretKey>,
    /// The container of every command
    #[arg(short, long)]
    container: Option<String>,

    /// Run the command apart from the connection: it survives a restart of the operator, and a cancel ends it
    #[arg(long, requires = "exec")]
    durable: bool,
    /// Restart each pod, after the command or the request if there is one, and wait for its successor
    #[arg(long)]
    restart: bool,
    /// Restart only the pods that are behind the template of their OnDelete workload
    #[arg(long)]
    outdated: bool,

    /// Send a request to each pod, as in admin/flush or https://8443/flush?all=1
    #[arg(long, group = "request", value_name = "PORT/PATH", value_parser = request::url)]
    http: Option<Value>,
    /// The request's method [default: GET, or POST with --data]
    #[arg(short = 'X', long, group = "request", ignore_case = true)]
    method: Option<HttpMethod>,
    /// The request's body, or @FILE for a file's content, or @- for standard input
    #[arg(short, long, group = "request")]
    data: Option<String>,
    /// The request's body, even if it starts with @
    #[arg(long, group = "request", conflicts_with = "data", value_name = "DATA")]
    data_raw: Option<String>,
    /// A header of the request; may be repeated
    #[arg(short = 'H', long, group = "request", value_name = "NAME: VALUE", value_parser = request::header)]
    header: Vec<(String, String)>,
    /// A header of every request, the gate's too, as in "Authorization: Bearer SECRET/KEY"
    #[arg(long, requires = "requests", value_name = "NAME: [SCHEME] SECRET/KEY", value_parser = request::secret_header)]
    secret_header: Vec<(String, SecretHeader)>,

    /// However the work on a pod ends, run this there under sh -c; it must be safe to repeat
    #[arg(long, value_name = "SCRIPT")]
    finally: Option<String>,
    /// However the work on a pod ends, send it this POST; it must be safe to repeat
    #[arg(long, value_name = "PORT/PATH", value_parser = request::url, conflicts_with = "finally")]
    finally_http: Option<Value>,
    /// Before each pod, every pod of its shard or target must answer this GET with a 2xx
    #[arg(long, value_name = "PORT/PATH", value_parser = request::url)]
    gate_http: Option<Value>,
    /// Before each pod, this must exit with 0 in every pod of its shard or target, under sh -c
    #[arg(long, value_name = "SCRIPT", conflicts_with = "gate_http")]
    gate_exec: Option<String>,

    /// Pods in which this exits with 0 go last, under sh -c; 1 means no, and any other code holds the pod
    #[arg(long, value_name = "SCRIPT", help_heading = "Pods")]
    last_if: Option<String>,
    /// Pods that answer this GET with a 2xx go last
    #[arg(long, value_name = "PORT/PATH", value_parser = request::url, conflicts_with = "last_if", help_heading = "Pods")]
    last_if_http: Option<Value>,
    /// Only pods in which this exits with 0, under sh -c; 1 means no, and any other code holds the pod
    #[arg(long, value_name = "SCRIPT", help_heading = "Pods")]
    only_if: Option<String>,
    /// Only pods that answer this GET with a 2xx
    #[arg(long, value_name = "PORT/PATH", value_parser = request::url, conflicts_with = "only_if", help_heading = "Pods")]
    only_if_http: Option<Value>,
    /// Only one pod, or one of each shard
    #[arg(long, help_heading = "Pods")]
    one: bool,
    /// It changes nothing, so it waits for no other task and no freeze, and goes on after a failure
    #[arg(long, conflicts_with_all = RESTART, conflicts_with = "disruptive")]
    read_only: bool,
    /// Two copies may run, even at once, so retry it after a failure or a crash
    #[arg(long)]
    repeatable: bool,
    /// It takes the pod out of service, as a drain does, so --max-unavailable and PodDisruptionBudgets apply
    #[arg(long)]
    disruptive: bool,
    /// Go ahead even if a PodDisruptionBudget has no room; --max-unavailable still applies
    #[arg(long)]
    ignore_disruption_budgets: bool,
    /// It may start on a pod that is not Ready
    #[arg(long)]
    repair: bool,
    /// Keep no output
    #[arg(long)]
    discard_output: bool,

    /// Show the last line of the output in the task's status, as for a backup's name
    #[arg(long, requires = "printing", conflicts_with = "discard_output")]
    result: bool,
    #[command(flatten)]
    tls: TlsFlags,
}

impl WorkFlags {
    /// The job, and the name of its kind.
    pub fn job(&self) -> Result<(&'static str, Value)> {
        let urls = [
            &self.http,
            &self.gate_http,
            &self.finally_http,
            &self.last_if_http,
            &self.only_if_http,
        ];
        self.tls.check(urls.into_iter().flatten())?;
        let (restart, restarts) =
            (json!({"outdated": self.outdated.then_some(true)}), self.restart || self.outdated);
        let (mut kind, action) = match &self.http {
            Some(url) => ("http", self.request(url)?),
            None if self.command.is_empty() && self.file.is_none() => ("restart", restart.clone()),
            None => ("exec", self.exec()?),
        };
        let mut job = json!({
            kind: action,
            "repeatable": self.repeatable.then_some(true),
            "discardOutput": self.discard_output.then_some(true),
            "result": self.result.then_some(true),
        });
        if restarts && kind != "restart" {
            (kind, job) = ("restart", json!({"steps": [job, {"restart": restart}]}));
        }
        let mut cleanup = self.step(self.finally.as_ref(), self.finally_http.as_ref());
        if let Some(http) = cleanup.as_mut().and_then(|step| step.get_mut("http")) {
            http["method"] = json!(HttpMethod::Post);
            http["headers"] = map(&self.header);
        }
        cleanup
            .iter_mut()
            .for_each(|step| step["discardOutput"] = json!(self.discard_output.then_some(true)));
        job["finally"] = json!(cleanup.map(|step| [step]));
        for (field, is_set) in [
            ("disruptive", self.disruptive),
            ("ignoreDisruptionBudgets", self.ignore_disruption_budgets),
            ("repair", self.repair),
            ("readOnly", self.read_only),
        ] {
            job[field] = json!(is_set.then_some(true));
        }
        for (field, value) in [
            ("lastIf", self.step(self.last_if.as_ref(), self.last_if_http.as_ref())),
            ("onlyIf", self.step(self.only_if.as_ref(), self.only_if_http.as_ref())),
            ("one", self.one.then_some(json!(true))),
        ] {
            value.into_iter().for_each(|value| job["pods"][field] = value);
        }
        Ok((kind, job))
    }

    pub fn gate(&self) -> Option<Value> {
        self.step(self.gate_exec.as_ref(), self.gate_http.as_ref())
    }

    fn step(&self, script: Option<&String>, url: Option<&Value>) -> Option<Value> {
        let exec = |script| json!({"exec": {"command": ["sh", "-c", script], "container": self.container}});
        script.map(exec).or(url.map(|url| json!({"http": self.with_secrets(url)})))
    }

    fn with_secrets(&self, url: &Value) -> Value {
        let mut http = url.clone();
        http["headersFrom"] = map(&self.secret_header);
        http["tls"] = self.tls.settings(url);
        http
    }

    fn request(&self, url: &Value) -> Result<Value> {
        let body = match self.data.as_ref().and_then(|data| data.strip_prefix('@')) {
            Some(file) => Some(input::read(Path::new(file))?),
            None => self.data.clone().or(self.data_raw.clone()),
        };
        let mut http = self.with_secrets(url);
        http["method"] = json!(self.method.or(body.as_ref().map(|_| HttpMethod::Post)));
        http["body"] = json!(body);
        http["headers"] = map(&self.header);
        Ok(http)
    }

    fn exec(&self) -> Result<Value> {
        let script = self.file.as_deref().map(Script::read).transpose()?;
        let (start, stdin) = match (script, &self.stdin_secret) {
            (Some(script), None) => (script.command(), script.text),
            // The Secret takes the script's place on standard input.
            (Some(script), Some(_)) => {
                let no_shell = || Failure::new("--stdin-secret works only with a shell script");
                (script.under_shell(&script.text).ok_or_else(no_shell)?, String::new())
            }
            (None, None) if self.stdin || input::is_redirected_for(&self.command) => {
                (Vec::new(), input::read(Path::new("-"))?)
            }
            (None, _) => Default::default(),
        };
        let command = [start, self.command.clone()].concat();
        if stdin.is_empty() && self.stdin_secret.is_none() && input::awaits_script(&command) {
            return fail(
                "the shell would have nothing to run; give it -c COMMAND, or use -f SCRIPT",
            );
        }
        let stdin = Some(stdin).filter(|text| !text.is_empty());
        Ok(json!({
            "command": command,
            "container": self.container,
            "stdin": stdin,
            "stdinFrom": self.stdin_secret,
            "durable": self.durable.then_some(true),
        }))
    }
}

/// Null if there are no pairs.
fn map(pairs: &[(String, impl serde::Serialize)]) -> Value {
    json!(
        (!pairs.is_empty())
            .then(|| BTreeMap::from_iter(pairs.iter().map(|(name, value)| (name, value))))
    )
}
