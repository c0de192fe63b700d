//! Whether a task's work is what was asked for. Whoever can steer a task can write its annotations.

use kube_tasks_core::ledger::{Ledger, Plan};
use kube_tasks_core::spec::name_jobs;
use serde_json::Value;

use super::parsed_spec::locate;
use super::receipt;
use super::task_handle::TaskHandle;
use crate::runs::wishes::Wishes;
use crate::runtime::panics;
use crate::{Result, TargetRef, Task, TaskJob};

/// What is known to come from a run's owner.
#[derive(Default)]
pub(super) struct Provenance {
    /// It stays good while the owner's next wish is on its way.
    asked_spec: Option<Value>,
    seal: Option<String>,
}

impl Provenance {
    /// Why a run may start nothing new.
    pub async fn objection<T: Task>(&mut self, task: &TaskHandle<T>) -> Option<String> {
        let (wishes, lease) = (task.engine.controller.source.wishes()?, task.object());
        if self.asked_spec.as_ref() != Some(&lease.data["spec"]) {
            if !task.has_ended() {
                wishes.await_first_word(lease).await;
            }
            if let Some(objection) = wishes.objection(lease) {
                return Some(objection);
            }
            self.asked_spec = Some(lease.data["spec"].clone());
        }
        Wishes::overrides(lease)
    }

    /// To be called before the first ledger with this plan is stored.
    pub async fn admit<T: Task>(&mut self, task: &TaskHandle<T>, plan: &Plan) -> Result<()> {
        if !task.engine.controller.source.has_runs() {
            return Ok(());
        }
        let seal = receipt::seal(task.object(), plan);
        if self.seal.as_ref() != Some(&seal) {
            receipt::write(task, plan, &seal).await?;
            self.seal = Some(seal);
        }
        Ok(())
    }

    /// What shows that somebody has edited the ledger.
    pub async fn edit_of<T: Task>(
        &mut self,
        task: &TaskHandle<T>,
        ledger: &Ledger,
    ) -> Result<Option<String>> {
        let is_live = ledger.task == task.state.id.uid && ledger.end.is_none();
        let Some(plan) = ledger.run.as_ref().filter(|_| is_live).map(|run| &*run.plan) else {
            return Ok(None);
        };
        if let Some(wishes) = task.engine.controller.source.wishes() {
            let doubt = "the ledger has work that the owner is not known to have asked for";
            return Ok((!self.is_vouched_for(task, wishes, plan).await?).then(|| doubt.to_owned()));
        }
        let Some(typed) = task.parsed.task.as_ref().filter(|_| T::IMMUTABLE_WORK) else {
            return Ok(None);
        };
        let (target, jobs) = panics::catch(|| (typed.target(), typed.jobs()))?;
        let departure = departure(task, plan, &target, jobs);
        Ok(departure.map(|what| format!("the ledger differs from the spec in {what}")))
    }

    async fn is_vouched_for<T: Task>(
        &mut self,
        task: &TaskHandle<T>,
        wishes: &Wishes,
        plan: &Plan,
    ) -> Result<bool> {
        let seal = receipt::seal(task.object(), plan);
        if self.seal.as_ref() == Some(&seal) {
            return Ok(true);
        }
        let receipt = receipt::read(task).await?;
        if receipt.as_ref() != Some(&seal) {
            // A run of 0.2.0 has no receipt.
            wishes.await_first_word(task.object()).await;
            let wanted = wishes.wanted(task.object()).filter(|it| it.has_key || receipt.is_none());
            if wanted.is_none_or(|it| departure(task, plan, &it.target, it.jobs).is_some()) {
                return Ok(false);
            }
        }
        self.seal = Some(seal);
        Ok(true)
    }
}

fn departure<T: Task>(
    task: &TaskHandle<T>,
    plan: &Plan,
    target: &TargetRef,
    jobs: Vec<TaskJob>,
) -> Option<String> {
    match locate(&task.engine.controller, target, &task.state.id.namespace) {
        Ok(key) => plan.departure_from(&key, &name_jobs(jobs)),
        Err(_) => Some("its target".to_owned()),
    }
}

/// Even where the spec can change, a ledger may name only a target that a spec could.
pub(super) fn overreaches<T: Task>(task: &TaskHandle<T>, ledger: &Ledger) -> bool {
    let Some(run) = ledger.run.as_ref().filter(|_| ledger.task == task.state.id.uid) else {
        return false;
    };
    let key = &run.plan.target.key;
    let target = TargetRef::named(&key.name).in_namespace(&key.namespace).of_kind(&key.kind);
    locate(&task.engine.controller, &target, &task.state.id.namespace).as_ref() != Ok(key)
}
