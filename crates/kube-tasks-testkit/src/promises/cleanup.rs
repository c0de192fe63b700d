//! What was prepared is undone, or a person is told which pod still owes it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube_tasks_core::ledger::{Ending, Ledger, Role, Run};

use super::effects::Place;
use super::ledgers::History;
use super::witness::PATIENCE;
use super::{Promise, Promises, State};
use crate::proxy::lock;

/// Cleanup that a pod did not get.
pub(super) struct Debt {
    task: String,
    namespace: String,
    pod: String,
}

impl Promises {
    /// A pod that is gone is owed nothing.
    pub(super) async fn judge_debt(&self, debt: Debt) {
        let Some(client) = lock(&self.0).client.clone() else { return };
        let pods = Api::<Pod>::namespaced(client, &debt.namespace);
        let found = tokio::time::timeout(PATIENCE, pods.get(&debt.pod)).await;
        if matches!(found, Ok(Ok(pod)) if pod.metadata.deletion_timestamp.is_none()) {
            lock(&self.0).blame(&debt);
        }
    }
}

impl State {
    fn blame(&mut self, Debt { task, pod, .. }: &Debt) {
        let message = || format!("{task}: {pod} was let go without its cleanup");
        self.require(Promise::PreparedIsUndone, false, message);
    }

    /// Judges the pods that were in flight in `old`, and that `new` has let go.
    pub(super) fn check_cleanup(&mut self, history: &History, old: &Run, new: &Ledger) {
        let (job, Some(run)) = (old.job(), &new.run) else { return };
        let Some((plan, _)) = old.plan.job(job) else { return };
        let begun = history.intents.keys().filter(|(place, _)| place.job == job);
        let begun: BTreeSet<usize> = begun.map(|(place, _)| place.position).collect();
        let is_held = |run: &Run, at| run.job() == job && run.slots.contains_key(at);
        for position in begun.iter().filter(|at| is_held(old, at)) {
            if is_held(run, position) && new.end.is_none() {
                continue;
            }
            let pod = old.pod_name(job, *position).unwrap_or_default();
            let ending = run.states.as_slice().get(*position).filter(|_| run.job() == job);
            let failed = ending.is_some_and(|ending| *ending != Some(Ending::Succeeded));
            let due = |role| role == Role::Finally || (role == Role::OnFailure && failed);
            let mut steps = plan.steps.iter().enumerate().filter(|(_, step)| due(step.role));
            let paid = steps.all(|(step, _)| {
                let place = Place { job, position: *position, step };
                history.intents.keys().any(|(intent, _)| *intent == place)
                    && history.step_was_done(place, self.expects_effects)
            });
            // A pod that is deferred before any effect waits its turn again.
            let put_back = run.stop.is_none()
                && ending == Some(&None)
                && history
                    .receipts
                    .iter()
                    .all(|it| (it.place.job, it.place.position) != (job, *position));
            let told = run.job() == job && run.owed.contains(position);
            if !(paid || told || put_back) {
                let (namespace, pod) = (old.plan.target.key.namespace.clone(), pod.to_owned());
                let debt = Debt { task: history.name.clone(), namespace, pod };
                if self.client.is_some() { self.debts.push(debt) } else { self.blame(&debt) }
            }
        }
        if let Some(end) = new.end.as_ref().filter(|_| !run.owed.is_empty()) {
            let named = end.message.contains("cleanup is still owed on");
            let message = || format!("{}: its end does not say that cleanup is owed", history.name);
            self.require(Promise::PreparedIsUndone, named, message);
        }
    }
}
