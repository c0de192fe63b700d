//! The command line.

use std::io::IsTerminal;
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use kube_tasks_core::time::parse_duration;

use super::help;
use super::pool::flags::PoolFlags;
use super::run_args::RunArgs;
use crate::kubectl::cluster::{find, pools};
use crate::kubectl::failure::{self, fail};
use crate::kubectl::flags::{Format, Globals};

const EXAMPLES: &str = "\
Examples:
  kubectl task plan sts/db --restart --canary 1 --soak 10m
  kubectl task run sts/db -- nodetool flush
  kubectl task run ds/cache --http admin/purge -X POST --max-in-flight 20%
  kubectl task run -l app=db -f fix.sh --last role=primary
  kubectl task run sts/db --only-if is-replica --one --durable -- backup
  kubectl task run sts/db --read-only -o jsonl -- df /data | jq .stdout
  kubectl task run sts/db -n shop,blog,wiki --max-targets 2 --restart
  kubectl task pause cassandratask/cleanup

A TASK is NAME, or KIND/NAME for one kind alone.
watch, pause, resume and cancel also take pool/NAME, for its tasks in all namespaces or in those of -n.
Exit codes: 0 success, 1 the task failed, 2 the command failed, 3 the task was cancelled,
4 the task succeeded, but the output that went to a pipe is not whole, 130 Ctrl-C.
KUBECONFIG, HTTPS_PROXY, NO_PROXY and NO_COLOR are as in kubectl. An empty argument is refused,
except in a command or a body. A refreshed OIDC token is not written to the kubeconfig, so if your
issuer accepts a refresh token only once, run kubectl first.";

/// Run maintenance across pods, and watch and steer it
#[derive(Parser)]
#[command(name = "kubectl-task", bin_name = "kubectl task", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub verb: Verb,
    #[command(flatten)]
    pub globals: Globals,
}

/// The arguments that are passed on as they are.
const MAY_BE_EMPTY: [&str; 4] = ["command", "data", "data_raw", "words"];

impl Cli {
    /// An empty argument is most often a variable that was not set. It would select every pod, pass
    /// every gate, or act in another namespace or as another user.
    pub fn read() -> failure::Result<Self> {
        let mut command = Self::command();
        let matches = command.get_matches_mut();
        if let Some((name, given)) = matches.subcommand()
            && let Some(verb) = command.find_subcommand(name)
        {
            for arg in verb.get_arguments() {
                let id = arg.get_id().as_str();
                let mut values = given.try_get_raw(id).ok().flatten().into_iter().flatten();
                if !MAY_BE_EMPTY.contains(&id) && values.any(|value| value.is_empty()) {
                    let name = arg.get_long().map_or(id.to_uppercase(), |long| format!("--{long}"));
                    return fail(format!("a value of {name} is empty"));
                }
            }
        }
        let mut cli = Self::from_arg_matches(&matches)?;
        cli.globals.namespaces.sort();
        cli.globals.namespaces.dedup();
        cli.globals.namespaces.iter().try_for_each(|name| find::check_name(name))?;
        if cli.globals.namespaces.len() > 1 && !cli.verb.spans_namespaces() {
            let verb = matches.subcommand_name().unwrap_or_default();
            return fail(format!(
                "{verb} takes one namespace here; several are for run, and for watch, pause, resume and cancel of pool/NAME"
            ));
        }
        let prints_output = cli.verb.prints_output();
        cli.globals.pipes_output = prints_output && !std::io::stdout().is_terminal();
        if cli.globals.output == Some(Format::Jsonl)
            && !prints_output
            && !matches!(cli.verb, Verb::Logs(_))
        {
            return fail(
                "the format jsonl is for logs, and for run, retry and trigger when they follow their task",
            );
        }
        Ok(cli)
    }
}

impl Verb {
    fn prints_output(&self) -> bool {
        match self {
            Self::Run { follow, dry_run: None, .. }
            | Self::Retry { follow, .. }
            | Self::Trigger { follow, .. } => !follow.detach,
            _ => false,
        }
    }

