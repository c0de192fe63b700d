//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use kube_tasks_core::time::parse_duration;

use super::recipe::Recipe;

const EXAMPLES: &str = "\
Examples:
  kubectl task plan sts/db --restart --canary 1 --soak 10m
  kubectl task run sts/db -- nodetool flush
  kubectl task run ds/cache --http admin/purge -X POST --max-in-flight 20%
  kubectl task pause cassandratask/cleanup

A TASK is NAME, or KIND/NAME for one kind alone.
Exit codes: 0 success, 1 the task failed, 2 the command failed, 3 the task was cancelled.";

/// Run maintenance across pods, and watch and steer it
#[derive(Parser)]
#[command(name = "kubectl-task", bin_name = "kubectl task", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
    #[command(flatten)]
    pub globals: Globals,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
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
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run a command, a request or a restart on each pod of a workload, and watch it
    #[command(
        override_usage = "kubectl task run TARGET [OPTIONS] (--restart | --http PORT/PATH | -- COMMAND...)"
    )]
    Run {
        #[command(flatten)]
        follow: Follow,
        /// Print the PodTask and create nothing; `plan` says what it would do
        #[arg(long, num_args = 0..=1, require_equals = true, value_name = "client")]
        #[arg(default_missing_value = "client", value_parser = ["client"], hide_possible_values = true)]
        dry_run: Option<String>,
        #[command(flatten)]
        recipe: Recipe,
    },
    /// Show the pods, their order and today's blockers for the same arguments as `run`
    #[command(
        override_usage = "kubectl task plan TARGET [OPTIONS] (--restart | --http PORT/PATH | -- COMMAND...)"
    )]
    Plan {
        #[command(flatten)]
        recipe: Recipe,
    },
    /// List the tasks of every kind
    #[command(visible_aliases = ["ls", "get"])]
    List(ListFlags),
    /// Follow a task to its end, and exit with its result
    Watch {
        task: String,
        /// Stop watching after this long; the task goes on
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Show a task's jobs, pods and brakes
    Describe { task: String },
    /// Show what the pods printed or answered
    Logs(LogFlags),
    /// Let the pods in flight finish, and start no more
    Pause { task: String },
    /// Go on after a pause
    Resume { task: String },
    /// End a task once its work in flight has stopped
    Cancel {
        task: String,
        /// Wait for nothing, though work may go on in the pods
        #[arg(long)]
        abandon: bool,
    },
    /// Leave pods out of a task
    Skip {
        task: String,
        #[arg(required = true, value_delimiter = ',', value_name = "POD")]
        pods: Vec<String>,
    },
    /// Run a finished task's failed and unknown pods again, as a new task
    Retry {
        task: String,
        /// Also run the pods that it never reached
        #[arg(long)]
        unfinished: bool,
        #[command(flatten)]
        follow: Follow,
    },
    /// Say what happened on a pod whose outcome is unknown
    Resolve { task: String, pod: String, outcome: Outcome },
    /// Hold every task on a target
    Freeze {
        /// KIND/NAME, such as sts/db
        target: String,
        /// Shown by the tasks that wait
        #[arg(long, default_value = "true", hide_default_value = true)]
        reason: String,
    },
    /// Lift a freeze
    Thaw {
        /// KIND/NAME, such as sts/db
        target: String,
    },
    /// Print a completion script
    Completion {
        #[arg(default_value = "kubectl")]
        shell: Shell,
    },
    #[command(name = "__complete", hide = true, disable_help_flag = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(Args)]
pub struct Follow {
    /// Return once an operator has picked the task up
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct ListFlags {
    /// Only this kind, such as podtasks
    pub kind: Option<String>,
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only tasks with these labels
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Leave out the headings
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Args)]
pub struct LogFlags {
    pub task: String,
    /// Only this pod, and without its name on each line
    pub pod: Option<String>,
    /// Only this job
    #[arg(long)]
    pub job: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Outcome {
    Succeeded,
    Failed,
    Retry,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    /// For `kubectl task` in any shell: save it on the PATH as kubectl_complete-task
    Kubectl,
    Bash,
    Zsh,
    Fish,
}

/// As kubectl reads it: a bare number is seconds, and zero is no limit.
fn request_timeout(text: &str) -> Result<Duration, String> {
    let limit = text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into()));
    let limit = limit.or_else(|_| parse_duration(text))?;
    Ok(if limit.is_zero() { Duration::from_hours(24 * 365) } else { limit })
}
