//! The one command of a PodTask: a sequence of steps behind a gate.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::ObjectMeta;
use kube_tasks::executors::{Exec, RunJob};
use kube_tasks::rbac::rule;
use kube_tasks::{
    Command, Context, Error, Gate, PodExecutor, Restart, Result, Roll, Work, async_trait,
};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::cleanup::Pods;
use super::crd::{ExecAction, HealthGate, HttpAction, PodQuestion, PodTask, SecretKey, Step};
use super::gate::Check;
use super::http::HttpCall;
use super::secrets::{self, ExecCall, Given, Vault};
use super::{Allowed, job, tls};

/// Flags are checked wherever work is built, since the operator may lose one while a task runs.
pub struct Steps(pub(super) Allowed, pub(super) Given);

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    pub steps: Vec<Step>,
    pub finally: Option<Vec<Step>>,
    pub disruptive: Option<bool>,
    pub repair: Option<bool>,

    pub ignore_disruption_budgets: Option<bool>,
    pub gate: Option<HealthGate>,
    pub last_if: Option<PodQuestion>,
    pub only_if: Option<PodQuestion>,
    pub one: Option<bool>,
    pub read_only: Option<bool>,
}

type Actions<'a> = (&'a Option<ExecAction>, &'a Option<HttpAction>);

impl Args {
    fn actions(&self) -> impl Iterator<Item = Actions<'_>> {
        let steps = self.steps.iter().chain(self.finally.iter().flatten());
        steps.map(|it| (&it.exec, &it.http)).chain(self.checks().map(|(_, check)| check))
    }

    /// Each with the name of its field.
    fn checks(&self) -> impl Iterator<Item = (&'static str, Actions<'_>)> {
        let questions = [("pods.lastIf", &self.last_if), ("pods.onlyIf", &self.only_if)];
        let questions = questions.into_iter().filter_map(|(field, it)| Some((field, it.as_ref()?)));
        let gate = self.gate.iter().map(|it| ("gate", (&it.exec, &it.http)));
        questions.map(|(field, it)| (field, (&it.exec, &it.http))).chain(gate)
    }
}

#[async_trait]
impl Command<PodTask> for Steps {
    type Args = Args;

    fn has_hooks(&self) -> bool {
        false
    }

    async fn work(&self, cx: &Context<PodTask>, args: Args) -> Result<Work> {
        let vault = &self.vault(cx);
        let restarts = args.steps.iter().any(|step| step.restart.is_some());
        let mut work = self.sequence(cx, vault, args.steps, Pods::Any)?;
        if let Some(steps) = args.finally {
            let pods = if restarts { Pods::KeepingTheirNames } else { Pods::Any };
            let cleanup = self.sequence(cx, vault, steps, pods);
            work = work.finally(cleanup.map_err(|error| error.context("finally"))?);
        }
        if args.ignore_disruption_budgets == Some(true) {
            work = work.ignore_disruption_budgets();
        }
        if let Some(it) = &args.last_if {
            work =
                work.last_if(self.check(cx, "pods.lastIf", (&it.exec, &it.http))?.into_question());
        }
        if let Some(it) = &args.only_if {
            work =
                work.only_if(self.check(cx, "pods.onlyIf", (&it.exec, &it.http))?.into_question());
        }
        let work = if args.one == Some(true) { work.on_one_pod() } else { work };
        let work = if args.read_only == Some(true) { work.read_only() } else { work };
        let work = if args.disruptive == Some(true) { work.disruptive() } else { work };
        Ok(if args.repair == Some(true) { work.repair() } else { work })
    }

    async fn validate(&self, cx: &Context<PodTask>, args: &Args) -> Result<()> {
        for (field, actions) in args.checks() {
            self.check(cx, field, actions)?
                .validate(cx)
                .map_err(|error| error.context(field).once_due())?;
        }
        // A Secret that is wrong should not be found out after a drain.
        let vault = &self.vault(cx);
        for (exec, http) in args.actions() {
            if let Some(exec) = exec {
                vault.read(self.exec(vault, exec.clone())?.stdin.as_slice()).await?;
            }
            if let Some(http) = http {
                tls::check(http, self.0.pod_proxy)?;
                let call = self.http(cx, vault, http.clone())?;
                let metadata = ObjectMeta { name: Some("pod".into()), ..ObjectMeta::default() };
                call.client(
                    &Pod { metadata, ..Pod::default() },
                    &vault.read(&http.secrets()).await?,
                )?;
            }
        }
        let steps = args.steps.iter().chain(args.finally.iter().flatten());
        for action in steps.filter_map(|step| step.job.as_ref()).filter(|_| self.0.allow_jobs) {
            job::check_fields(cx.api(), action).await?;
        }
        Ok(())
    }

    async fn gate(&self, cx: &Context<PodTask>, args: &Args, next: Option<&Pod>) -> Result<Gate> {
        let Some(gate) = &args.gate else { return Ok(Gate::none()) };
        self.check(cx, "gate", (&gate.exec, &gate.http))?
            .ask(cx, gate.pods.unwrap_or_default(), next)
            .await
    }

