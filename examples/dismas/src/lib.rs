//! A replacement for dismas's controller, on its CRD as it is: every node runs a command.

mod crd;
mod process;

use crd::Job;
use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector, PodSpec};
use kube::CustomResourceExt;
use kube_tasks::agent::{Agent, AgentController, AgentReport};
use kube_tasks::operator::Operator;
use kube_tasks::{Environment, Error, Result, async_trait};
use process::Limits;

/// What names a replica, best first, and the pod's fields that give it.
const NAMES: [(&str, &str); 2] =
    [("MY_NODE_NAME", "spec.nodeName"), ("MY_POD_NAME", "metadata.name")];
const STDOUTS: &str = "output.stdouts";
const STDERRS: &str = "output.stderrs";

/// Runs the command of each dismas Job in its own container, and reports the output.
#[derive(clap::Args)]
struct Runner {
    /// Let whoever can create a Job run this command, with any arguments; may be repeated
    #[arg(long = "allow-command", value_name = "COMMAND", global = true)]
    allowed: Vec<String>,
    #[command(flatten)]
    limits: Limits,
}

#[async_trait]
impl Agent for Runner {
    type Resource = Job;
    const RESULTS: &[&str] = &[STDOUTS, STDERRS];
    const ERRORS: &str = "output.errors";

    async fn run(&self, job: Job) -> Result<AgentReport> {
        let command = &job.spec.command;
        if !self.allowed.contains(command) {
            return Err(Error::terminal(format!(
                "refused: --allow-command does not name {command:?}"
            )));
        }
        let ran = process::run(command, &job.spec.args.unwrap_or_default(), self.limits).await;
        let report = AgentReport::new().with(STDOUTS, ran.stdout).with(STDERRS, ran.stderr);
        Ok(match ran.error {
            Some(error) => report.with(Self::ERRORS, error),
            None => report,
        })
    }
}

/// Runs the agent.
pub fn main() -> std::process::ExitCode {
    let (mut operator, runner) = Operator::with_flags::<Runner>("dismas-agent");
    let mut names = NAMES.iter().filter_map(|(variable, _)| std::env::var(variable).ok());
    let name = names.find(|name| !name.is_empty());
    if name.is_none() {
        // Only a run needs it, and `manifests` does not.
        let nameless = Error::terminal("set MY_NODE_NAME or MY_POD_NAME");
        operator = operator.controller(|_: Environment| std::future::ready(Err(nameless)));
    }
    let agent = AgentController::new(runner, name.unwrap_or_default());
    operator
        .foreign_crd(Job::crd())
        .controller(agent)
        .on_every_node()
        .forward_flags()
        .pod(tell_names)
        .pod(reap_orphans)
        .main()
}

/// Otherwise the agent is process 1, and the children of killed commands stay zombies.
fn reap_orphans(pod: &mut PodSpec) {
    pod.share_process_namespace = Some(true);
}

fn tell_names(pod: &mut PodSpec) {
    let variables = NAMES.map(|(name, field)| {
        let field = ObjectFieldSelector { field_path: field.to_owned(), api_version: None };
        let source = EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() };
        EnvVar { name: name.to_owned(), value: None, value_from: Some(source) }
    });
    if let Some(agent) = pod.containers.first_mut() {
        agent.env.get_or_insert_default().extend(variables);
    }
}