    fn spans_namespaces(&self) -> bool {
        match self {
            Self::Watch { task, .. }
            | Self::Pause { task }
            | Self::Resume { task }
            | Self::Cancel { task, .. } => pools::named_by(task).is_some(),
            verb => matches!(verb, Self::Run { .. }),
        }
    }
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run a command, a request or a restart on each of some pods, and watch it
    #[command(
        override_usage = "kubectl task run (TARGET | -l LABELS) [OPTIONS] (--restart | --http PORT/PATH | -f SCRIPT | -- COMMAND...)",
        after_help = help::RUN
    )]
    Run {
        #[command(flatten)]
        follow: Follow,
        /// Print the PodTasks and create nothing; `plan` says what one would do
        #[arg(long, num_args = 0..=1, require_equals = true, value_name = "client")]
        #[arg(default_missing_value = "client", value_parser = ["client"], hide_possible_values = true)]
        dry_run: Option<String>,
        #[command(flatten)]
        run_args: RunArgs,
        #[command(flatten)]
        pool_flags: PoolFlags,
    },
    /// Show the pods, their order and today's blockers for the same arguments as `run`
    #[command(
        override_usage = "kubectl task plan (TARGET | -l LABELS) [OPTIONS] (--restart | --http PORT/PATH | -f SCRIPT | -- COMMAND...)"
    )]
    Plan {
        #[command(flatten)]
        run_args: RunArgs,
    },
    /// List the tasks of every kind, and the schedules
    #[command(visible_aliases = ["ls", "get"])]
    #[command(after_help = help::LIST)]
    List(ListFlags),
    /// Follow a task or a pool to its end, and exit with its result
    #[command(after_help = help::WATCH)]
    Watch {
        task: String,
        /// Stop watching after this long; the task goes on
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Show a task's jobs, shards, pods and brakes, or a schedule's last result and next tick
    Describe { task: String },
    /// Show each attempt with its time and its error, and each use of a brake
    #[command(after_help = help::HISTORY)]
    History { task: String },
    /// Show what the pods printed or answered in a task, or in a schedule's latest
    #[command(after_help = help::LOGS)]
    Logs(LogFlags),
    /// Let the pods in flight finish, and start no more
    Pause { task: String },
    /// Go on after a pause
    Resume { task: String },
    /// Let a pool go on that has stopped since a task did not succeed
    #[command(after_help = help::RESUME_POOL)]
    ResumePool {
        /// NAME or pool/NAME; -n is the operator's namespace, which is otherwise searched for
        pool: String,
    },
    /// End a task, or all tasks of a pool, once the work in flight has stopped
    #[command(after_help = help::CANCEL)]
    Cancel {
        task: String,
        /// Wait for nothing, though work may go on in the pods
        #[arg(long)]
        abandon: bool,
    },
    /// Have a task pass over some pods
    #[command(after_help = help::SKIP)]
    Skip {
        task: String,
        #[arg(required = true, value_delimiter = ',', value_name = "POD")]
        pods: Vec<String>,
    },
    /// Run a finished task's failed and unknown pods again, as a new task
    #[command(after_help = help::RETRY)]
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
    /// Let a task pass the stop for approval that it waits at
    Approve { task: String },
    /// Run a schedule's task now, whatever its ticks, and watch it
    #[command(after_help = help::TRIGGER)]
    Trigger {
        schedule: String,
        #[command(flatten)]
        follow: Follow,
    },
    /// Abandon tasks whose operator is gone for good, so that they can be deleted
    Release {
        /// KIND for all of its tasks, such as podtasks, or KIND/NAME
        tasks: String,
        /// In every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// Say that a pod which a task has left out is in service again, so that disruptive work goes on
    #[command(after_help = help::PUT_BACK)]
    PutBack {
        /// NAME or pod/NAME; without any, the pods that are left out are listed
        #[arg(value_delimiter = ',', value_name = "POD")]
        left_out: Vec<String>,
    },
    /// Hold every task on a target
    #[command(after_help = help::FREEZE)]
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
    /// Return once an operator has picked the task up, and leave the task if none does
    #[arg(long)]
    pub detach: bool,
}

#[derive(Args)]
pub struct ListFlags {
    /// Only this kind, such as podtasks or schedules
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
    /// Go on printing until the task has ended
    #[arg(short, long)]
    pub follow: bool,
    /// Print only standard output, byte for byte
    #[arg(long, conflicts_with_all = ["follow", "output"])]
    pub raw: bool,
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(line: &str) -> Result<Value, String> {
        let words = ["kubectl-task", "plan"].into_iter().chain(line.split(' '));
        let words = words.map(|word| word.replace('_', " "));
        let cli = Cli::try_parse_from(words).map_err(|error| error.to_string())?;
        let Verb::Plan { run_args } = cli.verb else { panic!() };
        Ok(run_args
            .task(run_args.offline_target().unwrap())
            .map_err(|failure| failure.to_string())?
            .data["spec"]
            .take())
    }

    #[test]
    fn flags_become_fields_and_nothing_else_is_set() {
        assert_eq!(
            spec("sts/db -c main -- ls -n x").unwrap(),
            json!({
                "target": {"kind": "StatefulSet", "name": "db"},
                "jobs": [{"exec": {"command": ["ls", "-n", "x"], "container": "main"}}],
            })
        );
        let line = "ds/web --http https://8443/a/b?q=x%26y -d {} -H A:_b --zones a,b --repeatable \
                    --gate-http admin --max-in-flight 20% --max-unavailable 2 --soak 1m \
                    --window Sat,Sun_22:00-04:00_UTC --deadline 2h --pod-ca tls/ca.crt";
        let http = json!({
            "port": 8443, "path": "/a/b", "scheme": "HTTPS", "query": {"q": "x&y"},
            "method": "POST", "body": "{}", "headers": {"A": "b"},
            "tls": {"ca": {"secret": "tls", "key": "ca.crt"}},
        });
        assert_eq!(
            spec(line).unwrap(),
            json!({
                "target": {"kind": "DaemonSet", "name": "web"},
                "jobs": [{"http": http, "pods": {"zones": ["a", "b"]}, "repeatable": true}],
                "gate": {"http": {"port": "admin", "path": "/"}},
                "maxInFlight": "20%", "maxUnavailable": 2, "canary": {"soak": "1m"},
                "windows": [{"days": ["Sat", "Sun"], "start": "22:00", "end": "04:00", "timeZone": "UTC"}],
                "timeouts": {"task": "2h"},
            })
        );
    }

    #[test]
    fn labels_alone_are_a_target_and_the_step_features_have_flags() {
        let line = "-l app --outdated --last !standby --finally-http admin/up --gate-http admin \
                    --secret-header Authorization:_Bearer_db/token --canary 1 --approval";
        let has = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator}]});
        let token = json!({"Authorization": {"scheme": "Bearer", "secret": "db", "key": "token"}});
        let up = json!({"port": "admin", "path": "/up", "method": "POST", "headersFrom": token});
        assert_eq!(
            spec(line).unwrap(),
            json!({
                "target": {"selector": has("app", "Exists")},
                "jobs": [{"restart": {"outdated": true}, "finally": [{"http": up}], "pods": {"last": has("standby", "DoesNotExist")}}],
                "gate": {"http": {"port": "admin", "path": "/", "headersFrom": token}},
                "canary": {"pods": 1, "approval": true},
            })
        );
        assert_eq!(
            spec("ds/a --restart --approval").unwrap()["jobs"],
            json!([{"restart": {}, "approval": true}])
        );
        let spec =
            spec("sts/db --disruptive --settle 20s --ignore-disruption-budgets -- x").unwrap();
        assert!(spec["settle"] == "20s" && spec["jobs"][0]["ignoreDisruptionBudgets"] == true);
    }

    #[test]
    fn a_restart_follows_a_command_and_roles_are_asked_for() {
        let line = "sts/db --restart --repeatable --durable --last-if lead --only-if-http 80/up --one --zones a -- yield";
        let first = json!({"exec": {"command": ["yield"], "durable": true}, "repeatable": true});
        let pods = json!({
            "zones": ["a"], "one": true,
            "lastIf": {"exec": {"command": ["sh", "-c", "lead"]}},
            "onlyIf": {"http": {"port": 80, "path": "/up"}},
        });
        assert_eq!(
            spec(line).unwrap()["jobs"],
            json!([{"steps": [first, {"restart": {}}], "pods": pods}])
        );
    }

    #[test]
    fn nonsense_is_refused_by_name() {
        for (line, cause) in [
            ("sts/db", "--restart"),
            ("sts/db --restart --read-only", "cannot be used with"),
            ("sts/db --restart --durable", "COMMAND"),
            ("sts/db --restart -X POST", "--http"),
            ("sts/db -X POST -- ls", "cannot be used with"),
            ("db --restart", "sts/NAME"),
            ("--restart", "TARGET"),
            ("-l= --restart", "is not like a=b"),
            ("sts/db --http 80/a -f a.sh", "cannot be used with"),
            ("sts/db --restart -i", "COMMAND"),
            ("sts/db -f /no/such.sh", "cannot read /no/such.sh"),
            ("sts/db --restart --secret-header A:_s/k", "--gate-http"),
            ("sts/db --http a/b --secret-header A:_Bearer_t0ken", "SECRET/KEY"),
            ("sts/db --http /flush", "port"),
            ("sts/db --http http://example.com/flush", "port"),
            ("sts/db --restart --soak soon", "not a duration"),
            ("sts/db --restart --settle soon", "not a duration"),
            ("sts/db --restart --max-in-flight 0", "maxInFlight"),
        ] {
            let error = spec(line).unwrap_err();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
