//! Enters a task in the directory of all tasks.

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks_core::planner::Listed;
use kube_tasks_core::spec::Rules;
use kube_tasks_core::view;

use super::engine::Engine;
use super::parsed_spec::{self, recall};
use crate::runtime::vanished::identity;
use crate::{Recalled, Task, annotations};

pub(super) fn put<T: Task>(engine: &Engine<T>, task: &DynamicObject) {
    let (recalled, ledger) = (recall::<T>(task), task.annotations().get(annotations::LEDGER));
    let is_over = matches!(recalled, Recalled::Ended { .. });
    let end =
        view::end_reason(&task.data["status"], ledger.map(String::as_str).filter(|_| is_over));
    let end = end.filter(|_| is_over);
    let needs_policy = end.is_none() && !matches!(recalled, Recalled::Started { .. });
    let policy = needs_policy.then(|| parsed_spec::policy_of::<T>(task)).flatten();
    let rules = policy.and_then(|policy| Rules::new(&policy).ok());
    let (namespace, name, uid) = identity(&task.metadata);
    let listed = Listed { uid, recalled, end, rules: rules.as_ref() };
    engine.directory.send_if_modified(|all| all.put((namespace, name), listed));
}