    fn rules(&self) -> Vec<PolicyRule> {
        let mut rules = Restart::new().work().then(Roll::new().work()).rules();
        if self.0.allow_exec {
            rules.extend(Exec::new(["true"]).rules());
        }
        if self.0.allow_jobs {
            rules.extend(RunJob::new(|_| Default::default()).rules());
        }
        if self.0.allow_secrets {
            rules.push(rule("", &["secrets"], &["get"]));
        }
        if self.0.pod_proxy {
            let verbs = ["get", "create", "update", "patch", "delete"];
            rules.push(rule("", &["pods/proxy"], &verbs));
        }
        rules
    }
}

impl Steps {
    fn sequence(
        &self,
        cx: &Context<PodTask>,
        vault: &Vault,
        steps: Vec<Step>,
        pods: Pods,
    ) -> Result<Work> {
        let steps = steps.into_iter().map(|step| self.step(cx, vault, step, pods));
        let work = steps.collect::<Result<Vec<_>>>()?.into_iter().reduce(Work::then);
        work.ok_or_else(|| Error::terminal("the list of steps is empty"))
    }

    fn step(&self, cx: &Context<PodTask>, vault: &Vault, step: Step, pods: Pods) -> Result<Work> {
        let quiet = step.discard_output == Some(true);
        let has_result = step.result == Some(true);
        if has_result && (quiet || step.restart.is_some()) {
            return Err(Error::terminal("result needs a step whose output is kept"));
        }
        let work = match (step.exec, step.http, step.restart, step.job) {
            (Some(exec), None, None, None) => {
                let call = self.exec(vault, exec)?;
                pods.work(if quiet { call.discard_output() } else { call })
            }
            (None, Some(http), None, None) => {
                let call = self.http(cx, vault, http)?;
                pods.work(if quiet { call.discard_output() } else { call })
            }
            (None, None, Some(restart), None) if restart.outdated == Some(true) => {
                Roll::new().work()
            }
            (None, None, Some(_), None) => Restart::new().work(),
            (None, None, None, Some(action)) => {
                require(self.0.allow_jobs, "job", "--allow-jobs")?;
                let job = job::executor(action)?;
                let job = if quiet { job.discard_output() } else { job };
                pods.work(job::JobCall { job, vault: vault.clone() })
            }
            _ => return Err(Error::terminal("a step needs one of exec, http, restart and job")),
        };
        let work = if has_result { work.last_line_as_result() } else { work };
        let work = if step.disruptive == Some(true) { work.disruptive() } else { work };
        Ok(if step.repeatable == Some(true) { work.repeatable() } else { work })
    }

    fn check(
        &self,
        cx: &Context<PodTask>,
        field: &str,
        (exec, http): Actions<'_>,
    ) -> Result<Check> {
        let vault = &self.vault(cx);
        let check = match (exec.clone(), http.clone()) {
            (Some(exec), None) if exec.durable == Some(true) => {
                Err(Error::terminal("only a step can be durable"))
            }
            (Some(exec), None) => self.exec(vault, exec).map(Box::new).map(Check::Exec),
            (None, Some(http)) => self.http(cx, vault, http).map(Box::new).map(Check::Http),
            _ => Err(Error::terminal("it needs one of exec and http")),
        };
        check.map_err(|error| error.context(field))
    }

    fn exec(&self, vault: &Vault, action: ExecAction) -> Result<ExecCall> {
        require(self.0.allow_exec, "exec", "--allow-exec")?;
        if action.command.first().is_none_or(String::is_empty) {
            return Err(Error::terminal("exec.command names no program"));
        }
        self.check_secrets(&action.secrets())?;
        let exec = Exec::new(action.command).stdin(action.stdin.unwrap_or_default());
        let exec = action.container.into_iter().fold(exec, Exec::container);
        let exec = if action.durable == Some(true) { exec.durable() } else { exec };
        Ok(ExecCall { exec, stdin: action.stdin_from, vault: vault.clone() })
    }

    fn http(&self, cx: &Context<PodTask>, vault: &Vault, action: HttpAction) -> Result<HttpCall> {
        self.check_secrets(&action.secrets())?;
        HttpCall::new(action, vault.clone(), self.0.pod_proxy.then(|| cx.client()))
    }

    fn vault(&self, cx: &Context<PodTask>) -> Vault {
        Vault::new(cx.api(), &cx.task().spec, self.1.clone())
    }

    fn check_secrets(&self, places: &[SecretKey]) -> Result<()> {
        require(self.0.allow_secrets || places.is_empty(), "reading Secrets", "--allow-secrets")?;
        places.iter().try_for_each(secrets::check_name)
    }
}

fn require(allowed: bool, what: &str, flag: &str) -> Result<()> {
    let refusal = || Error::terminal(format!("{what} is off; start podtask-operator with {flag}"));
    allowed.then_some(()).ok_or_else(refusal)
}
