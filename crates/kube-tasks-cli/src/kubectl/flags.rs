//! The flags that every verb takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use kube_tasks_core::time::parse_duration;

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The namespace [default: the context's]; run and pool/NAME take several, as in a,b
    #[arg(
        short,
        long = "namespace",
        global = true,
        value_name = "NAMESPACE",
        value_delimiter = ','
    )]
    pub namespaces: Vec<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig cluster, in place of the context's
    #[arg(long, global = true)]
    pub cluster: Option<String>,
    /// The kubeconfig user, in place of the context's
    #[arg(long, global = true)]
    pub user: Option<String>,
    /// Act as this user or service account
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// Act as a member of this group; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "impersonate")]
    pub as_group: Vec<String>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Print the result in this format; progress then goes to stderr
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// How long one request may take; 0 means no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = request_timeout)]
    pub request_timeout: Duration,
    /// How long an operator may take to pick a new task up
    #[arg(long, global = true, value_name = "DURATION", default_value = "20s", value_parser = parse_duration)]
    pub operator_timeout: Duration,
    /// The verb prints the pods' output, and stdout is no terminal.
    #[arg(skip)]
    pub pipes_output: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    /// For run, retry, trigger and logs: one object for each pod, with its output
    Jsonl,
    Yaml,
    Name,
    /// For list: also who created, triggered and approved each task
    Wide,
}

/// As kubectl reads it: a bare number is seconds, and zero is no limit.
fn request_timeout(text: &str) -> Result<Duration, String> {
    let limit = text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into()));
    let limit = limit.or_else(|_| parse_duration(text))?;
    Ok(if limit.is_zero() { Duration::from_hours(24 * 365) } else { limit })
}
